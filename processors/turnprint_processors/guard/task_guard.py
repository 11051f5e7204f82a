"""Screens a text or a CrewAI task before it runs."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from turnprint_processors.guard.engine import Channel, Text, check_probability
from turnprint_processors.guard.predictor import EngineOptions, Predictor, record, task_text
from turnprint_processors.guard.systemone import GUARD_QUESTIONS, KIND_OF, Json, read_result, to_state

Action = Literal["raise", "filter", "annotate"]
REJECTION = "This task was withheld by a safety check. Say so, and do nothing else."


class TaskGuardError(ValueError):
    """`violations` maps each kind found to its probability and passage."""

    def __init__(self, violations: dict[str, Json], raw_decision: Json) -> None:
        super().__init__(violations, raw_decision)
        self.violations, self.raw_decision = violations, raw_decision

    def __str__(self) -> str:
        found = ", ".join(f"{kind} ({found['probability']:.2f})" for kind, found in self.violations.items())
        return f"the task was refused for {found}"


class TaskGuard:
    """Raises EngineError when it cannot judge, so nothing passes unscreened. See docs/guard.md for the options."""

    def __init__(
        self,
        action: Action = "raise",
        threshold: float = 0.5,
        rejection_message: str = REJECTION,
        **options: Unpack[EngineOptions],
    ) -> None:
        if action not in ("raise", "filter", "annotate"):
            raise ValueError(f'action must be "raise", "filter" or "annotate", not {action!r}')
        check_probability("threshold", threshold)
        self.action, self.threshold, self.rejection_message = action, threshold, rejection_message
        self._predictor = Predictor(options)

    def screen(self, task: Any, channel: Channel = "user") -> Any:
        """Returns the task, filtered or annotated as `action` says. Give channel="tool" for what a tool returned."""
        if channel not in ("user", "tool"):
            raise ValueError(f'channel must be "user" or "tool", not {channel!r}')
        result, questions = self._predictor.predict(to_state(Text(task_text(task), channel)), GUARD_QUESTIONS)
        score = read_result(result).score(questions)
        scores = {kind: finding.probability for kind, finding in score.items()}
        violations = {
            kind: {"probability": finding.probability, "passage": finding.passage}
            for kind, finding in score.items()
            if finding.probability >= self.threshold
        }
        abstained = [KIND_OF.get(name, name) for name, a in result["answers"].items() if a.get("low_confidence")]
        flagged = [*violations, *(["low_confidence"] if abstained else [])]
        record("guard", self.action if violations else "pass", result, scores, flagged)
        if self.action == "annotate":
            verdict = {"passed": not violations, "violations": violations, "abstained": abstained, "scores": scores}
            return _annotated(task, verdict)
        if not violations:
            return task
        if self.action == "raise":
            raise TaskGuardError(violations, result)
        return _filtered(task, self.rejection_message)

    __call__ = screen

    async def ascreen(self, task: Any, channel: Channel = "user") -> Any:
        return await asyncio.to_thread(self.screen, task, channel)


def _filtered(task: Any, message: str) -> Any:
    """The expected output goes too: it was screened with the description, and reaches the model with it."""
    if isinstance(task, str):
        return message
    if isinstance(task, Mapping):
        return {**task, **{name: message for name in ("description", "expected_output") if name in task}}
    # CrewAI fills its inputs into the originals again at each kickoff, which would bring the text back.
    for name in ("description", "expected_output", "_original_description", "_original_expected_output"):
        if getattr(task, name, None):
            setattr(task, name, message)
    return task


def _annotated(task: Any, verdict: Json) -> Any:
    if isinstance(task, str):
        return {"task": task, "guard": verdict}
    if isinstance(task, Mapping):
        return {**task, "guard": verdict}
    # Past pydantic, which refuses unknown fields. A CrewAI task's own `guardrail` checks its output, and must stay.
    object.__setattr__(task, "guard", verdict)
    return task
