"""The data folder as `turnprint up` uses it: one `up` at a time, with the same tokens and ports every time."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
import msgspec

from turnprint_infra.child import free_port
from turnprint_infra.cli import CommandError
from turnprint_schemas.settings.base import Settings


class Identity(msgspec.Struct):
    """What agents and notebooks that outlive a restart rely on."""

    token: str = msgspec.field(default_factory=lambda: secrets.token_hex(20))
    store_token: str = msgspec.field(default_factory=lambda: secrets.token_hex(20))
    ports: dict[str, int] = {}

    def port(self, name: str) -> int:
        """The port that `name` had last time, if it is still free."""
        try:
            self.ports[name] = free_port(self.ports.get(name, 0))
        except OSError:
            self.ports[name] = free_port()
        while list(self.ports.values()).count(self.ports[name]) > 1:
            self.ports[name] = free_port()
        return self.ports[name]


@contextmanager
def claim(settings: Settings) -> Iterator[None]:
    os.umask(0o077)
    with ExitStack() as held:
        try:
            settings.folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(settings.folder / "up.lock", blocking=False, mode=0o600))
        except filelock.Timeout:
            running = settings.running()
            who = f" (process {running.pid}, dashboard at {running.dashboard_url})" if running else ""
            raise CommandError(
                f"the data folder {settings.folder} is taken by another `turnprint up`{who}. "
                "Stop that one, or set TURNPRINT_HOME to another folder."
            ) from None
        except OSError as error:
            raise CommandError(f"cannot use {settings.folder} as the data folder: {error.strerror}") from None
        held.callback(settings.running_file.unlink, missing_ok=True)
        yield


def identity_file(settings: Settings) -> Path:
    return settings.folder / "identity.json"


def read_identity(settings: Settings) -> Identity:
    try:
        return msgspec.json.decode(identity_file(settings).read_bytes(), type=Identity)
    except FileNotFoundError:
        return Identity()
    except (OSError, msgspec.DecodeError) as error:
        raise CommandError(f"cannot read {identity_file(settings)}: {error}. Delete it to get new tokens.") from None


def write_whole(path: Path, value: msgspec.Struct) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = path.with_suffix(".new")
    try:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
