"""Sends to the collector, with the standard library's client: it is quick to load, and no hook sees it."""

import http.client
from collections.abc import Iterable
from urllib.parse import urlsplit

import zstandard

from turnprint.senders import SendError
from turnprint_schemas.codec import Event, pack


class HttpSender:
    """Keeps one connection open. One thread at a time."""

    def __init__(self, url: str, token: str = "", timeout: float = 30.0) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            connect = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[parts.scheme]
            self._connection = connect(parts.hostname or "", parts.port, timeout=timeout)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise SendError("the collector's URL must look like http://HOST:PORT") from None
        self._name = f"the collector at {parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._path = parts.path.rstrip("/").removesuffix("/v1/events") + "/v1/events"
        self._headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/octet-stream"}

    def send(self, events: Iterable[Event]) -> None:
        for batch in pack(events):
            self.send_batch(batch)

    def send_batch(self, batch: bytes) -> None:
        reused = self._connection.sock is not None
        try:
            self._connection.request("POST", self._path, batch, self._headers)
            response = self._connection.getresponse()
            answer = response.read(300)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused and not isinstance(error, TimeoutError):  # the server had closed an idle connection
                return self.send_batch(batch)
            raise SendError(f"{self._name} does not answer: {error}") from error
        except ValueError:  # its text would quote the token
            self.close()
            raise SendError("the token or the URL holds a character that HTTP cannot carry") from None
        if not response.isclosed():
            self.close()
        if response.status in (401, 403):
            raise SendError(f"{self._name} refuses the token; set TURNPRINT_TOKEN")
        if response.status != 200:
            raise SendError(f"{self._name} answers {response.status}: {answer.decode(errors='replace')!r}")
        return None

    def check(self) -> None:
        self.send_batch(zstandard.compress(b""))

    def close(self) -> None:
        self._connection.close()
