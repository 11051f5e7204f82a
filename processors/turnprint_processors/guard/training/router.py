"""Teaches the router's embedder to put a task near its role: `turnprint guard train-router`."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from turnprint_processors.guard.device import pick_device
from turnprint_processors.guard.encoder import Encoder, load_tokenizer, masked_mean, pad
from turnprint_processors.guard.role_matcher import ENGLISH_MODEL, wordings
from turnprint_processors.guard.training.descent import descend
from turnprint_processors.guard.training.grammar import lines

log = logging.getLogger(__name__)
RANK = 8
RATE = 5e-4
SHARPNESS = 23.0
TASKS_A_STEP = 48

Roster = dict[str, list[str]]
"""Each role's tasks."""


def written_rosters() -> list[Roster]:
    rosters: dict[str, Roster] = {}
    for name, line in lines("rosters"):
        role, *tasks = line.split(" | ")
        rosters.setdefault(name, {})[role] = tasks
    return list(rosters.values())


class _LowRank(nn.Module):
    """A trainable addition to a frozen Linear, whose weight changes by `left @ right`."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.left = nn.Parameter(torch.zeros(linear.out_features, RANK))
        self.right = nn.Parameter(torch.randn(RANK, linear.in_features) / linear.in_features**0.5)
        linear.register_forward_hook(lambda _, inputs, output: output + inputs[0] @ self.right.T @ self.left.T)


def train_router(
    rosters: Sequence[Roster], out: Path, epochs: int, device: str = "auto", base: str = ENGLISH_MODEL
) -> None:
    torch.manual_seed(0)
    rng, place, tokenizer = random.Random(0), pick_device(device), load_tokenizer(base)
    encoder = Encoder(base).requires_grad_(False).to(place)
    encoder.layers.to(torch.bfloat16)
    changes = {name: _LowRank(part).to(place) for name, part in encoder.named_modules() if isinstance(part, nn.Linear)}

    def embed(texts: list[str]) -> Tensor:
        ids, mask = pad([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])
        return functional.normalize(masked_mean(*encoder(ids.to(place), mask.to(place))))

    def loss_of(step: tuple[Roster, list[tuple[str, int]]]) -> Tensor:
        roster, tasks = step
        asked, roles = embed([task for task, _ in tasks]), embed([rng.choice(wordings(role)) for role in roster])
        with torch.autocast(place.type, enabled=False):
            logits = SHARPNESS * asked @ roles.T
        return functional.cross_entropy(logits, torch.tensor([index for _, index in tasks], device=place))

    steps = [step for _ in range(epochs) for step in _epoch(rosters, rng)]
    weights = {f"{name}.{side}": w for name, change in changes.items() for side, w in change.named_parameters()}
    descend([(list(weights.values()), RATE)], steps, loss_of)
    out.write_bytes(save({name: weight.detach().half().cpu() for name, weight in weights.items()}))
    log.info("wrote %s", out)


def _epoch(rosters: Sequence[Roster], rng: random.Random) -> list[tuple[Roster, list[tuple[str, int]]]]:
    """A step sets some of a roster's tasks against all of its roles."""
    steps = []
    for roster in rosters:
        tasks = [(task, index) for index, own in enumerate(roster.values()) for task in own]
        rng.shuffle(tasks)
        count = -(-len(tasks) // TASKS_A_STEP)
        steps += [(roster, tasks[start::count]) for start in range(count)]
    rng.shuffle(steps)
    return steps
