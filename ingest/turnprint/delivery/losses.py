"""What had to be given up, by reason. It is sent on as events, and noted in the data folder for `turnprint doctor`."""

import contextlib
import os
from collections import Counter, deque
from pathlib import Path

from turnprint.harmless import say_once

REASONS = {
    "queue_full": "the program made calls faster than they could be written (TURNPRINT_QUEUE_MB)",
    "spool_full": "the spool reached its limit (TURNPRINT_SPOOL_MB)",
    "disk_unwritable": "neither the disk nor the destination took them",
    "spool_damaged": "a file in the spool could not be read back",
    "too_large": "a request was past a limit of size",
    "unreadable_request": "a request's body was a stream, or not a request to a model",
    "internal_error": "an error in Turnprint, or in a masking function",
}
_MAX_LEDGER_BYTES = 64_000


class Losses:
    """Any thread may add, also from a finalizer, so there is no lock."""

    def __init__(self, folder: Path) -> None:
        self._ledger = folder / "losses.txt"
        self._added: deque[tuple[str, int]] = deque()
        self.unsent: Counter[str] = Counter()
        self.total = 0

    @property
    def pending(self) -> bool:
        return bool(self._added or self.unsent)

    def add(self, reason: str, count: int = 1) -> None:
        self._added.append((reason, count))
        self.total += count

    def collect(self) -> None:
        """Moves what was added into `unsent` and the ledger."""
        new: Counter[str] = Counter()
        while self._added:
            reason, count = self._added.popleft()
            new[reason] += count
            say_once(reason, f"events were lost: {REASONS[reason]}")
        if new:
            self.unsent += new
            with contextlib.suppress(OSError):
                self._note(new)

    def recorded(self) -> Counter[str]:
        """The losses of all the processes that have used this data folder."""
        totals: Counter[str] = Counter()
        with contextlib.suppress(OSError):
            for line in self._ledger.read_text(errors="replace").splitlines():
                reason, _, count = line.partition(" ")
                if reason in REASONS and count.isdecimal():
                    totals[reason] += int(count)
        return totals

    def _note(self, new: Counter[str]) -> None:
        mode = "a"
        self._ledger.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._ledger.exists() and self._ledger.stat().st_size > _MAX_LEDGER_BYTES:
            mode, new = "w", new + self.recorded()
        with open(self._ledger, mode, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write("".join(f"{reason} {count}\n" for reason, count in new.items()))
