"""The `append_only` fixture. Every pytest run loads this module, so it imports the detectors only on use."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from turnprint.testing import History

_WATCHED = pytest.StashKey["History"]()
_REPORTED = pytest.StashKey[bool]()
_EVERY_TEST = "fail every test in which the model's history is not append-only"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("turnprint").addoption("--append-only", action="store_true", help=_EVERY_TEST)
    parser.addini("append_only", _EVERY_TEST, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    description = "lets these kinds of rewrite, or all, pass Turnprint's check that history is append-only"
    config.addinivalue_line("markers", f"rewrites_history(*kinds, reason): {description}")
    if config.getoption("append_only") or config.getini("append_only"):
        config.pluginmanager.register(_EveryTest(), "turnprint-every-test")


@pytest.fixture
def append_only(_turnprint_history: "History") -> "History":
    """Fails the test, with a diff, if a call to a model rewrites its conversation's history."""
    return _turnprint_history


@pytest.fixture
def _turnprint_history(request: pytest.FixtureRequest) -> Iterator["History"]:
    from turnprint.testing import watch

    with watch(request.node.name) as history:
        for marker in request.node.iter_markers("rewrites_history"):
            try:
                history.allow(*marker.args, reason=marker.kwargs.get("reason", ""))
            except ValueError as error:
                raise pytest.fail.Exception(f"@pytest.mark.rewrites_history: {error}", pytrace=False) from None
        request.node.stash[_WATCHED] = history
        yield history
        del request.node.stash[_WATCHED]


class _EveryTest:
    @pytest.fixture(autouse=True)
    def _turnprint_every_test(self, _turnprint_history: "History") -> None:
        pass


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Checks here and not in the fixture's teardown, so that a rewrite is the test's failure and not an error."""
    yield
    if history := item.stash.get(_WATCHED, None):
        try:
            history.check(require_calls="append_only" in getattr(item, "fixturenames", ()))
        except AssertionError as error:
            item.stash[_REPORTED] = True
            raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A rewrite may be why a test failed: providers refuse a tool result that has lost its call."""
    report = yield
    history = item.stash.get(_WATCHED, None)
    if history and report.failed and _REPORTED not in item.stash and (diffs := history.diffs()):
        report.sections.append(("Turnprint", diffs))
    return report
