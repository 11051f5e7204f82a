"""`turnprint schema`: the JSON Schema of a recording's rows, made from the definitions that read them."""

import argparse
import json
from typing import Any, get_args

import msgspec

from turnprint.readers.rows import CallRow, StageRow
from turnprint_schemas.codec import Event


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Prints the JSON Schema of a row: a call, a run of a stage, or one of Turnprint's own events."


def run(args: argparse.Namespace) -> int:
    print(json.dumps(schema(), indent=2))
    return 0


def schema() -> dict[str, Any]:
    choices, definitions = msgspec.json.schema_components([CallRow, StageRow, *get_args(Event)])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A row of a Turnprint recording",
        "anyOf": list(choices),
        "$defs": definitions,
    }
