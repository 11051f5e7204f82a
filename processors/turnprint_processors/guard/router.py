"""Picks the agent for a task by role and goal, with no call to a language model."""

import asyncio
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from turnprint_processors.guard.engine import check_probability
from turnprint_processors.guard.predictor import EngineOptions, Predictor, field_of, record, task_text
from turnprint_processors.guard.systemone import ROUTE, Json, read_result, route_question


@dataclass(frozen=True)
class RouteDecision:
    role: str
    index: int
    confidence: float  # the probability that the best match is right, even if the fallback was taken
    agent: Any = field(repr=False)
    low_confidence: bool = False
    fallback: bool = False
    probabilities: Sequence[float] = field(default=(), repr=False)

    @property
    def agent_index(self) -> int:
        return self.index


class LowConfidenceError(ValueError):
    """`decision` is the best match, which was not good enough."""

    def __init__(self, decision: RouteDecision, threshold: float) -> None:
        super().__init__(decision, threshold)
        self.decision, self.confidence, self.threshold = decision, decision.confidence, threshold

    def __str__(self) -> str:
        return f"the best match, {self.decision.role!r}, has a confidence of {self.confidence:.2f} < {self.threshold}"


class Router:
    """See docs/routing.md for the options."""

    def __init__(
        self,
        confidence_threshold: float = 0.0,
        fallback_agent_index: int | None = None,
        raise_on_low_confidence: bool = False,
        **options: Unpack[EngineOptions],
    ) -> None:
        check_probability("confidence_threshold", confidence_threshold)
        self.confidence_threshold = confidence_threshold
        self.fallback_agent_index = fallback_agent_index
        self.raise_on_low_confidence = raise_on_low_confidence
        self._predictor = Predictor(options, routing=True)
        if self._predictor.kind == "huggingface":
            raise ValueError('the huggingface engine cannot route: give engine="builtin" or "laya", or a base_url')

    def route(self, task: Any, agents: Sequence[Any]) -> RouteDecision:
        """`agents` holds roles as strings, or objects or dicts with a role and perhaps a goal."""
        if isinstance(agents, str) or not (agents := list(agents)):
            raise ValueError("agents must be a list of at least one role or agent")
        fallback = self.fallback_agent_index
        if fallback is not None and not -len(agents) <= fallback < len(agents):
            raise ValueError(f"fallback_agent_index is {fallback}, but there are {len(agents)} agents")
        roles = [_role(agent) for agent in agents]
        described = [_describe(role, agent) for role, agent in zip(roles, agents, strict=True)]
        result, _ = self._predictor.predict(task_text(task), route_question(described))
        probabilities = read_result(result).choice(len(agents))
        index = _chosen(result, probabilities)
        confidence = probabilities[index]
        needed = max(self.confidence_threshold, self._predictor.options.min_confidence or 0.0)
        low = confidence < needed
        if low and fallback is not None:
            index = fallback % len(agents)
        fell_back = low and fallback is not None
        decision = RouteDecision(roles[index], index, confidence, agents[index], low, fell_back, probabilities)
        record("router", decision.role, result, {"confidence": confidence}, ["low_confidence"] if low else [])
        if low and not fell_back and self.raise_on_low_confidence:
            raise LowConfidenceError(decision, needed)
        return decision

    def delegate(self, task: Any, agents: Sequence[Any]) -> Any:
        """Sets `task.agent` to the chosen agent, and returns that agent."""
        agent = self.route(task, agents).agent
        if isinstance(task, MutableMapping):
            task["agent"] = agent
        elif not isinstance(task, str):
            task.agent = agent
        return agent

    async def aroute(self, task: Any, agents: Sequence[Any]) -> RouteDecision:
        return await asyncio.to_thread(self.route, task, agents)

    async def adelegate(self, task: Any, agents: Sequence[Any]) -> Any:
        return await asyncio.to_thread(self.delegate, task, agents)


def _role(agent: object) -> str:
    role = agent if isinstance(agent, str) else field_of(agent, "role")
    if not role.strip():
        raise ValueError(f"each agent needs a role, and this {type(agent).__name__} has none")
    return role


def _describe(role: str, agent: object) -> str:
    goal = "" if isinstance(agent, str) else field_of(agent, "goal").strip()
    return f"{role.strip()}: {goal}" if goal else role.strip()


def _chosen(result: Json, probabilities: list[float]) -> int:
    """The answer's choice, which an end hook may have overruled."""
    choice = str(result["answers"][ROUTE].get("choice")).removeprefix("agent_")
    named = choice.isdecimal() and int(choice) < len(probabilities)
    return int(choice) if named else probabilities.index(max(probabilities))
