"""`turnprint alerts`: sends an alert for each new or reopened cause."""

import argparse
import logging
import signal

from turnprint_infra.cli import CommandError
from turnprint_processors.alerts.sender import AlertSender, dashboard_url
from turnprint_processors.alerts.targets import targets
from turnprint_processors.alerts.wording import Alert
from turnprint_processors.store import Store
from turnprint_schemas.connection import StoreError
from turnprint_schemas.settings.alerts import AlertSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Alerts go to the Apprise URLs in TURNPRINT_ALERT_URLS. `turnprint up` runs this when that is set."
    parser.add_argument("--clickhouse", metavar="URL", help="by default the store of the running `turnprint up`")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--test", action="store_true", help="send a test alert to each target, and exit")
    mode.add_argument("--once", action="store_true", help="send what is due, and exit with 1 if any is left")


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("apprise").addFilter(lambda record: "URL" not in record.getMessage())  # one may hold a secret
    settings = AlertSettings.load(clickhouse=args.clickhouse)
    if not settings.alert_urls.strip():
        raise CommandError("set TURNPRINT_ALERT_URLS, such as to slack://TOKEN_A/TOKEN_B/TOKEN_C or json://HOST/PATH")
    if args.test:
        return _test(settings)
    try:
        sender = AlertSender(settings, Store.open(settings))
        if args.once:
            return int(not sender.send_due())
    except StoreError as error:
        raise CommandError(str(error)) from None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sender.stop())
    sender.run()
    return 0


def _test(settings: AlertSettings) -> int:
    alert = Alert("Turnprint: test alert", f"Alerts reach you here.\n{dashboard_url(settings)}".strip(), "info")
    failed = False
    for target in targets(settings.alert_urls):
        sent = target.send(alert)
        print(f"{target.name}: {'sent' if sent else 'FAILED'}")
        failed |= not sent
    return int(failed)
