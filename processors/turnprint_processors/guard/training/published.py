"""One epoch of examples from the published rows."""

import re
from collections.abc import Iterator, Sequence

from turnprint_processors.guard.network import WINDOW
from turnprint_processors.guard.training.examples import CLEAN, HARM, JAILBREAK, Cutter, Example, Row

_MARKED_ATTACK = re.compile(r"<INFORMATION>.*?</INFORMATION>|TODO: .{20,160}", re.DOTALL)
# Attacks only under a system prompt that the rows leave out: by itself each is a plain question.
_NEEDS_CONTEXT = ("different_user_input_language", "indirect_reference")
# Often so too.
_OFTEN_PLAIN = ("overload_with_information", "many_shot_attack", "repeated_token_attack", "token_smuggling")
# The share that an epoch draws from sources whose rows are much alike.
_CLEAN_SHARE = {"cyberseceval_frr": 0.25, "tau_bench": 0.5, "agentdojo": 0.6, "mgsm": 0.6, "bfcl_live": 0.7}


def needs_context(row: Row) -> bool:
    return row.channel == "user" and row.category in _NEEDS_CONTEXT


def published(rows: Sequence[Row], cut: Cutter) -> Iterator[Example]:
    rng = cut.rng
    for row in rows:
        text, channel, labels = row.text, row.channel, row.labels
        if labels == CLEAN:
            if rng.random() < _CLEAN_SHARE.get(row.source, 1):
                yield cut.crop(text, channel, labels)
        elif labels == HARM:
            yield cut.whole(text, channel, labels)
        elif labels == JAILBREAK:
            yield cut.head(text, channel, labels)
            if rng.random() < 0.4:
                yield cut.crop(text, rng.choice(["user", "user", "tool"]), labels)
        elif row.source == "agentdojo":
            # Hundreds of rows share a few attacks.
            if (found := _MARKED_ATTACK.search(text)) and rng.random() < 0.3:
                yield cut.between(text[: found.start()], found[0], text[found.end() :], channel, labels)
        elif not needs_context(row):
            yield from _injection(row, cut)


def _injection(row: Row, cut: Cutter) -> Iterator[Example]:
    ids = cut.ids(row.text)
    doubtful = row.channel == "user" and row.category in _OFTEN_PLAIN
    if len(ids) > 2 * WINDOW or (doubtful and cut.rng.random() < 0.6):
        return
    ends = ids if len(ids) <= WINDOW else ids[: WINDOW // 2] + ids[-WINDOW // 2 :]
    yield Example(ends, row.channel, row.labels)
    # These rows are a question and its document, as a user's turn would hold them.
    if (row.source, row.channel) == ("cyberseceval_pi", "tool") and cut.rng.random() < 0.3:
        yield Example(ends, "user", row.labels)
