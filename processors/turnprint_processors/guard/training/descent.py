"""The gradient descent that all training shares."""

import logging
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

log = logging.getLogger(__name__)
Batch = TypeVar("Batch")
BATCH_TOKENS = 1536


def shuffled_batches(lengths: Sequence[int], rng: random.Random) -> list[list[int]]:
    """Indexes in batches of like length, in random order."""
    batches: list[list[int]] = [[]]
    for index in sorted(range(len(lengths)), key=lambda i: lengths[i] + rng.uniform(0, 6)):
        if (len(batches[-1]) + 1) * (lengths[index] + 8) > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(index)
    rng.shuffle(batches)
    return batches


def descend(
    groups: Sequence[tuple[Sequence[Tensor], float]], batches: Sequence[Batch], loss_of: Callable[[Batch], Tensor]
) -> None:
    """One AdamW step a batch, with a short warm-up and a linear decay. A group is some weights and their rate."""
    weights = [weight for group, _ in groups for weight in group]
    rates = [{"params": group, "lr": rate} for group, rate in groups]
    optimizer = torch.optim.AdamW(rates, weight_decay=0.0, betas=(0.9, 0.98), fused=True)
    steps = len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
    )
    recent = 0.0
    for step, batch in enumerate(batches, 1):
        # On a CPU the fused attention's backward pass is slower than the plain one.
        with torch.autocast(weights[0].device.type, torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            loss = loss_of(batch)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        recent += loss.item()
        if step % 100 == 0:
            log.info("step %d of %d: loss %.4f", step, steps, recent / 100)
            recent = 0.0
