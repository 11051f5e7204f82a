"""Small recordings, and running a command in this process."""

import json
import sys
from typing import NamedTuple

import pytest

URL = "https://api.openai.com/v1/chat/completions"
SYSTEM = {"role": "system", "content": "You plan trips by rail for the staff of a small museum."}
QUESTIONS = [
    "Which train gets me from Zürich to Köln by noon? The budget is 90 francs.",
    "Is there a dining car on it?",
    "Then book a window seat, facing forwards.",
]
ANSWERS = [
    "The 06:59 through Basel arrives at 11:05 and costs 84 francs.",
    "Yes, from Basel on, and it serves breakfast until ten.",
    "Seat 41 in coach 7 is yours.",
]


def completion(text):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    return {"object": "chat.completion", "model": "gpt-4o", "choices": [choice]}


def conversation(task_id="trip", *, edit=None):
    """Three calls. With `edit`, the last one has that in place of the first question."""
    rows, history = [], [SYSTEM]
    for minute, (question, answer) in enumerate(zip(QUESTIONS, ANSWERS, strict=True)):
        history = [*history, {"role": "user", "content": question}]
        if edit is not None and minute == 2:
            history[1] = {"role": "user", "content": edit}
        request = {"model": "gpt-4o", "messages": history}
        time = f"2026-03-14T09:0{minute}:00+00:00"
        rows.append({"task_id": task_id, "time": time, "url": URL, "request": request, "response": completion(answer)})
        history = [*history, {"role": "assistant", "content": answer}]
    return json.loads(json.dumps(rows))


def edited(task_id="trip"):
    return conversation(task_id, edit=QUESTIONS[0].replace("90", "900"))


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def events_of(rows, privacy=None):
    """The events of rows that must all be good."""
    from turnprint.readers import BadLine, read_body

    items = list(read_body(rows if isinstance(rows, bytes) else as_lines(rows).encode(), privacy))
    assert [item for item in items if isinstance(item, BadLine)] == []
    return [event for _, events in items for event in events]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys, monkeypatch):
    """`command("check", path)` is `turnprint check PATH`, without the cost of a process."""
    from turnprint_infra.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["turnprint", *map(str, arguments)])
        capsys.readouterr()
        return Outcome(main(), *capsys.readouterr())

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes rows, text or bytes to a file, and returns its path."""

    def save(content, name="calls.jsonl"):
        content = as_lines(content) if isinstance(content, list) else content
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
