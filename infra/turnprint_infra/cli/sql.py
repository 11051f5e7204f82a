"""`turnprint sql`: one statement on the store."""

import argparse
import re
import shutil
import sys

from turnprint_infra.cli import CommandError
from turnprint_infra.query_output import (
    add_output_arguments,
    chosen_format,
    print_query,
    result_blocks,
    result_bytes,
    safe_tsv,
)
from turnprint_infra.terminal import prepare_output
from turnprint_processors.report import safe
from turnprint_schemas.connection import StoreError, connect
from turnprint_schemas.settings.store import StoreSettings

# Strings and quoted names are matched only so that what they hold is not taken for a comment.
_TOKENS = re.compile(r"""('(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|`(?:\\.|[^\\`])*`)|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_GIVES_ROWS = re.compile(r"[\s(]*(SELECT|WITH|FROM|SHOW|DESC|DESCRIBE|EXPLAIN|EXISTS|CHECK)\b", re.IGNORECASE)
_GRAMMAR = re.compile(r"(Expected one of: (?:[^,]*, ){5}).{200,}?(?=\. Maybe you meant|\. \(SYNTAX_ERROR)")
_OWN_FORMAT = re.compile(r"\bFORMAT\s+(?!ASC\b|DESC\b)\w+(\s+SETTINGS\s[^()]*)?$", re.IGNORECASE)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The views are calls, messages, stages, guard_scores, incidents and tasks; try `DESCRIBE calls`."
    parser.add_argument("query", metavar="QUERY", help="ClickHouse SQL; - reads it from standard input")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    prepare_output()
    text = sys.stdin.read() if args.query == "-" else args.query
    query = _TOKENS.sub(lambda match: match[1] or " ", text).strip("\ufeff; \t\r\n")
    if not query:
        raise CommandError("the query is empty")
    try:
        client = connect(StoreSettings.load(clickhouse=args.clickhouse), send_receive_timeout=24 * 3600)
        if _GIVES_ROWS.match(query) and not _OWN_FORMAT.search(query):
            print_query(client, query, chosen_format(args))
        elif sys.stdout.isatty():
            sys.stdout.writelines(map(safe_tsv, result_blocks(client, query, None)))
        else:  # in the format that the query names, which may be binary
            with result_bytes(client, query) as stream:
                shutil.copyfileobj(stream, sys.stdout.buffer)
    except StoreError as error:
        message = _GRAMMAR.sub(r"\1…", str(error).strip())
        raise CommandError("\n".join(map(safe, message.splitlines()))) from None
    return 0
