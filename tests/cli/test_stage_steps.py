"""A step of fine-tuning and one of reinforcement learning, against the same written in PyTorch.

PyTorch gives the loss and its gradients, live or recorded. The optimizer's first step follows from those.
"""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import CASES, GOLDEN
from numpy.linalg import norm as size
from references import loss_and_gradients, torch
from safetensors.numpy import load_file
from test_data import jsonl
from test_rl import read_lines
from test_tasks import (
    ASSISTANT_END,
    ASSISTANT_START,
    BOS,
    GSM8K,
    SMOLTALK,
    USER_END,
    USER_START,
    chat,
    encode,
    put_tasks,
)

PYTHON_START, PYTHON_END, OUTPUT_START, OUTPUT_END = range(326, 330)
LAYERS, HEADS, HEAD, VOCAB = 4, 2, 16, 330
POLAR_EXPRESS = [
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
]


def norm(x):
    return x * (x.square().mean(-1, keepdim=True) + 2**-23).rsqrt()


def turn(x):  # [T, H, D]
    angles = (torch.arange(len(x))[:, None] * 1e5 ** (-torch.arange(0, HEAD, 2, dtype=x.dtype) / HEAD))[:, None]
    a, b = x.chunk(2, -1)
    return 1.2 * norm(torch.cat([a * angles.cos() + b * angles.sin(), b * angles.cos() - a * angles.sin()], -1))


def logprobs(weights, ids):
    """Of each token after the first, by the golden model's architecture, for rows within its short window."""
    inputs = torch.tensor(ids[:-1])
    x = norm(weights["transformer.wte.weight"][inputs])
    gate = weights["smear_lambda"] * (x[1:, :24] @ weights["smear_gate.weight"].T).sigmoid()
    x = first = torch.cat([x[:1], x[1:] + gate * x[:-1]])
    for i in range(LAYERS):

        def linear(name, h, i=i):
            return h @ weights[f"transformer.h.{i}.{name}.weight"].T

        x = weights["resid_lambdas"][i] * x + weights["x0_lambdas"][i] * first
        q, k, v = (linear(f"attn.c_{name}", norm(x)).view(-1, HEADS, HEAD) for name in "qkv")
        if i % 2:
            gates = 3 * linear("attn.ve_gate", norm(x)[:, :12]).sigmoid()
            v = v + gates[..., None] * weights[f"value_embeds.{i}.weight"][inputs].view_as(v)
        heads = (part.transpose(0, 1) for part in (turn(q), turn(k), v))
        mixed = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + linear("attn.c_proj", mixed.transpose(0, 1).flatten(1))
        x = x + linear("mlp.c_proj", linear("mlp.c_fc", norm(x)).relu().square())
        if i == LAYERS // 2:
            middle = x
    logits = norm(x - weights["backout_lambda"] * middle) @ weights["lm_head.weight"][:VOCAB].T
    return (15 * (logits / 15).tanh()).log_softmax(-1)[range(len(inputs)), ids[1:]]


def muon_direction(gradient, momentum):
    """At the first step, when both moments are zero."""
    x, (m, n) = gradient * (1 - momentum**2), gradient.shape
    x = x * size(x) / math.sqrt(m) / size(x, axis=1, keepdims=True).clip(min=1e-6)
    x = x / (1.01 * size(x) + 1e-6)
    x = x.T if m > n else x
    for a, b, c in POLAR_EXPRESS:
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    x = (x.T if m > n else x) * math.sqrt(min(m, n)) / size(x)
    evened = x / np.sqrt((0.1 * np.square(x).mean(int(m >= n), keepdims=True)).clip(min=1e-10))
    return evened * size(x) / size(evened) * math.sqrt(max(1, m / n))


def assert_first_step(result, start, expected, embedding_lr, unembedding_lr, factor, momentum):
    assert result["step_losses"] == pytest.approx([expected["loss"].item()], abs=1e-5)
    for_width = math.sqrt(768 / (HEADS * HEAD))
    adamw = {  # the learning rate, the first beta, and the decay
        "lm_head": (unembedding_lr * for_width, 0.8, 0.01),
        "transformer": (embedding_lr * for_width, 0.8, 0.001),
        "value_embeds": (embedding_lr * for_width / 2, 0.8, 0.01),
        "resid_lambdas": (0.005, 0.8, 0.05),
        "x0_lambdas": (0.5, 0.96, 0),
    }
    trained, moments = load_file(result["checkpoint"]), load_file(result["checkpoint"].replace("model_", "optim_"))
    errors = {}
    for name, weight in load_file(start).items():
        gradient, is_matrix = expected[name].astype(np.float64), ".h." in name
        lr, beta, decay = (0.02, momentum, 0) if is_matrix else adamw.get(name.split(".")[0], (0.2, 0.8, 0))
        direction = muon_direction(gradient, momentum) if is_matrix else gradient / (np.abs(gradient) + 1e-10)
        change = -factor * lr * (direction + decay * weight)
        ours = moments[f"{name}.{'momentum_buffer' if is_matrix else 'exp_avg'}"] / (1 - beta)
        errors[name] = (
            size(ours - gradient) / size(gradient),
            size(trained[name] - weight - change) / size(change),
        )
        assert errors[name][0] < 1e-4 and errors[name][1] < 0.01, name
    print("largest errors of a gradient and of a change:", [max(e[i].item() for e in errors.values()) for i in (0, 1)])


def open_weights(path):
    return {name: torch.tensor(tensor).double().requires_grad_() for name, tensor in load_file(path).items()}


@pytest.mark.pytorch
def test_the_reference_gives_the_golden_scores():
    found = logprobs(open_weights(GOLDEN / "weights.safetensors"), CASES["score"]["ids"][:100])
    assert found.tolist() == pytest.approx(CASES["score"]["logprobs"][:99], abs=1e-4)


def test_a_step_of_fine_tuning(on_each_device, reference):
    """On upstream's mixture, whose conversations see those before them in their row."""
    nanochat = on_each_device
    records = [
        chat("The cat sells maps, and our neighbour carries 12 lanterns to the hazy old ferry, by the quay.", "It will")
    ]
    records += [{"question": "2 by 3?", "answer": "It is <<2*3=6>>6\n#### 6"}, chat("Hi", "Hello")]
    put_tasks(nanochat, {f"{SMOLTALK}/train": [records[0], records[2]], f"{GSM8K}/train": [records[1]]})

    def tokens(trained, *pieces):
        ids = [i for piece in pieces for i in (encode(nanochat, piece) if isinstance(piece, str) else [piece])]
        return [(i, trained) for i in ids]

    def ask(question):
        return tokens(False, BOS, USER_START, question, USER_END, ASSISTANT_START)

    long = ask(records[0]["messages"][0]["content"]) + tokens(True, "It will", ASSISTANT_END)
    packed = ask("2 by 3?") + tokens(True, "It is ", PYTHON_START, "2*3", PYTHON_END)
    packed += tokens(False, OUTPUT_START, "6", OUTPUT_END) + tokens(True, "6\n#### 6", ASSISTANT_END)
    packed += ask("Hi") + tokens(True, "Hello", ASSISTANT_END)
    assert len(packed) <= 65 and 65 - 13 < len(long) <= 65

    flags = ["--max-seq-len=64", "--total-batch-size=128", "--device-batch-size=1", "--eval-every=-1"]
    result = nanochat.json("chat-sft", "--mmlu-epochs=0", "--gsm8k-epochs=1", "--chatcore-every=-1", *flags)
    start = GOLDEN / "weights.safetensors"

    def by_pytorch():
        weights = open_weights(start)
        rows = [logprobs(weights, [i for i, _ in row])[[mask for _, mask in row[1:]]] for row in (long, packed)]
        return loss_and_gradients(-torch.cat(rows).mean(), weights.items())

    assert_first_step(result, start, reference.arrays("sft-step", by_pytorch), 0.3, 0.008, 0.8, 0.85)


def tune_a_guesser(nanochat, tmp_path):
    guesses = [{"question": q, "answer": f"{call}#### {i}"} for q in "abc" for call in ["", "<<2*3=6>>"] for i in "67"]
    (tmp_path / "guesses.jsonl").write_bytes(jsonl(guesses * 40))
    flags = "--max-seq-len=32 --total-batch-size=128 --init-lr-frac=0.2 --eval-every=-1 --device=cpu".split()
    return Path(nanochat.json("chat-sft", "--data", tmp_path / "guesses.jsonl", *flags)["checkpoint"])


def test_a_step_of_reinforcement_learning(on_each_device, reference, tmp_path):
    nanochat, log = on_each_device, tmp_path / "rollouts.jsonl"
    start = reference.checkpoint("rl-start", lambda: tune_a_guesser(nanochat, tmp_path))
    answers = {"a": "6", "b": "7", "c": "8"}
    (tmp_path / "problems.jsonl").write_bytes(jsonl({"question": q, "answer": f"#### {a}"} for q, a in answers.items()))
    flags = "--examples-per-step=3 --num-samples=10 --device-batch-size=4 --max-new-tokens=20 --eval-every=-1".split()
    flags += ["--model", start, *["--num-devices=2"] * (nanochat.env["NANOCHAT_DEVICE"] != "cpu")]
    result = nanochat.json("chat-rl", "--data", tmp_path / "problems.jsonl", *flags, "--rollouts", log)

    replies = read_lines(log)
    assert any(OUTPUT_START in reply["ids"] and reply["reward"] for reply in replies), json.dumps(replies)
    drawn = {"ids": [reply["ids"] for reply in replies]}
    assert drawn == reference.values("rl-replies", lambda: drawn), "the recorded step is for other replies"

    def by_pytorch():
        weights, loss = open_weights(start), 0
        for question, answer in answers.items():
            group = [reply for reply in replies if reply["prompt_ids"][2] == ord(question)]
            marks = [re.search("#### (-?[0-9.,]+)", reply["text"]) for reply in group]
            rewards = torch.tensor([float(bool(mark) and mark[1] == answer) for mark in marks], dtype=torch.float64)
            scores = [logprobs(weights, r["prompt_ids"] + r["ids"])[len(r["prompt_ids"]) - 1 :] for r in group]
            sampled = [row[torch.tensor(r["is_forced"]) == 0] for row, r in zip(scores, group, strict=True)]
            advantages = rewards - rewards.mean()
            loss -= advantages @ torch.stack([row.sum() for row in sampled]) / sum(map(len, sampled)) / len(answers)
        return loss_and_gradients(loss, weights.items())

    assert_first_step(result, start, reference.arrays("rl-step", by_pytorch), 0.2, 0.004, 0.05, 0.95)
