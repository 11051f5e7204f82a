"""`up`, with a sample pipeline of agents running into it."""

import argparse
from importlib.util import find_spec

from turnprint_infra.child import Child
from turnprint_infra.cli import CommandError, up
from turnprint_infra.demo import demo_command


def configure(parser: argparse.ArgumentParser) -> None:
    up.configure(parser)
    parser.add_argument("--tasks", type=int, metavar="N", help="stop the agents after N tasks, and keep the rest up")


def run(args: argparse.Namespace) -> int:
    if not find_spec("openai"):
        raise ModuleNotFoundError(name="openai")
    if args.tasks is not None and args.tasks < 0:
        raise CommandError("--tasks cannot be negative")
    return up.run(args, Child("demo", demo_command(args.tasks), may_finish=True))
