"""The dashboard's one connection to the store."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from clickhouse_connect.driver import Client

from turnprint_schemas.connection import StoreError, connect, store_errors
from turnprint_schemas.settings.store import StoreSettings

Row = SimpleNamespace
QUERY_SECONDS = 60


def together(*questions: Callable[[], Any]) -> list[Any]:
    """Asks them at once. ClickHouse plans each query on one core, and that is most of a small one's time."""
    with ThreadPoolExecutor(len(questions)) as pool:
        return [future.result() for future in [pool.submit(question) for question in questions]]


class Store:
    """Its methods raise StoreError. It connects when first used, and anew after a failure."""

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self._client: Client | None = None

    @property
    def client(self) -> Client:
        if self._client is None:
            self._client = connect(
                self.settings,
                connect_timeout=3,
                send_receive_timeout=QUERY_SECONDS + 5,
                tz_mode="aware",
                form_encode_query_params=True,
            )
        return self._client

    def rows(self, query: str, **values: object) -> list[Row]:
        try:
            with store_errors():
                result = self.client.query(query, values, settings={"max_execution_time": QUERY_SECONDS})
                return [Row(**row) for row in result.named_results()]
        except StoreError:
            self._client = None  # a restarted `turnprint up` may have another address
            raise

    def row(self, query: str, **values: object) -> Row | None:
        return next(iter(self.rows(query, **values)), None)

    def command(self, statement: str, **values: object) -> None:
        with store_errors():
            self.client.command(statement, values)
