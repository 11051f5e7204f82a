"""Starting and stopping the SDK, and keeping it right across forks and exits."""

import atexit
import functools
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterable
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from turnprint import emitter, hooks, recording, sites
from turnprint.delivery.outbox import Outbox
from turnprint.harmless import harmless, log
from turnprint.hooks.patching import wrap
from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.sdk import SdkSettings

if TYPE_CHECKING:
    from turnprint.masking import Rule

_TERMINATION_SECONDS = 5.0

_outbox: Outbox | None = None
_inherited: list[Outbox] = []  # kept in a forked child, where their finalizers would disturb the parent's connections
_exit_wait_spent = 0.0
_exited = False


def init(*, mask: "Rule | Iterable[Rule]" = (), **options: Any) -> None:
    """Starts recording. Each option is a field of SdkSettings, and overrides its TURNPRINT_* variable.

    `mask` adds regular expressions, or functions from text to text, to the built-in masking. A bad setting is logged
    and leaves recording off. A second call replaces the settings of the first.
    """
    with harmless:
        rules = [mask] if isinstance(mask, str | re.Pattern) or callable(mask) else list(mask)
        try:
            settings = load_settings(options, rules)
        except SettingsError as error:
            log.warning("turnprint: not recording: %s", error)
            _stop(0.0)
            return
        if _outbox is not None and (_outbox.settings, _outbox.mask) == (settings, rules):
            return
        _stop(0.0)
        if not settings.disabled:
            harmless.debug = settings.debug
            hooks.install()
            sites.adopt_package(sys._getframe(1))
            _watch_process()
            outbox = _start(settings, rules)
            if outbox.spool.waiting():
                outbox.start()


def flush(timeout: float | None = 2.0) -> bool:
    """Waits until all that was recorded is delivered. False if time ran out, or if something was lost."""
    with harmless:
        if (outbox := _outbox) is None:
            return True
        recording.finish_own_streams()
        return outbox.flush(_seconds(timeout))
    return False


def shutdown(timeout: float | None = 2.0) -> bool:
    """Stops recording, and flushes. What is not delivered in time waits on disk for the next process."""
    with harmless:
        if _outbox is not None:
            recording.finish_all()
        return _stop(_seconds(timeout))
    return False


def load_settings(options: dict[str, Any], rules: Iterable["Rule"] = ()) -> SdkSettings:
    """Raises SettingsError. The switch in the environment beats any option."""
    if unknown := sorted(options.keys() - set(SdkSettings.__struct_fields__)):
        raise SettingsError(f"init() has no option {', '.join(unknown)}")
    if os.environ.get("TURNPRINT_DISABLED", "").strip().lower() not in ("", "0", "false", "no", "off"):
        return SdkSettings(disabled=True)
    settings = SdkSettings.load(**{"disabled": False, **options})
    for rule in [*rules, settings.mask_pattern]:
        try:
            if not callable(rule):
                re.compile(rule).search("")
        except (re.error, TypeError) as error:
            raise SettingsError(f"a masking rule is neither a function nor a regular expression: {error}") from None
    return settings


def _seconds(timeout: float | None) -> float:
    return min(threading.TIMEOUT_MAX if timeout is None else max(0.0, timeout), threading.TIMEOUT_MAX)


def _start(settings: SdkSettings, rules: Iterable["Rule"]) -> Outbox:
    global _outbox
    _outbox = Outbox(settings, list(rules))
    emitter.sinks.append(_put)
    emitter.persisters.append(_outbox.persist)
    return _outbox


def _detach() -> Outbox | None:
    global _outbox
    outbox, _outbox = _outbox, None
    if outbox is not None:
        emitter.sinks.remove(_put)
        emitter.persisters.remove(outbox.persist)
    return outbox


def _stop(timeout: float) -> bool:
    if (outbox := _detach()) is None:
        return True
    try:
        return timeout > 0 and outbox.flush(timeout, persist=False)
    finally:
        outbox.stop()


def _put(item: emitter.Item, size: int) -> None:
    if (outbox := _outbox) is not None:
        outbox.put(item, size)
        if _exited:  # from an exit handler that runs after ours
            outbox.persist()


@functools.cache
def _watch_process() -> None:
    exit_now = os._exit

    @wrap(os, "_exit")  # how forked workers end, with no exit handlers
    def _(status: int) -> NoReturn:
        try:
            _at_exit()
        finally:
            exit_now(status)

    atexit.register(_at_exit)
    # This one runs earlier, while threads can still be started, as Kafka's producer must.
    threading._register_atexit(_deliver_before_exit)  # type: ignore[attr-defined]
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    # The first process of a container ignores the signal unless it has a handler.
    would_die = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and os.getpid() != 1
    if would_die and threading.current_thread() is threading.main_thread() and not _is_multiprocessing_child():
        signal.signal(signal.SIGTERM, _terminate)


def _is_multiprocessing_child() -> bool:
    """A pool ends its workers while they wait for a lock, where a handler written in Python may never get to run."""
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return False
    is_importing_main = getattr(process.current_process(), "_inheriting", False)
    return bool(is_importing_main or process.parent_process())


def _terminate(number: int, frame: FrameType | None) -> None:
    """Dies of the signal as the process would have, once the queue is on disk."""
    if signal.getsignal(number) is not _terminate:  # the host's own handler has called the one that it replaced
        return
    signal.signal(number, signal.SIG_DFL)
    with harmless:
        if _outbox is not None and _outbox.is_used:
            seconds = _outbox.settings.exit_timeout + _TERMINATION_SECONDS
            dying = threading.Thread(target=_die_after_exit, args=(number, seconds), daemon=True)
            dying.start()
            # Interrupted in our own delivery, this thread holds a lock and events, and must go on to let them go.
            if not any(each.f_globals.get("__package__") == "turnprint.delivery" for each, _ in walk_stack(frame)):
                dying.join()
            return
    os.kill(os.getpid(), number)


def _die_after_exit(number: int, seconds: float) -> None:
    with harmless:
        leaving = threading.Thread(target=_at_exit, daemon=True)
        leaving.start()
        leaving.join(seconds)
    os.kill(os.getpid(), number)


def _deliver_before_exit() -> None:
    global _exit_wait_spent
    with harmless:
        if _inherited and _outbox is not None and not _outbox.is_used:  # a fork that recorded nothing
            return
        if _outbox is not None and (left := _outbox.settings.exit_timeout - _exit_wait_spent) > 0:
            began = time.monotonic()
            _outbox.flush(left, persist=False)
            _exit_wait_spent += time.monotonic() - began


def _at_exit() -> None:
    global _exited
    with harmless:
        if _outbox is not None and not _exited:
            recording.finish_all()
            _outbox.persist()
            _deliver_before_exit()
            _outbox.stop()
            _exited = True


def _after_fork() -> None:
    """The parent delivers what it had queued. The child starts afresh."""
    global _exit_wait_spent
    _exit_wait_spent = 0.0
    with harmless:
        if signal.getsignal(signal.SIGTERM) is _terminate:  # a pool must be able to end a worker that is stuck in C
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (outbox := _detach()) is not None:
            _inherited.append(outbox)
            _start(outbox.settings, outbox.mask)
