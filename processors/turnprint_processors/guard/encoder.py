"""A BERT or MPNet encoder that can halve its sequence between layers.

Averaging neighbouring tokens lets twelve pretrained layers run for the price of fewer.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional


def model_file(name: str, file: str) -> Path:
    """A file of a model given by folder or hub name. The hub is asked only if it is not cached."""
    if Path(name).is_dir():
        return Path(name, file)
    try:
        return Path(hf_hub_download(name, file, local_files_only=True))
    except LocalEntryNotFoundError:
        return Path(hf_hub_download(name, file))


def load_tokenizer(name: str) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(model_file(name, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # A "</s>" in a text is text, not the end of it.
    tokenizer.encode_special_tokens = True
    return tokenizer


def pad(rows: Sequence[Sequence[int]], multiple: int = 1) -> tuple[Tensor, Tensor]:
    """Token ids as one matrix, and the mask of the real ones."""
    lengths = np.array([len(row) for row in rows])
    width = -(-int(lengths.max()) // multiple) * multiple
    ids = np.zeros((len(rows), width), dtype=np.int64)
    for target, row in zip(ids, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(ids), torch.from_numpy(np.arange(width) < lengths[:, None])


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask.unsqueeze(-1).float()
    return (states.float() * weights).sum(1) / weights.sum(1)


class PackedLinear(nn.Module):
    """For bfloat16 on a CPU, where a plain Linear spends half of a short text's time laying out its weights."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach())
        self.offset = linear.bias.detach()

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self.packed, self.offset, "none", [], "")
        return output


class Layer(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mix_norm = nn.LayerNorm(width, eps)
        self.up = nn.Linear(width, inner)
        self.down = nn.Linear(inner, width)
        self.down_norm = nn.LayerNorm(width, eps)

    def forward(self, states: Tensor, attention: Tensor) -> Tensor:
        query, key, value = self.qkv(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, attention)
        states = self.mix_norm(states + self.mix(mixed.transpose(1, 2).flatten(2)))
        output: Tensor = self.down_norm(states + self.down(functional.gelu(self.up(states))))
        return output


class Encoder(nn.Module):
    """The pretrained model `name`. Inputs must be padded to a multiple of `stride`."""

    def __init__(self, name: str, halve_before: Sequence[int] = ()) -> None:
        super().__init__()
        config = json.loads(model_file(name, "config.json").read_bytes())
        width, eps = config["hidden_size"], config["layer_norm_eps"]
        self.width: int = width
        self.halve_before = frozenset(halve_before)
        self.stride: int = 2 ** len(self.halve_before)
        with torch.device("meta"):
            self.norm = nn.LayerNorm(width, eps)
            self.layers = nn.ModuleList(
                Layer(width, config["intermediate_size"], config["num_attention_heads"], eps)
                for _ in range(config["num_hidden_layers"])
            )
        bert = load_file(model_file(name, "model.safetensors"))
        self.load_state_dict(_renamed(bert, len(self.layers)), assign=True)
        self.words = nn.Buffer(bert["embeddings.word_embeddings.weight"], persistent=False)
        places, distances = bert["embeddings.position_embeddings.weight"], None
        if config["model_type"] == "mpnet":
            places, distances = places[2:], _distance_bias(bert["encoder.relative_attention_bias.weight"], len(places))
        else:
            places = places + bert["embeddings.token_type_embeddings.weight"][0]
        self.places = nn.Buffer(places, persistent=False)
        self.distances: Tensor | None
        self.register_buffer("distances", distances, persistent=False)

    def trainable(self) -> list[Tensor]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def add_low_rank(self, path: Path) -> None:
        """The file holds two factors, `left` and `right`, of the change to each Linear."""
        factors = load_file(path)
        for name, part in self.named_modules():
            if isinstance(part, nn.Linear):
                left, right = factors[f"{name}.left"].float(), factors[f"{name}.right"].float()
                part.weight.data = torch.addmm(part.weight.data, left, right)

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        """Readies it for inference. On a CPU the word table stays mapped from its file, mostly unread."""
        self.layers.to(dtype)
        self.to(device)
        if (device.type, dtype) == ("cpu", torch.bfloat16) and hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
            for layer in self.layers:
                for name, part in list(layer.named_children()):
                    if isinstance(part, nn.Linear):
                        setattr(layer, name, PackedLinear(part))

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        states = self.norm(functional.embedding(ids, self.words) + self.places[: ids.shape[1]])
        states = states.to(next(self.layers.parameters()).dtype)
        attention = mask[:, None, None, :]
        if self.distances is not None:
            bias = self.distances[:, : ids.shape[1], : ids.shape[1]].to(states.dtype)
            attention = torch.where(attention, bias, -torch.inf)
        for number, layer in enumerate(self.layers):
            if number in self.halve_before:
                states, mask = _halve(states, mask)
                attention = mask[:, None, None, :]
            states = layer(states, attention)
        return states, mask


def _halve(states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    left, right = states[:, 0::2], states[:, 1::2]
    return torch.where(mask[:, 1::2, None], (left + right) / 2, left), mask[:, 0::2]


def _distance_bias(table: Tensor, length: int) -> Tensor:
    """MPNet's attention bias, as heads x query x key: 16 buckets each way, exact up to 8 and logarithmic up to 128."""
    ahead = torch.arange(length) - torch.arange(length)[:, None]
    distance = ahead.abs()
    far = (8 + 2 * (distance.clamp(min=8) / 8).log2()).long().clamp(max=15)
    return table[torch.where(distance < 8, distance, far) + 16 * (ahead > 0)].permute(2, 0, 1).contiguous()


def _renamed(bert: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    names = {
        "mix": "attention.output.dense",
        "mix_norm": "attention.output.LayerNorm",
        "up": "intermediate.dense",
        "down": "output.dense",
        "down_norm": "output.LayerNorm",
    }
    projections = ["attention.self.query", "attention.self.key", "attention.self.value"]
    if "encoder.relative_attention_bias.weight" in bert:
        names |= {"mix": "attention.attn.o", "mix_norm": "attention.LayerNorm"}
        projections = ["attention.attn.q", "attention.attn.k", "attention.attn.v"]
    state = {}
    for part in ("weight", "bias"):
        state[f"norm.{part}"] = bert[f"embeddings.LayerNorm.{part}"]
        for number in range(layers):
            theirs = f"encoder.layer.{number}"
            state[f"layers.{number}.qkv.{part}"] = torch.cat([bert[f"{theirs}.{name}.{part}"] for name in projections])
            for ours, name in names.items():
                state[f"layers.{number}.{ours}.{part}"] = bert[f"{theirs}.{name}.{part}"]
    return state
