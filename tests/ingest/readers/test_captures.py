"""HAR files and VCR cassettes."""

import base64
import gzip
import json

import openai
import pytest
import vcr
import yaml

from support.provider import Answer
from support.recordings import ANSWERS, QUESTIONS, SYSTEM, URL, edited
from turnprint.readers import BadLine, read_file
from turnprint_schemas.events import Call


def calls_in(path):
    items = list(read_file(path))
    assert not [item for item in items if isinstance(item, BadLine)]
    return [events[-1] for _, events in items]


def har(rows):
    def entry(row):
        reply = base64.b64encode(json.dumps(row["response"]).encode()).decode()
        return {
            "startedDateTime": row["time"],
            "time": 1500,
            "request": {"method": "POST", "url": f"{URL}?key=hush", "postData": {"text": json.dumps(row["request"])}},
            "response": {"status": 200, "content": {"text": reply, "encoding": "base64"}},
        }

    others = [
        {"request": {"method": "GET", "url": "https://example.com/"}, "response": {"status": 200, "content": {}}},
        {"request": {"method": "POST", "url": "https://example.com/login", "postData": {"text": "user=a&pin=1"}}},
    ]
    return {"log": {"version": "1.2", "entries": [*others, *map(entry, reversed(rows))], "comment": "the end"}}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_har_file_gives_its_model_calls_in_order(saved, command, indent):
    path = saved(json.dumps(har(edited()), indent=indent), "site.har")
    calls = calls_in(path)
    assert [(call.turn_count, call.latency, len(call.replies)) for call in calls] == [(n, 1.5, 1) for n in (2, 4, 6)]
    assert "hush" not in repr(calls)
    [incident] = command("check", "--json", path).rows()
    assert (incident["kind"], incident["task_id"]) == ("edited", f"{path.parent.name}/site")
    if indent:
        assert "09:02:00" in path.read_text().splitlines()[incident["line"]]


def test_a_har_file_that_was_cut_short_gives_what_it_holds(saved):
    items = list(read_file(saved(json.dumps(har(edited()), indent=2)[:-200])))
    assert [type(item) for item in items] == [BadLine, tuple, tuple]


@pytest.mark.parametrize(
    ("serializer", "stream", "packed"),
    [("yaml", False, False), ("yaml", False, True), ("yaml", True, False), ("json", False, False)],
)
def test_a_cassette_that_vcr_recorded(tmp_path, provider, command, serializer, stream, packed):
    path = tmp_path / f"trip.{serializer}"
    provider.script.extend(Answer(answer, gzip=packed) for answer in ANSWERS)
    with vcr.use_cassette(str(path), serializer=serializer):
        client = openai.OpenAI(base_url=provider.url, api_key="sk-hush")
        history = [SYSTEM]
        for question, answer in zip(QUESTIONS, ANSWERS, strict=True):
            history.append({"role": "user", "content": question})
            list(client.chat.completions.create(model="gpt-4o", messages=history, stream=stream))
            history.append({"role": "assistant", "content": answer.replace("breakfast", "lunch")})
    assert "sk-hush" not in repr(list(read_file(path)))
    [incident] = command("check", "--json", path).rows()
    assert incident["kind"] == "reply_altered"
    assert incident["line"] == [line for line, _ in read_file(path)][2] > 3


def interaction(row, request, response):
    return {"request": {"uri": URL, **request(row["request"])}, "response": response(row["response"])}


def text(value):
    return json.dumps(value)


DIALECTS = {
    "parsed bodies": ("interactions", lambda body: {"parsed_body": body}, lambda body: {"parsed_body": body}),
    "httpx's, before VCR.py 6": (
        "interactions",
        lambda body: {"body": text(body)},
        lambda body: {"content": text(body), "status_code": 200},
    ),
    "binary": (
        "interactions",
        lambda body: {"body": text(body).encode()},
        lambda body: {"body": {"string": gzip.compress(text(body).encode())}, "headers": {"Date": ["SCRUBBED"]}},
    ),
    "Ruby's": (
        "http_interactions",
        lambda body: {"body": {"encoding": "UTF-8", "string": text(body)}},
        lambda body: {"body": {"base64_string": base64.b64encode(text(body).encode()).decode()}},
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_other_recorders_cassettes(saved, dialect):
    key, *shapes = dialect
    cassette = yaml.safe_dump({key: [interaction(row, *shapes) for row in edited()]})
    path = saved("---\n" + cassette.replace("!!binary", "!binary", 1))  # Ruby's spelling, and then Python's
    expected = [events[-1] for _, events in read_file(saved(edited(), "rows.jsonl"))]
    assert [(call.history, call.replies) for call in calls_in(path)] == [(c.history, c.replies) for c in expected]


def test_a_python_tag_in_a_cassette_is_data_and_is_not_run(saved, tmp_path):
    made = tmp_path / "made"
    body = json.dumps(text(edited()[0]["request"]))
    cassette = f"""
interactions:
- request:
    body: !!python/unicode {body}
    headers: {{trap: !!python/object/apply:os.mkdir [{made}]}}
"""
    assert [type(call) for call in calls_in(saved(cassette))] == [Call]
    assert not made.exists()


def test_broken_yaml_names_its_line(saved):
    [bad] = read_file(saved("interactions:\n- request:\n    body: 'open\n  response: [\n"))
    assert bad.line == 5
    assert bad.reason.startswith("not valid YAML")
