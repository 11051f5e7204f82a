"""Which processes make up `turnprint up`, and the order in which they start and stop."""

import os
import time
from collections.abc import Iterator
from importlib.util import find_spec
from urllib.parse import urlsplit

from turnprint_infra import health, home, local_kafka
from turnprint_infra.child import LOOPBACK, Child, checked_port, turnprint_command
from turnprint_infra.cli import CommandError
from turnprint_infra.embedded_store import store_child, store_url
from turnprint_infra.supervisor import Run, Supervisor
from turnprint_schemas.settings.alerts import AlertSettings
from turnprint_schemas.settings.base import Running
from turnprint_schemas.settings.server import UpSettings
from turnprint_schemas.settings.store import StoreSettings

READY_SECONDS = 180.0
# Each stops before what it writes to.
STOP_ORDER = (("demo",), ("collector", "worker", "guard", "alerts", "dashboard"), ("broker", "store"))


class Stack:
    def __init__(self, settings: UpSettings) -> None:
        for package in ("aiohttp", "clickhouse_connect", "streamlit"):
            if not find_spec(package):
                raise ModuleNotFoundError(name=package)
        self._settings = settings
        self._has_alerts = bool(AlertSettings.load().alert_urls)
        self._port = checked_port(settings.port, settings.host, "--port")
        self._dashboard_port = checked_port(settings.dashboard_port, LOOPBACK, "--dashboard-port")
        if self._port == self._dashboard_port:
            raise CommandError(f"--port and --dashboard-port are both {self._port}")
        if settings.clickhouse:
            _check_server(settings.clickhouse)
        self._identity = identity = home.read_identity(settings)
        self._ports = ports = {name: identity.port(name) for name in ("store", "broker", "quorum", "worker")}
        self.running = Running(
            pid=os.getpid(),
            collector_url=_collector_url(settings, self._port),
            token=settings.token or identity.token,
            clickhouse_url=settings.clickhouse or store_url(ports["store"], identity.store_token),
            dashboard_url=f"http://{LOOPBACK}:{self._dashboard_port}",
            kafka=f"{LOOPBACK}:{ports['broker']}" if settings.kafka == "local" else settings.kafka,
        )

    def start(self, supervisor: Supervisor) -> None:
        """Returns once everything is ready. Raises CommandError, with the cause, if a part refuses to start."""
        home.write_whole(home.identity_file(self._settings), self._identity)
        home.write_whole(self._settings.running_file, self.running)
        runs = [supervisor.start(child) for child in self._essential()]
        self._wait_until_ready(runs)
        # Only now, so that loading a model does not hold up the rest.
        if self.has_guard:
            runs.append(supervisor.start(self._role("guard", "worker")))
        if self._has_alerts:
            runs.append(supervisor.start(self._role("alerts")))
        for run in runs:
            run.announces = True

    def _essential(self) -> Iterator[Child]:
        """They start side by side, and each waits for what it needs."""
        settings, ports = self._settings, self._ports
        if not settings.clickhouse:
            yield store_child(settings.folder / "store", ports["store"], self._identity.store_token)
        if settings.kafka == "local":
            yield local_kafka.broker_child(settings.folder / "kafka", ports["broker"], ports["quorum"])
        others = [self._role("dashboard", health_url=f"{self.running.dashboard_url}/_stcore/health")]
        if settings.kafka:
            health_url = f"http://{LOOPBACK}:{ports['worker']}/health"
            others.append(self._role("worker", f"--health-port={ports['worker']}", health_url=health_url))
        yield from others
        after = [f"--after={child.health_url}" for child in others]
        yield self._role("collector", f"--host={settings.host}", f"--port={self._port}", *after)

    @property
    def has_guard(self) -> bool:
        return not self._settings.no_guard and all(map(find_spec, ("torch", "transformers")))

    def addresses(self) -> str:
        running = self.running
        store = urlsplit(running.clickhouse_url)
        guard = "on" if self.has_guard else "off" if self._settings.no_guard else 'off: the "guard" extra is missing'
        lines = {
            "Dashboard": running.dashboard_url,
            "Collector": running.collector_url,
            "Store": f"{store.scheme}://{store.netloc.rpartition('@')[2]}",
            "Kafka": running.kafka,
            "Guard": guard,
            "Data": f"{self._settings.folder} (tokens in running.json, logs in logs/)",
        }
        return "\n".join(f"  {name:<11}{value}" for name, value in lines.items() if value)

    def sdk_environment(self) -> dict[str, str]:
        """Sends a child's events here, whatever the user's own variables name."""
        return {
            "TURNPRINT_HOME": os.fspath(self._settings.folder.absolute()),
            "TURNPRINT_KAFKA": self.running.kafka,
            "TURNPRINT_URL": "" if self.running.kafka else self.running.collector_url,
            "TURNPRINT_TOKEN": self.running.token,
        }

    def _role(self, name: str, *arguments: str, health_url: str = "") -> Child:
        environment = {
            **self.sdk_environment(),
            "TURNPRINT_CLICKHOUSE": self.running.clickhouse_url,
            "TURNPRINT_DASHBOARD_PORT": str(self._dashboard_port),
            "TURNPRINT_DASHBOARD_URL": os.environ.get("TURNPRINT_DASHBOARD_URL") or self.running.dashboard_url,
        }
        return Child(name, turnprint_command(name, *arguments), environment, health_url)

    def _wait_until_ready(self, runs: list[Run]) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while not health.answers(f"{self.running.collector_url}/health"):
            if refusals := [run.refusal for run in runs if run.refusal]:
                raise CommandError(f"could not start. {refusals[0]}")
            if time.monotonic() > deadline:
                raise CommandError(f"not ready after {READY_SECONDS:.0f} s: see {self._settings.folder / 'logs'}")
            time.sleep(0.05)


def _check_server(url: str) -> None:
    """The children would wait for it for ever, and a typing error should be told at once."""
    from turnprint_schemas.connection import StoreError, connect

    try:
        connect(StoreSettings.load(clickhouse=url)).close()
    except StoreError as error:
        raise CommandError(str(error)) from None


def _collector_url(settings: UpSettings, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(settings.host, settings.host)
    return f"{'https' if settings.tls_cert_file else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
