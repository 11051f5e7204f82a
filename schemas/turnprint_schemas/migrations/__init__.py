"""The store's tables and views. Each numbered file runs once; the files in views/ run at every start.

A migration may be cut short, or run by two workers at once, so each of its statements must be safe to repeat.
"""

import re
from pathlib import Path

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_str, quote_identifier

from turnprint_schemas.connection import StoreError, store_errors

FOLDER = Path(__file__).parent
_LEDGER = """
CREATE TABLE IF NOT EXISTS schema_migrations (name String, applied DateTime DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY name
"""


def migrate(client: Client, cluster: str = "") -> bool:
    """Creates the client's database if need be, and brings it up to date. Says whether any table changed."""
    with store_errors("cannot set up the store"):
        replicated = _create_database(client, cluster) == "Replicated"
        _run(client, _LEDGER, replicated)
        applied = applied_migrations(client)
        pending = [path for path in sorted(FOLDER.glob("*.sql")) if path.stem not in applied]
        for path in pending:
            _run(client, path.read_text("utf-8"), replicated)
            client.command(f"INSERT INTO schema_migrations (name) VALUES ({format_str(path.stem)})")
        for path in sorted(FOLDER.glob("views/*.sql")):
            _run(client, path.read_text("utf-8"), replicated)
    return bool(pending)


def table_names() -> set[str]:
    scripts = "".join(path.read_text("utf-8") for path in FOLDER.glob("*.sql"))
    return set(re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", scripts))


def applied_migrations(client: Client) -> set[str]:
    """Refuses a store that a newer version has changed."""
    applied = {name for (name,) in client.query("SELECT name FROM schema_migrations").result_rows}
    refuse_newer(applied, "this store")
    return applied


def refuse_newer(applied: set[str], what: str) -> None:
    if unknown := applied - {path.stem for path in FOLDER.glob("*.sql")}:
        raise StoreError(
            f"{what} was written by a newer version of Turnprint (migration {max(unknown)}): upgrade Turnprint"
        )


def database_engine(client: Client) -> str:
    """Empty when the database does not exist."""
    query = f"SELECT engine FROM system.databases WHERE name = {format_str(client.database or '')}"
    return client.raw_query(query, use_database=False).decode().strip()


def create_database_sql(name: str, cluster: str) -> str:
    statement = f"CREATE DATABASE IF NOT EXISTS {quote_identifier(name)}"
    if not cluster:
        return statement
    # One shard, so that every replica holds every row: views and refills then need no Distributed table.
    engine = f"Replicated({format_str(f'/clickhouse/databases/{name}')}, 'all', '{{replica}}')"
    return f"{statement} ON CLUSTER {quote_identifier(cluster)} ENGINE = {engine}"


def statements(script: str, replicated: bool = False) -> list[str]:
    script = re.sub(r"(?m)^\s*--.*\n", "", script)
    if replicated:
        script = re.sub(r"(ENGINE\s*=\s*)(\w*MergeTree)", r"\1Replicated\2", script)
    return [statement.strip() for statement in re.split(r"(?m);[ \t]*$", script) if statement.strip()]


def _create_database(client: Client, cluster: str) -> str:
    if not (engine := database_engine(client)):
        client.command(create_database_sql(client.database or "", cluster), use_database=False)
        engine = database_engine(client)
    if cluster and engine != "Replicated":
        raise StoreError(f"the database {client.database} exists and is not replicated: name a new one in the URL")
    return engine


def _run(client: Client, script: str, replicated: bool) -> None:
    # A replica that is down catches up by itself, and must not keep a worker from starting.
    settings = {"distributed_ddl_output_mode": "none_only_active"} if replicated else {}
    for statement in statements(script, replicated):
        client.command(statement, settings=settings)
