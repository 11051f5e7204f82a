"""`turnprint run -- COMMAND`: runs a Python program, and the Python programs that it starts, with recording on."""

import argparse
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import turnprint
from turnprint_infra.cli import CommandError
from turnprint_schemas.settings.sdk import SdkSettings

_OPTIONS = {
    "url": "the collector (default: that of the running `turnprint up`)",
    "kafka": "Kafka's address, to send there directly",
    "service": "a name for this program",
    "pipeline": "a name for the pipeline that it belongs to",
    "capture": '"text", or "hashes" to let no text leave the process',
}


def configure(parser: argparse.ArgumentParser) -> None:
    for name, meaning in _OPTIONS.items():
        parser.add_argument(f"--{name}", help=meaning)
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def run(args: argparse.Namespace) -> int:
    command = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not command:
        raise CommandError("give a command, as in: turnprint run -- python agent.py")
    if command[0].endswith(".py") and os.path.isfile(command[0]) and not os.access(command[0], os.X_OK):
        command = [sys.executable, *command]
    flags = itertools.takewhile(lambda word: word.startswith("-") and word not in ("-m", "-c"), command[1:])
    if Path(command[0]).name.startswith("python") and any(re.match(r"-[a-zA-V]*[EIS]", flag) for flag in flags):
        raise CommandError("Python's -E, -I and -S keep recording from starting; call turnprint.init() instead")

    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name)}
    SdkSettings.load(**options)  # a bad setting is an error here, and not just a line in the program's log
    environment = {**os.environ, **{f"TURNPRINT_{name.upper()}": value for name, value in options.items()}}
    autostart = str(Path(turnprint.__file__).with_name("autostart"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [autostart, os.environ.get("PYTHONPATH")]))
    try:
        if os.name == "nt":
            return subprocess.call(command, env=environment)
        os.execvpe(command[0], command, environment)  # signals and the exit code are then the program's own
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}") from None
