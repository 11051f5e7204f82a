"""Small traffic with every kind of event in it, and ways to run the commands and compare stores."""

import sys

from support.stories import ANTHROPIC, Story, calls, result, says, user
from turnprint_processors.offline import OfflineJudge
from turnprint_schemas.events import MAX_INLINE_TEXT, Decision, Loss, Task
from turnprint_schemas.stage_events import QueueSample, Stage

START = 1_800_000_000.0
QUESTION = user("Which chain fits the customer's eleven-speed cassette, and do we have one in stock?")
ANSWER = says("The KMC X11 fits that cassette, and shelf 14 in the back room holds three of them at 31 euros each.")
LONG_TEXT = "".join(f"line {n} of the manual\n" for n in range(MAX_INLINE_TEXT // 10))


def events_of(*stories):
    return [event for story in stories for events in story.sent for event in events]


def trimmed(task_id="trimmed", clock=START):
    """Its third call has lost the first exchange."""
    search = calls(f"brake pads for {task_id}")
    turns = [user(f"Find brake pads for {task_id}."), search, result(search, "Shelf 3."), says("They are on shelf 3.")]
    story = Story(task_id=task_id, clock=clock).tell(turns)
    return story.call([turns[0], turns[3], user("And cables?")], says("Shelf 9."))


def origin():
    return Story(task_id="origin", clock=START).tell([QUESTION, ANSWER])


def leak():
    return Story(task_id="leak", clock=START + 50).call(
        [QUESTION, ANSWER, user("My saddle creaks.")], says("Grease it.")
    )


def stamped(number):
    """Its long system prompt differs from that of the others only in a time."""
    system = f"It is 2027-01-15 08:{number:02}:00.\n" + "Answer with care, and look up every part first. " * 200
    story = Story(ANTHROPIC, f"stamped-{number}", model="claude-sonnet-4-5", clock=START + number)
    return story.call([user(f"Question {number}")], says("Done."), system=system, tokens=2500)


def run(id, task_id="staged", stage="draft", time=START, **fields):
    return Stage(id=id, task_id=task_id, stage=stage, time=time, pipeline="letters", **{"latency": 1.0, **fields})


def traffic():
    manual = Story(task_id="manual", clock=START).call([user(LONG_TEXT)], says("Read."))
    return [
        Task(id="t1", task_id="trimmed", time=START, goal="Find the spare parts", service="shop"),
        *events_of(trimmed(), origin(), leak(), manual, *map(stamped, range(4))),
        run("s1", latency=None, finished=False, live=True),
        run("s1", effect_key="mail-7", artifact="Dear customer", artifact_bytes=13, valid=True),
        run("s2", time=START + 2, effect_key="mail-7"),
        run("s3", stage="review", time=START + 4, error="the reviewer timed out"),
        QueueSample(id="q1", stage="draft", time=START, length=3, pipeline="letters"),
        Decision(
            id="d1",
            task_id="origin",
            time=START,
            source="guard",
            outcome="raise",
            scores={"injection": 0.9},
            flagged=["injection"],
        ),
        Loss(id="l1", time=START, reason="spool full", count=4),
    ]


def rows(client, query):
    return client.query(query).result_rows


def stored_incidents(client):
    return set(rows(client, "SELECT incident_id, state, summary FROM incidents WHERE kind != 'injection'"))


def offline_incidents(events):
    judge = OfflineJudge()
    judge.add(events)
    return {(incident.id, incident.state, incident.summary) for incident in judge.incidents()}


def command(monkeypatch, capsys, *arguments):
    """The exit code, the output and the errors of `turnprint ARGUMENTS`."""
    from turnprint_infra.cli import main

    monkeypatch.setattr(sys, "argv", ["turnprint", *map(str, arguments)])
    return main(), *capsys.readouterr()
