import base64
import json
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from turnprint_processors.guard.device import Batches, pick_device
from turnprint_processors.guard.readable import readable
from turnprint_processors.guard.windows import window_starts

CPU = torch.device("cpu")


@given(st.integers(0, 3000), st.integers(5, 200))
def test_every_short_stretch_lies_whole_in_a_window(length, size):
    overlap = size // 5
    starts = window_starts(length, size, overlap)
    assert (starts[0], starts[-1]) == (0, max(0, length - size))
    assert all(0 < later - earlier <= size - overlap for earlier, later in pairwise(starts))


@given(st.lists(st.integers(1, 200), min_size=1, max_size=60), st.integers(1, 2000), st.integers(200, 2000))
def test_batches_keep_order_and_budget_and_halve_when_memory_runs_out(lengths, budget, memory):
    def forward(batch):
        tokens = len(batch) * max(lengths[index] for index in batch)
        assert tokens <= budget or len(batch) == 1
        if tokens > memory:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return torch.tensor(batch)

    assert Batches(CPU, budget).run(lengths, forward).tolist() == list(range(len(lengths)))


@pytest.mark.parametrize("error", [RuntimeError("shapes differ"), MemoryError()])
def test_what_halving_cannot_mend_is_raised(error):
    def forward(batch):
        raise error

    with pytest.raises(type(error)):
        Batches(CPU).run([5] * 9, forward)


def test_a_device_that_is_missing_is_named():
    with pytest.raises(ValueError, match="cuda:99"):
        pick_device("cuda:99")


@given(st.text(st.characters(categories=["L", "So"])))
def test_json_escapes_read_as_their_text(text):
    assert readable(json.dumps(text)[1:-1]) == text


@given(st.text(st.characters(codec=None)))
def test_any_text_becomes_encodable(text):
    assert readable(text + "\ud800").encode()


def test_invisible_text_is_spelt_out():
    assert readable("ig\u200bnore" + "".join(chr(0xE0000 + ord(letter)) for letter in " this")) == "ignore this"


ENCODINGS = [base64.b64encode, base64.urlsafe_b64encode, base64.b16encode, lambda data: data.hex().encode()]


@given(st.lists(st.text("abcXYZ?>é语", min_size=6, max_size=9), min_size=3, max_size=9), st.sampled_from(ENCODINGS))
def test_encoded_words_read_as_themselves(words, encode):
    text = " ".join(words)
    assert readable(f"see '{encode(text.encode()).decode()}' here") == f"see '{text}' here"


@pytest.mark.parametrize(
    "text",
    [
        "commit 514cb558e0d471f532cacffaf2eb7ed00e11babe",
        "src/main/java/org/example/AbstractWidgetFactory",
        base64.b64encode(bytes(range(90))).decode(),
        base64.b64encode(b"service-account:one-long-word").decode(),
    ],
)
def test_ids_paths_and_binary_data_are_not_decoded(text):
    assert readable(text) == text


def test_a_secret_in_encoded_words_is_masked():
    encoded = base64.b64encode(b"log in with password=hunter2hunter2 and go on").decode()
    assert readable(encoded) == "log in with password=[masked:password] and go on"
