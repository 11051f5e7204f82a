"""Python's cycle collector, set for a process that holds many small objects."""

import gc


def collect_rarely() -> None:
    """By default it walks the cached judges so often that it costs as much as judging. They hold hardly any cycles."""
    gc.freeze()
    gc.set_threshold(50_000, 5, 5)
