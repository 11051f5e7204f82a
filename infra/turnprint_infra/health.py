"""Asks one of our own processes whether it is ready."""

import http.client
import ssl
import sys
from contextlib import closing
from urllib.parse import urlsplit


def answers(url: str) -> bool:
    """Whether it answers 200. Nothing secret is sent, so a certificate need not name the loopback address."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=2)
    if parts.scheme == "https":
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(parts.netloc, timeout=2, context=unchecked)
    try:
        with closing(connection):
            connection.request("GET", parts.path)
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


if __name__ == "__main__":  # a container's health check, in an image that has no curl
    sys.exit(not answers(sys.argv[1]))
