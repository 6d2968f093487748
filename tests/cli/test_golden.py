"""Whole commands against numbers recorded from upstream."""

import json

import numpy as np
import pytest
from conftest import CASES, GOLDEN, commas
from safetensors.numpy import load_file


def test_score(on_each_device):
    result = on_each_device.json("score", "--ids", commas(CASES["score"]["ids"]))
    assert result["logprobs"] == pytest.approx(CASES["score"]["logprobs"], abs=1e-4)


def test_greedy(on_each_device):
    case = CASES["greedy"]
    flags = ["--ids", commas(case["prompt_ids"]), "--max-tokens", case["max_tokens"], "--temperature=0"]
    result = on_each_device.json("generate", *flags, "--num-samples=2")
    assert [sample["ids"] for sample in result["samples"]] == [case["new_ids"]] * 2
    assert result["stats"]["compilations"] == 2


def test_base_train(on_each_device):
    case = CASES["base_train"]
    result = on_each_device.json("base_train", *case["flags"], "--init-from", on_each_device.start)
    assert result["step_losses"] == pytest.approx(case["step_losses"], abs=1e-4)
    assert result["val_bpb"] == pytest.approx(case["final_val_bpb"], abs=1e-4)
    start, expected = load_file(GOLDEN / "weights.safetensors"), load_file(GOLDEN / "expected.safetensors")
    trained = load_file(result["checkpoint"])
    assert trained.keys() == start.keys()
    for name, tensor in trained.items():
        wanted = expected[f"trained.{name}"]
        assert np.linalg.norm(tensor - wanted) <= 0.01 * np.linalg.norm(wanted - start[name]), name


@pytest.mark.parametrize("threads", [1, 3])
def test_tok_train(nanochat, threads):
    path = nanochat.json("tok-train", "--vocab-size=330", "--threads", threads)["tokenizer"]
    with open(path) as file:
        tokens = json.load(file)["tokens"]
    assert tokens[256:321] == CASES["tokens_hex"]
    assert tokens[321] == {"special": "<|bos|>"}
    assert (nanochat.home / "tokenizer/tokenizer.pkl").exists()
    for case in CASES["encode"]:
        assert nanochat.json("tokenize", "--tokenizer", path, stdin=case["text"].encode())["ids"] == case["ids"]


@pytest.mark.parametrize("folder", sorted((GOLDEN / "revisions").iterdir()), ids=lambda folder: folder.name)
def test_revisions(on_each_device, folder):
    expected = json.loads((folder / "expected.json").read_text())
    revision = ["--revision", folder.name] if folder.name == "2026-03-03" else []
    result = on_each_device.json("score", "--model", folder, *revision, "--ids", commas(expected["ids"]))
    assert result["logprobs"] == pytest.approx(expected["logprobs"], abs=1e-4)


def test_rounding_the_rotary_leaves_the_first_position_alone(nanochat):
    flags = ["score", "--model", GOLDEN / "revisions/2025-10", "--ids=5,6,7,8,9,10"]
    exact, rounded = nanochat.json(*flags)["logprobs"], nanochat.json(*flags, "--revision=2025-10-bf16")["logprobs"]
    assert rounded[0] == exact[0] and 1e-5 < np.abs(np.subtract(rounded, exact)).max() < 0.05
