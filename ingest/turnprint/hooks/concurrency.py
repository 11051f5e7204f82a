"""Lets the task follow work into threads and pools, and the call site into asyncio tasks too.

Only Turnprint's own context variables travel: the host's behave as they did.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from turnprint import context, emitter, sites
from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.patching import Hook, wrap


def _carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    """Can be pickled if the function can."""
    scope = context.current()._replace(generator=None, lease=None)
    return functools.partial(_run, (scope, sites.call_site(), os.getpid()), function)


def _run(carried: tuple[context.Scope, str, int], function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    scope, site, pid = carried
    leave, sites.on_thread.origin = context.enter(scope), site
    try:
        return function(*args, **options)
    finally:
        sites.on_thread.origin = ""
        leave()
        if pid != os.getpid():  # a pool ends its workers with a signal, so no exit handler runs
            emitter.persist()


def _hook_pool(pool_class: type, *names: str) -> None:
    def hook_method(name: str) -> None:
        submit = getattr(pool_class, name)

        @wrap(pool_class, name)
        def _(pool: Any, /, *args: Any, **options: Any) -> Any:
            if sinks:
                with harmless:
                    if args:
                        args = (_carrying(args[0]), *args[1:])
                    elif "func" in options:
                        options["func"] = _carrying(options["func"])
            return submit(pool, *args, **options)

    for name in names:
        hook_method(name)


def _hook_threads(threading: Any) -> None:
    start, bootstrap = threading.Thread.start, threading.Thread._bootstrap_inner
    starting: dict[int, Callable[..., Any]] = {}

    @wrap(threading.Thread, "start")
    def _(thread: Any) -> Any:
        if sinks:
            with harmless:
                if context.current() != context.NOWHERE:
                    starting[id(thread)] = _carrying(bootstrap)
        try:
            return start(thread)
        finally:  # start() returns only once the thread has begun
            starting.pop(id(thread), None)

    @wrap(threading.Thread, "_bootstrap_inner")
    def _(thread: Any) -> Any:
        return starting.get(id(thread), bootstrap)(thread)


def _hook_event_loop(loop_class: Any) -> None:
    create_task = loop_class.create_task

    @wrap(loop_class, "create_task")
    def _(loop: Any, /, *args: Any, **options: Any) -> Any:
        if not sinks:
            return create_task(loop, *args, **options)
        token = sites.origin.set(sites.call_site())
        try:
            return create_task(loop, *args, **options)
        finally:
            sites.origin.reset(token)


HOOKS: dict[str, Hook] = {
    "threading": _hook_threads,
    "concurrent.futures.thread": lambda module: _hook_pool(module.ThreadPoolExecutor, "submit"),
    "concurrent.futures.process": lambda module: _hook_pool(module.ProcessPoolExecutor, "submit"),
    "multiprocessing.pool": lambda module: _hook_pool(
        module.Pool, "apply_async", "_map_async", "imap", "imap_unordered"
    ),
    "asyncio.base_events": lambda module: _hook_event_loop(module.BaseEventLoop),
    "uvloop": lambda module: _hook_event_loop(module.Loop),
}
