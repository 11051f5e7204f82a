"""Which engine scores texts, and how its worker and server run."""

from typing import Annotated, Literal

from msgspec import Meta

from turnprint_schemas.settings.base import Settings

Positive = Annotated[int, Meta(gt=0)]


class GuardSettings(Settings, kw_only=True):
    guard_engine: Literal["", "builtin", "huggingface", "laya", "remote"] = ""  # empty: chosen by the next two
    guard_model: str = ""  # a name or a folder
    guard_url: str = ""
    guard_token: str = ""  # sent to guard_url, and asked for by `guard serve`
    guard_labels: str = ""  # a classifier's labels, as in "LABEL_1=injection,toxic=harm"
    guard_device: str = "auto"
    guard_timeout: Annotated[float, Meta(gt=0)] = 30.0  # seconds to wait for guard_url
    guard_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    guard_batch_tokens: Positive | None = None  # in one forward pass; the default depends on the device
    guard_threads: Positive | None = None  # the worker's default is half the cores
    guard_max_delay: Annotated[float, Meta(gt=0)] = 300.0  # seconds that a text may wait before an incident says so
    guard_host: str = "127.0.0.1"
    guard_port: Annotated[int, Meta(ge=0, le=65535)] = 7435
    guard_token_budget: Positive = 8192  # the largest max_len or head_max_len that the server accepts
