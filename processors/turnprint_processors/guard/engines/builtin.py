"""The model that comes with Turnprint. Its card is in ../model/README.md."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import xxhash
from tokenizers import Tokenizer
from torch import Tensor

from turnprint_processors.guard.device import pick_device, pick_precision
from turnprint_processors.guard.engine import UNSET, Options
from turnprint_processors.guard.engines import check_options, loading
from turnprint_processors.guard.engines.classifier import Classifier, Window
from turnprint_processors.guard.network import HEADS, WINDOW, Network, load_network, network_tokenizer
from turnprint_processors.guard.role_matcher import RoleMatcher

WEIGHTS = Path(__file__).parent.parent / "model" / "guard.safetensors"


class BuiltinEngine(Classifier):
    """The guard's network and the router's embedder each load at their first use."""

    kind = "builtin"
    kinds = HEADS
    window = WINDOW
    marks = 3
    # Each window is another chance of a false alarm. A jailbreak fills its text, so one window of many says little.
    length_discounts = (1 / 3, 1, 1 / 3)

    def __init__(self, weights: str = "", device: str = "auto", budget: int | None = None) -> None:
        super().__init__(pick_device(device), budget)
        self.weights = Path(weights or WEIGHTS)
        self.name = f"turnprint-guard-{xxhash.xxh32_hexdigest(self.weights.read_bytes())}"
        self.matcher = RoleMatcher(str(self.device))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        with loading(self.name):
            return network_tokenizer()

    @cached_property
    def network(self) -> Network:
        with loading(self.name):
            network = load_network(self.weights)
            network.encoder.place(self.device, pick_precision(self.device))
            return network.to(self.device)

    def classify(self, windows: Sequence[Window]) -> Tensor:
        return self.network.forward(*self.network.inputs([w.ids for w in windows], [w.channel for w in windows]))

    def choose(self, task: str, roles: Sequence[str], options: Options = UNSET) -> list[float]:
        check_options(self.kind, options, routing=True)
        with self._running, loading("the router's model"):
            return self.matcher.match(task, roles, options.max_len, options.lang)
