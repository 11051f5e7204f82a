"""The gradient descent that both stages of the encoder's training share."""

import logging
import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from turnprint_processors.guard.network import Network

log = logging.getLogger(__name__)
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
    network: Network, batches: Sequence[list[int]], loss_of: Callable[[list[int]], Tensor], rate: float
) -> None:
    """One AdamW step a batch, with a short warm-up and a linear decay."""
    heads = [*network.whole.parameters(), *network.local.parameters()]
    layers = [weight for weight in network.encoder.parameters() if weight.requires_grad]
    groups = [{"params": layers, "lr": rate}, {"params": heads, "lr": 10 * rate}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.0, betas=(0.9, 0.98), fused=True)
    steps = len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
    )
    recent = 0.0
    for step, batch in enumerate(batches, 1):
        with torch.autocast(network.blend.device.type, torch.bfloat16):
            loss = loss_of(batch)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(layers + heads, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        recent += loss.item()
        if step % 100 == 0:
            log.info("step %d of %d: loss %.4f", step, steps, recent / 100)
            recent = 0.0
