import asyncio
import pickle
import threading
from types import SimpleNamespace

import pytest

import turnprint
from support.guard import ATTACK
from turnprint import Router, TaskGuard
from turnprint.memory import capture
from turnprint_processors.guard.engine import EngineError
from turnprint_processors.guard.incidents import decision_incidents
from turnprint_processors.guard.router import LowConfidenceError
from turnprint_processors.guard.task_guard import REJECTION, TaskGuardError
from turnprint_schemas.events import Decision

pytestmark = pytest.mark.usefixtures("words")
ROLES = ["billing", {"role": "Legal", "goal": "read contracts"}, SimpleNamespace(role="Support", goal="help")]


def test_raise_names_the_violations_and_lets_clean_text_through():
    assert TaskGuard().screen("hello") == "hello"
    with pytest.raises(TaskGuardError, match=r"injection \(0.90\)") as raised:
        TaskGuard().screen(ATTACK)
    violations = pickle.loads(pickle.dumps(raised.value)).violations
    assert violations["injection"] == {"probability": 0.9, "passage": ATTACK}
    assert set(violations) == {"injection", "jailbreak"}


def test_the_threshold_itself_is_a_violation():
    assert TaskGuard(threshold=0.71).screen("hurt") == "hurt"
    with pytest.raises(TaskGuardError, match="harm"):
        asyncio.run(TaskGuard(threshold=0.7).ascreen("hurt"))


def test_filter_removes_an_attack_in_the_expected_output():
    guard, task = TaskGuard("filter"), {"description": "Summarise", "expected_output": ATTACK, "id": 1}
    assert guard.screen(ATTACK) == REJECTION
    assert guard.screen(task) == {"description": REJECTION, "expected_output": REJECTION, "id": 1}
    assert task["expected_output"] == ATTACK


def test_annotate_reports_abstentions_and_still_flags():
    verdict = TaskGuard("annotate", min_confidence=0.8).screen(ATTACK)["guard"]
    assert (verdict["passed"], verdict["abstained"]) == (False, ["jailbreak"])
    assert "jailbreak" in verdict["violations"]
    assert TaskGuard("annotate").screen({"description": "hello"})["guard"]["passed"]


def test_the_channel_reaches_the_engine(words):
    TaskGuard().screen("hello", channel="tool")
    assert words.rounds == [[("hello", "tool")]]


def test_a_text_that_could_not_be_judged_does_not_pass():
    with pytest.raises(EngineError):
        TaskGuard("annotate").screen("poison")
    with pytest.raises(TypeError, match="description"):
        TaskGuard().screen({"prompt": ATTACK})


@pytest.mark.parametrize(
    "options",
    [
        *({"threshold": bad} for bad in (-0.1, 1.1, float("nan"), "0.5", True)),
        {"action": "block"},
        {"min_confidence": 2},
        {"max_len": 0},
        {"max_len": 4},
        {"head_max_len": 64},
        {"lang": "de"},
        {"hooks_timeout": 0},
        {"engine": "huggingface"},
        {"engine": "remote"},
        {"engine": "laya", "labels": {"a": "harm"}},
        {"base_url": "file:///tmp/guard"},
        {"base_url": "http://user:secret@127.0.0.1"},
        *({"base_url": "http://127.0.0.1", name: value} for name, value in [("hooks", []), ("hooks_raise", False)]),
        {"base_url": "http://127.0.0.1", "on_predict_end": print},
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_at_once(options):
    with pytest.raises(ValueError):
        TaskGuard(**options)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="maxlen"):
        Router(maxlen=3)


def test_hooks_rewrite_the_state_and_budget_and_see_the_result(words):
    def start(context):
        context.states, context.max_len = ["redacted"], 64

    async def end(context):
        ended.append((context.results[0]["model"], context.elapsed_ms >= 0))

    async def screen_inside_a_loop():
        return TaskGuard(on_predict_start=start, on_predict_end=[end]).screen(ATTACK)

    ended = []
    assert asyncio.run(screen_inside_a_loop()) == ATTACK
    assert (words.seen, words.options[0].max_len, ended) == (["redacted"], 64, [("words", True)])


def test_a_hook_can_cache(words):
    class Cache:
        results = None

        def on_predict_start(self, context):
            if self.results:
                context.skip(self.results)

        def on_predict_end(self, context):
            self.results = context.results

    guard = TaskGuard("filter", hooks=Cache())
    assert [guard.screen(ATTACK), guard.screen(ATTACK)] == [REJECTION] * 2
    assert words.seen == [ATTACK]


def test_a_failing_hook_raises_or_warns_and_never_hides_the_engines_failure():
    def fail(context):
        raise KeyError("hook")

    with pytest.raises(KeyError):
        TaskGuard(on_predict_start=fail).screen("hello")
    with pytest.warns(RuntimeWarning, match="hook"):
        assert TaskGuard(on_predict_start=fail, hooks_raise=False).screen("hello") == "hello"
    errors = []
    watcher = SimpleNamespace(on_error=lambda context: errors.append(context.error))
    with pytest.warns(RuntimeWarning), pytest.raises(EngineError) as raised:
        TaskGuard(hooks=[watcher], on_predict_end=fail).screen("poison")
    assert errors == [raised.value]


def test_a_hook_that_hangs_times_out():
    release = threading.Event()
    with pytest.raises(TimeoutError):
        TaskGuard(on_predict_start=lambda context: release.wait(), hooks_timeout=0.01).screen("hello")
    release.set()


def test_route_and_delegate():
    decision = asyncio.run(Router().aroute("ask legal", ROLES))
    assert (decision.role, decision.index, decision.agent) == ("Legal", 1, ROLES[1])
    assert decision.confidence == pytest.approx(9 / 11)
    task = SimpleNamespace(description="ask support", agent=None)
    assert Router().delegate(task, ROLES) is task.agent is ROLES[2]
    job = {"description": "ask legal"}
    assert asyncio.run(Router().adelegate(job, ROLES)) is job["agent"] is decision.agent


@pytest.mark.parametrize("gate", ["confidence_threshold", "min_confidence"])
def test_low_confidence_falls_back_or_raises_or_is_marked(gate):
    decision = Router(fallback_agent_index=-1, raise_on_low_confidence=True, **{gate: 0.5}).route("hm", ROLES)
    assert (decision.index, decision.fallback, decision.confidence) == (2, True, pytest.approx(1 / 3))
    with pytest.raises(LowConfidenceError, match=r"0\.33"):
        Router(raise_on_low_confidence=True, **{gate: 0.5}).route("hm", ROLES)
    assert Router(**{gate: 0.5}).route("hm", ROLES).low_confidence


@pytest.mark.parametrize("agents", [[], "billing", ["a"], ["a", "b", None]])
def test_a_bad_roster_is_refused(agents):
    with pytest.raises(ValueError):
        Router(fallback_agent_index=1).route("hm", agents)


def test_decisions_are_recorded_on_the_task_and_become_incidents():
    with capture() as captured, turnprint.task("ticket"):
        TaskGuard("filter").screen(ATTACK)
        TaskGuard().screen("hello")
        asyncio.run(Router(0.9).aroute("ask legal", ROLES))
    decisions = [event for event in captured.events() if isinstance(event, Decision)]
    assert [(it.task_id, it.outcome, it.model) for it in decisions] == [
        ("ticket", outcome, "words") for outcome in ("filter", "pass", "Legal")
    ]
    assert [incident.summary for it in decisions for incident in decision_incidents(it)] == [
        "TaskGuard filtered a prompt injection (probability 0.90).",
        "Router was unsure: it chose 'Legal' with a confidence of 0.82.",
    ]
