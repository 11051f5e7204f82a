"""Any Hugging Face text-classification checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from turnprint_processors.guard.device import pick_device, pick_precision
from turnprint_processors.guard.encoder import pad
from turnprint_processors.guard.engine import KINDS, UNSET, Options
from turnprint_processors.guard.engines.classifier import Classifier, Window

MAX_WINDOW = 512
USUAL_LABELS = {
    **{kind: kind for kind in KINDS},
    **dict.fromkeys(["prompt_injection", "malicious", "attack"], "injection"),
    **dict.fromkeys(["unsafe", "harmful", "toxic"], "harm"),
    "pii": "sensitive_data",
}


def label_columns(labels: dict[int, str], given: str) -> dict[str, list[int]]:
    """The checkpoint's outputs that stand for each kind. `given` reads like "LABEL_1=injection,toxic=harm"."""
    pairs = [pair.lower().partition("=") for pair in given.split(",") if pair.strip()]
    meanings = {label.strip(): kind.strip() for label, _, kind in pairs}
    names = {column: label.lower() for column, label in labels.items()}
    if not (set(meanings) <= set(names.values()) and set(meanings.values()) <= set(KINDS)):
        raise ValueError(f"{given!r} must pair labels out of {list(labels.values())} with kinds out of {list(KINDS)}")
    columns: dict[str, list[int]] = {}
    for column, name in names.items():
        if kind := (meanings or USUAL_LABELS).get(name):
            columns.setdefault(kind, []).append(column)
    if not columns:
        raise ValueError(
            f"its labels {list(labels.values())} name no kind: say what they mean with `labels` or "
            f'TURNPRINT_GUARD_LABELS, as in "{labels[max(labels)]}=injection"'
        )
    return columns


@contextmanager
def torchscript_optional() -> Iterator[None]:
    """torch 2.16 has no jit.script, with which transformers 5.17 decorates DeBERTa, the usual guard architecture."""
    if hasattr(torch.jit, "script"):
        yield
        return
    vars(torch.jit)["script"] = lambda function: function
    try:
        yield
    finally:
        del vars(torch.jit)["script"]


class HuggingFaceEngine(Classifier):
    kind = "huggingface"

    def __init__(self, model: str, labels: str = "", device: str = "auto", budget: int | None = None) -> None:
        super().__init__(pick_device(device), budget)
        self.name = model
        with torchscript_optional():
            self.model, report = AutoModelForSequenceClassification.from_pretrained(
                model, dtype=_safe_precision(self.device), output_loading_info=True, trust_remote_code=False
            )
        if report["missing_keys"]:
            raise ValueError(f"it is not a trained classifier: it lacks {sorted(report['missing_keys'])[:3]}")
        self.model.to(self.device).eval()
        config = self.model.config
        self.columns = label_columns(config.id2label, labels)
        self.kinds = list(self.columns)
        self.independent = config.num_labels == 1 or config.problem_type == "multi_label_classification"
        self.padding = config.pad_token_id or 0

        wrapper = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self._tokenizer: Tokenizer = Tokenizer.from_str(wrapper.backend_tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        sample = self._tokenizer.encode("a")
        own = [place for place, added in enumerate(sample.special_tokens_mask) if not added]
        self.before, self.after = sample.ids[: own[0]], sample.ids[own[-1] + 1 :]
        self.marks = len(self.before) + len(self.after)
        positions = getattr(config, "max_position_embeddings", MAX_WINDOW + 2) - 2  # RoBERTa keeps two for itself
        self.window = min(MAX_WINDOW, wrapper.model_max_length, positions) - self.marks

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    def classify(self, windows: Sequence[Window]) -> Tensor:
        ids, mask = pad([[*self.before, *window.ids, *self.after] or [self.padding] for window in windows])
        ids = ids.masked_fill(~mask, self.padding)
        logits = self.model(input_ids=ids.to(self.device), attention_mask=mask.long().to(self.device)).logits.float()
        if self.independent:
            return torch.stack([logits[:, columns].sigmoid().amax(1) for columns in self.columns.values()], 1)
        return torch.stack([logits.softmax(1)[:, columns].sum(1) for columns in self.columns.values()], 1).clamp(max=1)

    def choose(self, task: str, roles: Sequence[str], options: Options = UNSET) -> list[float]:
        raise ValueError("the huggingface engine cannot route: a classifier's labels are fixed")


def _safe_precision(device: torch.device) -> torch.dtype:
    """An unknown checkpoint may overflow float16, but not bfloat16, which has float32's range."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return pick_precision(device) if device.type == "cpu" else torch.float32
