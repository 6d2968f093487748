"""Files that an earlier release wrote still open, and mean the same."""

import json
import shutil

import numpy as np
import pytest
from conftest import TESTS, Nanochat
from safetensors.numpy import load_file

V1 = TESTS / "stored/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
RESUME = ["base-train", "--data", V1 / "text.txt", "--tokenizer", V1 / "d1", *EXPECTED["flags"]]
RUNS = TESTS / "stored/runs-v1"
RESUMED = json.loads((RUNS / "expected.json").read_text())


def test_a_version_1_checkpoint_scores_as_it_did(nanochat):
    result = nanochat.json("score", "--model", V1 / "d1", "--prompt", EXPECTED["prompt"])
    assert result["logprobs"] == pytest.approx(EXPECTED["logprobs"], abs=1e-4)


def test_a_version_1_run_carries_on_as_it_did(nanochat):
    shutil.copytree(V1 / "d1", nanochat.home / "base_checkpoints/d1")
    result = nanochat.json(*RESUME)
    assert result["resumed_from_step"] == 6
    assert result["step_losses"] == pytest.approx(EXPECTED["later_losses"], abs=1e-4)
    assert result["val_bpb"] == pytest.approx(EXPECTED["val_bpb"], abs=1e-4)


@pytest.mark.parametrize("folder", RESUMED)
def test_an_unfinished_run_of_each_stage_carries_on_as_it_did(tmp_path, folder):
    """Its command names no learning rate, so it must keep its own even if the defaults change."""
    nanochat, expected = Nanochat(shutil.copytree(RUNS, tmp_path / "home")), RESUMED[folder]
    result = nanochat.json(*expected["command"].split(), "--threads=1", cwd=RUNS)
    for figure in expected.keys() - {"command", "changes"}:
        assert result[figure] == pytest.approx(expected[figure], abs=1e-4), figure
    # At a low rate the losses would hardly show a wrong one.
    before, after = load_file(next((RUNS / folder).glob("model_*"))), load_file(result["checkpoint"])
    assert after.keys() == expected["changes"].keys()
    # With two layers, the backout only scales the last norm's input, so its gradient is rounding error.
    for name in after.keys() - {"backout_lambda"}:
        assert np.linalg.norm(after[name] - before[name]) == pytest.approx(expected["changes"][name], rel=0.01), name


def test_a_version_1_tokenizer_gives_the_same_ids(nanochat):
    result = nanochat.json("tokenize", "--tokenizer", V1 / "trained", stdin=EXPECTED["trained_text"].encode())
    assert result["ids"] == EXPECTED["trained_ids"]


@pytest.mark.parametrize("quant", ["bf16", "int8", "int4"])
def test_a_version_1_quantized_model_scores_as_it_did(on_each_device, quant):
    folder = TESTS / "stored/quantized-v1"
    expected = json.loads((folder / "expected.json").read_text())
    result = on_each_device.json("score", "--model", folder / quant, "--prompt", EXPECTED["prompt"])
    # The cpu device rounds activations to 8 bits, and XLA rounds 8-bit weights again, as the head has in int4 too.
    rounds = on_each_device.env["NANOCHAT_DEVICE"] == "cpu" or quant != "bf16"
    assert result["logprobs"] == pytest.approx(expected[quant], abs=0.03 if rounds else 1e-4)
