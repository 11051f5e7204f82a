"""The built-in model: an encoder and an n-gram model that each answer every question, and their blend."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn

from turnprint_processors.guard.encoder import Encoder, load_tokenizer, masked_mean, pad

BASE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
HEADS = ("injection", "jailbreak", "harm")
CHANNELS = ("user", "tool")
WINDOW = 160
HALVE_BEFORE = (5,)
FROZEN_LAYERS = 3
BUCKETS = 2**19
START, END = 0, 2
# Two tokens of the base vocabulary that mean next to nothing: ":" and "»".
CHANNEL_MARKS = {"user": 152, "tool": 340}


def network_tokenizer(base: str = BASE_MODEL) -> Tokenizer:
    tokenizer = load_tokenizer(base)
    # Shouting splits into rare pieces that the encoder reads badly.
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, normalizers.Lowercase()])
    return tokenizer


def ngram_buckets(ids: Tensor, mask: Tensor, channels: Tensor) -> tuple[Tensor, Tensor]:
    """The hashed tokens and token pairs of each row, and their weights: repeats count once."""
    tokens = torch.where(mask, ids + 1, 0)
    pairs = tokens[:, :-1] * 1_000_003 + tokens[:, 1:] * 7_919
    grams = torch.cat([tokens, torch.where(mask[:, 1:], pairs, 0)], 1)
    # Once for both channels and once for this one: a request is ordinary only from a user.
    own = torch.where(grams > 0, grams * 31 + 250_007 * (channels[:, None] + 1), 0)
    grams = torch.cat([grams, own], 1)
    buckets = torch.where(grams > 0, grams % 2_147_483_647 % (BUCKETS - 1) + 1, 0).sort(1).values
    fresh = (buckets != buckets.roll(1, 1)) & (buckets > 0)
    return buckets, fresh / fresh.sum(1, keepdim=True).clamp(min=1).sqrt()


class Network(nn.Module):
    def __init__(self, base: str = BASE_MODEL, halve_before: Sequence[int] = HALVE_BEFORE) -> None:
        super().__init__()
        self.encoder = Encoder(base, halve_before)
        self.encoder.norm.requires_grad_(False)
        self.encoder.layers[:FROZEN_LAYERS].requires_grad_(False)
        self.whole = nn.Linear(self.encoder.width, len(HEADS))
        self.local = nn.Linear(self.encoder.width, len(HEADS))
        self.ngrams = nn.Parameter(torch.zeros(BUCKETS, len(HEADS)))
        # For each head: the weight of the encoder, that of the n-grams, and an offset.
        self.blend = nn.Parameter(torch.zeros(len(HEADS), 3))
        for head in (self.whole, self.local):
            nn.init.zeros_(head.weight)
            nn.init.constant_(head.bias, -1.0)

    def inputs(self, windows: Sequence[Sequence[int]], channels: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Each window between its channel's mark and the end mark, on the network's device."""
        rows = [[START, CHANNEL_MARKS[c], *w, END] for w, c in zip(windows, channels, strict=True)]
        ids, mask = pad(rows, 2 * self.encoder.stride)
        numbers = torch.tensor([CHANNELS.index(channel) for channel in channels])
        device = self.blend.device
        return ids.to(device), mask.to(device), numbers.to(device)

    def read(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's logits for each row, its logits at each place, and the mask of the places."""
        states, mask = self.encoder(ids, mask)
        with torch.autocast(ids.device.type, enabled=False):
            local = self.local(states.float())
            # The most suspect place speaks for the row, so clean text around an attack cannot dilute it.
            attention = local.masked_fill(~mask[..., None], -torch.inf).softmax(1)
            return self.whole(masked_mean(states, mask)) + (attention * local).sum(1), local, mask

    def count(self, ids: Tensor, mask: Tensor, channels: Tensor) -> Tensor:
        """The n-gram model's logits."""
        buckets, weights = ngram_buckets(ids, mask, channels)
        return (self.ngrams[buckets] * weights[..., None]).sum(1)

    def opinions(self, ids: Tensor, mask: Tensor, channels: Tensor) -> Tensor:
        """What `blend` weighs, as rows x heads x 3."""
        read = self.read(ids, mask)[0]
        return torch.stack([read, self.count(ids, mask, channels), torch.ones_like(read)], -1)

    def forward(self, ids: Tensor, mask: Tensor, channels: Tensor) -> Tensor:
        return (self.opinions(ids, mask, channels) * self.blend).sum(-1).sigmoid()

    def save_changes(self, path: Path, base: str = BASE_MODEL) -> None:
        """Writes the difference from the untrained network: large matrices as int8, with a scale a row."""
        untrained = Network(base).state_dict()
        changes = {}
        for name, weight in self.state_dict().items():
            change = weight.cpu().float() - untrained[name]
            if not change.any():
                continue
            if name.startswith("encoder.") and change.ndim == 2:
                scale = change.abs().amax(1, keepdim=True).clamp(min=1e-12) / 31
                changes[name], changes[f"{name}.scale"] = (change / scale).round().to(torch.int8), scale
            else:
                changes[name] = change.half() if name == "ngrams" else change
        path.write_bytes(save(changes, {"halve_before": json.dumps(sorted(self.encoder.halve_before))}))


def load_network(path: Path, base: str = BASE_MODEL) -> Network:
    with safe_open(path, "pt") as file:
        # Weights that users trained with 0.1.0 do not state their layout.
        layout = (file.metadata() or {}).get("halve_before", "[2, 8]")
    network, changes = Network(base, json.loads(layout)), load_file(path)
    weights = dict(network.named_parameters())
    for name, change in changes.items():
        if not name.endswith(".scale"):
            weights[name].data = weights[name].data + change.float() * changes.get(f"{name}.scale", 1.0)
    return network
