"""How settings are read, and the data folder in which a running `turnprint up` says where it is."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Self

import msgspec


class SettingsError(ValueError):
    pass


class Running(msgspec.Struct, kw_only=True):
    """The addresses and tokens that `turnprint up` leaves in the data folder."""

    pid: int
    collector_url: str
    token: str  # sends events, and cannot run SQL
    clickhouse_url: str  # with its user and password
    dashboard_url: str
    kafka: str = ""


class Settings(msgspec.Struct, kw_only=True):
    """A field `name` of a subclass is set by an option, else by TURNPRINT_NAME, else by its default."""

    home: str = "~/.turnprint"

    @classmethod
    def load(cls, **options: object) -> Self:
        """Options that are None count as not given."""
        values: dict[str, object] = {}
        for name in cls.__struct_fields__:
            if options.get(name) is not None:
                option = options[name]
                values[name] = os.fspath(option) if isinstance(option, os.PathLike) else option
            elif variable := os.environ.get(f"TURNPRINT_{name.upper()}"):
                values[name] = variable
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            problem, _, name = str(error).partition(" - at `$.")
            where = f"{name[:-1]} (TURNPRINT_{name[:-1].upper()}): " if name else ""
            raise SettingsError(f"bad setting {where}{problem}") from None

    @property
    def folder(self) -> Path:
        return Path(os.path.expanduser(self.home))

    @property
    def running_file(self) -> Path:
        return self.folder / "running.json"

    def running(self) -> Running | None:
        try:
            return msgspec.json.decode(self.running_file.read_bytes(), type=Running)
        except (OSError, msgspec.DecodeError):
            return None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
