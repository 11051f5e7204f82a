"""Teaches the encoder that halves its sequence to give the embeddings of the one that does not.

Halving disturbs what the base model knows, above all that a sentence and its translation are alike.
"""

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from turnprint_processors.guard.encoder import Encoder, masked_mean, pad
from turnprint_processors.guard.network import CHANNELS, END, START, Network
from turnprint_processors.guard.training.descent import descend, shuffled_batches


def distil(network: Network, base: str, sentences: Sequence[list[int]], rng: random.Random) -> None:
    device = network.blend.device
    teacher = Encoder(base)
    teacher.place(device, torch.bfloat16)
    lengths = [len(sentence) for sentence in sentences]
    targets = torch.zeros(len(sentences), teacher.width, device=device)
    with torch.no_grad():
        for batch in shuffled_batches(lengths, rng):
            ids, mask = pad([[START, *sentences[i], END] for i in batch], 8)
            targets[batch] = masked_mean(*teacher(ids.to(device), mask.to(device)))

    def loss_of(batch: list[int]) -> Tensor:
        ids, mask, _ = network.inputs([sentences[i] for i in batch], rng.choices(CHANNELS, k=len(batch)))
        return 10 * functional.mse_loss(masked_mean(*network.encoder(ids, mask)), targets[batch])

    descend([(network.encoder.trainable(), 1e-4)], shuffled_batches(lengths, rng), loss_of)
