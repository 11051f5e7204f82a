"""The dashboard as a process, and one of its pages without a browser."""

import html
import re
from urllib.parse import parse_qsl

from streamlit.testing.v1 import AppTest

from support.processes import Process
from turnprint_infra.child import Child, free_port, turnprint_command
from turnprint_schemas.settings.dashboard import DashboardSettings


class Dashboard(Process):
    """`options` are settings without their prefix, such as password."""

    def __init__(self, store_url, **options):
        self.port = options.setdefault("port", free_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = DashboardSettings(clickhouse=store_url)
        environment = {f"TURNPRINT_DASHBOARD_{name.upper()}": str(value) for name, value in options.items()}
        environment["TURNPRINT_CLICKHOUSE"] = store_url
        command = turnprint_command("dashboard")
        super().__init__(Child("dashboard", command, environment=environment, health_url=f"{self.url}/_stcore/health"))


class Rendered:
    def __init__(self, app):
        assert not app.exception, "\n".join([app.exception[0].message, *app.exception[0].stack_trace])
        self.app = app
        self.html = "\n".join(element.proto.body for element in app.get("html"))
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    def links(self, css_class):
        return [html.unescape(href) for href in re.findall(f'<a class="{css_class}" href="([^"]*)"', self.html)]

    def click(self, label):
        return Rendered(next(button for button in self.app.button if button.label == label).click().run())


def _script(store, name):
    from turnprint_dashboard.app import PAGES

    PAGES[name][1](store)


def render(store, path):
    """`path` is as in a link, such as "task?task_id=a". A query that fails is an error here."""
    name, _, query = path.partition("?")
    app = AppTest.from_function(_script, args=(store, name.strip("./")), default_timeout=120)
    app.query_params.update(parse_qsl(query))
    return Rendered(app.run())
