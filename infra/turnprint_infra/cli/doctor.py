"""`turnprint doctor`: what a program started from this shell would record, and what would become of it."""

import argparse
import contextlib
import importlib
import time
from importlib import metadata
from urllib.parse import urlsplit

from turnprint import hooks
from turnprint.delivery.courier import deliver_waiting
from turnprint.delivery.losses import REASONS, Losses
from turnprint.delivery.spool import Spool, destination_name, destinations, size_of, time_of
from turnprint.hooks.patching import hooked
from turnprint.lifecycle import load_settings
from turnprint.senders import SendError
from turnprint.senders.choose import open_sender
from turnprint_schemas.settings.sdk import SdkSettings

_TIMEOUT = 3.0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the collector to try")
    parser.add_argument("--kafka", help="the Kafka cluster to try")
    parser.add_argument(
        "--deliver", action="store_true", help="send all that waits to this destination, whichever it was meant for"
    )


def run(args: argparse.Namespace) -> int:
    settings = load_settings({"url": args.url, "kafka": args.kafka})
    if settings.disabled:
        _say("Recording", "off, because TURNPRINT_DISABLED is set")
        return 1
    _say("Recording", "hashes only" if settings.capture == "hashes" else "text, with secrets masked")
    _say("Hooked", *_hooks())
    _say("Events go to", _destination(settings))
    try:
        with contextlib.closing(open_sender(settings, _TIMEOUT)) as sender:
            sender.check()
        for destination in destinations(settings) if args.deliver else ():
            deliver_waiting(settings, destination)
        problem = ""
    except SendError as error:
        problem = str(error)
    _say("Answers", f"no: {problem}" if problem else "yes")
    _say("Waiting", *_waiting(settings) or ["nothing"])
    lost = Losses(settings.folder).recorded()
    _say("Lost", *[f"{count:,} {reason}: {REASONS[reason]}" for reason, count in lost.most_common()] or ["nothing"])
    return 1 if problem else 0


def _say(topic: str, *lines: str) -> None:
    print(f"{topic:<14}" + f"\n{'':<14}".join(lines))


def _hooks() -> list[str]:
    hooks.install()
    lines, missing = [], []
    for module in [*hooks.CLIENTS, *hooks.FRAMEWORKS]:
        package = module.partition(".")[0]
        try:
            version = metadata.version(package)
            if module in hooks.CLIENTS:  # the frameworks take seconds to load
                importlib.import_module(module)
        except ImportError:
            missing.append(package)
            continue
        if module in hooks.FRAMEWORKS:
            lines.append(f"{package} {version}: stages, once the program imports it")
        else:
            lines.append(f"{package} {version}: {'calls' if module in hooked else 'NOT HOOKED; use record()'}")
    return [*lines, f"not installed: {', '.join(missing)}"] if missing else lines


def _destination(settings: SdkSettings) -> str:
    if settings.url:
        with contextlib.suppress(ValueError):
            address = urlsplit(settings.url if "://" in settings.url else f"//{settings.url}")
            return f"the collector at {address.netloc.rpartition('@')[2]}"
        return "a collector"
    if settings.kafka:
        return f"Kafka at {settings.kafka} ({settings.kafka_security})"
    running = settings.running()
    return f"`turnprint up` in {settings.folder}" + (f", at {running.collector_url}" if running else "")


def _waiting(settings: SdkSettings) -> list[str]:
    lines = []
    for destination in destinations(settings):
        spool = Spool(settings, destination)
        if names := spool.waiting():
            since = time.strftime("%Y-%m-%d %H:%M", time.localtime(time_of(names[0])))
            line = f"{len(names):,} batches ({sum(map(size_of, names)) / 1000:,.1f} kB) since {since} in {spool.folder}"
            elsewhere = destination != destination_name(settings)
            lines.append(f"{line}, for another destination; --deliver sends them here" if elsewhere else line)
    return lines
