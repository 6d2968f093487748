"""A damaged save is never used: the one before it is, and the user is told."""

import json

import pytest
from conftest import TINY

TRAIN = ["base-train", *TINY, "--eval-every=-1", "--core-metric-every=-1", "--model-tag=run", "--threads=1"]
TRAIN += ["--num-iterations=6", "--save-every=2"]
SCORE = ["score", "--ids=1,2,3", "--model-tag=run"]


def cut(path):
    path.write_bytes(path.read_bytes()[:1000])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1000] ^= 1
    path.write_bytes(data)


def forget_checksums(folder):
    for path in folder.glob("meta_*.json"):
        meta = json.loads(path.read_text())
        del meta["checksums"]
        path.write_text(json.dumps(meta))


@pytest.fixture
def run(nanochat):
    """A run that was stopped after step 4, and the weights that it would have ended with."""
    nanochat.run(*TRAIN)
    folder = nanochat.home / "base_checkpoints/run"
    final = nanochat.weights("run", 6).read_bytes()
    for path in folder.glob("*_000006.*"):
        path.unlink()
    return folder, final


@pytest.mark.parametrize(
    "name, damage",
    [
        ("optim_000004.safetensors", cut),
        ("optim_000004.safetensors", flip_a_bit),
        ("optim_000004.safetensors", lambda path: path.unlink()),
        ("model_000004.safetensors", flip_a_bit),
        ("model_000004.safetensors", lambda path: path.write_bytes(b"")),
        ("meta_000004.json", lambda path: path.write_bytes(bytes(300))),
    ],
)
def test_a_run_resumes_from_the_save_before(nanochat, run, name, damage):
    folder, final = run
    damage(folder / name)
    assert nanochat.json(*TRAIN)["resumed_from_step"] == 2
    assert name in nanochat.log and "Going back to step 2" in nanochat.log
    assert nanochat.weights("run", 6).read_bytes() == final
    nanochat.run(*SCORE, "--step=4")


def test_a_model_gives_way_unless_its_step_was_named(nanochat, run):
    folder, _ = run
    flip_a_bit(folder / "optim_000004.safetensors")  # which only training reads
    nanochat.run(*SCORE)
    assert "damaged" not in nanochat.log
    nanochat.refuses(*TRAIN, "--resume-from-step=4", saying=["optim_000004", "damaged"])

    flip_a_bit(folder / "model_000004.safetensors")
    earlier = nanochat.json(*SCORE, "--step=2")
    assert nanochat.json(*SCORE) == earlier and "Going back to step 2" in nanochat.log
    nanochat.refuses(*SCORE, "--step=4", saying=["model_000004", "damaged"])
    nanochat.refuses("score", "--ids=1,2", "--model", nanochat.weights("run", 4), saying=["damaged"])

    flip_a_bit(folder / "model_000002.safetensors")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    nanochat.refuses(*TRAIN, saying=["model_000004", "damaged"])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_without_checksums_only_the_structure_is_checked(nanochat, run):
    folder, _ = run
    forget_checksums(folder)
    flip_a_bit(folder / "model_000004.safetensors")
    nanochat.run(*SCORE, "--step=4")
    cut(folder / "optim_000004.safetensors")
    assert nanochat.json(*TRAIN)["resumed_from_step"] == 2


def test_a_finished_run_needs_no_optimizer(nanochat):
    nanochat.run(*TRAIN)
    nanochat.weights("run", 6).with_name("optim_000006.safetensors").unlink()
    nanochat.run(*TRAIN)
    assert "already finished" in nanochat.log


def test_fine_tuning_does_not_start_from_a_damaged_optimizer(nanochat, run, sums):
    folder, _ = run
    flip_a_bit(folder / "optim_000004.safetensors")
    tune = ["chat-sft", "--model-tag=run", "--data", sums, "--num-iterations=1", "--optimizer=muon"]
    nanochat.refuses(*tune, "--load-optimizer=1", saying=["optim_000004", "damaged", "--load-optimizer 0"])
    assert not (nanochat.home / "chatsft_checkpoints/run/meta_000001.json").exists()
    nanochat.run(*tune, "--load-optimizer=0")


def test_other_options_from_an_earlier_step_replace_only_the_later_saves(nanochat, run):
    folder, _ = run
    flags = [*TRAIN, "--num-iterations=3", "--resume-from-step=2"]
    nanochat.refuses(*flags, saying=["num_iterations differs", "--overwrite", "after step 2"])
    nanochat.run(*flags, "--overwrite")
    assert sorted(path.stem for path in folder.glob("model_*")) == ["model_000002", "model_000003"]
