"""`export --quant int4 --calibrate`: closer to the exact model than plain rounding, in the same layout."""

import json

import numpy as np
import pytest
from conftest import TINY, commas, contents
from gguf import GGUFReader
from gguf.quants import dequantize
from gguf_models import gguf_model
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_errors import edit_json

WORDS = "the cat sat on a mat and then it ran to see what the dog had done with its end of the theme".split()
FEW = ["--calibrate-tokens=2048", "--threads=1"]


def sentences(seed, count):
    return [" ".join(words) + "." for words in np.random.default_rng(seed).choice(WORDS, (count, 9))]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(sentences(0, 400)))
    return tmp_path / "text.txt"


def export(nanochat, model, output, *flags):
    nanochat.run("export", "--model", model, "--quant=int4", "-o", output, *flags)
    return output


def randomize(path):
    """A new model's layers add nothing to the residual stream, so their rounding would not show."""
    random = np.random.default_rng(0)
    weights = load_file(path)
    for name, value in weights.items():
        if "c_proj" in name or "lm_head" in name:
            weights[name] = random.normal(0, 0.1, value.shape).astype(np.float32)
    save_file(weights, path)
    edit_json(path.with_name("meta_000001.json"), lambda meta: meta.pop("checksums"))
    return path


def error_against(nanochat, exact, rounded):
    """The mean squared error of log-probabilities, on text that calibration has not seen."""
    errors = []
    for seed in 1, 2, 3:
        ids = nanochat.json("tokenize", "--model", exact, stdin=" ".join(sentences(seed, 9)).encode())["ids"][:32]
        scores = [nanochat.json("score", f"--ids={commas(ids)}", "--model", model) for model in (exact, rounded)]
        errors += [np.subtract(scores[0]["logprobs"], scores[1]["logprobs"])]
    return np.mean(np.square(errors))


@pytest.mark.parametrize("family", ["llama", "gemma3", "gpt2", "nanochat"])
def test_it_loses_less_than_plain_rounding(nanochat, text, tmp_path, family):
    if family == "nanochat":
        nanochat.run("base-train", *TINY, "--aspect-ratio=32", "--num-iterations=1", "--eval-every=-1", "--threads=1")
        model = randomize(nanochat.weights("d2", 1))
    else:
        model = gguf_model(tmp_path / family, family)
    plain = export(nanochat, model, tmp_path / "plain")
    assert "--calibrate" in nanochat.log
    calibrated = export(nanochat, model, tmp_path / "calibrated", "--calibrate", text, *FEW)
    assert error_against(nanochat, model, calibrated) < 0.6 * error_against(nanochat, model, plain)
    assert {name: len(data) for name, data in contents(calibrated).items()} == {
        name: len(data) for name, data in contents(plain).items()
    }


def unpack(words):
    """A 4-bit matrix [out, in] from its words [out / 16, in / 64, 9, 16]; see src/graph/packed.h."""
    by_row = np.ascontiguousarray(words.transpose(0, 3, 1, 2)).reshape(-1, words.shape[1], 9)
    scales = (by_row[:, :, :1].copy().view(np.uint16).astype(np.uint32) << 16).view(np.float32)  # [out, spans, 2]
    halves = by_row[:, :, 1:].copy().view(np.uint8)  # [out, spans, 32]
    codes = np.stack([halves & 15, halves >> 4], axis=2).astype(np.float32)  # [out, spans, 2, 32]
    return (scales[..., None] * (codes - 8)).reshape(len(by_row), -1)


def test_gguf_gets_the_same_weights_and_threads_change_none(nanochat, text, tmp_path):
    model = gguf_model(tmp_path / "llama", "llama")
    ours = export(nanochat, model, tmp_path / "ours", "--calibrate", text, *FEW)
    theirs = export(nanochat, model, tmp_path / "m.gguf", "--format=gguf", "--calibrate", text, *FEW, "--threads=3")
    tensors = {tensor.name: dequantize(tensor.data, tensor.tensor_type) for tensor in GGUFReader(theirs).tensors}
    with safe_open(ours / "model.safetensors", "numpy") as file:
        down = unpack(file.get_tensor("model.layers.1.mlp.down_proj.weight.packed"))
        keys = unpack(file.get_tensor("model.layers.1.self_attn.k_proj.weight.packed"))
    assert np.array_equal(tensors["blk.1.ffn_down.weight"], down)
    size = json.loads((ours / "meta.json").read_text())["model_config"]["head_dim"]
    paired = keys.reshape(-1, 2, size // 2, keys.shape[1]).swapaxes(1, 2).reshape(keys.shape)
    assert np.array_equal(tensors["blk.1.attn_k.weight"], paired)


def test_conversations_will_do_and_mistakes_are_named_early(nanochat, text, tmp_path):
    model = gguf_model(tmp_path / "llama", "llama")
    table = tmp_path / "table.csv"
    table.write_text("Ticket,Reply\n" + "".join(f"{line},{line[::-1]}\n" for line in sentences(0, 30)))
    export(nanochat, model, tmp_path / "out", "--calibrate", table)
    assert "That is few" in nanochat.log

    call = ["export", "--model", model, "-o", tmp_path / "other"]
    nanochat.refuses(*call, "--quant=int8", "--calibrate", text, saying=["only for --quant int4"], status=2)
    nanochat.refuses(*call, "--quant=int4", "--calibrate-tokens=99", saying=["only for --calibrate"], status=2)
    nanochat.refuses(*call, "--quant=int4", "--calibrate=absent.txt", saying=["absent.txt"])
    nanochat.refuses(*call, "--quant=int4", "--calibrate", text, "-o", tmp_path / "out", saying=["--overwrite"])
    assert "Calibrat" not in nanochat.log
    text.write_text("Too short.")
    nanochat.refuses(*call, "--quant=int4", "--calibrate", text, saying=["needs at least", text])
