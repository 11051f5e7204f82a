"""Laya, in this process."""

import threading
from collections.abc import Sequence
from typing import Any

import laya
import torch
from torch import Tensor

from turnprint_processors.guard.device import Batches, pick_device
from turnprint_processors.guard.engine import Options
from turnprint_processors.guard.engines import loading
from turnprint_processors.guard.engines.asking import Asking
from turnprint_processors.guard.systemone import Json, from_state

_QUESTION_TOKENS = 48


class LayaEngine(Asking):
    """Without a model, Laya picks one of its published checkpoints by each text's language."""

    def __init__(self, model: str = "", device: str = "auto") -> None:
        chosen = pick_device(device)
        self.name = f"laya:{model}" if model else "laya"
        self.agent: Any = laya.load(model, device=str(chosen)) if model else None
        self.router = None if model else laya.Router(device=str(chosen))
        self.batches = Batches(chosen)
        self._running = threading.Lock()

    def ask(self, states: Sequence[str | Json], questions: Json, options: Options) -> list[object]:
        results: list[object] = [None] * len(states)

        def forward(batch: list[int]) -> Tensor:
            for index, result in zip(batch, self._predict([states[i] for i in batch], questions, options), strict=True):
                results[index] = result
            return torch.empty(len(batch))

        tokens = [min(len(from_state(state).text) // 3 + _QUESTION_TOKENS, options.max_len or 512) for state in states]
        with self._running:
            self.batches.run([count * len(questions) for count in tokens], forward)
        return results

    def _predict(self, states: list[str | Json], questions: Json, options: Options) -> Any:
        given: Json = options.given()
        if self.router is None:
            return self.agent.predict_batch(states, questions, **given)
        least = given.pop("min_confidence", None)
        requests = [{"state": state, "questions": questions, **given} for state in states]
        with loading("Laya's checkpoint"):
            for name in {decision["model"] for decision in self.router.route_batch(requests)}:
                self.router.load(name)
        return self.router.predict_batch(requests, min_confidence=least)
