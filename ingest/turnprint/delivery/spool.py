"""Batches that wait for delivery, one a file. Any number of processes may share the folder."""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from turnprint import emitter
from turnprint.harmless import say_once
from turnprint_schemas.settings.sdk import SdkSettings

if sys.platform != "win32":
    import fcntl

MAX_IN_MEMORY = 64 * 2**20  # while the disk takes nothing
_BLOCK = 4096
_SUFFIX = ".batch"
_DRAFT_SECONDS = 3600
_COUNT_SECONDS = 3  # between looks at what all processes have spooled, while there is plenty of room


def _roots(settings: SdkSettings) -> list[Path]:
    """The data folder's spool, and the one in the temporary folder that serves where the first is read-only."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    spare = Path(os.environ.get("TMPDIR") or "/tmp", f"turnprint-{user}-{_tag(str(settings.folder.absolute()))}")
    return [settings.folder.absolute() / "spool", spare]


def destination_name(settings: SdkSettings) -> str:
    """Each destination has a folder of its own, so that nothing goes to a server that it was not meant for."""
    address = settings.url.rstrip("/") or settings.kafka
    return _tag(address) if address else "local"


def destinations(settings: SdkSettings) -> list[str]:
    """The names of all that have a folder."""
    return sorted({folder.name for root in _roots(settings) for folder in root.glob("*/")})


def _is_own(folder: Path) -> bool:
    """Anyone can make a folder of that name in the temporary folder."""
    try:
        return not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
    except OSError:
        return False


class Spool:
    """One thread puts, and one claims. A batch's name is its path, which holds its time and its size."""

    def __init__(self, settings: SdkSettings, destination: str = "") -> None:
        self.folder, self._spare = (root / (destination or destination_name(settings)) for root in _roots(settings))
        self._limit = int(settings.spool_mb * 2**20)
        self._in_memory: dict[str, bytes] = {}
        self._used = 0
        self._count_again = 0.0

    def put(self, batch: bytes, urgent: bool = False) -> str:
        """Returns "", or the reason why the batch was not kept. An urgent one may go a little past the limit."""
        is_close = self._used + len(batch) > self._limit / 2
        if time.monotonic() >= self._count_again + (0 if is_close else _COUNT_SECONDS):
            names = self.waiting()
            self._used = sum(max(_BLOCK, size_of(name)) for name in names)
            self._count_again = time.monotonic() + len(names) / 2000  # keeps the cost of listing a long spool small
        if self._used + len(batch) > self._limit + (64 * _BLOCK if urgent else 0):
            return "spool_full"
        name = f"{time.time_ns():020d}-{emitter.new_id()}-{len(batch)}{_SUFFIX}"
        if not self._write(name, batch):
            if not urgent and sum(map(len, self._in_memory.copy().values())) + len(batch) > MAX_IN_MEMORY:
                return "disk_unwritable"
            self._in_memory[name] = batch
        self._used += max(_BLOCK, len(batch))
        return ""

    def waiting(self) -> list[str]:
        """Oldest first."""
        names = list(self._in_memory)
        for folder in [self.folder, self._spare] if _is_own(self._spare.parent) else [self.folder]:
            with contextlib.suppress(OSError):
                names += [f"{folder}{os.sep}{name}" for name in os.listdir(folder) if _is_batch(name)]
        return sorted(names, key=os.path.basename)

    @contextlib.contextmanager
    def claim(self, name: str) -> Iterator[bytes | None]:
        """The batch, or None if another process has it. The claim ends with the block, or with the process."""
        if name in self._in_memory:
            yield self._in_memory[name]
            return
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(open(name, "r+b", buffering=0))
                if sys.platform != "win32":
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                batch = file.read() if os.fstat(file.fileno()).st_nlink else None
            except OSError:
                batch = None
            if sys.platform == "win32":  # an open file cannot be removed there; at worst a batch is sent twice
                stack.close()
            yield batch

    def remove(self, name: str) -> None:
        if self._in_memory.pop(name, None) is None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)
        if self._used > self._limit / 2:
            self._count_again = 0.0

    def save_memory(self) -> list[bytes]:
        """Tries the disk once more for what is held in memory, and returns what it still does not take."""
        for name, batch in self._in_memory.copy().items():
            if self._write(name, batch):
                self._in_memory.pop(name, None)
        return list(self._in_memory.copy().values())

    def remove_drafts(self) -> None:
        """Those of processes that were killed while they wrote."""
        with contextlib.suppress(OSError):
            for draft in self.folder.glob("*.draft"):
                if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                    draft.unlink()

    def _write(self, name: str, batch: bytes) -> bool:
        try:
            _write_whole(self.folder, name, batch)
            return True
        except OSError as error:
            problem = f"cannot write to {self.folder} ({error.strerror})"
        with contextlib.suppress(OSError):
            self._spare.parent.mkdir(mode=0o700, exist_ok=True)
            if _is_own(self._spare.parent):
                _write_whole(self._spare, name, batch)
                say_once("spare", f"{problem}, so events wait in {self._spare}")
                return True
        say_once("memory", f"{problem}, so events wait in memory")
        return False


def size_of(name: str) -> int:
    return int(name.removesuffix(_SUFFIX).rpartition("-")[2])


def time_of(name: str) -> float:
    return int(os.path.basename(name)[:20]) / 1e9


def _is_batch(name: str) -> bool:
    return name.endswith(_SUFFIX) and name[:20].isdecimal() and name[: -len(_SUFFIX)].rpartition("-")[2].isdecimal()


def _write_whole(folder: Path, name: str, batch: bytes) -> None:
    path = f"{folder}{os.sep}{name}"
    draft = f"{path}.draft"
    if not os.path.isdir(folder):
        for each in (folder.parent.parent, folder.parent, folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(batch)
        os.rename(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
