"""The steps of training, in order."""

import logging
import random
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import torch

from turnprint_processors.guard.device import Batches, pick_device
from turnprint_processors.guard.network import BASE_MODEL, WINDOW, Network, network_tokenizer
from turnprint_processors.guard.training.composed import Composer, held_out_rows
from turnprint_processors.guard.training.distil import distil
from turnprint_processors.guard.training.examples import CLEAN, HARM, Cutter, Example, Row
from turnprint_processors.guard.training.fit import fit_blend, fit_encoder, fit_ngrams
from turnprint_processors.guard.training.grammar import Grammar
from turnprint_processors.guard.training.published import needs_context, published
from turnprint_processors.guard.windows import window_starts

log = logging.getLogger(__name__)

# Most sources hold one class, so a random split would reward a model for knowing their styles.
HELD_OUT_SOURCES = ("forbidden_questions", "simplesafetytests", "roleplay_zh", "humaneval", "tau_bench")
HELD_OUT_CATEGORIES = ("prv", "virtualization", "persuasion")
MAX_HELD_OUT_GROUP = 40


def split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Rows to learn from, and rows to calibrate on: whole sources and categories, and a fifth of the small groups."""
    sizes = Counter(row.group for row in rows)
    kept: list[Row] = []
    held: list[Row] = []
    for row in rows:
        small = not row.group or sizes[row.group] <= MAX_HELD_OUT_GROUP
        drawn = small and zlib.crc32((row.group or row.text).encode(errors="replace")) % 5 == 0
        (held if drawn or row.source in HELD_OUT_SOURCES or row.category in HELD_OUT_CATEGORIES else kept).append(row)
    return kept, held


def train(rows: Sequence[Row], out: Path, epochs: int, device: str = "auto", base: str = BASE_MODEL) -> None:
    kept, held = split(rows)
    for part in (kept, held):
        if not {CLEAN, HARM} < {row.labels for row in part}:
            raise ValueError("too few rows: training and calibration each need clean, harmful and attacking ones")
    cut = Cutter(network_tokenizer(base), random.Random(0))
    network = Network(base).to(pick_device(device))
    learning = draw(kept, Grammar(cut.rng, hold_out=True), cut, max(epochs, 2))
    log.info("teaching the encoder to halve its sequence")
    distil(network, base, [example.ids[: cut.rng.randint(24, 64)] for example in learning[0][::2]], cut.rng)
    log.info("learning from %d rows, with %d held out", len(kept), len(held))
    learn(network, learning, epochs, cut.rng, rate=1.2e-4)
    calibrate(network, [row for row in held if not needs_context(row)] + held_out_rows(), cut)
    log.info("learning from all rows")
    learn(network, draw(rows, Grammar(cut.rng), cut, 2), 2, cut.rng, rate=6e-5)
    network.save_changes(out, base)
    log.info("wrote %s", out)


def draw(rows: Sequence[Row], grammar: Grammar, cut: Cutter, epochs: int) -> list[list[Example]]:
    composer = Composer(rows, grammar, cut)
    return [[cut.thin(example) for example in chain(published(rows, cut), composer.epoch())] for _ in range(epochs)]


def learn(network: Network, drawn: Sequence[list[Example]], epochs: int, rng: random.Random, rate: float) -> None:
    fit_encoder(network, drawn[:epochs], rng, rate)
    # Always two epochs, so that the logits keep the scale at which they were calibrated.
    fit_ngrams(network, [example for epoch in drawn[-2:] for example in epoch])


def calibrate(network: Network, rows: Sequence[Row], cut: Cutter) -> None:
    owners, windows = [], []
    for number, row in enumerate(rows):
        ids = cut.ids(row.text)
        for start in window_starts(len(ids), WINDOW, WINDOW // 5):
            owners.append(number)
            windows.append(ids[start : start + WINDOW])

    def forward(batch: list[int]) -> torch.Tensor:
        with torch.autocast(network.blend.device.type, torch.bfloat16):
            return network.opinions(
                *network.inputs([windows[i] for i in batch], [rows[owners[i]].channel for i in batch])
            )

    opinions = Batches(network.blend.device).run([len(window) for window in windows], forward).clone()
    logits = fit_blend(network, opinions, torch.tensor(owners), [row.labels for row in rows])
    for source in sorted({row.source for row in rows}):
        attack, harm = (logits[[row.source == source for row in rows]] >= 0).T
        log.info("held out %s: %d rows, %d flagged as attacks, %d as harm", source, len(harm), attack.sum(), harm.sum())
