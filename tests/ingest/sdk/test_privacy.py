"""Planted secrets are searched for wherever events lie: the spool, the topics and the store."""

import contextlib
import json

import pytest
import zstandard

import turnprint
from support.provider import Answer
from support.recorded import Topics, calls, chat
from turnprint.memory import capture

SECRETS = {
    "header": "only-in-a-header",
    "query": "only-in-the-query",
    "user information": "only-in-the-address",
    "system prompt": "sk-ant-api03-" + "Zq8" * 12,
    "message": "4111 1111 1111 1111",
    "tool description": "AKIA" + "Q7" * 8,
    "arguments": "hunter2hunter2",
    "result": "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
    "reply": "ghp_" + "x9Y" * 12,
    "provider's error": "sk-proj-" + "Lm4" * 12,
    "goal": "xoxb-1234567890-" + "Ab1" * 8,
    "artifact": "5500000000000004",
    "stage's error": "s3cr3t-in-an-error",
    "user's own": "EMP-00417",
}
WORDS = "marmalade"


def work(provider):
    import openai

    s = SECRETS
    base_url = provider.url.replace("//", f"//ann:{s['user information']}@")
    client = openai.OpenAI(base_url=base_url, api_key=s["header"], default_query={"key": s["query"]}, max_retries=0)
    arguments = json.dumps({"dsn": f"postgres://app:{s['arguments']}@db/{WORDS}"})
    call = {"id": "1", "type": "function", "function": {"name": "connect", "arguments": arguments}}
    key = f"-----BEGIN PRIVATE KEY-----\n{s['result']}\n-----END PRIVATE KEY-----"
    tools = [{"type": "function", "function": {"name": "connect", "description": f"{WORDS} {s['tool description']}"}}]
    messages = [
        {"role": "system", "content": f"{WORDS} {s['system prompt']}"},
        {"role": "user", "content": f"{WORDS} {s['message']} " + s["user's own"]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": f"{WORDS} {key}"},
    ]
    provider.script += [Answer(f"{WORDS} {s['reply']}"), Answer(WORDS + " " + s["provider's error"], status=401)]
    with (
        contextlib.suppress(ValueError),
        turnprint.task("planted", goal=f"{WORDS} {s['goal']}"),
        turnprint.stage("answer") as stage,
    ):
        answer = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
        messages[3]["content"] = f"{WORDS} (elided)"
        messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": "Go on"}]
        with contextlib.suppress(openai.AuthenticationError):
            client.chat.completions.create(model="m", messages=messages, tools=tools)
        stage.artifact({WORDS: s["artifact"]})
        raise ValueError(f"{WORDS} redis://:" + s["stage's error"] + "@cache")


@pytest.mark.parametrize("mode", ["text", "hashes"])
def test_no_planted_secret_is_anywhere_and_the_rewrite_is_still_found(
    provider, kafka, processor, client, closed_url, tmp_path, mode
):
    from turnprint.delivery.courier import deliver_waiting
    from turnprint.delivery.spool import destination_name
    from turnprint_schemas.settings.sdk import SdkSettings

    turnprint.init(url=closed_url, capture=mode, mask=r"EMP-\d+")
    work(provider)
    turnprint.shutdown(0)
    spool = b"".join(zstandard.decompress(path.read_bytes()) for path in tmp_path.rglob("*.batch")).decode()
    deliver_waiting(SdkSettings.load(kafka=kafka), destination_name(SdkSettings.load(url=closed_url)))
    topics = Topics(kafka)
    processor.process(topics.events(), [])
    tables = [name for (name,) in client.query("SHOW TABLES LIKE '%_rows'").result_rows]
    store = repr([client.query(f"SELECT * FROM {table}").result_rows for table in tables])

    for place in (spool, repr(topics.events()), store):
        assert "planted" in place
        assert [where for where, secret in SECRETS.items() if secret in place] == []
        assert (WORDS in place) == (mode == "text")
    assert ("edited",) in client.query("SELECT kind FROM incidents").result_rows


def test_no_hash_tells_one_card_number_from_another():
    seen = []
    for card in ("4111111111111111", "5500000000000004"):
        with capture() as captured:
            chat(f"My card is {card}", f"I have noted {card}")
        [call] = calls(captured)
        seen.append((call.history, call.fingerprint, call.replies, [each.blocks for each in captured.events()[:-1]]))
    assert seen[0] == seen[1]
