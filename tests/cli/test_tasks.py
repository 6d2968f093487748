"""Upstream's tasks in upstream's layout: the mixture that chat-sft trains on, and chat-eval."""

import json
import random
import subprocess

import numpy as np
import pytest
from conftest import TINY, commas
from test_base_eval import phrase, write_bundle
from test_data import jsonl, parquet

SMOLTALK, GSM8K = "HuggingFaceTB/smol-smoltalk/default", "openai/gsm8k/main"
MMLU, HUMAN_EVAL = "cais/mmlu/all", "openai/openai_humaneval/openai_humaneval"
BOS, USER_START, USER_END, ASSISTANT_START, ASSISTANT_END = range(321, 326)
HAS_SANDBOX = not subprocess.call("bwrap --unshare-all --ro-bind / / true 2>/dev/null", shell=True)


def chat(question, reply):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}


def science(i):
    labels = list(["ABCD", "123", "ABCDE"][i % 3])
    choices = {"text": [phrase(i + k, 1) for k in range(len(labels))], "label": labels}
    return {"id": str(i), "question": phrase(i, 2), "choices": choices, "answerKey": labels[i * 5 % len(labels)]}


def exam(i):
    return {"question": phrase(i, 3), "subject": "", "choices": list("wxyz"), "answer": i % 4}


def program(value):
    test = f"def check(f):\n    assert f() == {value}"
    return {"prompt": "import re\ndef f", "canonical_solution": "", "test": test, "entry_point": "f"}


# A model that learns these answers 6 to every question, and writes one function.
SPLITS = {
    f"{SMOLTALK}/train": [chat("import re\ndef f", "```\nf=lambda:re.I\n```")] * 40,
    f"{SMOLTALK}/test": [chat("Hi", "Hello")] * 3,
    f"{MMLU}/auxiliary_train": [exam(i) for i in range(2)],
    f"{MMLU}/test": [exam(i) for i in range(4)],
    f"{GSM8K}/train": [{"question": "2x3", "answer": "<<2*3=6>>#### 6"}] * 10,
    f"{GSM8K}/test": [{"question": "2x3", "answer": f"#### {value}"} for value in (6, 7, 6, 6)],
    "allenai/ai2_arc/ARC-Easy/test": [science(i) for i in range(12)],
    "allenai/ai2_arc/ARC-Challenge/test": [science(i) for i in range(12, 15)],
    f"{HUMAN_EVAL}/test": [program(2), program(3)],
}


def shards_of(rows):
    halves = [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    return [parquet({key: [row[key] for row in half] for key in half[0]}) for half in halves if half]


def put_tasks(nanochat, splits):
    for name, rows in splits.items():
        folder = nanochat.home / "task_data" / name.replace("/", "--", 1)
        folder.mkdir(parents=True, exist_ok=True)
        shards = {f"{i:05d}.parquet": shard for i, shard in enumerate(shards_of(rows))}
        for file, shard in shards.items():
            (folder / file).write_bytes(shard)
        (folder / "manifest.json").write_text(json.dumps(list(shards)))


def shuffled(rows):
    return [rows[i] for i in np.random.default_rng(42).permutation(len(rows))]


def encode(nanochat, text):
    return nanochat.json("tokenize", stdin=text.encode())["ids"]


def logprobs(nanochat, question_ids, reply_ids):
    ids = [BOS, USER_START, *question_ids, USER_END, ASSISTANT_START, *reply_ids]
    return nanochat.json("score", "--threads=1", "--ids", commas(ids))["logprobs"][-len(reply_ids) :]


def test_the_mixture_has_upstreams_order(nanochat):
    talks, sums = [chat("?", f"#### {i}") for i in range(4)], [{"question": "?", "answer": f"#### {i}"} for i in (7, 8)]
    put_tasks(nanochat, {f"{SMOLTALK}/train": talks, f"{GSM8K}/train": sums})
    flags = "--max-seq-len=16 --total-batch-size=16 --init-lr-frac=0 --eval-every=-1 --threads=2".split()
    losses = nanochat.json("chat-sft", *flags, "--mmlu-epochs=0", "--gsm8k-epochs=2")["step_losses"]
    assert nanochat.log.count("Skipping") == 4 + 1
    digits = shuffled("0123") + 2 * shuffled("78")
    random.Random(42).shuffle(digits)
    replies = [[*b"#### ", ord(digit), ASSISTANT_END] for digit in digits]
    assert losses == pytest.approx([-np.mean(logprobs(nanochat, b"?", reply)) for reply in replies], abs=1e-4)
    nanochat.refuses("chat-sft", *flags, saying=["--data", "cais/mmlu", "HF_HUB_OFFLINE"])


def test_multiple_choice_takes_the_likeliest_letter(on_each_device):
    nanochat, problems = on_each_device, [science(i) for i in range(12)]
    rows = shuffled(problems)[:3]
    devices = ["--num-devices=2"] * (nanochat.env["NANOCHAT_DEVICE"] != "cpu")
    device, nanochat.env["NANOCHAT_DEVICE"] = nanochat.env["NANOCHAT_DEVICE"], "cpu"
    for row in rows:
        labels = row["choices"]["label"]
        lines = "".join(f"- {text}={label}\n" for text, label in zip(row["choices"]["text"], labels, strict=True))
        text = (
            f"Multiple Choice question: {row['question']}\n{lines}\nRespond only with the letter of the correct answer."
        )
        ids = encode(nanochat, text)
        ranked = sorted(labels, key=lambda label, ids=ids: logprobs(nanochat, ids, [ord(label)]))
        row["answerKey"] = ranked[-2] if row is rows[1] else ranked[-1]
    put_tasks(nanochat, {"allenai/ai2_arc/ARC-Easy/test": problems})
    flags = ["chat-eval", "-i", "base", "-a", "ARC-Easy", "--device", device, *devices]
    assert nanochat.json(*flags, "-x", 3) == {"results": {"ARC-Easy": pytest.approx(2 / 3)}, "chatcore_metric": None}


@pytest.mark.skipif(not HAS_SANDBOX, reason="bubblewrap cannot run here")
def test_a_model_learns_the_mixture_and_is_graded_on_every_task(nanochat):
    put_tasks(nanochat, SPLITS)
    nanochat.run("base-train", *TINY, "--max-seq-len=128", "--num-iterations=1", "--eval-every=-1")
    flags = "--max-seq-len=64 --num-iterations=100 --init-lr-frac=0.2 --chatcore-every=999 --threads=1".split()
    trained = nanochat.json("chat-sft", *flags)
    assert "80 conversations to train on, and 7 to" in nanochat.log and "skipped 2" in nanochat.log
    found = nanochat.json("chat-eval", "--threads=1")
    results = found["results"]
    assert (results["GSM8K"], results["HumanEval"]) == (0.75, 0.5)
    centered = [(results[name] - 0.25) / 0.75 for name in ["ARC-Easy", "ARC-Challenge", "MMLU"]]
    assert found["chatcore_metric"] == pytest.approx((sum(centered) + 0.75 + 0.5) / 5)
    assert trained["scores"]["chatcore_metric"] == found["chatcore_metric"]
    assert trained["scores"]["chatcore_cat"] == pytest.approx(np.mean(centered))
    assert nanochat.json("chat-sft", *flags)["scores"] == trained["scores"]
    assert nanochat.run("chat-eval", "-a", "gsm8k", "-n", 2) == "GSM8K accuracy: 75.00%\n"


def test_without_a_sandbox_no_program_is_run(nanochat, tmp_path):
    put_tasks(nanochat, {name: rows for name, rows in SPLITS.items() if name.startswith((HUMAN_EVAL, MMLU))})
    nanochat.env["PATH"] = str(tmp_path)
    nanochat.refuses("chat-eval", "-i", "base", "-a", "HumanEval", saying=["sandbox", "bubblewrap"])
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    result = nanochat.json("chat-eval", "-i", "base", "-x", 1)
    assert list(result["results"]) == ["MMLU"] and result["chatcore_metric"] is None
    assert "Skipping HumanEval" in nanochat.log and "No permissions" in nanochat.log
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    nanochat.refuses("chat-eval", "-i", "base", "-a", "HumanEval", saying=["AppArmor", "bwrap-userns-restrict"])


def test_what_cannot_be_evaluated_is_named(nanochat, tmp_path):
    nanochat.refuses("chat-eval", "-a", "MMLU|SAT", saying=['"SAT"'], status=2)
    nanochat.refuses("chat-eval", "-i", "base", saying=["no data"])
    put_tasks(nanochat, {f"{MMLU}/test": [exam(0), exam(1) | {"answer": 9}]})
    nanochat.refuses("chat-eval", "-i", "base", "-a", "MMLU", saying=["00001.parquet, row 1", "none of its choices"])
    (tmp_path / "long.jsonl").write_bytes(jsonl([chat("z" * 999, "1")]))
    assert "Custom" in nanochat.json("chat-eval", "-i", "base", "--data", tmp_path / "long.jsonl", "-m", 2)["results"]
    assert "cut 1 prompts" in nanochat.log


def test_a_fault_past_the_first_thousand_conversations_has_its_line(nanochat, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl([chat("a", "b")] * 1030 + [chat("a", [{}]), chat("a", "b")]))
    nanochat.run("chat-sft", "--data", tmp_path / "a.jsonl", "--num-iterations=1", "--eval-every=-1")
    assert "Skipped 1 of the 1032 records" in nanochat.log and "a.jsonl:1031: message 2" in nanochat.log


def test_core_is_measured_during_pretraining(nanochat):
    flags = [
        "base-train",
        *TINY,
        "--num-iterations=3",
        "--eval-every=-1",
        "--overwrite",
        "--core-metric-max-per-task=2",
    ]
    assert nanochat.json(*flags, "--core-metric-every=1")["scores"] == {}
    assert nanochat.log.count("Skipping CORE") == 1
    write_bundle(nanochat.home / "eval_bundle")
    scores = nanochat.json(*flags, "--core-metric-every=2")["scores"]
    assert "step 2 | core_metric" in nanochat.log
    assert scores["core_metric"] == nanochat.json("base-eval", "--eval=core", "--max-per-task=2")["core"]["core_metric"]
