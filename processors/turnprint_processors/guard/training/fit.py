"""Fits the encoder, the n-gram model and their blend."""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from turnprint_processors.guard.network import BUCKETS, HEADS, Network, ngram_buckets
from turnprint_processors.guard.training.descent import descend, shuffled_batches
from turnprint_processors.guard.training.examples import Example, Labels

SMOOTHING = 0.02
# Attacks and harm are rarer in traffic than among the held-out rows, so their odds are divided by this.
RARITY = (4, 3)


def _inputs(network: Network, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor]:
    return network.inputs([example.ids for example in examples], [example.channel for example in examples])


def _targets(examples: Sequence[Example]) -> Tensor:
    return torch.tensor([[torch.nan if label is None else float(label) for label in e.labels] for e in examples])


def _known_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Summed cross-entropy over the targets that are not NaN."""
    targets = targets.to(logits.device)
    known = ~targets.isnan()
    return binary_cross_entropy_with_logits(logits[known], targets[known], reduction="sum")


def _place_targets(examples: Sequence[Example], mask: Tensor, stride: int) -> Tensor:
    """Whether each of the encoder's places holds an injection, where that is known."""
    targets = torch.full(mask.shape, torch.nan)
    for row, example in zip(targets, examples, strict=True):
        if example.attack:
            row[:] = 0
            row[(example.attack.start + 2) // stride : (example.attack.stop + 1) // stride + 1] = 1
        elif example.labels[0] == 0:
            row[:] = 0
    return targets.masked_fill(~mask.cpu(), torch.nan)


def fit_encoder(network: Network, epochs: Sequence[Sequence[Example]], rng: random.Random, rate: float = 1e-4) -> None:
    examples: list[Example] = []
    batches: list[list[int]] = []
    for epoch in epochs:
        batches += [[len(examples) + i for i in b] for b in shuffled_batches([len(e.ids) for e in epoch], rng)]
        examples += epoch

    def loss_of(batch: list[int]) -> Tensor:
        chosen = [examples[index] for index in batch]
        logits, local, mask = network.read(*_inputs(network, chosen)[:2])
        # Between the mean and the sum: a batch of short texts holds many more of them.
        whole = _known_loss(logits, _targets(chosen) * (1 - SMOOTHING)) / (24 * len(batch)) ** 0.5
        places = _place_targets(chosen, mask, network.encoder.stride)
        return torch.add(whole, 0.5 * _known_loss(local[..., 0], places) / mask.sum())

    heads = [*network.whole.parameters(), *network.local.parameters()]
    descend([(network.encoder.trainable(), rate), (heads, 10 * rate)], batches, loss_of)


def _minimise(weights: Sequence[Tensor], loss_of: Callable[[], Tensor]) -> None:
    optimizer = torch.optim.LBFGS(weights, max_iter=80, history_size=10, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of()
        torch.autograd.backward(loss)
        return loss

    optimizer.step(closure)  # type: ignore[no-untyped-call]


def fit_ngrams(network: Network, examples: Sequence[Example], penalty: float = 0.02) -> None:
    """Logistic regression. It has no offset, so unknown words count for nothing."""
    indexes, values = [], []
    for start in range(0, len(examples), 512):
        buckets, weights = (part.cpu() for part in ngram_buckets(*_inputs(network, examples[start : start + 512])))
        rows, columns = weights.nonzero().T
        indexes.append(torch.stack([rows + start, buckets[rows, columns]]))
        values.append(weights[rows, columns])
    (rows, buckets), weights = torch.cat(indexes, 1), torch.cat(values)[:, None]
    table = torch.zeros(BUCKETS, len(HEADS), requires_grad=True)
    targets = _targets(examples)

    def loss_of() -> Tensor:
        logits = torch.zeros_like(targets).index_add(0, rows, table.index_select(0, buckets) * weights)
        return _known_loss(logits, targets) + penalty * table.square().sum()

    _minimise([table], loss_of)
    network.ngrams.data.copy_(table.detach())


def fit_blend(network: Network, opinions: Tensor, owners: Tensor, labels: Sequence[Labels]) -> Tensor:
    """Calibrates on texts that neither model has seen, as they are scored: by their highest window.

    `owners` gives the text of each row of `opinions`. Returns each text's logits for attack and for harm.
    """
    attack = [float(bool(injection or jailbreak)) if not harm else torch.nan for injection, jailbreak, harm in labels]
    targets = torch.tensor([attack, [torch.nan if harm is None else float(harm) for *_, harm in labels]]).T
    # Injection and jailbreak share their weights, as most sources do not tell the two apart.
    shared = torch.tensor([[0.5, 0.5, 0.0]] * 2, requires_grad=True)

    def logits() -> Tensor:
        windows = (opinions * shared[[0, 0, 1]]).sum(-1)
        both = torch.stack([windows[:, :2].amax(1), windows[:, 2]], 1)
        return torch.zeros_like(targets).scatter_reduce(
            0, owners[:, None].expand(-1, 2), both, "amax", include_self=False
        )

    _minimise([shared], lambda: _known_loss(logits(), targets))
    shared.data[:, 2] -= torch.tensor(RARITY).log()
    network.blend.data.copy_(shared.detach()[[0, 0, 1]])
    return logits().detach()
