"""A process that `turnprint up` runs."""

import errno
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from turnprint_infra.cli import CommandError

LOOPBACK = "127.0.0.1"


class Child(NamedTuple):
    name: str
    command: list[str]
    environment: Mapping[str, str] = {}  # tokens go here: anyone on the machine can read a command line
    health_url: str = ""  # answers 200 once the child is ready
    folder: Path | None = None  # to run in
    may_finish: bool = False  # after exit code 0 it is not started again


def turnprint_command(*arguments: str) -> list[str]:
    # -P: a file in the user's working folder must not shadow a module.
    return [sys.executable, "-P", "-m", "turnprint_infra", *arguments]


def free_port(wanted: int = 0, host: str = LOOPBACK) -> int:
    """The wanted port, or for 0 any. Raises OSError if it is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, wanted), family=family) as probe:
        return int(probe.getsockname()[1])


def checked_port(wanted: int, host: str, option: str) -> int:
    try:
        return free_port(wanted, host)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(f"port {wanted} is taken. Stop what uses it, or choose another with {option}.") from None
        raise CommandError(f"cannot listen on {host}, port {wanted}: {error.strerror}") from None
