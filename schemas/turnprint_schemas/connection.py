"""One kind of client for the embedded store and for a server."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client, httputil
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from turnprint_schemas.settings.base import SettingsError, is_loopback
from turnprint_schemas.settings.store import StoreSettings

DEFAULT_DATABASE = "turnprint"

# It logs each failure before it raises it, and our callers say what the failure means.
logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)


class StoreError(Exception):
    """The store cannot be reached or refuses. The message is for the user, and holds no password."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code  # ClickHouse's own; None when it gave no answer


class Unreachable(StoreError):
    """No answer came, so it may help to wait."""


def connect(settings: StoreSettings, **options: Any) -> Client:
    """A client that threads may share. `options` are those of clickhouse_connect.get_client()."""
    url = _address(settings)
    local = is_loopback(url.hostname or "")
    defaults: dict[str, Any] = {
        "interface": url.scheme,
        "compress": False if local else "zstd",
        "autogenerate_session_id": False,
        "show_clickhouse_errors": "scrub",
        "ca_cert": _file(settings, "clickhouse_ca_file"),
        "client_cert": _file(settings, "clickhouse_cert_file"),
        "client_cert_key": _file(settings, "clickhouse_key_file"),
        "username": unquote(url.username or "default"),
        "tls_mode": "strict" if url.password else None,  # without a password, a client certificate is the login
    }
    if local and url.scheme == "http":
        defaults["pool_mgr"] = httputil.default_pool_manager()  # never through the environment's proxy
    with store_errors(f"cannot reach ClickHouse at {url.scheme}://{url.netloc.rpartition('@')[2]}"):
        # The database is named afterwards, because it need not exist yet.
        client = clickhouse_connect.get_client(dsn=url._replace(path="").geturl(), **{**defaults, **options})
    client.database = unquote(url.path.strip("/")) or DEFAULT_DATABASE
    return client


@contextmanager
def store_errors(doing: str = "the store failed") -> Iterator[None]:
    """Turns what the client raises into a StoreError."""
    try:
        yield
    except (ClickHouseError, HTTPError) as error:
        if code := getattr(error, "code", None):
            raise StoreError(f"{doing}: {str(error).rpartition('DB::Exception: ')[2]}", code) from error
        kind = Unreachable if isinstance(error, OperationalError | HTTPError) else StoreError
        raise kind(f"{doing}: {_root_cause(error)}") from error


def literals(texts: Iterable[str]) -> str:
    """The right side of an IN. In hex any text is safe, and unlike a bound parameter the list may be long."""
    return "(" + ",".join([f"x'{text.encode().hex()}'" for text in texts]) + ")"


def _address(settings: StoreSettings) -> SplitResult:
    running = None if settings.clickhouse else settings.running()
    text = running.clickhouse_url if running else settings.clickhouse.strip()
    if not text:
        raise StoreError("no store is running: start `turnprint up`, or name a server with --clickhouse URL")
    try:
        url = urlsplit(text)
        in_password = "@" in url.path + url.query + url.fragment  # its start would be taken for the port
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not in_password:
            return url
    except ValueError:
        pass
    raise SettingsError(
        "bad setting clickhouse (TURNPRINT_CLICKHOUSE): expected http[s]://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with ClickHouse's HTTP port, and any / ? # in the password percent-encoded"
    )


def _file(settings: StoreSettings, name: str) -> str | None:
    path: str = getattr(settings, name)
    if path and not os.access(path, os.R_OK):
        raise SettingsError(f"bad setting {name} (TURNPRINT_{name.upper()}): cannot read {path}")
    return path or None


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__:
        error = cause
    return re.sub(r"\s+", " ", str(error)) or type(error).__name__
