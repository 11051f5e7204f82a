"""Runs everything until stopped."""

import argparse
import signal
import threading
import time
from contextlib import suppress

from turnprint_infra import home
from turnprint_infra.child import Child
from turnprint_infra.stack import STOP_ORDER, Stack
from turnprint_infra.supervisor import Supervisor, say
from turnprint_schemas.settings.sdk import SdkSettings
from turnprint_schemas.settings.server import UpSettings


def configure(parser: argparse.ArgumentParser) -> None:
    defaults = UpSettings()
    parser.add_argument("--port", type=int, metavar="N", help=f"the collector's (default {defaults.port}; 0 for any)")
    parser.add_argument("--dashboard-port", type=int, metavar="N", help=f"default {defaults.dashboard_port}; 0 for any")
    parser.add_argument("--host", metavar="ADDRESS", help="where the collector listens (default: loopback only)")
    parser.add_argument("--kafka", metavar="ADDRESS|local", help="your cluster, or one node here (needs Java, Maven)")
    parser.add_argument("--clickhouse", metavar="URL", help="a ClickHouse server in place of the embedded store")
    parser.add_argument("--no-guard", action="store_true", default=None, help="score no texts")


def run(args: argparse.Namespace, agents: Child | None = None) -> int:
    settings = UpSettings.load(**vars(args))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with home.claim(settings), suppress(KeyboardInterrupt):
        stack = Stack(settings)
        supervisor = Supervisor(settings.folder / "logs")
        try:
            stack.start(supervisor)
            if agents:
                supervisor.start(agents._replace(environment=stack.sdk_environment())).announces = True
            print(f"Turnprint is ready. Ctrl-C stops it.\n{stack.addresses()}", flush=True)
            threading.Thread(target=_deliver_spool, args=(settings.home,), daemon=True).start()
            while True:
                time.sleep(3600)
        except KeyboardInterrupt:
            say("Stopping. Another Ctrl-C does not wait.")
        finally:
            supervisor.stop(STOP_ORDER)
    return 0


def _deliver_spool(folder: str) -> None:
    """What agents left in the data folder while nothing ran shows up without their being run again."""
    from turnprint.delivery.courier import deliver_waiting
    from turnprint.senders import SendError

    while True:
        with suppress(SendError, OSError):
            deliver_waiting(SdkSettings(home=folder))
        time.sleep(10)
