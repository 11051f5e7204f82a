"""A desk of agents that writes buying briefs, recorded with the public SDK alone. It needs no key and no network."""

import sys


def demo_command(tasks: int | None = None) -> list[str]:
    """It sends to the `turnprint up` in TURNPRINT_HOME. Given a count, it exits once those tasks are delivered."""
    return [sys.executable, "-P", "-m", __name__, *([] if tasks is None else [str(tasks)])]
