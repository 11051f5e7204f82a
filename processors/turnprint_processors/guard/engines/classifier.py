"""What the engines that run a torch classifier share: windows, batches, and the highest score of each text."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor

from turnprint_processors.guard.device import Batches
from turnprint_processors.guard.engine import UNSET, Channel, EngineError, Finding, Options, Score, Text, keep_highest
from turnprint_processors.guard.engines import check_options
from turnprint_processors.guard.readable import readable
from turnprint_processors.guard.sensitive import find_sensitive
from turnprint_processors.guard.windows import text_parts, window_starts

ROUND_CHARACTERS = 2_000_000
# Below this, nobody reads the passage, and finding it would mean tokenising again.
PASSAGE_FROM = 0.05
# So that padding an attack stops helping.
MAX_DISCOUNTED_WINDOWS = 40


class Window(NamedTuple):
    ids: list[int]
    channel: Channel
    part: int
    start: int


class Classifier(ABC):
    kind: str
    name: str
    kinds: Sequence[str]
    window: int  # tokens of text in one row
    marks: int  # tokens that the model adds to each row
    length_discounts: Sequence[float] = (0,)  # by kind: the odds of each of n windows are divided by n to this power

    def __init__(self, device: torch.device, budget: int | None) -> None:
        self.device = device
        self.batches = Batches(device, budget)
        self._running = threading.Lock()

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer:
        """With neither padding nor truncation."""

    @abstractmethod
    def classify(self, windows: Sequence[Window]) -> Tensor:
        """Probabilities, as windows x kinds."""

    def score(self, texts: Sequence[Text], options: Options = UNSET) -> list[Score]:
        check_options(self.kind, options)
        size = min(self.window, options.max_len - self.marks) if options.max_len else self.window
        scores: dict[Text, Score] = {text: {} for text in texts}
        for owners, parts in _rounds(list(scores)):
            for owner, part, score in zip(owners, parts, self._score_parts(parts, size), strict=True):
                keep_highest(scores[owner], score)
                keep_highest(scores[owner], {"sensitive_data": find_sensitive(part.text)})
        return [scores[text] for text in texts]

    def _score_parts(self, parts: list[Text], size: int) -> list[Score]:
        encodings = self.tokenizer.encode_batch_fast([part.text for part in parts], add_special_tokens=False)
        windows = []
        for number, (part, encoding) in enumerate(zip(parts, encodings, strict=True)):
            ids = encoding.ids
            for start in window_starts(len(ids), size, size // 5):
                windows.append(Window(ids[start : start + size], part.channel, number, start))
        with self._running:
            lengths = [len(window.ids) + self.marks for window in windows]
            table = self.batches.run(lengths, lambda batch: self.classify([windows[index] for index in batch]))
        if not table.isfinite().all():
            raise EngineError(f"{self.name} gave a score that is not a number")
        owners = torch.tensor([window.part for window in windows])
        counts = owners.bincount()[owners, None].clamp(max=MAX_DISCOUNTED_WINDOWS)
        divisors = counts ** torch.tensor(self.length_discounts)
        table = table / (table + (1 - table) * divisors)
        scores: list[Score] = [{} for _ in parts]
        offsets: dict[int, list[tuple[int, int]]] = {}
        for window, row in zip(windows, table.tolist(), strict=True):
            passage = parts[window.part].text
            if max(row) < PASSAGE_FROM or not window.ids:
                passage = ""
            elif len(window.ids) < len(encodings[window.part]):
                if window.part not in offsets:
                    offsets[window.part] = self.tokenizer.encode(passage, add_special_tokens=False).offsets
                spans = offsets[window.part]
                passage = passage[spans[window.start][0] : spans[window.start + len(window.ids) - 1][1]]
            found = {kind: Finding(p if window.ids else 0.0, passage) for kind, p in zip(self.kinds, row, strict=True)}
            keep_highest(scores[window.part], found)
        return scores


def _rounds(texts: list[Text]) -> Iterator[tuple[list[Text], list[Text]]]:
    """Parts of texts, a bounded amount at a time, each beside the text that it is from."""
    owners: list[Text] = []
    parts: list[Text] = []
    size = 0
    for text in texts:
        for part in text_parts(readable(text.text)):
            owners.append(text)
            parts.append(Text(part, text.channel))
            size += len(part)
            if size >= ROUND_CHARACTERS:
                yield owners, parts
                owners, parts, size = [], [], 0
    if parts:
        yield owners, parts
