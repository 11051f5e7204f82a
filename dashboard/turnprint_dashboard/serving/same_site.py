"""Keeps other web sites away from the dashboard, and the browser away from other sites."""

from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEALTH_PATH = "/_stcore/health"
HEADERS = {
    # Even if recorded text did become markup, it could neither run nor fetch anything.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def hostname(authority: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{authority}").hostname or ""
    return ""


async def refuse(response: Response, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": 1008})
    else:
        await response(scope, receive, send)


class SameSite:
    """Checking Host stops DNS rebinding, and checking Origin stops a page on another site or local port."""

    def __init__(self, app: ASGIApp, hostnames: Collection[str]) -> None:
        self.app = app
        self.hostnames = hostnames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] != "lifespan" and scope["path"] != HEALTH_PATH and (problem := self.problem(scope)):
            await refuse(PlainTextResponse(problem, 403), scope, receive, send_with_headers)
        else:
            await self.app(scope, receive, send_with_headers)

    def problem(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if hostname(host) not in self.hostnames:
            return "This dashboard does not answer to that host name. Add it to TURNPRINT_DASHBOARD_HOSTNAMES."
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return "This dashboard answers only its own pages. A proxy before it must pass on the Host header."
        return ""
