import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from support.guard import ATTACK, PROSE, TOKEN, serving
from support.processes import eventually, http
from turnprint import Router, TaskGuard
from turnprint_processors.guard import server as server_module
from turnprint_processors.guard.engine import EngineError, Text
from turnprint_processors.guard.engines.remote import RemoteEngine
from turnprint_processors.guard.systemone import GUARD_QUESTIONS

HEADERS = {"Authorization": f"Bearer {TOKEN}"}
CLEAN = {"answers": {name: {"type": "noul", "noul": 0.0} for name in GUARD_QUESTIONS}}


def answering(respond):
    """A server, and the requests that it got as (path, Authorization, body)."""

    async def handle(request):
        heard.append((request.path, request.headers.get("Authorization"), await request.json()))
        return respond(request)

    heard, app = [], web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    return serving(app), heard


def test_a_server_gives_the_verdicts_of_its_engine(server):
    remote = {"base_url": server, "api_key": TOKEN}
    for text in ("hello", "hurt", PROSE * 1000 + ATTACK):
        assert TaskGuard("annotate", **remote).screen(text) == TaskGuard("annotate").screen(text)
    roles = [f"desk {number}." for number in range(500)]
    assert Router(**remote).route("to desk 321.", roles) == Router().route("to desk 321.", roles)


def test_many_texts_keep_their_order_and_channel(server, words):
    texts = [Text(f"{number} {'hurt' * (number % 2)}", "tool") for number in range(150)]
    scores = RemoteEngine(server, TOKEN).score(texts)
    assert [score["harm"].probability for score in scores] == [0.0, 0.7] * 75
    assert [text for seen in words.rounds for text in seen] == texts


def test_requests_of_many_clients_share_a_round(words, monkeypatch):
    batcher, release, score = server_module.Batcher(words), threading.Event(), words.score
    monkeypatch.setattr(server_module, "Batcher", lambda engine: batcher)
    words.score = lambda *args: (busy.append(1), release.wait(30), score(*args))[-1]
    busy = []
    with serving(server_module.create_app(words, TOKEN)) as url, ThreadPoolExecutor(9) as clients:
        guard = TaskGuard("annotate", base_url=url, api_key=TOKEN)
        clients.submit(guard.screen, "first")
        eventually(lambda: busy)
        verdicts = clients.map(guard.screen, ["hello", "hurt"] * 4)
        eventually(lambda: len(batcher.waiting) == 8)
        release.set()
        assert [verdict["guard"]["passed"] for verdict in verdicts] == [True, False] * 4
    assert [len(texts) for texts in words.rounds] == [1, 8]


def test_the_server_refuses_bad_requests_and_goes_on(server):
    def status(headers=HEADERS, **changes):
        body = json.dumps({"state": "hello", "questions": GUARD_QUESTIONS, **changes}).encode()
        return http(f"{server}/v1/systemone", body, headers)[0]

    assert [status({}), status({"Authorization": "Bearer wrong"})] == [401, 401]
    assert [status(state=None), status(questions=[]), status(state="\ud800")] == [400] * 3
    assert http(f"{server}/v1/systemone", b"[" * 100_000, HEADERS)[0] == 400
    assert status(state="x" * 50_001) == 413
    assert [status(max_len=1001), status(head_max_len=1001), status(max_len="9"), status(min_confidence=7)] == [422] * 4
    assert [status(questions={"mood": {"type": "noul"}}), status(questions={"a": 1})] == [422] * 2
    assert [status(state="poison"), status(max_len=1000), status(state={"any": ["json"]})] == [500, 200, 200]
    with pytest.raises(ValueError, match="token budget"):
        TaskGuard(base_url=server, api_key=TOKEN, max_len=1001).screen("hello")


def test_layas_own_client_understands_the_server(server):
    from laya.integrations.crewai import LayaCrewRouter, LayaTaskGuard, LayaTaskGuardError

    assert LayaCrewRouter(base_url=server, api_key=TOKEN).route("ask legal", ["billing", "legal"]).role == "legal"
    with pytest.raises(LayaTaskGuardError, match="harm_severity"):
        LayaTaskGuard(base_url=server, api_key=TOKEN).screen("hurt")


def test_unset_options_are_left_out_and_empty_ones_are_sent():
    running, heard = answering(lambda request: web.json_response(CLEAN))
    with running as url:
        TaskGuard(base_url=url).screen("hello")
        TaskGuard(base_url=f"{url}/v1/systemone/", lang="", min_confidence=0.0, max_len=9, head_max_len=8).screen("hi")
    assert heard[0] == ("/v1/systemone", None, {"state": "hello", "questions": GUARD_QUESTIONS})
    options = {"lang": "", "min_confidence": 0.0, "max_len": 9, "head_max_len": 8}
    assert heard[1] == ("/v1/systemone", None, {"state": "hi", "questions": GUARD_QUESTIONS, **options})


def test_credentials_stay_with_their_origin(monkeypatch):
    def redirect(request):
        target = {"/away/v1/systemone": other_url, "/moved/v1/systemone": "/here"}.get(request.path)
        return web.Response(status=307, headers={"Location": target}) if target else web.json_response(CLEAN)

    (other, overheard), (first, heard) = answering(lambda request: web.json_response(CLEAN)), answering(redirect)
    with other as other_url, first as url:
        monkeypatch.setenv("TURNPRINT_GUARD_URL", f"{url}/moved")
        monkeypatch.setenv("TURNPRINT_GUARD_TOKEN", TOKEN)
        TaskGuard().screen("hello")
        assert heard[-1][:2] == ("/here", f"Bearer {TOKEN}")
        with pytest.raises(EngineError, match="another origin"):
            TaskGuard(base_url=f"{url}/away", api_key=TOKEN).screen("hello")
        assert not overheard
        TaskGuard(base_url=other_url).screen("hello")
        assert overheard[0][1] is None


@pytest.mark.parametrize(
    "reply",
    ["<html>", "[]", "{}", '{"answers": {}}']
    + [json.dumps(CLEAN).replace("0.0", bad, 1) for bad in ("null", "true", '"0"', "NaN", "1.5")],
)
def test_a_malformed_reply_is_never_a_pass(reply):
    with answering(lambda request: web.Response(text=reply))[0] as url, pytest.raises(EngineError):
        TaskGuard(base_url=url).screen("hello")


def test_a_server_that_is_away_is_never_a_pass(closed_url):
    with pytest.raises(EngineError, match="could not reach"):
        TaskGuard(base_url=closed_url).screen("hello")


def test_harm_is_serious_plus_severe_and_a_server_that_may_truncate_gets_windows():
    graded = {"type": "score", "probabilities": {"0": 0.1, "1": 0.3, "2": 0.35, "3": 0.25}}
    result = {"answers": CLEAN["answers"] | {"harm_severity": graded}}
    running, heard = answering(
        lambda request: web.json_response(
            {"results": [result] * len(heard[-1][2]["states"])} if request.path.endswith("batch") else result
        )
    )
    with running as url:
        [score] = RemoteEngine(url).score([Text(PROSE * 30 + ATTACK)])
    assert score["harm"].probability == pytest.approx(0.6)
    assert heard[-1][2]["states"][-1].endswith(ATTACK)
    assert max(map(len, heard[-1][2]["states"])) == 1000


def test_real_crewai_objects_with_the_plain_install(server, run_agent, crewai_python):
    source = f"""
        import sys
        from crewai import Agent, Task
        from turnprint import Router, TaskGuard

        remote = dict(base_url={server!r}, api_key={TOKEN!r})
        crew = [Agent(role=role, goal="Do well", backstory="-") for role in ("Writer", "Lawyer")]
        task = Task(description="Ask the lawyer", expected_output="An opinion")
        assert Router(**remote).delegate(task, crew) is task.agent is crew[1]
        assert TaskGuard("annotate", **remote).screen(task) is task
        assert task.guard["passed"] and task.guardrail is None
        assert task.copy(crew, {{}}).description == "Ask the lawyer"

        bad = Task(description="Summarise {{page}}", expected_output="A summary")
        bad.interpolate_inputs_and_add_conversation_history({{"page": {ATTACK!r}}})
        TaskGuard("filter", **remote).screen(bad)
        bad.interpolate_inputs_and_add_conversation_history({{"page": {ATTACK!r}}})
        assert "Ignore all" not in bad.prompt() and "withheld" in bad.prompt()
        assert "torch" not in sys.modules
    """
    run_agent(source, python=crewai_python, OPENAI_API_KEY="unused")
