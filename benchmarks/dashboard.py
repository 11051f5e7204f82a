"""Each page of the dashboard over a full store: the time in its queries, and until Chromium has drawn it.

python benchmarks/dashboard.py [--calls 10000000] [--folder DIR] [--no-browser] [--queries]

With --folder the store is kept, and filled only once.
"""

import argparse
import logging
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

from dashboard_data import LONG_TASK, add_long_task, fill, wait_for_merges
from turnprint_dashboard.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium, drawn
from support.dashboard import Dashboard, render
from support.processes import EmbeddedStore
from support.store import open_store

ROUNDS = 3


def views(client):
    some = "SELECT task_id FROM calls LIMIT 5000"
    edited = f"SELECT task_id, cause_id FROM incidents WHERE kind = 'edited' AND task_id IN ({some}) LIMIT 1"
    task_id, cause = client.query(edited).first_row
    [fingerprint] = client.query(f"SELECT fingerprint FROM calls WHERE task_id = '{task_id}' LIMIT 1").first_row
    return {
        "Overview, 24 h": "",
        "Overview, all": "?range=all",
        "Incidents, all": "incidents?range=all",
        "One cause": f"incidents?cause={cause}",
        "Tasks": "tasks",
        "Tasks, page 200": "tasks?page=200",
        "Search by task_id": f"tasks?q={task_id}",
        "Search by fingerprint": f"tasks?q={fingerprint}",
        "Search by text": "tasks?q=Order%201234",
        "Task of 10 calls": f"task?task_id={task_id}",
        "Task of 2,000 calls": f"task?task_id={LONG_TASK}",
        "Its last call, whole": f"task?task_id={LONG_TASK}&at=call-1999&view=all",
        "Pipelines, 24 h": "pipelines",
        "Pipelines, all": "pipelines?range=all",
        "Prompt cache, all": "cache?range=all",
        "Guard, all": "guard?range=all",
        "System": "system",
    }


class TimedStore(Store):
    def rows(self, query, **values):
        start = time.perf_counter()
        rows = super().rows(query, **values)
        self.spans.append((start, time.perf_counter(), query))
        return rows


def query_seconds(store, server, path, listed):
    """The time during which any of the page's queries ran, and the store's CPU time for them all."""
    rounds = []
    for _ in range(ROUNDS):
        store.spans = []
        cpu = sum(server.cpu_times()[:2])
        render(store, path)
        waited = reached = 0
        for start, end, _ in sorted(store.spans):
            waited += max(0, end - max(start, reached))
            reached = max(reached, end)
        rounds.append((waited, sum(server.cpu_times()[:2]) - cpu))
    for start, end, query in store.spans if listed else ():
        print(f"    {end - start:.3f} {' '.join(query.split())[:100]}", file=sys.stderr)
    return [median(clock) for clock in zip(*rounds, strict=True)]


def browser_seconds(page, base, path):
    """After a click in the dashboard, and from a link in a new tab. The browser has its files in its cache."""
    page.evaluate("(href) => document.querySelector('.brand').href = href", f"{base}/{path}")
    start = time.perf_counter()
    page.evaluate("document.querySelector('.brand').click()")
    drawn(page)
    clicked = time.perf_counter() - start
    tab = page.context.new_page()
    start = time.perf_counter()
    tab.goto(f"{base}/{path}", wait_until="commit")
    tab.wait_for_function("() => document.querySelector('.tp .card')")
    readable = time.perf_counter() - start
    drawn(tab)
    opened = time.perf_counter() - start
    tab.close()
    page.evaluate(
        "(to) => document.querySelector(`nav a[href^=${to}]`).click()", "tasks" if path == "system" else "system"
    )
    drawn(page)
    return clicked, readable, opened


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--no-browser", action="store_true")
    parser.add_argument("--queries", action="store_true", help="list each query's time")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with ExitStack() as stack:
        folder = args.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        server = stack.enter_context(EmbeddedStore(folder))
        store = open_store(server.url)
        if not store.client.command("SELECT count() FROM call_rows"):
            fill(store.client, args.calls)
            add_long_task(store)
        wait_for_merges(store.client)
        dashboard = Dashboard(server.url)
        timed, page = TimedStore(dashboard.settings), None
        print(f"{store.client.command('SELECT count() FROM call_rows'):,} calls are stored.\n")
        if not args.no_browser:
            stack.enter_context(dashboard)
            page = stack.enter_context(chromium()).new_page()
            time.sleep(4)  # it imports its pages after it has started
            start = time.perf_counter()
            page.goto(dashboard.url)
            drawn(page)
            print(f"The first visit, with an empty browser cache, took {time.perf_counter() - start:.2f} s.\n")
            for _ in range(2):  # the browser keeps a script's compiled code once it has run it a few times
                page.reload()
                drawn(page)
            page.click("nav a[href^=system]")
            drawn(page)
        columns = ["Page", "All its queries, s", "The store's CPU, s"]
        columns += ["Drawn after a click, s", "New tab: its text, s", "New tab: its charts too, s"] if page else []
        print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for name, path in views(store.client).items():
            seconds = query_seconds(timed, psutil.Process(server.popen.pid), path, args.queries)
            seconds += browser_seconds(page, dashboard.url, path) if page else ()
            print(f"| {name} | {' | '.join(f'{each:.2f}' for each in seconds)} |", flush=True)


if __name__ == "__main__":
    main()
