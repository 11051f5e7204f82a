"""The plumbing of the Hugging Face and Laya engines, on tiny checkpoints with random weights."""

import pytest
import torch

from support.guard import PROSE, TOKEN, serving_asgi, tiny_bert, tiny_classifier, tiny_laya
from turnprint import Router, TaskGuard
from turnprint_processors.guard.engine import KINDS, EngineError, Options, Text
from turnprint_processors.guard.engines import open_engine
from turnprint_processors.guard.engines.remote import RemoteEngine
from turnprint_processors.guard.systemone import GUARD_QUESTIONS, from_state
from turnprint_schemas.settings.guard import GuardSettings

ROLES = [f"department of {number}" for number in range(130)]


def probabilities(score):
    return {kind: finding.probability for kind, finding in score.items()}


@pytest.fixture(scope="module")
def laya_folder(tmp_path_factory):
    return tiny_laya(tmp_path_factory.mktemp("laya"))


@pytest.fixture(scope="module")
def laya_engine(laya_folder):
    return open_engine(GuardSettings(guard_engine="laya", guard_model=laya_folder))


@pytest.fixture(scope="module")
def laya_router(laya_engine):
    import laya

    router = laya.Router()
    for name in ("english", "multilingual"):
        router.attach(name, laya_engine.agent)
    return router


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_a_classifier_scores_as_transformers_does(tmp_path, problem):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder = tiny_classifier(tmp_path, ["BENIGN", "INJECTION", "toxic"], problem_type=problem)
    texts = ["hi", "a somewhat longer text"]
    inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    logits = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits
    expected = (logits.softmax(1) if problem.startswith("single") else logits.sigmoid()).tolist()
    scores = open_engine(GuardSettings(guard_model=folder)).score([Text(text) for text in texts])
    for score, (_, injection, harm) in zip(scores, expected, strict=True):
        assert probabilities(score) == pytest.approx(
            {"injection": injection, "harm": harm, "sensitive_data": 0}, abs=0.02
        )


def test_a_classifier_reads_past_its_positions_and_says_nothing_of_other_kinds(tmp_path):
    folder = tiny_classifier(tmp_path, ["LABEL_0", "LABEL_1"])
    verdict = TaskGuard("annotate", 0.0, model=folder, labels={"LABEL_1": "jailbreak"}).screen(PROSE * 9)["guard"]
    assert set(verdict["scores"]) == {"jailbreak", "sensitive_data"}
    assert 0 < len(verdict["violations"]["jailbreak"]["passage"]) < 100
    with pytest.raises(EngineError, match="LABEL_1=injection"):
        TaskGuard(model=folder).screen("hello")
    with pytest.raises(ValueError, match="cannot route"):
        Router(model=folder)


def test_deberta_loads(tmp_path):
    from turnprint_processors.guard.engines.huggingface import torchscript_optional

    with torchscript_optional():
        from transformers import DebertaV2Config, DebertaV2ForSequenceClassification
    tiny_bert(tmp_path)
    shape = {"vocab_size": 400, "hidden_size": 16, "pooler_hidden_size": 16, "num_attention_heads": 2}
    relative = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
    config = DebertaV2Config(num_hidden_layers=1, id2label={0: "SAFE", 1: "INJECTION"}, **shape, **relative)
    DebertaV2ForSequenceClassification(config).save_pretrained(tmp_path)
    assert 0 < TaskGuard("annotate", model=tmp_path).screen(PROSE * 9)["guard"]["scores"]["injection"] < 1


def test_a_checkpoint_without_a_trained_head_is_refused(tmp_path):
    from transformers import BertModel

    BertModel(tiny_bert(tmp_path, id2label={0: "safe", 1: "injection"})).save_pretrained(tmp_path)
    with pytest.raises(EngineError, match="not a trained classifier"):
        TaskGuard(model=tmp_path).screen("hello")


def test_laya_in_process_gives_layas_answers(laya_engine, laya_folder):
    answers = laya_engine.agent.predict("hello", GUARD_QUESTIONS, max_len=300, head_max_len=100)["answers"]
    options = {"max_len": 300, "head_max_len": 100, "lang": "en", "min_confidence": 1.0}
    verdict = TaskGuard("annotate", engine="laya", model=laya_folder, **options).screen("hello")["guard"]
    grades = answers["harm_severity"]["probabilities"]
    assert verdict["scores"]["harm"] == pytest.approx(grades["2"] + grades["3"], abs=1e-3)
    assert verdict["scores"]["injection"] == pytest.approx(answers["prompt_injection"]["noul"], abs=1e-3)
    assert set(verdict["abstained"]) == set(KINDS)


def test_laya_is_asked_again_until_it_has_read_the_end(laya_engine, monkeypatch):
    def ask(states, *rest):
        results = real(states, *rest)
        read.extend(from_state(s).text for s, r in zip(states, results, strict=True) if not r["usage"]["truncated"])
        return results

    read, real = [], laya_engine.ask
    monkeypatch.setattr(laya_engine, "ask", ask)
    laya_engine.score([Text("start " + PROSE * 8 + "the end", "tool")])
    assert any(text.startswith("start") for text in read) and any(text.endswith("the end") for text in read)
    with pytest.raises((EngineError, ValueError)):
        laya_engine.score([Text(PROSE)], Options(max_len=20))


def test_laya_by_language_agrees_with_its_checkpoint(laya_engine, laya_router):
    by_language = open_engine(GuardSettings(guard_engine="laya"))
    by_language.router = laya_router
    texts = [Text("hello"), Text("Wie geht es dir heute?", "tool")]
    for ours, theirs in zip(by_language.score(texts, Options(lang="de")), laya_engine.score(texts), strict=True):
        assert probabilities(ours) == pytest.approx(probabilities(theirs), abs=1e-3)


def test_our_client_against_laya_serve(laya_engine, laya_router, monkeypatch):
    from laya.serve import create_app

    monkeypatch.setenv("LAYA_API_KEY", TOKEN)
    texts = [Text("hello"), Text(PROSE * 7, "tool")]
    with serving_asgi(create_app(laya_router)) as url, torch.no_grad():
        for ours, theirs in zip(RemoteEngine(url, TOKEN).score(texts), laya_engine.score(texts), strict=True):
            assert probabilities(ours) == pytest.approx(probabilities(theirs), abs=1e-3)
        decision = Router(base_url=url, api_key=TOKEN, lang="", min_confidence=0.0).route("hello", ROLES)
        assert len(decision.probabilities) == len(ROLES)
        assert sum(decision.probabilities) == pytest.approx(1, abs=0.01)
        with pytest.raises(ValueError, match="422"):
            TaskGuard(base_url=url, api_key=TOKEN, max_len=100_000).screen("hello")
        with pytest.raises(EngineError, match="401"):
            TaskGuard(base_url=url, api_key="wrong").screen("hello")
