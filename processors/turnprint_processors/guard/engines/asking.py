"""What the engines that ask Laya's questions share. Laya drops what does not fit, so they ask again in parts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from turnprint_processors.guard.engine import UNSET, EngineError, Options, Score, Text, keep_highest
from turnprint_processors.guard.readable import readable
from turnprint_processors.guard.systemone import GUARD_QUESTIONS, Json, read_result, route_question, to_state
from turnprint_processors.guard.windows import PART_CHARACTERS, text_parts, text_windows

WINDOW_CHARACTERS = 1_000  # fits beside a question in Laya's default of 512 tokens
MIN_WINDOW_CHARACTERS = 24
GROUP = 12  # roles that fit Laya's default of 192 tokens for a question


class Asking(ABC):
    name: str

    @abstractmethod
    def ask(self, states: Sequence[str | Json], questions: Json, options: Options) -> list[object]:
        """A result for each state. Raises ValueError if the request is refused."""

    def score(self, texts: Sequence[Text], options: Options = UNSET) -> list[Score]:
        scores: dict[Text, Score] = {text: {} for text in texts}
        waiting = [(text, part) for text in scores for part in text_parts(readable(text.text))]
        while waiting:
            results = self.ask([to_state(Text(part, text.channel)) for text, part in waiting], GUARD_QUESTIONS, options)
            asked, waiting = waiting, []
            for (text, part), result in zip(asked, map(read_result, results), strict=True):
                truncated = result.usage.truncated
                if truncated or (truncated is None and len(part) > WINDOW_CHARACTERS):
                    if len(part) <= MIN_WINDOW_CHARACTERS:
                        raise EngineError("max_len leaves no room for the text beside the questions")
                    waiting += [(text, window) for window in _split(part, min(WINDOW_CHARACTERS, len(part) * 3 // 5))]
                else:
                    found = {kind: f._replace(passage=f.passage or part) for kind, f in result.score().items()}
                    keep_highest(scores[text], found)
        return [scores[text] for text in texts]

    def choose(self, task: str, roles: Sequence[str], options: Options = UNSET) -> list[float]:
        if len(roles) == 1:
            return [1.0]
        try:
            result = read_result(self.ask([readable(task[:PART_CHARACTERS])], route_question(roles), options)[0])
        except ValueError:
            if len(roles) <= GROUP:
                raise
        else:
            if not result.usage.options or len(roles) == 2:
                return result.choice(len(roles))
        return self._tournament(task, roles, options)

    def _tournament(self, task: str, roles: Sequence[str], options: Options) -> list[float]:
        """For a roster that does not fit one question: a role's chance in its group, times that of the group's best."""
        size = min(GROUP, (len(roles) + 1) // 2)
        groups = [roles[start : start + size] for start in range(0, len(roles), size)]
        heats = [self.choose(task, group, options) for group in groups]
        final = self.choose(task, [g[heat.index(max(heat))] for g, heat in zip(groups, heats, strict=True)], options)
        return [chance * weight for heat, weight in zip(heats, final, strict=True) for chance in heat]


def _split(text: str, size: int) -> list[str]:
    return text_windows(text, size, size // 5)
