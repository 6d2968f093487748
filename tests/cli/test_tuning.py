"""The settings that chat-sft and chat-dpo choose or refuse, and their runs across a kill or a change of flags."""

import json
import random
import re
import shutil
import time
from pathlib import Path

import pytest
from conftest import TESTS, Nanochat
from seeded_models import seeded_model
from test_data import jsonl
from test_metrics import curve
from test_runs import await_save

RUNS = TESTS / "stored/runs-v1"


@pytest.fixture
def start(nanochat, tmp_path):
    """The flags for a model that others trained."""
    model = seeded_model(tmp_path / "model", "llama")
    return ["--init-from", model, "--tokenizer", nanochat.home / "tokenizer", "--threads=1"]


def write_examples(path, count, reply=lambda i: f"{i % 7}"):
    """They serve as conversations and as pairs."""
    path.write_bytes(jsonl({"prompt": f"{i}", "chosen": reply(i), "rejected": "no"} for i in range(count)))
    return ["--data", path]


def recipe_of(result):
    meta = Path(result["checkpoint"].replace("model_0", "meta_0")).with_suffix(".json")
    return json.loads(meta.read_text())["recipe"]


def test_the_defaults_suit_a_few_hundred_examples(nanochat, start, tmp_path):
    flags = ["chat-sft", *start, *write_examples(tmp_path / "a.jsonl", 300)]
    result = nanochat.json(*flags)
    assert "285 conversations to train on, and 15 to validate on" in nanochat.log
    assert len(result["step_losses"]) == 2 * 36
    assert {"optimizer": "adamw", "batch_size": 8, "warmdown_ratio": 1}.items() <= recipe_of(result).items()
    validations = curve(nanochat.home / "metrics/default/sft-llama-2", "val/loss")
    assert 4 <= len(validations) <= 10 and validations[-1][1] < validations[0][1] and "Warning" not in nanochat.log
    assert "sample: " in nanochat.log

    # The line of settings, pasted into the command, is the same run.
    settings = re.search("^Settings: (.*)", nanochat.log, re.MULTILINE)[1].split()
    assert nanochat.json(*flags, *settings)["resumed_from_step"] == 72


@pytest.mark.parametrize(
    "count, flags, steps",
    [
        (20, "", 30),  # ten epochs at most
        (20, "--num-epochs=1.5 --batch-size=6", 6),  # an epoch's last batch is short
        (3, "--num-epochs=2", 2),
        (20, "--num-iterations=5 --batch-size=8", 5),
    ],
)
def test_the_number_of_steps(nanochat, start, tmp_path, count, flags, steps):
    data = write_examples(tmp_path / "a.jsonl", count)
    assert len(nanochat.json("chat-sft", *start, *data, *flags.split(), "--eval-every=-1")["step_losses"]) == steps


def test_each_epoch_has_every_example_once_in_an_order_of_its_own(nanochat, start, tmp_path):
    flags = [*write_examples(tmp_path / "a.jsonl", 9), "--lr=0", "--batch-size=1", "--num-epochs=2", "--eval-every=-1"]
    losses = nanochat.json("chat-sft", *start, *flags)["step_losses"]
    assert len(set(losses)) == 9 and sorted(losses[:9]) == sorted(losses[9:]) and losses[:9] != losses[9:]


def test_our_own_model_keeps_muon_with_a_batch_that_suits_the_data(nanochat, tmp_path):
    flags = ["chat-sft", *write_examples(tmp_path / "a.jsonl", 40), "--num-iterations=1", "--threads=1", "--overwrite"]
    assert {"optimizer": "muon", "batch_size": 8}.items() <= recipe_of(nanochat.json(*flags)).items()
    recipe = recipe_of(nanochat.json(*flags, "--optimizer=muon", "--lr=0.001"))
    assert recipe["matrix_lr"] * recipe["init_lr_frac"] == pytest.approx(0.001)


def test_a_rising_validation_loss_is_pointed_out(nanochat, start, tmp_path):
    draw = random.Random(0)
    data = write_examples(tmp_path / "a.jsonl", 60, reply=lambda _: f"{draw.getrandbits(20)}")
    nanochat.run("chat-sft", *start, *data, "--lr=0.01", "--num-epochs=20")
    assert nanochat.log.count("the validation loss has risen") == 1 and "fewer --num-epochs" in nanochat.log


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--num-iterations=0", "--num-iterations"),
        ("--num-epochs=0", "--num-epochs"),
        ("--num-epochs=1 --num-iterations=1", "either"),
        ("--batch-size=2 --total-batch-size=256", "either"),
        ("--lr=0.1 --matrix-lr=0.1", "--matrix-lr"),
        ("--optimizer=adamw --scalar-lr=0.1", "--scalar-lr"),
        ("--optimizer=muon --max-grad-norm=1", "--max-grad-norm"),
        ("--lora-rank=2 --embedding-lr=0.1", "--embedding-lr"),
        ("--lora-alpha=2", "--lora-rank"),
    ],
)
def test_flags_that_contradict_each_other_or_do_nothing(nanochat, start, tmp_path, flags, words):
    data = write_examples(tmp_path / "a.jsonl", 3)
    nanochat.refuses("chat-sft", *start, *data, *flags.split(), saying=[words], status=2)


@pytest.mark.parametrize("change", ["--eval-tokens=64", "--eval-every=-1"])
def test_other_validation_flags_keep_the_split_and_the_place(nanochat, start, tmp_path, change):
    flags = ["chat-sft", *start, *write_examples(tmp_path / "a.jsonl", 200), "--num-iterations=6", "--eval-tokens=16"]
    whole = nanochat.json(*flags, "--save-every=3")["step_losses"]
    assert nanochat.json(*flags, change)["resumed_from_step"] == 6
    assert nanochat.json(*flags, change, "--resume-from-step=3")["step_losses"] == whole[3:]


def test_so_does_a_run_of_the_first_release(tmp_path):
    nanochat = Nanochat(shutil.copytree(RUNS, tmp_path / "home"))
    expected = json.loads((RUNS / "expected.json").read_text())["chatsft_checkpoints/llama-1"]
    result = nanochat.json(*expected["command"].split(), "--eval-tokens=1", "--resume-from-step=6", cwd=RUNS)
    assert result["step_losses"] == pytest.approx(expected["step_losses"], abs=1e-4)


@pytest.mark.parametrize("method", ["--lora-rank=0", "--lora-rank=2"])
@pytest.mark.parametrize("stage", ["sft", "dpo"])
def test_kills_change_nothing(nanochat, start, tmp_path, stage, method):
    """They fall in the first epoch and after it."""
    steps, draw = 24, random.Random(0)
    flags = [f"chat-{stage}", *start, *write_examples(tmp_path / "a.jsonl", 30), method, "--batch-size=3"]
    flags += [f"--num-iterations={steps}", "--eval-every=7"]
    whole = nanochat.json(*flags, "--model-tag=whole")
    flags += ["--save-every=1", "--keep-checkpoints=2", "--model-tag=killed"]
    for target in [1, 4, 9, 15]:
        with nanochat.spawn(*flags) as process:
            await_save(process, nanochat.home / f"chat{stage}_checkpoints/killed", target)
            time.sleep(draw.uniform(0, 0.005))
            process.kill()
    killed = nanochat.json(*flags)
    assert killed["resumed_from_step"] > 0 and killed["scores"] == whole["scores"]
    assert Path(killed["checkpoint"]).read_bytes() == Path(whole["checkpoint"]).read_bytes()
    curves = [curve(nanochat.home / f"metrics/default/{stage}-{tag}", "train/loss") for tag in ["whole", "killed"]]
    assert curves[0] == curves[1]
