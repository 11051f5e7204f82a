"""Takes batches from the spool to the destination, and removes each only once the destination holds it."""

import contextlib
import threading
import time
from collections import deque

from turnprint.delivery.loading import loading
from turnprint.delivery.losses import Losses
from turnprint.delivery.spool import Spool, size_of, time_of
from turnprint.harmless import harmless, say_once
from turnprint.senders import Sender, SendError
from turnprint.senders.choose import open_sender
from turnprint_schemas.settings.sdk import SdkSettings

_FIRST_RETRY, _LAST_RETRY = 0.25, 5.0
_LOOK_AGAIN = 5.0  # seconds between looks for what other processes have left
_MAX_OPEN_FILES = 32


class Courier:
    def __init__(self, settings: SdkSettings, spool: Spool, losses: Losses) -> None:
        self._settings = settings
        self._spool = spool
        self._losses = losses
        self._sender: Sender | None = None
        self._wake = threading.Event()
        self._round_ended = threading.Condition()
        self._failures = 0
        self._failed_round_began = 0.0
        self._stopped = False

    def run(self) -> None:
        """The body of a thread. While the destination is down, it tries again at growing intervals."""
        self._spool.remove_drafts()
        while not self._stopped:
            self._wake.clear()
            began, failures = time.monotonic(), min(self._failures + 1, 10)
            with harmless:
                try:
                    self.deliver()
                    failures = 0
                except SendError as error:
                    say_once("send", f"{error}. Events wait in {self._spool.folder}")
            with self._round_ended:
                self._failures = failures
                if failures:
                    self._failed_round_began = began
                self._round_ended.notify_all()
            if not self._stopped:
                self._wake.wait(min(_FIRST_RETRY * 2 ** (failures - 1), _LAST_RETRY) if failures else _LOOK_AGAIN)
        self.disconnect()

    def notify(self) -> None:
        """There is a new batch."""
        if not self._failures:
            self._wake.set()

    def wait(self, deadline: float, persist: bool) -> bool:
        """Whether all that waits now has gone by the deadline. Unless told to persist, one failure ends the wait."""
        asked, newest = time.monotonic(), time.time()
        while True:
            with self._round_ended:
                waiting = self._spool.waiting()
                if not waiting or time_of(waiting[0]) > newest:
                    return True
                if time.monotonic() >= deadline or (self._failed_round_began >= asked and not persist):
                    return False
                self._wake.set()
                self._round_ended.wait(min(_FIRST_RETRY, deadline - time.monotonic()))
                stuck = self._failures or self._spool.waiting()[:1] == waiting[:1]
            if stuck and (persist or not self._failures):
                time.sleep(max(0.0, min(0.05, deadline - time.monotonic())))

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def deliver(self) -> None:
        """One round over what waits. Blocks, and raises SendError."""
        if self._failures:  # a long spool is not worth listing until the destination is back
            self._send(None)
        names = deque(self._spool.waiting())
        while names and not self._stopped:
            self._deliver_some(names)

    def disconnect(self) -> None:
        sender, self._sender = self._sender, None
        if sender is not None:
            sender.close()

    def _deliver_some(self, names: deque[str]) -> None:
        """After an outage there are many small batches, which go as one."""
        with loading:
            import zstandard

            from turnprint_schemas.codec import MAX_BATCH_BYTES, MAX_UNPACKED_BYTES
        taken: dict[str, bytes] = {}
        lines: list[bytes] = []
        with contextlib.ExitStack() as claims:
            while names and len(taken) < _MAX_OPEN_FILES:
                name = names.popleft()
                if (batch := claims.enter_context(self._spool.claim(name))) is None:
                    continue
                try:
                    if len(batch) != size_of(name) or zstandard.frame_content_size(batch) > MAX_UNPACKED_BYTES:
                        raise zstandard.ZstdError("not as it was written")
                    text = zstandard.decompress(batch) if taken or names else b""
                except zstandard.ZstdError:
                    self._losses.add("spool_damaged")
                    self._spool.remove(name)
                    continue
                if taken and sum(map(len, lines)) + len(text) + len(lines) >= MAX_BATCH_BYTES:
                    names.appendleft(name)
                    break
                taken[name] = batch
                lines.append(text)
            if taken:
                self._send(zstandard.compress(b"\n".join(lines), 1) if len(taken) > 1 else next(iter(taken.values())))
            for name in taken:
                self._spool.remove(name)

    def _send(self, batch: bytes | None) -> None:
        try:
            if self._sender is None:
                with loading:
                    self._sender = open_sender(self._settings)
            if batch is None:
                self._sender.check()
            else:
                self._sender.send_batch(batch)
        except SendError:
            self.disconnect()  # `turnprint up` may come back with another port or token
            raise


def deliver_waiting(settings: SdkSettings, destination: str = "") -> None:
    """Sends what waits in the spool, on this thread, to where the settings say. Raises SendError."""
    losses = Losses(settings.folder)
    courier = Courier(settings, Spool(settings, destination), losses)
    try:
        courier.deliver()
    finally:
        courier.disconnect()
        losses.collect()
