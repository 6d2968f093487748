"""Saving, stopping and resuming."""

import json
import random
import re
import resource
import signal
import time

import pytest
from conftest import TINY, contents
from test_metrics import curve
from test_rl import SMALL, make_guesser

TRAIN = ["base-train", *TINY, "--eval-tokens=256"]


def test_resuming_from_a_step_gives_the_same_weights(on_each_device):
    nanochat, flags = on_each_device, [*TRAIN, "--num-iterations=20", "--save-every=10"]
    whole = nanochat.json(*flags)
    expected = nanochat.weights("d2", 20).read_bytes()
    (nanochat.home / "base_checkpoints/d2/meta_000020.json").unlink()  # as if killed during that save
    resumed = nanochat.json(*flags)
    assert (whole["resumed_from_step"], resumed["resumed_from_step"]) == (0, 10)
    assert resumed["step_losses"] == whole["step_losses"][10:]
    assert nanochat.weights("d2", 20).read_bytes() == expected


@pytest.fixture(params=["base", "chatsft", "chatrl"])
def stage(request, nanochat):
    """The name of a stage's folder, and a command that trains in it."""
    if request.param == "base":
        return request.param, [*TRAIN, "--total-batch-size=32", "--eval-tokens=32", "--threads=1"]
    problems = make_guesser(nanochat, steps=30 if request.param == "chatrl" else 1)
    start = ["--model", nanochat.home / "chatsft_checkpoints/d2", "--max-seq-len=7", "--threads=1"]
    if request.param == "chatsft":
        return request.param, ["chat-sft", "--data", nanochat.home / "guesses.jsonl", *start, "--total-batch-size=21"]
    return request.param, ["chat-rl", "--data", problems, *start, *SMALL, "--examples-per-step=1"]


def await_save(process, folder, step):
    while process.poll() is None and max((int(path.stem[5:]) for path in folder.glob("meta_*")), default=0) < step:
        time.sleep(0.002)


def test_sigterm_saves_and_the_same_command_carries_on(nanochat, stage):
    stage, flags, step = stage[0], [*stage[1], "--num-iterations=1000000"], 0
    for _ in range(2):
        with nanochat.spawn(*flags, "--model-tag=stopped") as process:
            next(line for line in process.stderr if line.startswith(f"step {step + 1}/".encode()))
            process.send_signal(signal.SIGTERM)
            step = int(re.search(rb"stopped at step (\d+), which is saved", process.stderr.read())[1])
        assert process.returncode == 1
    whole = nanochat.weights("whole", step, stage)
    with nanochat.spawn(*flags, "--model-tag=whole", f"--save-every={step}") as process:
        await_save(process, whole.parent, step)
        process.kill()
    assert nanochat.weights("stopped", step, stage).read_bytes() == whole.read_bytes()


def test_twenty_kills_change_nothing(nanochat, stage):
    """Steps take about as long as saves, so the kills fall in both, and some while the program starts."""
    steps, draw = 40, random.Random(0)
    stage, flags = stage[0], [*stage[1], f"--num-iterations={steps}", "--eval-every=15"]
    nanochat.run(*flags, "--model-tag=whole")
    flags += ["--save-every=1", "--keep-checkpoints=2"]
    kills = 0
    while kills < 20:  # on a busy machine a run may finish first
        tag = f"after{kills}-{draw.getrandbits(32)}"
        folder = nanochat.weights(tag, 0, stage).parent
        for target in sorted(draw.choices(range(1, steps - 10), k=20 - kills)):
            with nanochat.spawn(*flags, "--model-tag", tag) as process:
                await_save(process, folder, target)
                time.sleep(draw.uniform(0, 0.01))
                process.kill()
                assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            kills += process.returncode != 0
        assert nanochat.json(*flags, "--model-tag", tag)["resumed_from_step"] > 0
        assert nanochat.weights(tag, steps, stage).read_bytes() == nanochat.weights("whole", steps, stage).read_bytes()
        ours, whole = (
            nanochat.home / f"metrics/default/{stage.removeprefix('chat')}-{name}" for name in [tag, "whole"]
        )
        for name in ["train/loss", "pass@1" if stage == "chatrl" else "val/bpb"]:
            assert curve(ours, name) == curve(whole, name) != []
        assert not list(folder.glob("*.partial")) and len(list(folder.glob("*_0000[0-2]?.*"))) == 0


def test_an_evaluation_that_a_signal_cut_short_is_made_up(nanochat):
    flags = [*TRAIN, "--num-iterations=2"]
    expected = nanochat.json(*flags)["val_bpb"]
    path = nanochat.home / "base_checkpoints/d2/meta_000002.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"val_bpb": None, "evaluation_pending": True}))
    assert nanochat.json(*flags)["val_bpb"] == expected and "already finished" not in nanochat.log
    assert nanochat.json(*flags)["val_bpb"] == expected and "already finished" in nanochat.log


def test_a_finished_run_is_never_replaced_unasked(nanochat):
    folder = nanochat.home / "base_checkpoints/d2"
    first = nanochat.json(*TRAIN, "--num-iterations=3")
    saved = contents(folder)
    again = nanochat.json(*TRAIN, "--num-iterations=3")
    assert (again["step_losses"], again["resumed_from_step"], again["val_bpb"]) == ([], 3, first["val_bpb"])
    nanochat.refuses(*TRAIN, "--num-iterations=2", saying=[folder, "num_iterations", "--overwrite"])
    nanochat.refuses(*TRAIN, "--model-tag=start", "--overwrite", saying=["upstream's checkpoints"])
    assert contents(folder) == saved
    assert nanochat.json(*TRAIN, "--num-iterations=5", "--resume-from-step=3")["resumed_from_step"] == 3
    nanochat.run(*TRAIN, "--num-iterations=2", "--overwrite")
    assert [path.name for path in folder.glob("model_*")] == ["model_000002.safetensors"]


@pytest.mark.parametrize("saves, step", [([], 2), (["--save-every=1"], 1)], ids=["last", "background"])
def test_a_failed_save_loses_nothing(nanochat, saves, step):
    nanochat.run(*TRAIN, "--num-iterations=2")
    saved = contents(nanochat.home / "base_checkpoints/d2")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    flags = [*TRAIN, "--num-iterations=2", "--overwrite", "--seed=1", *saves]
    nanochat.refuses(*flags, preexec_fn=little_room, saying=["cannot write", f"optim_00000{step}"])
    assert contents(nanochat.home / "base_checkpoints/d2") == saved


@pytest.mark.parametrize("saves", [[], ["--save-every=1"]])
def test_a_run_that_diverges_replaces_nothing(nanochat, saves):
    nanochat.run(*TRAIN, "--num-iterations=2")
    saved = contents(nanochat.home / "base_checkpoints/d2")
    flags = ["--num-iterations=9", "--resume-from-step=2", "--scalar-lr=1e30", "--matrix-lr=1e30", *saves]
    nanochat.refuses(*TRAIN, *flags, saying=["saved"])
    assert "NaN" in nanochat.log or "no longer finite" in nanochat.log
    assert saved.items() <= contents(nanochat.home / "base_checkpoints/d2").items()


def test_two_runs_cannot_share_a_tag(nanochat):
    with nanochat.spawn(*TRAIN, "--num-iterations=1000000") as first:
        first.stderr.readline()
        try:
            nanochat.refuses(*TRAIN, "--num-iterations=1", saying=["another run"])
        finally:
            first.kill()


def test_old_saves_are_pruned(nanochat):
    (nanochat.home / "base_checkpoints/d2").mkdir()
    (nanochat.home / "base_checkpoints/d2/optim_000000.safetensors").write_text("left by a kill")
    nanochat.run(*TRAIN, "--num-iterations=5", "--save-every=1", "--keep-checkpoints=2")
    names = sorted(path.name for path in (nanochat.home / "base_checkpoints/d2").glob("*_0*"))
    assert [name.split(".")[0] for name in names] == [f"{p}_00000{s}" for p in ["meta", "model", "optim"] for s in "45"]


def test_the_newest_step_is_found_by_number(nanochat):
    (nanochat.start / "meta_999999.json").write_text("damaged")
    (nanochat.start / "model_999999.pt").write_text("damaged")
    (nanochat.start / "meta_000000.json").rename(nanochat.start / "meta_1000000.json")
    (nanochat.start / "model_000000.pt").rename(nanochat.start / "model_1000000.pt")
    assert len(nanochat.json("score", "--ids=1,2")["logprobs"]) == 1


def test_a_checkpoint_stands_alone(nanochat, tmp_path):
    nanochat.run(*TRAIN, "--num-iterations=2", "--n-kv-head=1", "--sample-every=2")
    assert "sample: The capital of Japan is" in nanochat.log
    expected = nanochat.json("score", "--prompt=The cat")
    moved = (nanochat.home / "base_checkpoints/d2").rename(tmp_path / "moved")
    nanochat.env["NANOCHAT_BASE_DIR"] = str(tmp_path / "nowhere")
    assert nanochat.json("score", "--prompt=The cat", "--model", moved) == expected
    meta = json.loads((moved / "meta_000002.json").read_text())
    assert meta["version"] == 1
    assert {"n_kv_head": 1, "rope_base": 1e5, "logit_cap": 15, "qk_gain": 1.2}.items() <= meta["model_config"].items()


def test_progress_is_plain_lines_in_a_pipe(nanochat):
    nanochat.run(*TRAIN, "--num-iterations=3")
    assert "\r" not in nanochat.log and "\033" not in nanochat.log
    first = next(line for line in nanochat.log.splitlines() if line.startswith("step 1/3"))
    assert "| loss 5." in first and "tokens/s" in first and first.endswith("left")


def test_the_benchmarks_report_their_figures(nanochat):
    assert nanochat.json("bench", "train", *TINY, "--vocab-size=100")["tokens_per_second"] > 0
    assert nanochat.json("bench", "loader", *TINY)["tokens_per_second"] > 0
    assert nanochat.json("bench", "infer").keys() == {"prefill_tokens_per_second", "decode_tokens_per_second"}
