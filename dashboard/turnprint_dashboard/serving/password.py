"""A login form in front of every page, file and socket."""

import asyncio
import hashlib
import hmac
import secrets
from urllib.parse import parse_qs

import htpy as h
from itsdangerous import TimestampSigner
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from turnprint_dashboard.serving.same_site import HEALTH_PATH, refuse

COOKIE = "turnprint_login"
LOGIN_SECONDS = 12 * 3600
MAX_FORM_BYTES = 4096
WRONG_PASSWORD_SECONDS = 1.0
STYLE = (
    ":root{color-scheme:light dark;font:16px system-ui}form{display:grid;gap:.75rem;width:18rem;margin:25vh auto}"
    "input,button{font:inherit;padding:.5rem}h1,p{margin:0}"
)


class PasswordLogin:
    def __init__(self, app: ASGIApp, password: str) -> None:
        self.app = app
        self.digest = hashlib.sha256(password.encode()).digest()
        self.signer = TimestampSigner(secrets.token_bytes(32))
        self.one_at_a_time = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == HEALTH_PATH or self.logged_in(scope):
            await self.app(scope, receive, send)
        elif scope.get("method") == "POST":
            await (await self.log_in(Request(scope, receive)))(scope, receive, send)
        else:
            await refuse(form(), scope, receive, send)

    def logged_in(self, scope: Scope) -> bool:
        return self.signer.validate(HTTPConnection(scope).cookies.get(COOKIE, ""), max_age=LOGIN_SECONDS)

    async def log_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                return PlainTextResponse(f"The form is larger than {MAX_FORM_BYTES} bytes.", 413)
        given = parse_qs(body.decode(errors="replace")).get("password", [""])[0]
        async with self.one_at_a_time:  # so that guessing in parallel is no faster
            if not hmac.compare_digest(hashlib.sha256(given.encode()).digest(), self.digest):
                await asyncio.sleep(WRONG_PASSWORD_SECONDS)
                return form("That is not the password.")
        # A bare query is relative to the page that was asked for, so a link survives the login and stays on this site.
        response = Response(status_code=303, headers={"Location": f"?{request.url.query}"})
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, self.signer.sign("in").decode(), LOGIN_SECONDS, httponly=True, secure=secure)
        return response


def form(problem: str = "") -> Response:
    page = h.html(lang="en")[
        h.title["Turnprint"],
        h.style[STYLE],
        h.form(method="post")[
            h.h1["Turnprint"],
            h.label(for_="password")["Password"],
            h.input("#password", name="password", type="password", autofocus=True, required=True),
            h.button["Log in"],
            h.p(role="alert")[problem],
        ],
    ]
    return HTMLResponse(str(page), 401, {"Cache-Control": "no-store"})
