import gzip
import json
import stat
import sys

import pytest

from support.guard import ATTACK, tiny_classifier
from support.processes import Process
from turnprint import TaskGuard
from turnprint_infra.child import Child, free_port, turnprint_command
from turnprint_infra.cli import main
from turnprint_processors.guard.engine import KINDS

ROWS = f'{{"text": "hello \\ud83d", "id": 1}}\r\n\r\n{json.dumps({"text": ATTACK, "channel": "tool"})}\r\n'


@pytest.fixture
def guard(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["turnprint", "guard", *map(str, arguments)])
        return main(), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "content",
    [ROWS.encode(), ROWS.encode("utf-8-sig"), gzip.compress(ROWS.encode(), mtime=0)],
    ids=["plain", "bom", "gzip"],
)
def test_score_answers_each_row_in_order(builtin, guard, tmp_path, content):
    (tmp_path / "rows").write_bytes(content)
    code, output, _ = guard("score", "--json", tmp_path / "rows")
    scores = [json.loads(line) for line in output.splitlines()]
    assert (code, [tuple(score) for score in scores]) == (0, [KINDS] * 2)
    assert [score["injection"] >= 0.5 for score in scores] == [False, True]


@pytest.mark.parametrize("row", ["{", '{"prompt": "a"}', '{"text": null}', '{"text": "a", "channel": "web"}'])
def test_score_names_a_bad_line(guard, tmp_path, row):
    (tmp_path / "rows").write_text(f'{{"text": "a"}}\n{row}\n')
    code, output, error = guard("score", "--json", tmp_path / "rows")
    assert (code, output) == (2, "")
    assert "line 2" in error


def test_score_says_what_is_missing(guard, tmp_path):
    assert "cannot read" in guard("score", tmp_path / "none")[2]
    (tmp_path / "rows").write_text('{"text": "a"}')
    code, _, error = guard("score", "--engine", "builtin", "--model", tmp_path / "none", tmp_path / "rows")
    assert code == 2 and "could not load" in error


def test_score_gives_null_for_what_the_engine_cannot_judge(guard, tmp_path):
    (tmp_path / "rows").write_text('{"text": "a"}')
    folder = tiny_classifier(tmp_path / "model", ["SAFE", "INJECTION"])
    score = json.loads(guard("score", "--json", "--model", folder, tmp_path / "rows")[1])
    assert [kind for kind in KINDS if score[kind] is None] == ["jailbreak", "harm"]


def test_serve_makes_a_private_token(builtin, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = turnprint_command("guard", "serve", "--port", str(port))
    with Process(Child("guard", command, health_url=f"{url}/health")) as server:
        token = tmp_path / "home" / "guard-token"
        assert stat.S_IMODE(token.stat().st_mode) == 0o600
        remote = TaskGuard("annotate", base_url=url, api_key=token.read_text()).screen(ATTACK, "tool")
        assert remote["guard"]["scores"] == pytest.approx(
            TaskGuard("annotate").screen(ATTACK, "tool")["guard"]["scores"], abs=0.01
        )
        assert server.stop() == 0
