import re

from support.recordings import QUESTIONS, conversation, edited, events_of
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_schemas.events import Call

TRIP = "task?task_id=trip"


def verdict(page):
    return re.search('class="verdict (.*?)".*?class="sentence">(.*?)<', page.html).groups()


def test_it_opens_at_the_first_incident_with_its_diff(record, visit):
    record(edited())
    page = visit(TRIP)
    assert verdict(page)[1].startswith("Call 3 changed message 1")
    assert "Call 3 rewrites the history of call 2" in page.text
    assert "<del>90</del>" in page.html
    assert "<ins>900</ins>" in page.html
    assert "Call 3, after call 2: 3 kept, 1 edited, 2 new" in page.html


def test_an_intact_task_says_so_and_names_the_checks_that_did_not_run(record, visit):
    record(conversation())
    page = visit(TRIP)
    assert verdict(page) == ("good", "History was intact across 3 calls: nothing sent was rewritten.")
    assert "prompt cache of 3 calls (no usage reported); guard on 3 of 3 texts (it is not running)" in page.text
    assert "cost unknown" in page.text


def test_a_task_with_missing_messages_is_not_called_intact(processor, visit):
    processor.process([event for event in events_of(conversation()) if isinstance(event, Call)])
    page = visit(TRIP + "&view=all")
    assert verdict(page) == ("unknown", "No rewrite was found, but 3 of 3 calls could not be compared.")
    assert "This message was not stored" in page.text


def test_with_hashes_alone_it_shows_which_turn_changed(record, visit):
    record(edited(), Privacy(Masker(), b"k" * 32))
    page = visit(TRIP)
    assert "~ edited Message 1" in page.text
    assert "characters, not captured" in page.text
    assert "francs" not in page.html


def test_any_call_shows_what_the_model_saw(record, visit):
    record(edited())
    second = visit(TRIP).links("map-row")[1]
    text = visit(f"task{second}&view=all").text
    assert re.findall(r"Message \d \w+|Reply", text)[-5:] == [
        *(f"Message {n} {role}" for n, role in enumerate(["system", "user", "assistant", "user"])),
        "Reply",
    ]
    assert QUESTIONS[0] in text
    assert QUESTIONS[2] not in text
    assert "Model gpt-4o" in visit(f"task{second}&view=details").text


def test_it_says_when_the_provider_holds_the_rest_of_the_history(record, visit):
    request = {"model": "m", "input": "And then?", "previous_response_id": "resp_1"}
    record([{"task_id": "trip", "url": "https://api.openai.com/v1/responses", "request": request}])
    assert "history that the provider holds: response:resp_1" in visit(TRIP + "&view=all").text


def test_scores_mark_their_passage_and_unscored_text_is_not_called_safe(record, visit, store):
    record(conversation())
    hashes = dict(store.client.query("SELECT text, hash FROM messages").result_rows)
    row = {"task_id": "trip", "channel": "user"}
    flagged = {**row, "hash": hashes[QUESTIONS[1]], "injection": 0.9, "passage": "dining car"}
    store.insert("guard_score_rows", [flagged, {**row, "hash": hashes[QUESTIONS[0]]}])
    page = visit(f"task{visit(TRIP).links('map-row')[-1]}&view=all")
    assert "<mark>dining car</mark>" in page.html
    assert "injection 0.90 jailbreak not scored" in page.text
    assert "Message 1 user not scored" in page.text
    assert "guard on 2 of 3 texts" in page.text


def test_a_very_long_message_can_be_read_to_its_end(record, visit):
    record(conversation(edit="word " * 60_000 + "THE END"))
    page = visit(TRIP)
    assert len(page.html) < 100_000
    link = re.search('href="([^"]*)" data-top>Open the whole text', page.html)[1].replace("&amp;", "&")
    assert "THE END" in visit(f"task{link}&page=2").text


def test_the_map_of_a_long_task_opens_where_it_went_wrong(record, visit):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"This is turn {n}."} for n in range(160)]
    histories = [turns[: 2 * n + 1] if n < 59 else turns[:4] + turns[6 : 2 * n + 1] for n in range(80)]
    record([{"task_id": "trip", "request": {"model": "m", "messages": history}} for history in histories])
    page = visit(TRIP)
    assert "51–75 of 80" in page.text
    assert "Call 60 rewrites the history of call 59" in page.text
    assert "2 dropped" in page.html


def test_a_task_of_stages_shows_the_run_that_went_wrong(record, visit):
    run = {"task_id": "trip", "stage": "pay", "effect_key": "order-1", "artifact": "Paid 84 francs."}
    record([{**run, "start": 10, "end": 11}, {**run, "start": 12, "end": 13, "queue_length": 7}])
    page = visit(TRIP)
    assert verdict(page)[0] == "critical"
    assert "Stage pay finished" in page.text
    assert "Queue before it 7" in page.text
    assert "Paid 84 francs." in page.text


def test_nonsense_in_the_address_falls_back_to_the_usual_view(record, visit):
    record(edited())
    assert "<del>90</del>" in visit(TRIP + "&at=x&incident=y&view=z&page=99999").html
    assert "No such task" in visit("task?task_id=other").text
    assert "No such task" in visit("task").text
