"""The programs written for a TPU or a GPU, run on XLA's CPU plugin behind a stand-in that claims to be one."""

from pathlib import Path

import pytest
from conftest import CASES, PROGRAM, TINY, commas
from test_porting import make_model

STAND_IN = Path(PROGRAM).parent / "tests/libstand_in_plugin.so"
CHIPS = {"v5e": ("tpu", "TPU v5 lite", None), "h100": ("cuda", "NVIDIA H100", "9.0"), "t4": ("cuda", "Tesla T4", "7.5")}


def pretend(nanochat, device, kind, capability=None, plugin=STAND_IN):
    data = Path(nanochat.env.get("XDG_DATA_HOME", Path.home() / ".local/share"))
    nanochat.env |= {
        "NANOCHAT_DEVICE": device,
        "TPU_LIBRARY_PATH" if device == "tpu" else "NANOCHAT_CUDA_PLUGIN": str(plugin),
        "STAND_IN_FOR": str(data / "nanochat/xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"),
        "STAND_IN": "chip",
        "STAND_IN_KIND": kind,
        "STAND_IN_LOG": str(nanochat.home / "calls.log"),
        # The first is what xla-cpu is always given. The second skips LLVM's optimizer, which no chip would use.
        "XLA_FLAGS": "--xla_cpu_use_xnnpack=false --xla_backend_optimization_level=0",
        # As the user's own flag, this keeps v6e's tuning away from the CPU plugin.
        "LIBTPU_INIT_ARGS": "--xla_tpu_scoped_vmem_limit_kib=32768",
    }
    if capability:
        nanochat.env["STAND_IN_CAPABILITY"] = capability


def calls(nanochat, what):
    """The plugin's log since the last look at it."""
    log = nanochat.home / "calls.log"
    lines = log.read_text().splitlines()
    log.unlink()
    return [line.split(" ", 1)[1] for line in lines if line.startswith(what)]


@pytest.mark.parametrize("chip", ["v5e", "h100"])
def test_xla_decodes_few_rows_as_the_cpu_does(nanochat, chip):
    prompt = ["generate", "--ids", commas(range(3, 143)), "--max-tokens=60", "--dtype=f32"]
    settings = [["-t", "0"], ["-t", "1", "--top-k=20", "--top-p=0.8"], ["-t", "0.7", "--top-k=0", "--num-samples=3"]]
    expected = [nanochat.json(*prompt, *flags)["samples"] for flags in settings]
    pretend(nanochat, *CHIPS[chip])
    assert [nanochat.json(*prompt, *flags)["samples"] for flags in settings] == expected


@pytest.mark.parametrize(("chip", "prompt"), [(None, 250), ("v5e", 1018)])
def test_xla_decodes_across_the_end_of_a_bucket(nanochat, chip, prompt):
    sizes = ["--max-seq-len=2048", "--total-batch-size=2048", "--num-iterations=2", "--eval-every=-1"]
    nanochat.run("base-train", *TINY, *sizes, "--warmup-steps=0", "--matrix-lr=0.5")
    flags = ["generate", "-g", "d2", "--ids", commas(i * i % 300 for i in range(prompt)), "-t", "1", "--max-tokens=24"]
    expected = nanochat.json(*flags)["samples"]
    nanochat.env["NANOCHAT_DEVICE"] = "xla-cpu"
    if chip:
        pretend(nanochat, *CHIPS[chip])
    result = nanochat.json(*flags, "--dtype=f32")
    assert result["samples"] == expected and len(expected[0]["ids"]) > 8
    assert result["stats"]["compilations"] == (4 if chip else 3)  # prefill, two of decoding, and a chip's zeros


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_xla_decodes_other_architectures_as_written_for_a_gpu(nanochat, tmp_path, architecture):
    flags = ["generate", "--model", make_model(tmp_path / "model", architecture), "--ids=1,2,3", "--max-tokens=12"]
    expected = nanochat.json(*flags, "-t", "1")["samples"]
    pretend(nanochat, *CHIPS["h100"])
    assert nanochat.json(*flags, "-t", "1", "--dtype=f32")["samples"] == expected


def test_xla_trains_to_the_golden_losses_as_written_for_two_gpus(nanochat):
    run = CASES["base_train"]
    flags = [flag for flag in run["flags"] if not flag.startswith("--device-batch-size")]
    pretend(nanochat, *CHIPS["h100"])
    nanochat.env["STAND_IN_DEVICES"] = "2"
    result = nanochat.json("base-train", *flags, "--init-from", nanochat.start, "--dtype=f32")
    assert result["step_losses"] == pytest.approx(run["step_losses"], abs=1e-4)
    assert result["val_bpb"] == pytest.approx(run["final_val_bpb"], abs=1e-4)
    assert calls(nanochat, "option") == ["preallocate=1"]
    rounded = nanochat.json("base-train", *flags, "--init-from", nanochat.start, "--overwrite")
    assert rounded["step_losses"] != result["step_losses"]
    assert rounded["step_losses"] == pytest.approx(run["step_losses"], rel=0.01)


def test_xla_makes_the_cache_on_the_chip_and_takes_the_wheels_ptxas(nanochat, tmp_path):
    plugin = tmp_path / "site/jax_plugins/xla_cuda13/xla_cuda_plugin.so"
    ptxas = tmp_path / "site/nvidia/cu13/bin/ptxas"
    for path, contents in (plugin, STAND_IN.read_bytes()), (ptxas, b"#!/bin/sh\n"):
        path.parent.mkdir(parents=True)
        path.write_bytes(contents)
    pretend(nanochat, *CHIPS["h100"], plugin=plugin)
    nanochat.run("generate", "--ids=1", "--max-tokens=2", "--cache-tokens=100000")
    log = (nanochat.home / "calls.log").read_text()
    assert "option preallocate=0" in log and str(tmp_path / "site/nvidia/cu13") in log and "CONDITIONAL,WHILE" in log
    assert max(map(int, calls(nanochat, "upload"))) < 100000


def test_xla_gives_an_old_card_f32_and_plain_attention(nanochat):
    flags = ["base-train", *TINY, "--num-iterations=3", "--eval-every=-1", "--overwrite"]
    expected = nanochat.json(*flags)["step_losses"]
    pretend(nanochat, *CHIPS["t4"])
    assert nanochat.json(*flags)["step_losses"] == pytest.approx(expected, abs=1e-4)
    assert "runs in f32, with plain attention" in nanochat.log and "fused kernel" not in nanochat.log
    assert nanochat.json("devices", "--check-attention")["passed"]


def test_xla_fails_the_attention_check_of_a_refused_kernel_and_leaves_its_text(nanochat, tmp_path):
    pretend(nanochat, *CHIPS["h100"])
    nanochat.env["NANOCHAT_DUMP_PROGRAMS"] = str(tmp_path / "programs")
    nanochat.refuses("devices", "--check-attention", saying=["fused attention", "__cudnn$fmhaSoftmax"])
    assert "fmhaSoftmaxBackward" in (tmp_path / "programs/attention_check.mlir").read_text()


# From JAX's page on numerical accuracy: tanh, log, exp, sigmoid and division.
WORST_ERRORS = {
    "TPU v5e": "1365.5 4030.5 116 243 198",
    "TPU v5p": "92 62 109.5 124 40",
    "TPU v6e": "1.5 2.5 65 65.5 1.5",
}


@pytest.mark.parametrize("kind", WORST_ERRORS)
def test_xla_passes_the_check_with_a_chips_documented_errors(nanochat, kind):
    pretend(nanochat, "tpu", kind)
    nanochat.env["STAND_IN_ERRORS"] = WORST_ERRORS[kind]
    result = nanochat.json("devices", "--check", "--attention=plain")
    print(result)
    assert result["passed"] and "does not know" not in nanochat.log
    assert (result["logit_error"] > 1e-4) == (kind != "TPU v6e")


def test_xla_holds_a_newer_chip_to_its_own_accuracy_and_notes_an_unknown_one(nanochat):
    nanochat.env["STAND_IN_ERRORS"] = WORST_ERRORS["TPU v5e"]
    pretend(nanochat, "tpu", "TPU v6e")
    assert not nanochat.json("devices", "--check", "--attention=plain", status=1)["passed"]
    pretend(nanochat, "tpu", "TPU v99")
    assert nanochat.json("devices", "--check", "--attention=plain")["passed"]
    assert 'does not know the chip "TPU v99"' in nanochat.log


def test_xla_says_what_a_pod_is_waiting_for(nanochat):
    pretend(nanochat, *CHIPS["v5e"])
    nanochat.run("devices", "--check-attention", "--attention=plain")
    assert "every host" not in nanochat.log
    nanochat.env["STAND_IN"] = "late"
    nanochat.run("devices", "--check-attention", "--attention=plain")
    assert "every host" in nanochat.log


def test_a_missing_tpu_is_named_even_though_it_is_tried(nanochat, tmp_path):
    nanochat.env["TPU_LIBRARY_PATH"] = str(tmp_path / "none.so")
    nanochat.refuses("score", "--ids=1,2", "--device=tpu", saying=["none.so"])
