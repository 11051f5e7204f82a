"""What an empty store shows: how to connect an agent."""

import htpy as h

from turnprint_dashboard.markup import card, show

IN_CODE = """import turnprint

turnprint.init()
with turnprint.task("ticket-4711"):
    agent.run(question)"""
STEPS = [
    ("Add three lines", "Calls made with the providers' own clients are then recorded.", IN_CODE),
    ("Or change nothing", "Run your program with recording on.", "turnprint run -- python agent.py"),
    ("Or import a recording", "JSON Lines, a VCR cassette or a HAR file.", "turnprint import calls.jsonl"),
]


def welcome() -> None:
    show(
        h.h1["Connect an agent"],
        h.p(".quiet")["Nothing is recorded yet. This page changes by itself when the first call arrives."],
        h.div(".steps")[(card(h.h3[name], h.p(".quiet")[why], h.div(".text")[code]) for name, why, code in STEPS)],
        h.p(".quiet")["To look around first, stop this and run ", h.code["turnprint demo"], "."],
    )
