import argparse

from turnprint_dashboard.serving.server import serve
from turnprint_schemas.settings.dashboard import DashboardSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (127.0.0.1); any but loopback needs a login")
    parser.add_argument("--port", type=int, help="the port to listen on (7434)")
    parser.add_argument("--clickhouse", metavar="URL", help="the store (that of a running `turnprint up`)")


def run(args: argparse.Namespace) -> int:
    serve(DashboardSettings.load(dashboard_host=args.host, dashboard_port=args.port, clickhouse=args.clickhouse))
    return 0
