"""Where less precision buys speed: training's products, a prompt's attention, the 8-bit cache and the rough head."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, Server, commas
from safetensors.numpy import save_file
from test_errors import edit_json
from test_porting import make_model, shapes
from test_serve import call

HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
PROMPT = [i * 37 % 300 for i in range(83)]


def recorded_dtype(nanochat, tag):
    [record] = nanochat.home.glob(f"metrics/*/base-{tag}/run.json")
    return json.loads(record.read_text())["dtype"]


def test_training_in_bf16_follows_f32(nanochat):
    if not HAS_BF16:
        nanochat.env["NANOCHAT_KERNELS"] = "scalar"  # which has twins of the bf16 kernels
    # At the default rate the scalars of so small a model oscillate, and any change in the last bits shifts the spikes.
    flags = ["base-train", *TINY, "--num-iterations=60", "--warmup-steps=3", "--scalar-lr=0.01", "--eval-tokens=4096"]
    exact, rounded = (nanochat.json(*flags, f"--dtype={dtype}", f"--model-tag={dtype}") for dtype in ["f32", "bf16"])
    assert rounded["val_bpb"] != exact["val_bpb"]
    assert rounded["val_bpb"] == pytest.approx(exact["val_bpb"], rel=0.01)
    assert rounded["step_losses"] == pytest.approx(exact["step_losses"], rel=0.01)
    assert recorded_dtype(nanochat, "bf16") == "bf16"


def test_threads_change_no_bit_in_bf16(nanochat):
    if not HAS_BF16:
        nanochat.env["NANOCHAT_KERNELS"] = "scalar"
    flags = ["base-train", *TINY, "--depth=1", "--aspect-ratio=128", "--total-batch-size=512", "--num-iterations=2"]
    for threads in "13":
        nanochat.run(*flags, "--dtype=bf16", f"--threads={threads}", f"--model-tag={threads}")
    assert nanochat.weights("1", 2).read_bytes() == nanochat.weights("3", 2).read_bytes()


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="it needs AVX2")
def test_a_processor_with_no_bf16_says_so_and_trains_in_f32(nanochat):
    nanochat.env["NANOCHAT_KERNELS"] = "avx2"
    nanochat.run("base-train", *TINY, "--num-iterations=1", "--dtype=bf16", "--model-tag=asked")
    assert "no bf16 dot products" in nanochat.log
    assert recorded_dtype(nanochat, "asked") == "f32"


def make_wide_llama(folder, vocabulary=330):
    """Its matrices can be packed, and its heads are whole groups of 32 channels."""
    make_model(folder, "llama", vocabulary)
    draw = np.random.default_rng(1)
    sizes = shapes("llama", layers=2, width=64, queries=128, mlp=64, vocabulary=vocabulary)
    weights = {name: draw.normal(len(shape) == 1, 0.12, shape).astype(np.float32) for name, shape in sizes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
    edit_json(folder / "config.json", lambda old: old.update(config))
    return folder


@pytest.fixture
def wide_llama(tmp_path):
    return make_wide_llama(tmp_path / "wide")


def mean_error(nanochat, model, *flags):
    """Of the log-probabilities of a prompt and a reply that went through the cache, against f32 with no cache."""
    request = {"prompt": PROMPT, "max_tokens": 9, "logprobs": 0, "echo": True, "logit_bias": {"97": 100}}
    with Server(nanochat, "--model", model, "--batch-size=1", *flags) as server:
        cached = call(server, "/v1/completions", request)[1]["choices"][0]["logprobs"]["token_logprobs"][1:]
    exact = nanochat.json("score", "--model", model, "--device=cpu", f"--ids={commas(PROMPT + [97] * 9)}")["logprobs"]
    return np.abs(np.array(cached) - exact).mean()


# Rounding to 8 bits moves keys and values by 0.5%, and these logits have a deviation of 1.
def test_an_8_bit_cache_stays_close(nanochat, wide_llama):
    assert 1e-4 < mean_error(nanochat, wide_llama, "--cache-dtype=int8") < 0.02


def test_xla_decodes_the_same_from_an_8_bit_cache(nanochat, wide_llama):
    generate = ["generate", "--model", wide_llama, f"--ids={commas(PROMPT[:40])}", "--max-tokens=9", "--seed=1"]
    ours, xla = (nanochat.json(*generate, "--cache-dtype=int8", f"--device={name}") for name in ["cpu", "xla-cpu"])
    assert ours["samples"][0]["ids"] == xla["samples"][0]["ids"]


@pytest.mark.parametrize("cache", ["bf16", "int8"])
def test_rounded_attention_adds_little_to_the_error_of_8_bit_weights(nanochat, wide_llama, cache):
    if not HAS_BF16:
        nanochat.env["NANOCHAT_KERNELS"] = "scalar"
    exact_attention = mean_error(nanochat, wide_llama, "--quant=int8", "--cache-dtype=f32")
    assert mean_error(nanochat, wide_llama, "--quant=int8", f"--cache-dtype={cache}") < 1.5 * exact_attention


def test_an_8_bit_cache_needs_whole_groups(nanochat, tmp_path):
    flags = ["--model", make_model(tmp_path / "narrow", "llama"), "--ids=1", "--cache-dtype=int8"]
    nanochat.refuses("generate", *flags, saying=["--cache-dtype int8", "32", "8"], status=2)


@pytest.mark.parametrize("sampling", ["--temperature=0", "--top-k=5", "--top-k=50", "--top-k=0 --top-p=0.9"])
def test_a_rough_head_changes_no_token(nanochat, tmp_path, sampling):
    """A min-p that drops nothing has the whole head read."""
    model = make_wide_llama(tmp_path / "large", vocabulary=33000)
    generate = ["generate", "--model", model, "--quant=int4", "--ids=5,6,7", "--max-tokens=60", "--seed=3", "-n", 2]
    rough, whole = (nanochat.json(*generate, *sampling.split(), *more)["samples"] for more in [[], ["--min-p=1e-30"]])
    assert len(rough[0]["ids"]) == 60
    assert rough == whole
