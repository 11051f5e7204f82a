"""The least of an OpenID Connect provider. It logs everyone in as `email`, without asking."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.jwk import RSAKey


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        path, _, query = self.path.partition("?")
        if path == "/authorize":
            provider.asked = asked = dict(parse_qsl(query))
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{urlencode({'code': 'a', 'state': asked['state']})}")
            self.end_headers()
        elif path == "/keys":
            self.answer({"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            self.answer({"issuer": provider.url} | {name: provider.url + path for name, path in paths.items()})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        provider, now = self.server, int(time.time())
        claims = {"iss": provider.url, "sub": provider.email, "email": provider.email, "iat": now, "exp": now + 600}
        claims |= {"aud": provider.asked["client_id"], "nonce": provider.asked["nonce"]}
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, provider.key)
        self.answer({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@contextmanager
def identity_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as provider:
        provider.url = f"http://127.0.0.1:{provider.server_port}"
        provider.key = RSAKey.generate_key(2048, {"kid": "1"})
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
