"""A process that `turnprint up` runs."""

import socket
import sys
from collections.abc import Mapping
from typing import NamedTuple


class Child(NamedTuple):
    name: str
    command: list[str]
    environment: Mapping[str, str] = {}  # tokens go here: anyone on the machine can read a command line
    health_url: str = ""  # answers 200 once the child is ready


def turnprint_command(*arguments: str) -> list[str]:
    # -P: a file in the user's working folder must not shadow a module.
    return [sys.executable, "-P", "-m", "turnprint_infra", *arguments]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
