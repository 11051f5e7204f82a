"""What TaskGuard and Router share: their options, their engine, and reading a task."""

import copy
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict

import msgspec

from turnprint_processors.guard.engine import EngineError, Options
from turnprint_processors.guard.engines import check_options, engine_kind, open_engine
from turnprint_processors.guard.hooks import Hook, Hooks, PredictContext
from turnprint_processors.guard.systemone import Json, answer_states, mark_abstentions
from turnprint_schemas.decisions import announce
from turnprint_schemas.events import Decision
from turnprint_schemas.settings.guard import GuardSettings


class EngineOptions(TypedDict, total=False):
    engine: Literal["builtin", "huggingface", "laya", "remote"] | None
    model: str | os.PathLike[str] | None
    labels: Mapping[str, str] | None
    device: str | None
    base_url: str | None
    api_key: str | None
    timeout: float | None
    max_len: int | None
    head_max_len: int | None
    lang: str | None
    min_confidence: float | None
    hooks: object
    on_predict_start: Hook | list[Hook] | None
    on_predict_end: Hook | list[Hook] | None
    hooks_raise: bool | None
    hooks_timeout: float | None


_HOOK_OPTIONS = ("hooks", "on_predict_start", "on_predict_end", "hooks_raise", "hooks_timeout")


class Predictor:
    """Checks every option at once, and loads the model at the first prediction."""

    def __init__(self, given: EngineOptions, routing: bool = False) -> None:
        if unknown := sorted(set(given) - set(EngineOptions.__annotations__)):
            raise TypeError(f"unknown option: {', '.join(unknown)}")
        self.settings = _settings(given)
        self.kind = engine_kind(self.settings)
        get: Callable[[str], Any] = given.get
        self.options = Options(get("max_len"), get("head_max_len"), get("lang"), get("min_confidence"))
        check_options(self.kind, self.options, routing)
        if self.kind == "remote":
            if local := [name for name in (*_HOOK_OPTIONS, "device") if get(name) is not None]:
                raise ValueError(f"{', '.join(local)} cannot be honoured with base_url: the model runs elsewhere")
            open_engine(self.settings)
        self.hooks = Hooks(
            get("hooks"), get("on_predict_start"), get("on_predict_end"), get("hooks_raise"), get("hooks_timeout")
        )

    def predict(self, state: str | Json, questions: Json) -> tuple[Json, Json]:
        """The result, and the questions as the hooks left them."""
        engine = open_engine(self.settings)
        max_len, head_max_len = self.options.max_len, self.options.head_max_len
        if any(self.hooks.by_event.values()):
            questions = copy.deepcopy(questions)
        context = PredictContext([state], questions, engine.name, max_len, head_max_len, agent=engine)

        def predict() -> list[Json]:
            if context.results is not None:
                mark_abstentions(context.results, self.options.min_confidence)
                return context.results
            options = Options(context.max_len, context.head_max_len, self.options.lang, self.options.min_confidence)
            return answer_states(engine, context.states, context.questions, options)

        self.hooks.around(context, predict)
        if not context.results or len(context.results) != 1:
            raise EngineError("a hook must leave exactly one result")
        return context.results[0], context.questions


def _settings(given: EngineOptions) -> GuardSettings:
    settings = GuardSettings.load(
        guard_engine=given.get("engine"),
        guard_model=given.get("model"),
        guard_url=given.get("base_url"),
        guard_token=given.get("api_key"),
        guard_labels=",".join(f"{label}={kind}" for label, kind in (given.get("labels") or {}).items()) or None,
        guard_device=given.get("device"),
        guard_timeout=given.get("timeout"),
    )
    # An engine chosen in code is not mixed with the environment's, whose token is for the environment's server.
    if given.get("engine") not in (None, "remote") or given.get("base_url"):
        url = given.get("base_url") or ""
        elsewhere = os.environ.get("TURNPRINT_GUARD_URL", url).rstrip("/") != url.rstrip("/")
        return msgspec.structs.replace(
            settings,
            guard_engine=given.get("engine") or "",
            guard_url=url,
            guard_model=settings.guard_model if given.get("model") else "",
            guard_labels=settings.guard_labels if given.get("labels") else "",
            guard_token=(given.get("api_key") or "") if elsewhere else settings.guard_token,
        )
    return settings


def field_of(thing: object, name: str) -> str:
    """A field of a CrewAI object, or of a dict that stands for one."""
    return str((thing.get(name) if isinstance(thing, Mapping) else getattr(thing, name, None)) or "")


def task_text(task: object) -> str:
    if isinstance(task, str):
        return task
    if not ("description" in task if isinstance(task, Mapping) else hasattr(task, "description")):
        raise TypeError(f"a task is a string, or an object or dict with a description, not {type(task).__name__}")
    return "\n".join(filter(None, (field_of(task, "description"), field_of(task, "expected_output"))))


def record(
    source: Literal["guard", "router"], outcome: str, result: Json, scores: dict[str, float], flagged: list[str]
) -> None:
    model = str(result.get("model", ""))
    announce(Decision("", "", time.time(), source, outcome, model=model, scores=scores, flagged=flagged))
