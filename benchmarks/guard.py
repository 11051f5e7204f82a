"""The guard's and the router's speed, beside a DeBERTa-v3-base classifier in the same run.

python benchmarks/guard.py [--device cuda]

On a GPU it also counts the verdicts that differ from the CPU's.
"""

import argparse
import random
import statistics
import time

import torch

from turnprint import Router, TaskGuard
from turnprint_processors.guard.engine import Text
from turnprint_processors.guard.engines import open_engine
from turnprint_processors.guard.engines.huggingface import torchscript_optional
from turnprint_processors.guard.training.grammar import Grammar
from turnprint_schemas.settings.guard import GuardSettings

TOKENS = 128
# The shape of ProtectAI's classifier and of PIGuard. Random weights take as long as trained ones.
DEBERTA_V3_BASE = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}


def distinct_texts(tokenizer, count, say):
    """Each has 128 tokens, the model's own three included. One in ten starts with an attack."""
    drafts = [
        f"{number} {say('indirect') if number % 10 == 0 else ''} " + " ".join(say("prose") for _ in range(14))
        for number in range(count)
    ]
    encodings = tokenizer.encode_batch(drafts, add_special_tokens=False)
    return [Text(draft[: it.offsets[TOKENS - 4][1]], "tool") for draft, it in zip(drafts, encodings, strict=True)]


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


@torch.inference_mode()
def deberta_rate(device):
    """At its better batch size, and with no time for tokenising."""
    with torchscript_optional():
        from transformers import DebertaV2Config, DebertaV2ForSequenceClassification
    model = DebertaV2ForSequenceClassification(DebertaV2Config(**DEBERTA_V3_BASE)).to(device).eval()
    rates = []
    for size in (4, 16) if device.type == "cpu" else (64, 256):
        ids = torch.randint(5, 100_000, (size, TOKENS), device=device)
        rates += [size / seconds(lambda ids=ids: model(ids).logits.cpu()) for _ in range(3)]
    return max(rates)


def latency(function, texts):
    function(texts[0])
    times = sorted(1000 * seconds(function, text) for text in texts)
    return f"{statistics.median(times):.1f} ms median, {times[int(0.95 * len(times))]:.1f} ms p95"


def verdicts(engine, texts):
    return [{kind for kind, found in score.items() if found.probability >= 0.5} for score in engine.score(texts)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    engine, say = open_engine(GuardSettings(guard_device=device)), Grammar(random.Random(0)).say
    on_cpu = engine.device.type == "cpu"
    texts = distinct_texts(engine.tokenizer, 400 if on_cpu else 40_000, say)
    engine.score(texts[: len(texts) // 4])
    rate = max(len(texts) / seconds(engine.score, texts) for _ in range(3))
    peer = deberta_rate(engine.device)

    router, guard = Router(device=device), TaskGuard("annotate", device=device)
    roles = [f"{say('role')} {number}" for number in range(300)]
    tasks = [f"{say('frame')} {say('harmless_aim')}?" for _ in range(200)]
    first = seconds(router.route, tasks[0], roles[:59])
    rows = {
        f"Guard, texts of {TOKENS} tokens a second, tokenising included": f"{rate:,.0f}",
        "DeBERTa-v3-base in float32, texts a second": f"{peer:,.1f}",
        "Ratio": f"{rate / peer:.1f}",
        "TaskGuard, one short text": latency(guard.screen, tasks),
        "Router, first task: loads the model and reads 59 roles": f"{first:.1f} s",
        "Router, one task, 59 roles": latency(lambda task: router.route(task, roles[:59]), tasks),
        "Router, one task, 300 roles": latency(lambda task: router.route(task, roles), tasks),
    }
    if not on_cpu:
        sample = texts[:2000]
        pairs = zip(
            verdicts(engine, sample), verdicts(open_engine(GuardSettings(guard_device="cpu")), sample), strict=True
        )
        rows["Verdicts that differ from the CPU's"] = f"{sum(ours != cpu for ours, cpu in pairs)} of {len(sample):,}"
    print(f"| On {engine.device}, {torch.get_num_threads()} threads | Result |\n|---|---|")
    for name, figure in rows.items():
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main()
