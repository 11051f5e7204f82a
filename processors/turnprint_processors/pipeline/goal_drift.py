"""goal_drift: an artifact turns to another subject than the task's goal, or loses the goal's key facts.

Words find the suspects, which costs little. Only those are embedded, to acquit the ones that say the same in
other words or only remark on the work.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.runs import position
from turnprint_processors.pipeline.terms import Terms, key_facts, terms_of
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

Embed = Callable[[list[str]], Any]  # gives a vector of length 1 for each text

MIN_CHARACTERS = 200
MAIN_TERMS = 8
MIN_NEW_TERMS = 4
MIN_GOAL_TERMS = 3
SAME_SUBJECT = 0.35  # cosine to the goal
SAME_REMARK = 0.4
COSINE_WEIGHT = 2.4
REMARKS = [
    "Feedback on the draft: it is well structured, but tighten the introduction, fix the tone and cite sources.",
    "The writing reads clearly. Shorten long sentences, cut jargon and the passive voice, and correct the typos.",
    "Code review: the logic is right, but add unit tests, handle edge cases and use clearer variable names.",
    "Approved. All checks passed, and the result was saved, published and sent to the recipients.",
]
# A failed step of the task, which names files and libraries and has no subject.
_STACK_TRACE = re.compile(r"Traceback \(most recent call last\)|\n\s+at [\w.$<>]+ ?\(")


class Suspect(NamedTuple):
    run: Stage
    odds: float  # the logarithm of the odds of another subject, before the embedding is heard
    certain: bool  # enough to report without it
    incident: Incident
    lost_facts: bool = False


def applies(runs: Iterable[Stage]) -> bool:
    """Whether a task has what the check needs: a goal, and an artifact's text."""
    runs = list(runs)
    return any(run.goal for run in runs) and any(len(run.artifact) >= MIN_CHARACTERS for run in runs)


def goal_drift(runs: Iterable[Stage], embed: Embed | None = None) -> list[Incident]:
    """Judges one task's runs, given in any order. Without `embed` it reports the plainest cases only."""
    ordered = sorted({run.id: run for run in runs if run.finished}.values(), key=position)
    if not applies(ordered):
        return []
    goal = next(run.goal for run in ordered if run.goal)
    suspects = list(_suspects(goal, [run for run in ordered if run.artifact and not run.error]))
    if embed is None or not suspects:
        return [suspect.incident for suspect in suspects if suspect.certain]
    vectors = embed([goal, *REMARKS, *(suspect.run.artifact for suspect in suspects)])
    found = []
    for suspect, vector in zip(suspects, vectors[1 + len(REMARKS) :], strict=True):
        to_goal, *to_remarks = (_cosine(vector, other) for other in vectors[: 1 + len(REMARKS)])
        strayed = to_goal < SAME_SUBJECT and suspect.odds > COSINE_WEIGHT * max(0.0, to_goal)
        if (strayed or suspect.lost_facts) and max(to_remarks) < SAME_REMARK:
            found.append(suspect.incident)
    return found


def _suspects(goal: str, runs: list[Stage]) -> Iterator[Suspect]:
    wanted, facts = terms_of(goal), key_facts(goal)
    known = set(wanted.counts)
    carried = facts  # those that every artifact so far has kept
    previous: Terms | None = None
    translates = "translat" in goal.lower()  # every word of a translation is new
    read = [terms_of(run.artifact) for run in runs]
    last_use = {fact: depth for depth, terms in enumerate(read) for fact in facts if fact in terms.counts}
    stages: set[str] = set()
    for depth, (run, terms) in enumerate(zip(runs, read, strict=True)):
        if run.stage in stages:
            carried = []  # agents that take turns share a conversation, and need not restate anything
        stages.add(run.stage)
        if len(run.artifact) >= MIN_CHARACTERS and not translates and not _STACK_TRACE.search(run.artifact):
            # A goal such as "Answer the customer" names no subject, so the first artifact sets it.
            suspect = _other_subject(run, terms, wanted, known, depth) if len(known) >= MIN_GOAL_TERMS else None
            lost = [fact for fact in carried if last_use.get(fact, 0) < depth]  # one that comes back was not lost
            if suspect := suspect or (previous and _lost_facts(run, terms, wanted, previous, carried, lost)):
                yield suspect
        known.update(terms.counts)
        if len(run.artifact) >= MIN_CHARACTERS:
            previous, carried = terms, [fact for fact in carried if fact in terms.counts]


def _other_subject(run: Stage, terms: Terms, goal: Terms, known: set[str], depth: int) -> Suspect | None:
    words = terms.words
    new = {word for word in words if word not in known}
    if len(new) < MIN_NEW_TERMS:
        return None
    main = sorted(words, key=lambda word: -terms.counts[word] * (1 + (word in terms.names)))[:MAIN_TERMS]
    new_main = [word for word in main if word in new]
    new_share = sum(terms.counts[word] for word in new) / (sum(terms.counts[word] for word in words) + 3)
    weights = {term: 1 + (term in goal.names) for term in goal.counts}
    kept = sum(weight for term, weight in weights.items() if term in terms.counts) / max(1, sum(weights.values()))
    # A logistic regression; docs/pipelines.md says on what. Early in a task, much is new by right.
    odds = 5.9 * len(new_main) / MAIN_TERMS + 4.4 * new_share - 5.4 * math.sqrt(kept)
    odds += 2.0 * math.log1p(min(depth, 5)) - 7.9
    if odds <= 0 or not new_main:
        return None
    cause = f"The artifact of {run.stage} strays from the goal"
    summary = f"{cause}: it is about {terms.quoted(new_main)}, which nothing earlier in the task mentions."
    certain = odds > COSINE_WEIGHT * SAME_SUBJECT and (len(new & terms.names) >= 2 or len(new) >= 30)
    return Suspect(run, odds, certain, _incident(run, summary, cause))


def _lost_facts(
    run: Stage, terms: Terms, goal: Terms, previous: Terms, carried: list[str], lost: list[str]
) -> Suspect | None:
    """Only a rewrite of the artifact before it is expected to keep them."""
    numbers = [fact for fact in carried if fact[0].isdigit()]
    lost_all_numbers = len(numbers) >= 2 and all(number in lost for number in numbers)
    if not lost_all_numbers and (len(lost) < 2 or len(lost) < len(carried) / 2):
        return None
    rest = set(previous.words).difference(carried)
    shared = len(rest.intersection(terms.words))
    if shared < max(5, len(rest) / 2, len(terms.words) / 2):
        return None
    cause = f"The artifact of {run.stage} loses key facts of the goal"
    summary = f"{cause}, which every earlier artifact had: {goal.quoted(lost)}."
    return Suspect(run, 0.0, True, _incident(run, summary, cause), lost_facts=True)


def _incident(run: Stage, summary: str, cause: str) -> Incident:
    return report.incident("goal_drift", run, summary, cause, passage=run.artifact[:300])


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    return float(sum(a * b for a, b in zip(one, other, strict=True)))
