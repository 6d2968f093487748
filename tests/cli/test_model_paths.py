"""What --model makes of a path: every export that we can read opens by its --output, with its own tokenizer."""

import shutil

import pytest
from conftest import TESTS
from gguf_models import gguf_model

SCORE = ["score", "--prompt=The cat sat"]
LLAMA = TESTS / "stored/runs-v1/llama"


@pytest.mark.parametrize(
    "source, flags",
    [("start", ""), ("start", "--source=rl"), ("llama", ""), ("llama", "--quant=int8")],
)
def test_an_export_opens_by_its_output(nanochat, tmp_path, source, flags):
    model = nanochat.start if source == "start" else LLAMA
    rounding = [flags] if "quant" in flags else []
    expected = nanochat.json(*SCORE, "--model", model, *rounding)
    nanochat.run("export", "--model", model, *flags.split(), "-o", tmp_path / "m")
    shutil.rmtree(nanochat.home)
    assert nanochat.json(*SCORE, "--model", tmp_path / "m") == expected


def test_a_folder_of_several_models_is_no_guessing_game(nanochat, tmp_path):
    for tag in "ab":
        nanochat.run("export", "--model", nanochat.start, "--model-tag", tag, "--overwrite", "-o", tmp_path / "m")
        assert "no effect" not in nanochat.log
    nanochat.refuses(*SCORE, "--model", tmp_path / "m", saying=["2 models", "base_checkpoints/a", "base_checkpoints/b"])


def test_gguf_is_refused_by_name(nanochat, tmp_path):
    """Even beside a model that we could open in its place."""
    model = tmp_path / "model"
    gguf_model(model, "llama3")
    nanochat.run("export", "--model", model, "--format=gguf", "-o", model / "m")
    nanochat.refuses(*SCORE, "--model", model / "m", saying=["is a GGUF file", "made from"])
    (tmp_path / "alone").mkdir()
    shutil.move(model / "m", tmp_path / "alone/m.gguf")
    nanochat.refuses(*SCORE, "--model", tmp_path / "alone", saying=["m.gguf is a GGUF file"])


def test_a_tokenizer_folder_beside_the_weights_comes_before_the_base_directorys(nanochat, tmp_path):
    expected = nanochat.json(*SCORE)
    model = shutil.copytree(nanochat.start, tmp_path / "downloads/model")
    assert nanochat.json(*SCORE, "--model", model) == expected and "brings no tokenizer" in nanochat.log

    shutil.move(nanochat.home / "tokenizer", model)
    size = nanochat.json("tok-eval", "--tokenizer", model / "tokenizer", "--compare=none")["tokenizers"][0][
        "vocab_size"
    ]
    nanochat.run("tok-train", "--data", TESTS.parent / "LICENSE", "--vocab-size", size, "--threads=1")
    assert nanochat.json(*SCORE)["ids"] != expected["ids"]
    for path in [model, model / "model_000000.pt"]:
        assert nanochat.json(*SCORE, "--model", path) == expected and nanochat.log == ""
