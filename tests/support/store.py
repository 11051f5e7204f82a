"""A real ClickHouse for tests: the embedded one, or the server that TURNPRINT_TEST_CLICKHOUSE names.

`store` is a Store with empty tables, `client` its clickhouse-connect client, `store_url` its address for other
processes, and `processor` a Processor on it. `new_store_url()` names a database that does not exist yet.
"""

import os
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest


def open_store(url):
    from turnprint_processors.store import Store
    from turnprint_schemas.settings.store import StoreSettings

    return Store.open(StoreSettings.load(clickhouse=url))


def empty(client):
    query = "SELECT DISTINCT table FROM system.parts WHERE database = currentDatabase() AND active AND rows > 0"
    for (table,) in client.query(query).result_rows:
        if table != "schema_migrations":
            client.command(f"TRUNCATE TABLE {table}")


def snapshot(client, views=("calls", "messages", "stages", "incidents", "tasks", "call_log")):
    """The views' rows without their times of writing, for comparing two runs."""
    queries = {view: f"SELECT * EXCEPT stored FROM {view}" for view in views}
    return {view: sorted(client.raw_query(query, fmt="JSONEachRow").splitlines()) for view, query in queries.items()}


def worker(store_url, **settings):
    """A `turnprint worker` process, which has its partitions once it is started."""
    from support.processes import Process
    from turnprint_infra.child import Child, free_port, turnprint_command

    port = free_port()
    environment = {f"TURNPRINT_{name.upper()}": value for name, value in {"clickhouse": store_url, **settings}.items()}
    environment["BROKER_URL"] = "kafka://127.0.0.1:1"  # Faust must not prefer this to our setting
    command = turnprint_command("worker", "--health-port", str(port))
    return Process(Child("worker", command, environment, health_url=f"http://127.0.0.1:{port}/health"))


@contextmanager
def databases(server_url):
    """Gives a function that names a new database on the server, and drops them all afterwards."""
    from turnprint_schemas.connection import connect
    from turnprint_schemas.settings.store import StoreSettings

    names = []

    def new_url():
        names.append(f"turnprint_test_{uuid.uuid4().hex[:12]}")
        return urlsplit(server_url)._replace(path=f"/{names[-1]}").geturl()

    yield new_url
    client = connect(StoreSettings.load(clickhouse=server_url))
    for name in names:
        client.command(f"DROP DATABASE IF EXISTS {name} SYNC", use_database=False)


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory):
    if url := os.environ.get("TURNPRINT_TEST_CLICKHOUSE"):
        yield url
        return
    from support.processes import EmbeddedStore

    with EmbeddedStore(tmp_path_factory.mktemp("clickhouse")) as embedded:
        yield embedded.url


@pytest.fixture(scope="session")
def new_store_url(clickhouse_server):
    with databases(clickhouse_server) as new_url:
        yield new_url


@pytest.fixture(scope="session")
def reused_store(new_store_url):
    """Emptying tables is much quicker than creating them."""
    url = new_store_url()
    return url, open_store(url)


@pytest.fixture
def store(reused_store):
    empty(reused_store[1].client)
    return reused_store[1]


@pytest.fixture
def store_url(store, reused_store):
    return reused_store[0]


@pytest.fixture
def client(store):
    return store.client


@pytest.fixture
def processor(store):
    from turnprint_processors.processor import Processor

    return Processor(store)
