"""Starting and watching real processes."""

import os
import subprocess
import time
import urllib.error
import urllib.request

import psutil

from turnprint_infra.child import free_port
from turnprint_infra.embedded_store import store_child, store_url


def eventually(condition, timeout=60, what=""):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {timeout} s: {what() if callable(what) else what}"
        time.sleep(0.05)
    return value


def http(url, body=None, headers=None, timeout=30):
    """The status and the body; status 0 when no answer came."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=timeout) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """A Child that a test starts, kills and starts again. As a context manager it runs until the end of the block."""

    def __init__(self, child, output=None):
        self.child, self.output, self.popen = child, output, None

    def start(self, wait=True):
        environment = {**os.environ, **self.child.environment}
        self.popen = subprocess.Popen(
            self.child.command, env=environment, cwd=self.child.folder, stdout=self.output, stderr=self.output
        )
        if wait and self.child.health_url:
            eventually(lambda: self.popen.poll() is not None or http(self.child.health_url)[0] == 200)
            assert self.popen.poll() is None, f"{self.child.name} exited with {self.popen.returncode}"
        return self

    def stop(self):
        self.popen.terminate()
        try:
            return self.popen.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class EmbeddedStore(Process):
    def __init__(self, folder, output=None):
        self.folder, self.port, self.token = folder, free_port(), "store-token"
        self.url = store_url(self.port, self.token)
        super().__init__(store_child(folder, self.port, self.token), output)
