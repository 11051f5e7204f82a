"""A server that speaks /v1/systemone: `turnprint guard serve` or `laya-serve`. Needs only the plain install."""

import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from http.client import HTTPException
from urllib.parse import urljoin, urlsplit

import msgspec

from turnprint_processors.guard.engine import EngineError, Options
from turnprint_processors.guard.engines.asking import Asking
from turnprint_processors.guard.systemone import MAX_BODY_BYTES, MAX_STATES, Json

PATH = "/v1/systemone"
MAX_REPLY_BYTES = 16 * 1024 * 1024
ATTEMPTS = 4
_PORTS = {"http": 80, "https": 443}


class _Batch(msgspec.Struct):
    results: list[object]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)


class RemoteEngine(Asking):
    def __init__(self, base_url: str, token: str = "", model: str = "", timeout: float = 30.0) -> None:
        parts = urlsplit(base_url.strip())
        if parts.scheme not in _PORTS or not parts.hostname or parts.username or parts.query:
            raise ValueError("base_url must look like http://host:port, with no user, password or query")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("api_key must be printable ASCII")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix(PATH)}{PATH}"
        self.name = model or parts.netloc  # until the server has named its model
        self.model, self.timeout = model, timeout
        self.headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        # A proxy from the environment would read the token, and cannot reach this machine's loopback anyway.
        local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        self.opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if local else None))

    def ask(self, states: Sequence[str | Json], questions: Json, options: Options) -> list[object]:
        common = {"questions": questions, **options.given(), **({"model": self.model} if self.model else {})}
        results: list[object] = []
        for group in _requests(states):
            try:
                if len(group) == 1:
                    answered = [msgspec.json.decode(self._post(self.url, {"state": group[0], **common}))]
                else:
                    reply = self._post(f"{self.url}/batch", {"states": group, **common})
                    answered = msgspec.json.decode(reply, type=_Batch).results
            except msgspec.DecodeError as error:
                raise EngineError(f"{self.url} gave a malformed reply: {error}") from None
            if len(answered) != len(group):
                raise EngineError(f"{self.url} gave {len(answered)} results for {len(group)} texts")
            if isinstance(answered[0], dict) and isinstance(name := answered[0].get("model"), str):
                self.name = name[:200]
            results += answered
        return results

    def _post(self, url: str, body: Json) -> bytes:
        data = msgspec.json.encode(body)
        for attempt in range(1, ATTEMPTS + 1):
            try:
                with self.opener.open(urllib.request.Request(url, data, self.headers), timeout=self.timeout) as reply:
                    return bytes(reply.read(MAX_REPLY_BYTES))
            except urllib.error.HTTPError as error:
                with error:
                    status, problem = error.code, f"{self.url} answered {error.code}: {error.read(300)!r}"
                    location = urljoin(url, error.headers.get("Location", ""))
            except (OSError, HTTPException) as error:
                raise EngineError(f"could not reach {self.url}: {error}") from None
            if status in (413, 422):
                raise ValueError(problem)
            if status in (301, 302, 307, 308):
                if _origin(location) != _origin(self.url):
                    raise EngineError(f"{self.url} redirects to another origin, which gets neither token nor text")
                url = location
            elif status in (429, 503) and attempt < ATTEMPTS:
                time.sleep(0.2 * attempt)
            else:
                break
        raise EngineError(problem)


def _requests(states: Sequence[str | Json]) -> Iterator[list[str | Json]]:
    """Groups that keep to the server's limits, with room for the questions."""
    group: list[str | Json] = []
    size = 0
    for state in states:
        length = len(msgspec.json.encode(state))
        if len(group) == MAX_STATES or (group and size + length > MAX_BODY_BYTES // 16):
            yield group
            group, size = [], 0
        group.append(state)
        size += length
    if group:
        yield group
