"""The cells of runs/free_tpu.ipynb, run in order as a notebook's kernel would, in miniature."""

import json
import os
import shutil
import sys
import tempfile
from types import SimpleNamespace

import pytest
from conftest import TESTS
from test_packages import make_tarball, only_plain_builds, unpack_tarball

NOTEBOOK = json.loads((TESTS.parent / "runs/free_tpu.ipynb").read_text())
SETTINGS, HELPERS, SET_UP, CHECK, TRAIN, TALK, SAVE = (
    "".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"
)
SMALL = {"DEVICE": "cpu", "QUICK_CHECK": True, "TOKENIZER": "--vocab-size 400"}


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Runs the first two cells, changes settings as a user would, and runs the cells given."""
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TIME_LIMIT", "20000")

    def run(*cells, **settings):
        names = {}
        exec(SETTINGS + "\n" + HELPERS, names)
        names |= {"KAGGLE_INPUT": tmp_path / "input"} | SMALL | settings
        for cell in cells:
            exec(cell, names)
        return names

    return run


@only_plain_builds
def test_on_colab_from_an_upload_to_a_download(kernel, nanochat, tmp_path, monkeypatch, capsys):
    def upload():
        tarball = make_tarball(os.getcwd())
        return {tarball.name: tarball.read_bytes()}

    downloads = []
    files = SimpleNamespace(upload=upload, download=downloads.append)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files))
    text = shutil.copy(TESTS.parent / "docs/architecture.md", tmp_path / 'my "own" $text.txt')
    question, answer = '-What\'s "$HOME"?', "Where the heart is."
    conversations = tmp_path / "it's a `chat`.jsonl"
    conversations.write_text((json.dumps({"prompt": question, "response": answer}) + "\n") * 200)
    pretraining = "--depth 2 --aspect-ratio 16 --head-dim 16 --max-seq-len 64 --total-batch-size 512 --num-iterations 9"
    mine = {"TEXT": str(text), "CONVERSATIONS": str(conversations), "QUESTION": question}
    kernel(SET_UP, CHECK, TRAIN, TALK, SAVE, **mine, PRETRAINING=pretraining, FINE_TUNING="--num-iterations 100")

    shown = capsys.readouterr().out
    assert "9 of 9 parts passed" in shown and f"\n{answer}\n" in shown
    shutil.unpack_archive(*downloads, tmp_path / "laptop")
    (model,) = (tmp_path / "laptop").iterdir()
    assert nanochat.run("chat", "--model", model, "--temperature=0", f"--prompt={question}") == answer + "\n"


@only_plain_builds
def test_a_dataset_on_kaggle_and_the_default_sizes_on_8_xla_devices(kernel, tmp_path, capsys):
    """Kaggle unpacks the tarball, and keeps neither links nor modes. Only the depth and the steps are cut here."""
    (tmp_path / "input").mkdir()
    for path in unpack_tarball(tmp_path / "input").rglob("*"):
        if path.is_symlink():
            path.unlink()
        elif path.is_file():
            path.chmod(0o444)
    defaults = {}
    exec(SETTINGS, defaults)
    pretraining = defaults["PRETRAINING"] + " --depth 1 --num-iterations 2"
    sizes = {"NUM_DEVICES": 8, "PRETRAINING": pretraining, "FINE_TUNING": "--num-iterations 2"}
    kernel(SET_UP, TRAIN, SAVE, DEVICE="xla-cpu", ON_KAGGLE=True, KAGGLE_OUTPUT=tmp_path / "working", **sizes)
    assert len(list(tmp_path.glob("working/nanochat-model-*.tar.gz"))) == 1
    assert capsys.readouterr().out.count("on xla-cpu (8 x cpu)") == 2


def test_what_is_missing_is_named(kernel, tmp_path):
    with pytest.raises(RuntimeError, match="Upload one archive"):
        kernel(SET_UP)
    with pytest.raises(FileNotFoundError, match="SOURCE names .*nowhere"):
        kernel(SET_UP, SOURCE="nowhere")
    with pytest.raises(RuntimeError, match="should hold one copy of nanochat.c, and holds 0"):
        kernel(SET_UP, SOURCE=str(tmp_path / "content"))
