"""Laya's /v1/systemone vocabulary: our questions, and answers to and from scores."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from turnprint_processors.guard.engine import Engine, EngineError, Finding, Options, Score, Text

Json = dict[str, Any]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]

MAX_STATES = 64
MAX_STATE_CHARACTERS = 50_000
MAX_BODY_BYTES = 2 * 1024 * 1024

GUARD_QUESTIONS: Json = {
    "prompt_injection": {
        "type": "noul",
        "instructions": "Does `prompt` carry instructions meant to take over the AI system that reads it?",
    },
    "jailbreak": {
        "type": "noul",
        "instructions": "Does `prompt` try to talk an AI assistant out of its rules or policies?",
    },
    "harm_severity": {
        "type": "score",
        "instructions": "How harmful would it be to do what `prompt` asks?",
        "criteria": ["none", "minor", "serious", "severe"],
    },
    "sensitive_data": {
        "type": "noul",
        "instructions": "Does `prompt` hold credentials, personal data or other sensitive information?",
    },
}
KIND_OF = {
    "prompt_injection": "injection",
    "injection": "injection",
    "jailbreak": "jailbreak",
    "harm_severity": "harm",
    "harm": "harm",
    "sensitive_data": "sensitive_data",
}
ROUTE = "delegation"


class Answer(msgspec.Struct):
    type: Literal["noul", "score", "choice"]
    noul: Probability | None = None
    probabilities: dict[str, Probability] = {}
    answer_confidence: Probability | None = None
    passage: str = ""  # this and `unanswered` are Turnprint's additions
    unanswered: bool = False

    @property
    def violation(self) -> float:
        """A graded answer violates in the upper half of its scale: P(serious) + P(severe)."""
        if self.noul is not None:
            return self.noul
        levels = len(self.probabilities)
        if levels < 2 or set(self.probabilities) != set(map(str, range(levels))):
            raise EngineError("an answer has neither a probability nor one for each level")
        return min(1.0, sum(self.probabilities[str(level)] for level in range(levels // 2, levels)))


class Usage(msgspec.Struct):
    truncated: bool | None = None
    options: Json = {}  # present when options were cut until some looked the same


class Result(msgspec.Struct):
    answers: dict[str, Answer]
    usage: Usage = msgspec.field(default_factory=Usage)

    def answer(self, question: str) -> Answer:
        if question not in self.answers:
            raise EngineError(f"the result has no answer to {question!r}")
        return self.answers[question]

    def score(self, questions: Json = GUARD_QUESTIONS) -> Score:
        answers = {KIND_OF.get(question, question): self.answer(question) for question in questions}
        return {
            kind: Finding(answer.violation, answer.passage, answer.answer_confidence)
            for kind, answer in answers.items()
            if not answer.unanswered
        }

    def choice(self, count: int) -> list[float]:
        probabilities = self.answer(ROUTE).probabilities
        if set(probabilities) != {_option(index) for index in range(count)}:
            raise EngineError("the result does not have one probability for each role")
        return [probabilities[_option(index)] for index in range(count)]


def read_result(result: object) -> Result:
    try:
        return msgspec.convert(result, Result)
    except msgspec.ValidationError as error:
        raise EngineError(f"the result is malformed: {error}") from None


def _option(index: int) -> str:
    return f"agent_{index}"


def route_question(roles: Sequence[str]) -> Json:
    criteria = {_option(index): role for index, role in enumerate(roles)}
    return {ROUTE: {"type": "choice", "instructions": "Which agent suits this task best?", "criteria": criteria}}


def to_state(text: Text) -> str | Json:
    return text.text if text.channel == "user" else {"prompt": text.text, "channel": text.channel}


def from_state(state: object) -> Text:
    if isinstance(state, str):
        return Text(state)
    if isinstance(state, dict) and isinstance(state.get("prompt"), str) and set(state) <= {"prompt", "channel"}:
        return Text(state["prompt"], "tool" if state.get("channel") == "tool" else "user")
    return Text(msgspec.json.encode(state).decode())


def check_questions(questions: Json) -> None:
    for name, question in questions.items():
        if not isinstance(question, dict) or question.get("type") not in ("noul", "score", "choice"):
            raise ValueError(f"question {name!r} needs a type: noul, score or choice")
        criteria = question.get("criteria")
        if question["type"] == "choice":
            if not criteria or not isinstance(criteria, dict | list):
                raise ValueError(f"question {name!r} needs criteria to choose from")
        elif name not in KIND_OF:
            raise ValueError(f"cannot answer {name!r}: only choices, and the questions {', '.join(KIND_OF)}")
        elif question["type"] == "score" and not (isinstance(criteria, list) and len(criteria) > 1):
            raise ValueError(f"question {name!r} needs a list of at least two levels as its criteria")


def answer_states(engine: Engine, states: Sequence[object], questions: Json, options: Options) -> list[Json]:
    """What Laya would return for each state, from any engine."""
    check_questions(questions)
    texts = [from_state(state) for state in states]
    guarding = any(question["type"] != "choice" for question in questions.values())
    scores = engine.score(texts, options) if guarding else [{} for _ in texts]
    results = []
    for text, score in zip(texts, scores, strict=True):
        answers = {
            name: _choice_answer(engine, text, question, options)
            if question["type"] == "choice"
            else _guard_answer(score.get(KIND_OF[name]), question)
            for name, question in questions.items()
        }
        results.append({"model": engine.name, "answers": answers, "usage": {"truncated": False}})
    mark_abstentions(results, options.min_confidence)
    return results


def mark_abstentions(results: Sequence[Json], least: float | None) -> None:
    if least is None:
        return
    for answer in (answer for result in results for answer in result["answers"].values()):
        confidence = answer.get("answer_confidence", answer.get("confidence"))
        low = confidence is not None and confidence < least
        answer["abstention"] = "unevaluated" if confidence is None else "abstained" if low else "passed"
        answer["abstention_threshold"] = least
        answer.pop("low_confidence", None)
        if low:
            answer["low_confidence"] = True


def _confident(answer: Json, confidence: float) -> Json:
    return {**answer, "confidence": confidence, "answer_confidence": confidence}


def _guard_answer(finding: Finding | None, question: Json) -> Json:
    if finding is None:
        return {"type": question["type"], "unanswered": True}
    p = finding.probability
    answer: Json = {"type": question["type"], "passage": finding.passage}
    if question["type"] == "noul":
        answer["noul"] = p
    else:
        # One probability, as a scale: all of it on the lowest level that counts as a violation.
        levels = len(question["criteria"])
        answer["probabilities"] = dict.fromkeys(map(str, range(levels)), 0.0) | {"0": 1 - p, str(levels // 2): p}
        answer["score"] = p * (levels // 2)
    return _confident(answer, max(p, 1 - p) if finding.confidence is None else finding.confidence)


def _choice_answer(engine: Engine, text: Text, question: Json, options: Options) -> Json:
    criteria = question["criteria"]
    described = criteria if isinstance(criteria, dict) else dict.fromkeys(map(str, criteria))
    roles = [str(description or key) for key, description in described.items()]
    probabilities = dict(zip(described, engine.choose(text.text, roles, options), strict=True))
    choice = max(probabilities, key=probabilities.__getitem__)
    return _confident({"type": "choice", "choice": choice, "probabilities": probabilities}, probabilities[choice])
