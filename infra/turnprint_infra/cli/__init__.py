"""The `turnprint` command. Each subcommand is a module with configure(parser) and run(args) -> exit code."""

import argparse
import importlib
import keyword
import os
import sys
from typing import NamedTuple

from turnprint_schemas.settings.base import SettingsError


class CommandError(Exception):
    """Something that the user can mend. It is printed without a traceback, and the exit code is 2."""


class Command(NamedTuple):
    help: str
    extra: str = "server"


COMMANDS = {
    "up": Command("run everything until stopped"),
    "demo": Command("run everything, with a sample pipeline of agents"),
    "run": Command("run a Python program with recording on"),
    "doctor": Command("say what is hooked, where events go, and what waits"),
    "import": Command("send recordings into the pipeline"),
    "check": Command("find incidents in recordings, with no service"),
    "incidents": Command("list stored incidents"),
    "sql": Command("query the store"),
    "guard": Command("score texts, or run the guard's worker or server", extra="all"),
    "collector": Command("run the collector by itself"),
    "worker": Command("run a Faust worker by itself"),
    "dashboard": Command("run the dashboard by itself"),
    "alerts": Command("run the alert sender by itself"),
    "export": Command("write stored tasks as a recording"),
    "backup": Command("back up or restore the store"),
    "retention": Command("show or set how long data is kept"),
    "forget": Command("delete one task from the store"),
    "schema": Command("print the events' JSON Schema"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="turnprint", description="Observability for LLM agents and their pipelines.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=command.help) for name, command in COMMANDS.items()}
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name not in COMMANDS:
        from importlib.metadata import version  # slow to import

        parser.add_argument("--version", action="version", version=version("turnprint"))
        parser.parse_args(sys.argv[1:] or ["--help"])
        return 2
    try:
        # Only the chosen command is imported: most need packages that are slow to load, or not installed.
        module = importlib.import_module(f"{__name__}.{name}{'_' if keyword.iskeyword(name) else ''}")
        module.configure(parsers[name])
        return int(module.run(parser.parse_args()))
    except ModuleNotFoundError as error:
        extra = COMMANDS[name].extra
        message = f'needs {error.name}: install the "{extra}" extra (in a clone: pip install ".[{extra}]")'
    except (CommandError, SettingsError) as error:
        message = str(error)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return 141
    print(f"turnprint {name}: {message}", file=sys.stderr)
    return 2
