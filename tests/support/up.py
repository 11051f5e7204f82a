"""A real `turnprint up`, as a user runs it."""

import os
import signal
import subprocess
from pathlib import Path

import psutil

from support.processes import eventually
from turnprint_infra.child import turnprint_command
from turnprint_infra.demo import demo_command
from turnprint_schemas.settings.store import StoreSettings


class Up:
    """`with Up(home, "--no-guard") as up:` runs on free ports until the end of the block."""

    def __init__(self, home, *options, command="up", environment=None):
        self.home = Path(home)
        self.command = turnprint_command(command, "--port=0", "--dashboard-port=0", *options)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TURNPRINT_")}
        self.environment = {**inherited, "TURNPRINT_HOME": str(home), **(environment or {})}
        self._output = self.home.with_name(f"{self.home.name}.output")
        self._client = None

    def start(self):
        self._output.parent.mkdir(parents=True, exist_ok=True)
        with self._output.open("w") as output:
            self.popen = subprocess.Popen(
                self.command, env=self.environment, stdout=output, stderr=output, start_new_session=True
            )
        try:
            eventually(lambda: "is ready" in self.output or self.popen.poll() is not None, 240, lambda: self.output)
            assert self.popen.poll() is None, self.output
        except BaseException:
            self.popen.kill()
            raise
        self.running = StoreSettings(home=str(self.home)).running()
        return self

    @property
    def output(self):
        return self._output.read_text()

    @property
    def client(self):
        from turnprint_schemas.connection import connect

        self._client = self._client or connect(StoreSettings(home=str(self.home)))
        return self._client

    def rows(self, query):
        return self.client.query(query).result_rows

    def turnprint(self, *arguments):
        command = turnprint_command(*map(str, arguments))
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=240)

    def run_demo(self, tasks):
        """Returns once they are delivered. The first 10 show every bug of the middleware, and 300 show all faults."""
        subprocess.run(demo_command(tasks), env=self.environment, check=True, timeout=240)

    def processes(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def child(self, name):
        """The process of that child, or None between its lives."""
        word = {"store": "turnprint_infra.embedded_store", "broker": "kafka.Kafka"}.get(name, name)
        for process in psutil.Process(self.popen.pid).children():
            try:
                if word in process.cmdline():
                    return process
            except psutil.NoSuchProcess:
                pass
        return None

    def stop(self):
        """As Ctrl-C does."""
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGINT)
        try:
            return self.popen.wait(60)
        finally:
            self.popen.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
