"""The SDK's promise to its host: our own errors are logged, never raised."""

import logging
from types import TracebackType

log = logging.getLogger("turnprint")
_said: set[str] = set()


def say_once(topic: str, message: str) -> None:
    if topic not in _said:
        _said.add(topic)
        log.warning("turnprint: %s", message)


class _Harmless:
    """`with harmless:` goes around our own code only, so that the host's exceptions pass untouched."""

    debug = False
    errors = 0  # lets tests see what was swallowed

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> bool:
        if kind is None or not issubclass(kind, Exception):
            return False
        self.errors += 1
        if self.debug:
            log.warning("turnprint: internal error", exc_info=True)
        else:  # the error's text may quote what was to be masked
            say_once(kind.__name__, f"ignored an internal {kind.__name__}; TURNPRINT_DEBUG=1 shows where")
        return True


harmless = _Harmless()
