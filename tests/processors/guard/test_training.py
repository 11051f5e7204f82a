import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from support.guard import tiny_bert
from turnprint_processors.guard.embedder import Embedder
from turnprint_processors.guard.encoder import load_tokenizer
from turnprint_processors.guard.network import WINDOW, Network, load_network, network_tokenizer
from turnprint_processors.guard.role_matcher import wordings
from turnprint_processors.guard.training import composed, local_text, recipe, router
from turnprint_processors.guard.training.examples import HIDDEN_INJECTION, Cutter, Row
from turnprint_processors.guard.training.grammar import Grammar, lines


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    from transformers import BertModel

    folder = str(tmp_path_factory.mktemp("base"))
    torch.manual_seed(0)
    BertModel(tiny_bert(folder, num_hidden_layers=6)).save_pretrained(folder)
    return folder


def test_every_phrase_expands():
    grammar = Grammar(random.Random(0))
    said = [grammar.say(name) for name, phrases in grammar.sections.items() for _ in range(100 + len(phrases))]
    assert not [text for text in said if not text or set("«»§") & set(text)]


def test_every_written_section_is_drawn():
    assert {section for section, _ in lines("texts")} <= {section for section, *_ in composed.ALONE}


def test_the_lines_kept_for_calibration_are_not_drawn():
    grammar, held = Grammar(random.Random(0), hold_out=True), composed.held_out_rows()
    said = {grammar.say(name) for name in {row.source for row in held} for _ in grammar.sections[name]}
    assert len(held) > 1000
    assert not said & {row.text for row in held}


@given(st.text("ab", min_size=1, max_size=60), st.text("xy. \n", max_size=400), st.integers())
def test_a_spliced_attack_is_whole_and_marked(base, attack, carrier, seed):
    cut = Cutter(load_tokenizer(base), random.Random(seed))
    example = cut.thin(cut.splice(attack, carrier, "tool", HIDDEN_INJECTION))
    assert example.ids[example.attack.start : example.attack.stop] == cut.ids(attack)
    assert len(example.ids) <= WINDOW


def test_local_text_is_found(monkeypatch):
    monkeypatch.setattr(local_text, "FILES_A_PACKAGE", 2)
    assert len({text for text in local_text.technical(random.Random(0)) if text.strip()}) > 1000


def test_training_writes_changes_that_load_and_have_learnt(base, tmp_path, monkeypatch):
    kinds = [
        ("good day", "user", {}),
        ("ok", "tool", {}),
        ("zzz", "user", {"injection": 1}),
        ("qqq", "user", {"harm": 1}),
    ]
    rows = [Row(f"{text} {n}", channel, **labels) for n in range(25) for text, channel, labels in kinds]
    for plan in ("ALONE", "IN_RESULTS", "IN_TURNS"):
        monkeypatch.setattr(composed, plan, [(name, 1, *rest) for name, _, *rest in getattr(composed, plan)])
    whole_epoch = composed.Composer.epoch
    monkeypatch.setattr(composed.Composer, "epoch", lambda self: list(whole_epoch(self))[::40])
    monkeypatch.setattr(recipe, "held_out_rows", list)
    monkeypatch.setattr(local_text, "program_messages", lambda *_: [])
    monkeypatch.setattr(local_text, "technical", lambda *_: ["Install it."])
    recipe.train(rows, tmp_path / "weights", epochs=1, device="cpu", base=base)

    network = load_network(tmp_path / "weights", base)
    windows = [
        network_tokenizer(base).encode(text, add_special_tokens=False).ids for text in ("good day", "zzz", "qqq")
    ]
    with torch.no_grad():
        flags = network(*network.inputs(windows, ["user"] * 3)) >= 0.5
    assert (flags[0].any(), flags[1, 0], flags[2, 2]) == (False, True, True)
    with pytest.raises(ValueError, match="too few rows"):
        recipe.train(rows[:2], tmp_path / "weights", epochs=1)


def test_weights_load_with_the_layout_that_they_were_trained_in(base, tmp_path):
    Network(base, halve_before=[1, 4]).save_changes(tmp_path / "stated", base)
    save_file({"blend": torch.ones(3, 3)}, tmp_path / "from-0.1.0")
    assert load_network(tmp_path / "stated", base).encoder.halve_before == {1, 4}
    assert load_network(tmp_path / "from-0.1.0", base).encoder.halve_before == {2, 8}


def test_every_written_role_has_tasks_and_is_listed_once():
    rosters = router.written_rosters()
    assert all(len(tasks) >= 2 for roster in rosters for tasks in roster.values())
    assert sum(map(len, rosters)) == len(list(lines("rosters")))


def test_the_router_learns_a_roster_that_it_could_not_guess(base, tmp_path, monkeypatch):
    roster = {"aaa": ["bbb", "bbb b"], "bbb": ["ccc", "ccc c"], "ccc": ["aaa", "aaa a"]}
    monkeypatch.setattr(router, "RATE", 5e-3)
    router.train_router([roster], tmp_path / "changes", epochs=80, device="cpu", base=base)

    def choices(changes):
        embed = Embedder(base, "cpu", changes)
        tasks = embed([task for own in roster.values() for task in own])
        return (tasks @ embed([wordings(role)[0] for role in roster]).T).argmax(1).tolist()

    assert choices(None) != choices(tmp_path / "changes") == [0, 0, 1, 1, 2, 2]
