"""Input past a limit is refused with its cause, by a real `turnprint check` whose memory and CPU time are capped."""

import gzip
import json
import resource
import subprocess
import sys

import pytest

from support.recordings import as_lines, conversation

MEBIBYTE = 2**20
GOOD = gzip.compress(as_lines(conversation()).encode())


def packed(head, piece, mebibytes, tail=b""):
    """A small gzip file that unpacks to a large one."""
    return gzip.compress(head) + gzip.compress(piece * (MEBIBYTE // len(piece))) * mebibytes + gzip.compress(tail)


def row(messages):
    return b'{"task_id": "t", "request": {"model": "m", "messages": [%b' % messages


def laughs():
    levels = [
        f"  {name}: &{name} [{', '.join([f'*{last}'] * 9)}]" for last, name in zip("abcdefgh", "bcdefghi", strict=True)
    ]
    return "\n".join(["interactions:", "- a: &a [haha]", *levels, "  request: {parsed_body: *i}"]).encode()


PAST_A_LIMIT = {
    "a long row": (lambda: packed(b'{"a": "', b"x", 101, b'"}\n') + GOOD, "longer than 100 MiB", True),
    "a line without end": (lambda: GOOD + packed(b'{"a": "', b"x", 5_000), "no end in sight", True),
    "a large request": (
        lambda: packed(row(b'{"role": "user", "content": "'), b"x", 65, b'"}]}}\n') + GOOD,
        "the limit is 67,108,864",
        True,
    ),
    "many messages": (
        lambda: packed(row(b'{"role": "user"}'), b",0", 6, b"]}}\n") + GOOD,
        "the limit is 20,000",
        True,
    ),
    "many blocks": (
        lambda: packed(row(b'{"role": "user", "content": ["a"'), b',{"text":"a"}', 60, b"]}]}}\n") + GOOD,
        "the limit is",
        True,
    ),
    "many values": (
        lambda: packed(b'{"task_id": "t", "stage": "s", "timeout": NaN, "artifact": [0', b",{}", 90, b"]}\n") + GOOD,
        "the limit is",
        True,
    ),
    "many values in an array": (lambda: packed(b'[{"a": [0', b",{}", 90, b"]}]"), "the limit is 4,000,000", False),
    "a deep row": (lambda: packed(row(b""), b"[", 3, b"\n") + GOOD, "nested more than", True),
    "a large document": (lambda: packed(b'{"log": {"entries": [', b" ", 5_000), "larger than 256 MiB", False),
    "deep YAML": (lambda: packed(b"interactions: ", b"[", 50), "nest", False),
    "YAML aliases": (laughs, "aliases", False),
    "another kind of file": (lambda: packed(b"", b"a,b\n", 20_000), "not a recording", False),
    "blank lines without end": (lambda: GOOD + packed(b"", b"\n", 20_000), "blank lines", True),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MEBIBYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def check(path):
    program = [sys.executable, "-m", "turnprint_infra", "check", path]
    return subprocess.run(program, capture_output=True, text=True, preexec_fn=cap if sys.platform == "linux" else None)


@pytest.mark.parametrize(("content", "cause", "others_read"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_past_a_limit(saved, content, cause, others_read):
    done = check(saved(content()))
    assert done.returncode == 2, done.stderr[-500:]
    assert cause in done.stderr
    assert ("Checked 3 calls" in done.stdout) == others_read


def test_a_request_just_below_the_limit_is_checked(saved):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBO" * (15 * MEBIBYTE)}}
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": [image]}]}
    done = check(saved(json.dumps({"task_id": "t", "request": request})))
    assert (done.returncode, done.stderr, done.stdout[:14]) == (0, "", "Checked 1 call")
