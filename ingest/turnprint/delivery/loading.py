"""Our threads import what they need late, to keep init() quick, and hold this lock while they do.

A fork waits for it: a module that is half imported when the process forks can never be imported in the child.
"""

import os
import threading

loading = threading.RLock()

if hasattr(os, "register_at_fork"):
    _held = threading.local()

    def _before_fork() -> None:
        _held.lock = loading.acquire(timeout=5)

    def _after_fork() -> None:
        if _held.lock:
            loading.release()

    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork,
        after_in_child=loading._at_fork_reinit,  # type: ignore[attr-defined]
    )
