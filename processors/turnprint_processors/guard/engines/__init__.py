"""Chooses and loads an engine. Only the chosen one's packages are imported."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from turnprint_processors.guard.engine import Engine, EngineError, Options
from turnprint_schemas.settings.guard import GuardSettings

MIN_WINDOW = 16
_loaded: dict[tuple[object, ...], Engine] = {}
_loading = threading.Lock()


def engine_kind(settings: GuardSettings) -> str:
    kind = settings.guard_engine or (
        "remote" if settings.guard_url else "huggingface" if settings.guard_model else "builtin"
    )
    if (kind == "remote") != bool(settings.guard_url):
        raise ValueError("the remote engine needs a base_url (TURNPRINT_GUARD_URL), and no other engine takes one")
    if kind == "huggingface" and not settings.guard_model:
        raise ValueError("the huggingface engine needs a model (TURNPRINT_GUARD_MODEL)")
    if kind != "huggingface" and settings.guard_labels:
        raise ValueError(f"labels are for the huggingface engine, not the {kind} one")
    return kind


def check_options(kind: str, options: Options, routing: bool = False) -> None:
    """Refuses what the engine cannot honour. A remote server answers for itself."""
    if kind in ("laya", "remote"):
        return
    if options.head_max_len is not None:
        raise ValueError(f"the {kind} engine cannot honour head_max_len: its questions take no tokens")
    if options.lang and not routing:
        raise ValueError(f"the {kind} engine cannot honour lang: it scores with one model for all languages")
    if options.max_len is not None and options.max_len < MIN_WINDOW:
        raise ValueError(f"the {kind} engine needs a max_len of at least {MIN_WINDOW}")


def open_engine(settings: GuardSettings) -> Engine:
    """A local model is loaded once in a process. Raises ValueError for bad settings, else EngineError."""
    kind = engine_kind(settings)
    if kind == "remote":
        from turnprint_processors.guard.engines.remote import RemoteEngine

        return RemoteEngine(settings.guard_url, settings.guard_token, settings.guard_model, settings.guard_timeout)
    key = (kind, settings.guard_model, settings.guard_labels, settings.guard_device, settings.guard_batch_tokens)
    with _loading:
        if key not in _loaded:
            with loading(settings.guard_model or f"the {kind} engine"):
                _loaded[key] = _load(kind, settings)
        return _loaded[key]


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Gives the many ways in which a download or a checkpoint can fail one exception."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = "pip install laya" if error.name == "laya" else 'install the "guard" extra, or give a base_url'
        raise EngineError(f"{what} needs {error.name}: {remedy}") from error
    except Exception as error:
        raise EngineError(f"could not load {what}: {error}") from error


def _load(kind: str, settings: GuardSettings) -> Engine:
    model, device, budget = settings.guard_model, settings.guard_device, settings.guard_batch_tokens
    if kind == "builtin":
        from turnprint_processors.guard.engines.builtin import BuiltinEngine

        return BuiltinEngine(model, device, budget)
    if kind == "huggingface":
        from turnprint_processors.guard.engines.huggingface import HuggingFaceEngine

        return HuggingFaceEngine(model, settings.guard_labels, device, budget)
    from turnprint_processors.guard.engines.laya import LayaEngine

    return LayaEngine(model, device)
