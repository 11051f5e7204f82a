"""Runs the dashboard under uvicorn."""

import importlib
import socket
import threading
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from streamlit.web.bootstrap import load_config_options

from turnprint_dashboard.serving.password import PasswordLogin
from turnprint_dashboard.serving.same_site import SameSite
from turnprint_dashboard.theme import ASSETS, THEME
from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.dashboard import DashboardSettings

APP = "turnprint_dashboard.app"
# These outrank any config.toml or STREAMLIT_* variable that the user keeps for other apps.
OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.level": "warning",
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 1,
}


def serve(settings: DashboardSettings) -> None:
    """Blocks until SIGINT or SIGTERM."""
    settings.check_login()
    secrets = oidc_secrets(settings.dashboard_oidc) if settings.dashboard_oidc else None
    listener = listen(settings.dashboard_host, settings.dashboard_port)
    port = listener.getsockname()[1]
    load_config_options({**OPTIONS, **THEME, "server.port": port, "secrets.files": []})
    middleware = [Middleware(SameSite, settings.hostnames)]
    if settings.dashboard_password:
        middleware.append(Middleware(PasswordLogin, settings.dashboard_password))

    def script() -> None:
        importlib.import_module(APP).main(settings)

    # The pages take a while to import. Neither the health check nor the first visitor should wait for that.
    warm_up = threading.Timer(2, importlib.import_module, [APP])
    warm_up.daemon = True
    warm_up.start()

    routes = [Mount("/assets", StaticFiles(directory=ASSETS))]
    app = st.App(script, secrets=secrets, routes=routes, middleware=middleware)
    host = f"[{settings.dashboard_host}]" if listener.family == socket.AF_INET6 else settings.dashboard_host
    print(f"Dashboard: http://{host}:{port}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(f"cannot listen on port {port} of {host}: {error.strerror}") from None


def oidc_secrets(path: str) -> dict[str, Any]:
    try:
        auth = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig")).get("auth", {})
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {error}") from None
    keys = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
    if missing := [key for key in keys if key not in auth]:
        raise SettingsError(f"the [auth] section of {path} lacks {', '.join(missing)}")
    if not find_spec("authlib"):
        raise SettingsError('login by OIDC needs Authlib: pip install "streamlit[auth]"')
    return {"auth": auth}
