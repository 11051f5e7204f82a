"""Sentence embeddings, for routing and for goal drift."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from turnprint_processors.guard.device import Batches, pick_device, pick_precision
from turnprint_processors.guard.encoder import Encoder, load_tokenizer, masked_mean, pad

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
_LONGEST_REMEMBERED = 8_000
_recent: LRUCache[str, NDArray[np.float32]] = LRUCache(2_000)
_lock = threading.Lock()


class Embedder:
    def __init__(self, model: str = MODEL, device: str = "auto", changes: Path | None = None) -> None:
        self.device = pick_device(device)
        self.tokenizer = load_tokenizer(model)
        self.encoder = Encoder(model)
        if changes:
            self.encoder.add_low_rank(changes)
        self.encoder.place(self.device, pick_precision(self.device))
        self.batches = Batches(self.device)

    def __call__(self, texts: Sequence[str], max_tokens: int = MAX_TOKENS) -> NDArray[np.float32]:
        """A row of length 1 for each text, from its first `max_tokens` tokens."""
        if not texts:
            return np.zeros((0, self.encoder.width), np.float32)
        heads = [text[: 20 * max_tokens].encode(errors="replace").decode() for text in texts]
        rows = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(heads)]
        rows = [row[:-1][: max_tokens - 1] + row[-1:] for row in rows]

        def forward(batch: list[int]) -> Tensor:
            ids, mask = pad([rows[index] for index in batch])
            return functional.normalize(masked_mean(*self.encoder(ids.to(self.device), mask.to(self.device))))

        return self.batches.run([len(row) for row in rows], forward).numpy()


@cache
def shared_embedder(model: str, device: str, changes: Path | None = None) -> Embedder:
    return Embedder(model, device, changes)


def embed(texts: Sequence[str], device: str = "auto") -> NDArray[np.float32]:
    """Remembers recent texts, as a task is judged again with each new stage."""
    with _lock:
        known = {text: _recent[text] for text in texts if text in _recent}
        new = list(dict.fromkeys(text for text in texts if text not in known))
        vectors = shared_embedder(MODEL, device)(new)
        known |= zip(new, vectors, strict=True)
        _recent.update((text, known[text].copy()) for text in new if len(text) <= _LONGEST_REMEMBERED)
    return np.stack([known[text] for text in texts]) if known else vectors
