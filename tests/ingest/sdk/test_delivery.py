"""From the queue, through the spool, to a destination that may be down."""

import errno
import os
import stat
import threading

import pytest

import turnprint
from support.agents import TOKEN, Inbox
from support.processes import eventually
from support.recorded import HELLO, calls, chat, of_kind, texts
from turnprint.delivery import spool
from turnprint.delivery.losses import Losses
from turnprint_schemas.events import Loss, Message, Overflow
from turnprint_schemas.settings.sdk import SdkSettings


def noise(size):
    return os.urandom(size // 2).hex(" ", 4)


def waiting(tmp_path):
    return sorted(tmp_path.rglob("*.batch"))


def no_thread_is_left():
    return not any(thread.name in ("turnprint-writer", "turnprint-courier") for thread in threading.enumerate())


def lost(inbox):
    return {(loss.reason, loss.count) for loss in of_kind(Loss, inbox)}


def test_calls_arrive_by_themselves_and_each_text_is_sent_once(sdk, inbox, tmp_path):
    sdk(service="shop", pipeline="orders")
    with turnprint.task("a"):
        chat([*chat(), {"role": "user", "content": "More"}], "Yes")

    eventually(lambda: len(calls(inbox)) == 2 and not waiting(tmp_path))
    first, second = calls(inbox)
    assert (second.previous, second.service, second.pipeline) == (first.id, "shop", "orders")
    assert len(of_kind(Message, inbox)) == 4


@pytest.mark.parametrize("status", [503, 401, 400])
def test_nothing_leaves_the_spool_until_the_destination_holds_it(sdk, inbox, tmp_path, status):
    inbox.status = status
    sdk()
    for number in range(3):
        chat(str(number))
        assert not turnprint.flush(0.05)
    for path in eventually(lambda: waiting(tmp_path)):
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:3])] == [0o600, *[0o700] * 3]

    inbox.status = 200
    assert turnprint.flush(30)
    assert [texts(inbox, call.history) for call in calls(inbox)] == [["0"], ["1"], ["2"]]
    assert not waiting(tmp_path)


def test_a_destination_that_hangs_does_not_keep_events_off_the_disk(sdk, inbox, tmp_path):
    inbox.answering.clear()
    sdk()
    for count in (1, 2):
        chat()
        assert not turnprint.flush(0.05)
        eventually(lambda count=count: len(waiting(tmp_path)) == count, 20)


def test_events_never_go_to_a_destination_that_they_were_not_meant_for(sdk, inbox, closed_url, tmp_path):
    sdk(url=closed_url)
    chat("for the other")
    sdk()
    chat("for this one")

    assert turnprint.flush(30)
    assert [texts(inbox, call.history) for call in calls(inbox)] == [["for this one"]]
    assert len(waiting(tmp_path)) == 1


def test_with_nothing_running_it_says_once_what_to_start_and_finds_it_later(inbox, tmp_path, caplog):
    turnprint.init()
    for _ in range(2):
        chat()
        assert not turnprint.flush(0.2)
    eventually(lambda: caplog.messages)
    inbox.announce(tmp_path / "home")

    assert turnprint.flush(30)
    assert len(calls(inbox)) == 2
    assert ["turnprint up" in message for message in caplog.messages] == [True]


def test_a_full_spool_is_a_counted_loss_and_a_gap_and_texts_are_sent_again(sdk, inbox, tmp_path):
    inbox.status = 503
    sdk(spool_mb=0.1)
    with turnprint.task("a"):
        chat(noise(120_000))
        eventually(lambda: waiting(tmp_path))
        chat(unlucky := noise(120_000))
        eventually(lambda: Losses(tmp_path / "home").recorded() == {"spool_full": 1})
        inbox.status = 200
        assert not turnprint.flush(30), "something was lost"
        chat(unlucky)
        assert turnprint.flush(30)

    first, last = calls(inbox)
    assert lost(inbox) == {("spool_full", 1)}
    assert last.previous not in ("", first.id)
    assert unlucky.startswith(texts(inbox, last.history)[0])


def test_a_full_queue_is_a_counted_loss_and_a_gap(sdk, inbox):
    go_on = threading.Event()
    sdk(queue_mb=0.1, mask=lambda text: go_on.wait(60) and text)
    with turnprint.task("a"):
        for _ in range(100):
            chat(noise(5000))
        go_on.set()
        assert not turnprint.flush(30)
        chat()
    assert turnprint.flush(30)

    *kept, last = calls(inbox)
    assert len(kept) < 20
    assert sum(loss.count for loss in of_kind(Loss, inbox) if loss.reason == "queue_full") == 100 - len(kept)
    assert last.previous not in ("", kept[-1].id)


def test_a_damaged_file_does_not_hold_up_the_others(sdk, inbox, tmp_path):
    inbox.status = 503
    for text in ("damaged", "whole"):
        sdk()
        chat(text)
        turnprint.shutdown(0)
    eventually(no_thread_is_left)
    waiting(tmp_path)[0].write_bytes(b"")  # as a power cut leaves it
    (waiting(tmp_path)[0].parent / "notes.batch").write_text("not ours")
    inbox.status = 200
    sdk()

    eventually(lambda: turnprint.flush(30) and lost(inbox))
    assert [texts(inbox, call.history) for call in calls(inbox)] == [["whole"]]
    assert lost(inbox) == {("spool_damaged", 1)}


def test_where_the_data_folder_cannot_be_written_the_temporary_folder_serves(sdk, inbox, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    inbox.status = 503
    sdk(home=tmp_path / "file" / "home")
    chat()
    assert not turnprint.shutdown()
    assert len(waiting(tmp_path)) == 1

    inbox.status = 200
    sdk(home=tmp_path / "file" / "home")
    assert turnprint.flush(30) and len(calls(inbox)) == 1


def test_with_a_full_disk_events_wait_in_bounded_memory(sdk, inbox, tmp_path, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "rename", no_space)
    monkeypatch.setattr(spool, "MAX_IN_MEMORY", 10_000)
    inbox.status = 503
    sdk()
    chat("kept")
    eventually(lambda: not turnprint.flush(0.05) and spool.Spool(SdkSettings.load(url=inbox.url)).folder.exists())
    chat(noise(50_000))
    eventually(lambda: Losses(tmp_path / "home").recorded())
    inbox.status = 200
    turnprint.flush(30)

    assert [texts(inbox, call.history) for call in calls(inbox)] == [["kept"]]
    assert lost(inbox) == {("disk_unwritable", 1)}
    assert not list(tmp_path.rglob("*.draft"))


def test_a_request_of_60_mb_arrives_in_batches_that_fit_kafka_and_a_larger_one_is_counted(sdk, inbox):
    text = noise(1_000_000) * 53
    sdk()
    chat(text)
    assert turnprint.flush(200)
    chat(text + text[:9_000_000])
    assert not turnprint.flush(200)

    [call] = calls(inbox)
    assert texts(inbox, call.history)[0] + "".join(part.text for part in of_kind(Overflow, inbox)) == text
    assert max(map(len, inbox.batches)) < 2**20
    assert lost(inbox) == {("too_large", 1)}


def test_a_collector_that_restarts_is_reached_again():
    with Inbox() as first:
        turnprint.init(url=first.url, token=TOKEN)
        chat()
        assert turnprint.flush(30)
    first.status = 503  # its open connection lives on in this process
    chat()
    with Inbox(first.port) as second:
        assert turnprint.flush(30)
    assert len(calls(first)) == len(calls(second)) == 1


def test_a_masking_function_that_fails_loses_the_call_and_leaks_nothing(sdk, inbox, errors_expected):
    sdk(mask=lambda text: 1 / 0 if "boom" in text else text)
    chat("boom")
    chat()

    assert not turnprint.flush(30)
    assert [texts(inbox, call.history) for call in calls(inbox)] == [[HELLO[0]["content"]]]
    assert lost(inbox) == {("internal_error", 1)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"capture": "hash"}, "capture"), ({"captuer": "hashes"}, "captuer"), ({"mask": "("}, "masking")],
)
def test_a_bad_setting_is_named_and_nothing_is_recorded(sdk, inbox, tmp_path, caplog, options, cause):
    sdk(**options)
    chat()

    assert turnprint.flush()
    assert cause in caplog.text
    assert not inbox.batches and not (tmp_path / "home").exists()


def test_after_shutdown_nothing_is_recorded_and_no_thread_is_left(sdk, inbox):
    sdk()
    sdk()
    chat()
    assert turnprint.shutdown(30)
    chat()

    assert turnprint.flush() and len(calls(inbox)) == 1
    eventually(no_thread_is_left)
