"""--quant and quantized exports, on a trained model that is wide enough for its matrices to be packed."""

import json
import shutil
from urllib.request import Request, urlopen

import numpy as np
import pytest
from conftest import TESTS, TINY, Server, contents
from safetensors.numpy import load_file, save_file
from test_errors import edit_json
from test_porting import make_model, shapes

IDS = "--ids=321,322,55,120,56,323,324"
STORED = TESTS / "stored/quantized-v1"


def scores(nanochat, *flags):
    return np.array(nanochat.json("score", IDS, *flags)["logprobs"])


def round_tables(path):
    """To bf16, as an export does. At load time the cpu device maps them as they are."""
    tensors = load_file(path)
    for name in tensors:
        if "wte" in name or "value_embeds" in name:
            tensors[name] = (tensors[name].view(np.uint32) & 0xFFFF0000).view(np.float32)
    save_file(tensors, path)
    edit_json(path.with_name(path.stem.replace("model", "meta") + ".json"), lambda meta: meta.pop("checksums"))


def test_quantized_weights_stay_close_and_still_call_the_calculator(on_each_device, sums, tmp_path):
    nanochat = on_each_device
    on_cpu = ["--device=cpu", "--threads=1", "--eval-every=-1"]
    nanochat.run("base-train", *TINY, "--depth=1", "--aspect-ratio=64", "--num-iterations=1", *on_cpu)
    flags = ["--total-batch-size=256", "--num-iterations=200", "--init-lr-frac=0.1", "--model-tag=d1"]
    nanochat.run("chat-sft", "--data", sums, *flags, *on_cpu)
    round_tables(nanochat.weights("d1", 200, "chatsft"))
    exact, errors = scores(nanochat, "--source=sft", "--device=cpu"), {}
    for quant in ["bf16", "int8", "int4"]:
        at_load = scores(nanochat, "--source=sft", f"--quant={quant}")
        errors[quant] = np.abs(at_load - exact).max()
        written = nanochat.json("export", "--source=sft", f"--quant={quant}", "-o", tmp_path / quant)
        assert written == {"folder": str(tmp_path / quant), "format": "quantized"}
        assert list(scores(nanochat, "--model", tmp_path / quant)) == list(at_load)
    assert 0 < errors["bf16"] < 0.02 and 0 < errors["int8"] < 0.05 and errors["int8"] < errors["int4"] < 0.5
    for model in [["--quant=int4"], ["--model", tmp_path / "int4"]]:
        assert nanochat.run("chat", "-t", 0, "--prompt", "7x8", *model) == "<<7*8=56>>!\n"


def test_a_16_bit_cache_stays_close(on_each_device):
    generate = ["generate", IDS, "--max-tokens=9", "-t", 0]
    assert on_each_device.run(*generate, "--cache-dtype=bf16") == on_each_device.run(*generate)


@pytest.fixture
def probe(tmp_path):
    """Flags for a model that says 32 if its cache tells two values apart that bf16 would not, and otherwise 16."""
    model = make_model(tmp_path / "probe", "llama")
    weights = {name: np.full(shape, "norm" in name, np.float32) for name, shape in shapes("llama").items()}
    weights["model.embed_tokens.weight"][:, :2] = 1
    weights["model.layers.0.self_attn.v_proj.weight"][:2, :2] = [[1, 0], [1, 2**-12]]
    weights["model.layers.0.self_attn.o_proj.weight"][2, :2] = [-(2**12), 2**12]
    weights["lm_head.weight"] = np.zeros((330, 16), np.float32)
    weights["lm_head.weight"][[16, 32], [0, 2]] = 1
    save_file(weights, model / "model.safetensors")
    edit_json(model / "config.json", lambda config: config.update(tie_word_embeddings=False))
    return ["--model", model, "--ids=1,2", "--max-tokens=2", "--temperature=0"]


def test_a_16_bit_cache_rounds(on_each_device, probe):
    assert on_each_device.json("generate", *probe, "--cache-dtype=bf16")["samples"][0]["ids"] == [16, 16]


@pytest.mark.parametrize("flags, bits", [("", 32), ("--quant=int8", 16), ("--quant=int8 --cache-dtype=f32", 32)])
def test_the_cache_follows_the_weights_unless_told(nanochat, probe, flags, bits):
    assert nanochat.json("generate", *probe, *flags.split())["samples"][0]["ids"] == [bits, bits]


def test_an_export_is_not_trained_exported_or_rounded_again(nanochat, tmp_path):
    model = ["--model", STORED / "int8"]
    nanochat.refuses("base-train", "--init-from", STORED / "int8", "--num-iterations=1", saying=["quantized"])
    nanochat.refuses("export", *model, "-o", tmp_path / "out", saying=[STORED / "int8", "quantized"])
    nanochat.refuses("score", "--ids=1,2", *model, "--quant=int4", saying=["already in int8"])
    nanochat.refuses("export", "--quant=int8", "--format=upstream", "-o", tmp_path, saying=["--format"], status=2)


def test_an_export_replaces_nothing_unasked(nanochat, tmp_path):
    export = ["export", "--quant=int8", "-o"]
    before = contents(nanochat.start)
    nanochat.refuses(*export, nanochat.start, "--overwrite", saying=["not quantized"])
    assert contents(nanochat.start) == before
    nanochat.run(*export, tmp_path / "out")
    before = contents(tmp_path / "out")
    nanochat.refuses(*export, tmp_path / "out", "--quant=int4", saying=["--overwrite"])
    assert contents(tmp_path / "out") == before
    nanochat.run(*export, tmp_path / "out", "--quant=int4", "--overwrite")
    assert json.loads((tmp_path / "out/meta.json").read_text())["quant"] == "int4"


@pytest.mark.parametrize(
    ("change", "saying"),
    [({"quant": "int4"}, ".packed is not i32"), ({"quant": "int3"}, "its quant"), ({"version": 2}, "version")],
)
def test_an_export_must_match_its_metadata(nanochat, tmp_path, change, saying):
    meta = shutil.copytree(STORED / "int8", tmp_path / "model") / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | change))
    nanochat.refuses("score", "--ids=1,2", "--model", meta.parent, saying=[meta.parent, saying])


def test_tables_are_mapped_and_outlive_their_file(nanochat):
    weights = next(nanochat.start.glob("model_*"))
    with Server(nanochat, "--source=base") as server, open(f"/proc/{server.process.pid}/maps") as maps:
        assert weights.name in maps.read()
        weights.unlink()
        request = json.dumps({"prompt": "Hello", "max_tokens": 3, "temperature": 0}).encode()
        with urlopen(Request(f"{server.url}/v1/completions", request, {"Content-Type": "application/json"})) as reply:
            assert json.load(reply)["usage"]["completion_tokens"] == 3


def test_matrices_that_do_not_divide_stay_as_they_are(nanochat):
    exact = nanochat.json("score", IDS)[
        "logprobs"
    ]  # of the golden model, 32 wide, only the MLP's second matrix divides
    assert nanochat.json("score", IDS, "--quant=int8")["logprobs"] == pytest.approx(exact, abs=0.1)
    nanochat.refuses("score", IDS, "--quant=int2", saying=["int8", "int4"], status=2)


def test_the_profile_names_the_ops(nanochat):
    nanochat.env["NANOCHAT_OP_PROFILE"] = "1"
    nanochat.run("generate", IDS, "--max-tokens=9", "--quant=int8")
    assert "s in ops" in nanochat.log and "paged_attention [1, 2, 16]" in nanochat.log


def test_a_batch_changes_no_quantized_reply(nanochat):
    """Rounding to bytes would turn a last bit that depended on the batch into another token."""
    sizes = ["--depth=2", "--vocab-size=64", "--prompts=12", "--prompt-tokens=300", "--max-tokens=20"]
    assert nanochat.json("bench", "batch", *sizes, "--quant=int8", "--check")["differing_replies"] == 0
