"""GET /health on loopback, for a container's health check."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from turnprint_processors.guard.worker.status import Report


def serve_health(port: int, report: Report) -> None:
    """Healthy while the model loads, as a first download can take minutes. Raises OSError if the port is taken."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if report.state in ("loading", "running") else 503)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(f'{{"status": "{report.state}"}}'.encode())

        def log_message(self, format: str, *args: object) -> None:
            """A probe every few seconds is not worth a line."""

    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever, daemon=True).start()
