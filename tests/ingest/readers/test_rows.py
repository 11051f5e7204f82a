import gzip
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.recordings import as_lines, conversation, edited, events_of
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint.readers import BadLine, read_body, read_file
from turnprint_processors.offline import OfflineJudge
from turnprint_schemas.codec import pack, unpack
from turnprint_schemas.events import Call

STAGE = {"task_id": "trip", "stage": "book", "start": "2026-03-14T09:00:00Z", "end": "2026-03-14T09:00:02.5Z"}
ROWS = [*edited(), STAGE]
CARD = "4111 1111 1111 1111"


def calls_of(rows):
    return [event for event in events_of(rows) if isinstance(event, Call)]


def kinds_in(events):
    judge = OfflineJudge()
    judge.add(events)
    return [incident.kind for incident in judge.incidents()]


RESAVED = {
    "byte-order mark": lambda rows: as_lines(rows).encode("utf-8-sig"),
    "CRLF": lambda rows: as_lines(rows).replace("\n", "\r\n"),
    "CR": lambda rows: as_lines(rows).replace("\n", "\r"),
    "blank lines": lambda rows: "\n \n" + as_lines(rows).replace("\n", "\n\t\n"),
    "no last newline": lambda rows: as_lines(rows).rstrip(),
    "UTF-16, as PowerShell redirects": lambda rows: as_lines(rows, ensure_ascii=False).encode("utf-16"),
    "compact and unescaped": lambda rows: as_lines(rows, ensure_ascii=False, separators=(",", ":")),
    "sorted keys": lambda rows: as_lines(rows, sort_keys=True),
    "joined files": lambda rows: b"".join(as_lines([row]).encode("utf-8-sig") for row in rows),
    "gzip": lambda rows: gzip.compress(as_lines(rows).encode()),
    "joined gzip files": lambda rows: b"".join(gzip.compress(as_lines([row]).encode()) for row in rows),
    "an array": json.dumps,
    "an indented array": lambda rows: json.dumps(rows, indent=2),
    "jq's output": lambda rows: as_lines(rows, indent=2),
    "unknown and null fields": lambda rows: as_lines({"id": None, "event": "stage", "log": [1], **row} for row in rows),
    "NaN for a missing value": lambda rows: as_lines({**row, "timeout": float("nan")} for row in rows),
    "bodies as strings": lambda rows: as_lines(
        {key: json.dumps(value) if isinstance(value, dict) else value for key, value in row.items()} for row in rows
    ),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_gives_the_same_events(saved, resave):
    items = list(read_file(saved(resave(ROWS))))
    assert not [item for item in items if isinstance(item, BadLine)]
    assert [event for _, events in items for event in events] == events_of(ROWS)


def test_lines_count_as_an_editor_counts_them(saved):
    assert [line for line, _ in read_file(saved("\r\n" + as_lines(ROWS).replace("\n", "\r\n\r\n")))] == [2, 4, 6, 8]
    assert [line for line, _ in read_file(saved(json.dumps([STAGE, STAGE], indent=2)))] == [2, 8]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b'{"task_id": "trip", "request": {"messa', "ends too early"),
        (b"{'task_id': 'trip'}", "not valid JSON: expecting property name enclosed in double quotes at column 2"),
        (b'{"task_id": "trip",}', "a comma too many"),
        (b"[INFO] starting", "not a JSON object"),
        (b'{"task_id": "caf\xe9", "stage": "x"}', "UTF-8"),
        (b'{"task_id": "trip"}', "neither a `request`"),
        (b'{"stage": "book"}', "`task_id`"),
        (b'{"task_id": "", "stage": "book"}', "`task_id` is empty"),
        (b'{"task_id": "%b", "stage": "book"}' % (b"x" * 1001), "longer than 1000"),
        (b'{"task_id": "trip", "stage": "book", "queue_length": "many"}', "`queue_length`"),
        (b'{"task_id": "trip", "stage": "book", "start": "soon"}', "`start` 'soon'"),
        (b'{"task_id": "trip", "request": {"prompt": "hi"}}', "not a model call"),
        (b'{"task_id": "trip", "request": ' + b"[" * 100_000, "nested"),
        (b'{"event": "call", "v": 2, "time": 1}', "`v`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("position", [0, 2])
def test_a_broken_line_is_named_and_the_others_are_read(broken, cause, position):
    lines = as_lines(ROWS).encode().splitlines()
    lines.insert(position, broken)
    items = list(read_body(b"\n".join(lines)))
    bad = items.pop(position)
    assert bad.line == position + 1
    assert cause in bad.reason
    assert [event for _, events in items for event in events] == events_of(ROWS)


def test_a_broken_row_in_an_indented_array_costs_no_other():
    text = json.dumps([STAGE, {**STAGE, "stage": "oops"}, STAGE], indent=2).replace('"oops"', "oops")
    assert [(item[0], isinstance(item, BadLine)) for item in read_body(text.encode())] == [
        (2, False),
        (10, True),
        (14, False),
    ]


@given(st.integers(900, 1_010), st.sampled_from([None, 1]))
def test_rows_of_any_length_are_found_in_an_array(length, indent):
    rows = [{**STAGE, "goal": "x" * (length - 120), "artifact": "😀\\", "valid": False, "timeout": 1.5e-5}] * 2
    assert events_of(json.dumps(rows, indent=indent).encode()) == events_of(rows)


def test_a_fence_around_an_array_costs_no_row():
    items = read_body(f"```json\n{json.dumps([STAGE], indent=2)}\n```\n".encode())
    assert [(item[0], isinstance(item, BadLine)) for item in items] == [(1, True), (3, False), (10, True)]


def test_a_gzip_file_that_is_still_being_written_gives_its_whole_rows(saved):
    whole = gzip.compress(as_lines([{**STAGE, "id": n} for n in range(500)]).encode())
    *rows, bad = read_file(saved(whole[:-8]))
    assert len(rows) == 500
    assert bad == (501, "the gzip data is damaged or cut short from here on")


def test_half_a_surrogate_pair_loses_no_call():
    assert kinds_in(events_of(conversation(edit="Which train gets me from Zürich to Köln by \ud83d"))) == ["edited"]


def test_an_exact_retry_is_a_call_of_its_own_and_has_the_same_id_each_time():
    row = {key: conversation()[0][key] for key in ("task_id", "request")}
    once, twice = calls_of([row, row]), calls_of([{**row, "task_id": "other"}, row, row])
    assert len({call.id for call in twice}) == 3
    assert [call.id for call in once] == [call.id for call in twice[1:]]


def test_a_rows_own_id_holds_within_its_task():
    first, second, _ = conversation()
    rows = [{**first, "id": 1}, {**first, "id": "1"}, {**first, "id": 1, "task_id": "other"}]
    assert [call.id == calls_of(rows)[0].id for call in calls_of(rows)] == [True, True, False]
    *_, clash = read_body(as_lines([rows[0], {**second, "id": 1}]).encode())
    assert "same `id`" in clash.reason


def test_a_stages_start_and_end_may_share_an_id_and_two_runs_may_not():
    started = {**STAGE, "id": 1, "end": None, "timeout": 30}
    events = events_of([started, {**STAGE, "id": 1}, {**STAGE, "id": 1, "stage": "pay"}])
    assert (len({event.id for event in events}), kinds_in(events)) == (2, [])
    *_, clash = read_body(as_lines([{**STAGE, "id": 1}, {**STAGE, "id": 1, "attempt": 2}]).encode())
    assert "same `id`" in clash.reason


@given(st.lists(st.none() | st.integers(1, 5), min_size=3, max_size=3))
def test_calls_keep_the_files_order_whatever_their_times(times):
    calls = calls_of([{**row, "time": time} for row, time in zip(conversation(), times, strict=True)])
    assert calls == sorted(calls, key=lambda call: call.order)


def test_calls_that_overlap_keep_their_true_times():
    slow, quick, _ = conversation()
    calls = calls_of([{**slow, "time": 100, "end": 160}, {**quick, "time": 101, "end": 102}])
    assert [(call.time, call.latency) for call in calls] == [(100, 60), (101, 1)]


def test_stage_rows():
    whole, hung, untimed = events_of(
        [
            {**STAGE, "artifact": "é" * 50_000, "valid": "false", "attempt": "2", "effect_key": 7},
            {**STAGE, "end": None, "timeout": 30},
            {"task_id": 17, "stage": "book", "start": None, "end": None, "artifact": {"seat": 41}},
        ]
    )
    assert (whole.latency, whole.artifact_bytes, whole.valid, whole.attempt) == (2.5, 100_000, False, 2)
    assert (whole.effect_key, len(whole.artifact)) == ("7", 32_000)
    assert (hung.finished, hung.latency) == (False, None)
    assert (untimed.task_id, untimed.timed, untimed.finished, untimed.artifact) == ("17", False, True, '{"seat":41}')


def test_an_impossible_number_is_left_out_with_a_warning():
    warnings = []
    row = {**STAGE, "end": "2026-03-14T08:00:00Z", "queue_length": -3, "artifact_bytes": 10**30}
    [(_, [stage])] = read_body(json.dumps(row).encode(), warn=lambda *warning: warnings.append(warning))
    assert (stage.latency, stage.queue_length, stage.artifact_bytes) == (None, None, None)
    assert len(warnings) == 3
    assert (1, "`queue_length` cannot be -3, and was left out") in warnings


def test_an_export_is_read_back_as_it_was():
    events = events_of(ROWS)
    assert events_of(msgspec.json.Encoder().encode_lines(events)) == events


def test_secrets_are_masked_in_every_kind_of_row():
    secret = {"artifact": CARD, "goal": CARD, "error": CARD, "reason": CARD, "checkpoint": CARD, "effect_key": CARD}
    rows = [*conversation(edit=f"Pay with {CARD}"), {**STAGE, **secret}, {**ROWS[0], "error": CARD}]
    exported = msgspec.json.Encoder().encode_lines(events_of(ROWS)).replace(b"dining car", CARD.encode())
    for events in events_of(rows), events_of(exported):
        assert CARD not in repr(events)
        assert "[masked:card]" in repr(events)


def test_with_hashes_only_no_text_or_plain_hash_is_left_and_the_edit_still_shows():
    plain = events_of([*ROWS, {**STAGE, "artifact": "a window seat", "error": "no dining car"}])
    for source in ROWS, msgspec.json.Encoder().encode_lines(plain):
        events = events_of(source, Privacy(Masker(), b"key"))
        assert not any(word in repr(events) for word in ("Basel", "dining", "seat", plain[0].hash))
        assert kinds_in(events) == ["edited"]


def test_a_row_with_everything_too_long_still_fits_a_batch():
    long = "\x01" * 300_000
    fields = ("artifact", "goal", "error", "reason", "checkpoint", "effect_key")
    events = events_of([{**STAGE, **dict.fromkeys(fields, long)}, *conversation(edit=long)])
    assert all(len(msgspec.json.encode(event)) < 900_000 for event in events)
    assert [event for batch in pack(events) for event in unpack(batch)[0]] == events
