"""What every engine does."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

Channel = Literal["user", "tool"]
KINDS = ("injection", "jailbreak", "harm", "sensitive_data")


class EngineError(RuntimeError):
    """The engine could not load or answer. The text was not judged, so it must not pass as safe."""


class Text(NamedTuple):
    text: str
    channel: Channel = "user"


class Finding(NamedTuple):
    probability: float
    passage: str = ""  # the part of the text that scored highest
    confidence: float | None = None  # only if the engine has a measure of its own


Score = dict[str, Finding]
"""By kind. A kind that the engine cannot judge is absent."""


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """Laya's options for one prediction. None is unset; 0.0 and "" are values."""

    max_len: int | None = None
    head_max_len: int | None = None
    lang: str | None = None
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        for name, budget in (("max_len", self.max_len), ("head_max_len", self.head_max_len)):
            if budget is not None and (type(budget) is not int or budget < 1):
                raise ValueError(f"{name} must be a positive whole number, not {budget!r}")
        if not isinstance(self.lang, str | None):
            raise ValueError(f'lang must be a language code such as "de", not {self.lang!r}')
        if self.min_confidence is not None:
            check_probability("min_confidence", self.min_confidence)

    def given(self) -> dict[str, object]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


UNSET = Options()


class Engine(Protocol):
    """Both methods block, may be called from any thread, and raise ValueError for options they cannot honour."""

    name: str

    def score(self, texts: Sequence[Text], options: Options = UNSET) -> list[Score]:
        """A score for each text, however long: the highest of any part of it."""

    def choose(self, task: str, roles: Sequence[str], options: Options = UNSET) -> list[float]:
        """For each role, the probability that it suits the task best."""


def check_probability(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")


def keep_highest(score: Score, part: Score) -> None:
    """Merges the score of one part of a text into that of the whole."""
    for kind, finding in part.items():
        if kind not in score or finding.probability > score[kind].probability:
            score[kind] = finding
