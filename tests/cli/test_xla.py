"""Several devices, bf16, the compile cache, and finding plugins, all on XLA's CPU plugin."""

import gzip
import json
import os

import numpy as np
import pytest
from conftest import CASES, TINY
from safetensors.numpy import load_file

GOLDEN_RUN = CASES["base_train"]
GOLDEN_FLAGS = [flag for flag in GOLDEN_RUN["flags"] if not flag.startswith("--device-batch-size")]


@pytest.fixture
def xla(nanochat):
    nanochat.env["NANOCHAT_DEVICE"] = "xla-cpu"
    return nanochat


def test_a_run_saved_on_four_devices_resumes_on_two_and_on_the_cpu(xla):
    flags = ["base-train", *GOLDEN_FLAGS, "--init-from", xla.start, "--save-every=6"]
    result = xla.json(*flags, "--num-devices=4")
    assert result["step_losses"] == pytest.approx(GOLDEN_RUN["step_losses"], abs=1e-4)
    assert result["val_bpb"] == pytest.approx(GOLDEN_RUN["final_val_bpb"], abs=1e-4)
    moments = load_file(xla.weights("trained", 12).with_name("optim_000012.safetensors"))
    for device in [["--num-devices=2", "--recompute"], ["--device=cpu"]]:
        result = xla.json(*flags, *device, "--resume-from-step=6")
        assert result["step_losses"] == pytest.approx(GOLDEN_RUN["step_losses"][6:], abs=1e-4)
        again = load_file(xla.weights("trained", 12).with_name("optim_000012.safetensors"))
        for name, tensor in moments.items():
            assert np.linalg.norm(again[name] - tensor) <= 1e-3 * np.linalg.norm(tensor), name


def test_two_devices_from_the_start(xla):
    result = xla.json("base-train", *GOLDEN_FLAGS, "--init-from", xla.start, "--num-devices=2", "--device-batch-size=1")
    assert result["step_losses"] == pytest.approx(GOLDEN_RUN["step_losses"], abs=1e-4)


def test_a_seed_means_the_same_on_three_devices(xla):
    flags = ["base-train", *TINY, "--total-batch-size=192", "--num-iterations=4", "--eval-tokens=100", "--overwrite"]
    three, alone = xla.json(*flags, "--num-devices=3", "--sample-every=4"), xla.json(*flags, "--device=cpu")
    assert three["step_losses"] == pytest.approx(alone["step_losses"], abs=1e-4)
    assert three["val_bpb"] == pytest.approx(alone["val_bpb"], abs=1e-4)
    xla.refuses(*flags, "--num-devices=4", saying=["4 devices", "--total-batch-size=256"], status=2)


def test_200_steps_in_bf16_end_within_two_percent_of_f32(xla):
    flags = ["base-train", *GOLDEN_FLAGS, "--num-iterations=200", "--eval-tokens=8192", "--overwrite"]
    exact, rounded = xla.json(*flags, "--device=cpu"), xla.json(*flags, "--dtype=bf16", "--num-devices=2")
    print("bpb in f32 and bf16:", exact["val_bpb"], rounded["val_bpb"])
    assert rounded["val_bpb"] != exact["val_bpb"]
    assert rounded["val_bpb"] == pytest.approx(exact["val_bpb"], rel=0.02)
    assert np.mean(rounded["step_losses"][-10:]) == pytest.approx(np.mean(exact["step_losses"][-10:]), rel=0.02)
    scores = [
        xla.json("score", "--prompt=The cat", "-g", "trained", device) for device in ["--dtype=bf16", "--device=cpu"]
    ]
    assert scores[0]["logprobs"] == pytest.approx(scores[1]["logprobs"], abs=0.1)


def test_a_model_trains_through_the_tpu_kernels_arithmetic(xla):
    flags = "base-train --depth=2 --aspect-ratio=128 --n-kv-head=1 --max-seq-len=256 --total-batch-size=512".split()
    flags += "--num-iterations=6 --warmup-steps=0 --matrix-lr=0.5 --eval-every=-1 --sample-every=-1 --overwrite".split()
    fused = xla.json(*flags, "--dtype=bf16", "--attention=emulated", "--recompute")
    assert "plain attention" not in xla.log
    assert fused["step_losses"] == pytest.approx(xla.json(*flags, "--device=cpu")["step_losses"], rel=0.01)


def test_a_second_start_compiles_nothing_and_a_damaged_entry_is_a_miss(xla):
    def generate(length):
        result = xla.json("generate", "--ids", ",".join(["7"] * length), "--max-tokens=3")
        return result["samples"], (result["stats"]["compilations"], result["stats"]["cache_hits"])

    samples, counts = generate(5)
    assert counts == (2, 0)
    assert generate(5) == (samples, (0, 2))
    assert generate(200)[1] == (0, 2)
    cut, flipped = (xla.home / "xla_cache").iterdir()
    os.truncate(cut, 1000)
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    assert generate(5) == (samples, (2, 0))
    assert generate(5) == (samples, (0, 2))


@pytest.mark.parametrize("device", [["--device=cpu"], ["--num-devices=2"]], ids=["cpu", "xla"])
def test_devices_check(xla, device):
    result = xla.json("devices", "--check", *device)
    assert result["passed"] and 0 < result["logit_error"] < 1e-4 and 0 < result["gradient_error"] < 1e-4


def test_devices_says_why_not_and_finds_plugins_in_python(xla, tmp_path):
    def listed():
        return {entry["name"]: entry for entry in xla.json("devices")["devices"]}

    installed = listed()["xla-cpu"]["plugin"]
    xla.env |= {"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path), "PATH": str(tmp_path / "venv/bin")}
    found = listed()
    assert found["cpu"]["available"] and "install xla-cpu" in found["xla-cpu"]["reason"]
    assert all(found[name].get("reason") or found[name]["available"] for name in ["tpu", "cuda"])
    folder = tmp_path / "venv/lib/python3.13/site-packages/xla_plugins/xla_cpu_pjrt"
    folder.mkdir(parents=True)
    (tmp_path / "venv/bin").mkdir()
    (folder / "xla_cpu_pjrt.so").symlink_to(installed)
    assert listed()["xla-cpu"]["available"]


def test_a_plugin_without_a_profiler_says_so_and_trains(xla, tmp_path):
    result = xla.json("base-train", *TINY, "--num-iterations=4", "--eval-every=-1", "--profile", tmp_path / "trace")
    assert len(result["step_losses"]) == 4 and "has no profiler" in xla.log


def test_bad_data_late_in_a_run_saves_first(nanochat, tmp_path):
    path = tmp_path / "late.jsonl.gz"
    records = "".join(json.dumps({"text": f"The cat {i}"}) + "\n" for i in range(30000))
    path.write_bytes(gzip.compress(records.encode())[:-100])  # as after a download that was cut short
    flags = [*TINY, "--num-iterations=99999", "--eval-every=-1", "--no-shuffle", "--data", path]
    nanochat.refuses("base-train", *flags, saying=["late.jsonl.gz", "is saved"])
    assert len(list((nanochat.home / "base_checkpoints/d2").glob("meta_*"))) == 1
