"""`turnprint import`: sends recordings into the pipeline."""

import argparse
import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from turnprint.hash_key import load_privacy
from turnprint.senders import Sender, SendError
from turnprint.senders.choose import open_sender
from turnprint_infra.cli import CommandError
from turnprint_infra.recording_files import RecordingFiles, add_files_argument, describe_rows
from turnprint_schemas.codec import MAX_BATCH_BYTES, MAX_UNPACKED_BYTES, Event, pack
from turnprint_schemas.events import Call
from turnprint_schemas.settings.sdk import SdkSettings
from turnprint_schemas.stage_events import Stage

_PAUSES = (0.2, 0.5, 1, 2, 4, 8, 15)  # seconds; outlasts a restart of the collector or the store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 once the pipeline holds every row. Importing a file twice changes nothing."
    add_files_argument(parser)
    parser.add_argument("--url", help="the collector's; by default that of the running `turnprint up`")
    parser.add_argument("--kafka", metavar="ADDRESS", help="send to Kafka, not to a collector")
    parser.add_argument("--capture", choices=["text", "hashes"], help="with hashes, no text is sent")


def run(args: argparse.Namespace) -> int:
    settings = SdkSettings.load(url=args.url, kafka=args.kafka, capture=args.capture)
    # The store pays for each write, whatever it holds. Kafka, and a proxy before a collector, want small ones.
    batch_bytes = MAX_BATCH_BYTES if settings.url or settings.kafka else MAX_UNPACKED_BYTES // 2
    totals: Counter[type] = Counter()
    try:
        with contextlib.closing(open_sender(settings, timeout=60)) as sender:
            sender.check()
            files = RecordingFiles(load_privacy(settings))
            _send_all(sender, pack(_events(files, args.files, totals), batch_bytes))
    except SendError as error:
        again = "; what was sent is kept, and it is safe to import again" if totals else ""
        raise CommandError(f"{error}{again}") from None
    print(
        f"Imported {describe_rows(totals[Call], totals[Stage]) or 'no model call and no stage run'}.{files.shortfall}"
    )
    return 2 if files.problems else 0


def _events(files: RecordingFiles, paths: list[str], totals: Counter[type]) -> Iterator[Event]:
    for path in paths:
        for _, events in files.rows(path):
            totals[type(events[-1])] += 1
            yield from events


def _send_all(sender: Sender, batches: Iterator[bytes]) -> None:
    """In order, with the next batch read while one is on its way."""
    pool = ThreadPoolExecutor(1)
    sending: tuple[Future[None], bytes] | None = None
    for batch in batches:
        if sending:
            _finish(sender, *sending)
        sending = pool.submit(sender.send_batch, batch), batch
    if sending:
        _finish(sender, *sending)
    pool.shutdown()


def _finish(sender: Sender, first_try: Future[None], batch: bytes) -> None:
    with contextlib.suppress(SendError):
        return first_try.result()
    for pause in _PAUSES:
        with contextlib.suppress(SendError):
            return sender.send_batch(batch)
        time.sleep(pause)
    return sender.send_batch(batch)
