"""base-train on a user's own text: the tokenizer, the plan, the shuffle and what is held out."""

import json
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from conftest import TINY
from test_limits import IS_SANITIZED
from test_rl import read_lines
from test_runs import await_save

SHORT = ["base-train", *TINY, "--threads=1"]


def words(count, alphabet="abcdefgh", seed=0):
    chance = random.Random(seed)
    vocabulary = ["".join(chance.choices(alphabet, k=chance.randint(2, 6))) for _ in range(60)]
    return "".join(chance.choice(vocabulary) + (" " if i % 9 else "\n") for i in range(1, count))


def saved(result):
    path = result["checkpoint"].replace("model_", "meta_").replace(".safetensors", ".json")
    with open(path) as file:
        return json.load(file)["recipe"]


@pytest.fixture
def prose(tmp_path):
    (tmp_path / "prose.txt").write_text(words(4000))
    return tmp_path / "prose.txt"


@pytest.fixture
def digits(tmp_path):
    (tmp_path / "digits.txt").write_text("0123456789\n" * 1800)
    return tmp_path / "digits.txt"


def test_the_text_alone_is_enough(nanochat, prose):
    tokenizer = nanochat.home / "tokenizer"
    shutil.rmtree(tokenizer)
    result = nanochat.json("base-train", "--data", prose, "--threads=1")
    assert "is learned from the text" in nanochat.log and "Held out for validation" in nanochat.log
    assert result["step_losses"][-1] < result["step_losses"][0] - 1 and saved(result)["model"]["n_embd"] == 32
    samples = read_lines(nanochat.home / "metrics/default/base-d1/samples.jsonl")[-1]["samples"]
    assert samples and all(sample["prompt"] in prose.read_text() for sample in samples)

    # The tokenizer is never replaced, and a run that has lost it takes its own copy.
    learned = (tokenizer / "tokenizer.bpe.json").read_bytes()
    prose.with_name("other.txt").write_text(words(900, "xyz"))
    nanochat.run(*SHORT, "--data", prose.with_name("other.txt"), "--num-iterations=1")
    assert "Using the tokenizer of" in nanochat.log and (tokenizer / "tokenizer.bpe.json").read_bytes() == learned
    shutil.rmtree(tokenizer)
    assert nanochat.json("base-train", "--data", prose)["checkpoint"] == result["checkpoint"]
    assert "already finished" in nanochat.log and not tokenizer.exists()


def test_flags_that_are_given_are_kept(nanochat, prose):
    flags = "--num-iterations=3 --total-batch-size=96 --matrix-lr=0.01 --warmup-steps=0 --weight-decay=0.28".split()
    recipe = saved(nanochat.json("base-train", "--data", prose, *flags, "--architecture=llama", "--threads=1"))
    given = {"num_iterations": 3, "total_batch_size": 96, "matrix_lr": 0.01, "warmup_steps": 0, "weight_decay": 0.28}
    assert given.items() <= recipe.items() and recipe["plan"]["given"] == given
    assert (recipe["model"]["architecture"], recipe["max_seq_len"]) == ("llama", 48)
    # With the model and the length of the run both given, the rest is upstream's.
    recipe = saved(nanochat.json(*SHORT, "--data", prose, "--num-iterations=1"))
    assert "plan" not in recipe and (recipe["matrix_lr"], recipe["warmup_steps"]) == (0.02, 40)


def test_fine_tuning_takes_neither_the_rates_nor_the_short_rows_that_were_chosen(nanochat, prose, sums):
    base = saved(nanochat.json("base-train", "--data", prose, "--num-iterations=1", "--sample-every=-1"))
    tuned = saved(nanochat.json("chat-sft", "--data", sums, "--model-tag=d1", "--num-iterations=1", "--eval-every=-1"))
    assert [(run["matrix_lr"], run["model"]["sequence_len"]) for run in (base, tuned)] == [(0.32, 64), (0.02, 512)]


def test_wrong_calls(nanochat, prose):
    nanochat.refuses(*SHORT, "--data", prose, "--num-iterations=0", saying=["--num-iterations"], status=2)
    nanochat.refuses(*SHORT, "--minutes=1", "--num-iterations=5", saying=["--minutes", "--num-iterations"], status=2)
    nanochat.env["TMPDIR"] = str(prose.with_name("absent"))
    nanochat.refuses(*SHORT, "--data", prose, "--num-iterations=1", saying=["absent", "TMPDIR", "--no-shuffle"])


def test_every_file_is_validated_on_and_trained_on_throughout(nanochat, prose, digits):
    flags = [*SHORT, "--num-iterations=30", "--total-batch-size=512", "--overwrite"]
    results = [nanochat.json(*flags, "--data", a, "--data", b) for a, b in [(prose, digits), (digits, prose)]]
    assert "each of the 2 files" in nanochat.log
    assert results[0]["val_bpb"] == pytest.approx(results[1]["val_bpb"], rel=0.05)
    nanochat.run(*flags, "--data", prose, "--data", digits, "--no-shuffle", "--num-iterations=1")
    assert f"the end of the text, from a place in {digits}" in nanochat.log


def test_a_sorted_file_is_learned_as_a_whole(nanochat, tmp_path, digits):
    (tmp_path / "sorted.txt").write_text(words(8000) + digits.read_text() * 2)
    digits.write_text("0123456789\n" * 800)  # no whole document of the training text, which would be left out
    flags = [*SHORT, "--data", tmp_path / "sorted.txt", "--val-data", digits, "--eval-tokens=256", "--overwrite"]
    flags += ["--num-iterations=40", "--warmup-steps=1", "--unembedding-lr=0.3"]
    assert nanochat.json(*flags)["val_bpb"] < nanochat.json(*flags, "--no-shuffle")["val_bpb"] / 2


@pytest.mark.parametrize("order", [[], ["--no-shuffle"]])
def test_another_eval_tokens_keeps_the_split_and_the_place(nanochat, prose, order):
    flags = [*SHORT, "--data", prose, "--num-iterations=6", "--save-every=3", *order]
    whole = nanochat.json(*flags, "--eval-tokens=64")
    resumed = nanochat.json(*flags, "--eval-tokens=128", "--resume-from-step=3")
    assert resumed["step_losses"] == whole["step_losses"][3:] and saved(resumed) == saved(whole)
    (nanochat.home / "base_checkpoints/d2/meta_000006.json").unlink()
    assert nanochat.json(*flags, "--eval-every=-1")["step_losses"] == whole["step_losses"][3:]


def test_kills_change_no_bit_of_a_run_on_shuffled_text(nanochat, prose):
    """It chooses its own sizes, and goes over the text three times."""
    flags, draw = ["base-train", "--data", prose, "--threads=1", "--sample-every=-1"], random.Random(0)
    whole = nanochat.json(*flags, "--model-tag=whole")
    assert "shuffled" in saved(whole)["data"] and "starting epoch 3" in nanochat.log
    flags += ["--save-every=1", "--keep-checkpoints=2"]
    steps, kills = len(whole["step_losses"]), 0
    while kills < 5:  # on a busy machine a run may finish first
        tag = f"killed{draw.getrandbits(32)}"
        for sixths in range(1, 6):
            with nanochat.spawn(*flags, "--model-tag", tag) as process:
                await_save(process, nanochat.weights(tag, 0).parent, steps * sixths // 6)
                time.sleep(draw.uniform(0, 0.005))
                process.kill()
                assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            kills += process.returncode != 0
        result = nanochat.json(*flags, "--model-tag", tag)
        assert result["resumed_from_step"] > 0 and result["val_bpb"] == whole["val_bpb"]
        assert Path(result["checkpoint"]).read_bytes() == Path(whole["checkpoint"]).read_bytes()


def test_a_timed_run_resumes_with_its_plan(nanochat, prose):
    prose.write_text(words(1500))
    flags = ["base-train", "--data", prose, "--minutes=600", "--threads=1", "--eval-every=5", "--sample-every=-1"]
    whole = nanochat.json(*flags, "--model-tag=whole")
    assert "ended early" in nanochat.log
    with nanochat.spawn(*flags) as process:
        for line in process.stderr:
            if line.startswith(b"step 5 |"):
                process.send_signal(signal.SIGINT)
    resumed = nanochat.json(*flags)
    assert "as the saved run was" in nanochat.log and resumed["resumed_from_step"] >= 5
    assert saved(resumed) == saved(whole)
    assert resumed["step_losses"] == whole["step_losses"][resumed["resumed_from_step"] :]


def test_a_timed_run_goes_back_to_the_steps_that_an_earlier_save_planned(nanochat, prose):
    flags = ["base-train", "--data", prose, "--minutes=0.001", "--threads=1", "--save-every=1", "--sample-every=-1"]
    last = Path(nanochat.json(*flags, "--model-tag=a")["checkpoint"])
    first_plan = saved({"checkpoint": str(nanochat.weights("a", 1))})["num_iterations"]
    for path in last.parent.glob("model_*"):
        if path != nanochat.weights("a", 1):
            path.write_bytes(b"damaged")
    resumed = nanochat.json(*flags, "--model-tag=a")
    assert (resumed["resumed_from_step"], len(resumed["step_losses"])) == (1, first_plan - 1)


def test_too_little_time_still_gives_a_model_of_upstreams_data(nanochat):
    result = nanochat.json("base-train", "--minutes=0.001", "--threads=1", "--eval-tokens=64", "--sample-every=-1")
    recipe = saved(result)
    assert recipe["num_iterations"] == len(result["step_losses"]) and recipe["data"]["packing"] == "crop"
    assert nanochat.json("report")["runs"][0]["num_iterations"] == recipe["num_iterations"]


@pytest.mark.skipif(IS_SANITIZED, reason="ASan cannot run under ulimit -d")
def test_a_tokenizer_that_does_not_fit_in_memory(nanochat, tmp_path):
    letters = bytes(b" abcdefghijklmnopqrstuvwxyz"[i % 27 if i % 9 else 0] for i in range(256))
    (tmp_path / "random.txt").write_bytes(random.Random(0).randbytes(4 << 20).translate(letters))

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (70 << 20, 70 << 20))

    flags = ["tok-train", "--data", tmp_path / "random.txt", "--threads=1", "--output", tmp_path / "out"]
    nanochat.refuses(*flags, saying=["ulimit -d", "--max-chars"], preexec_fn=limit)
    nanochat.run(*flags, "--max-chars=100000", "--vocab-size=1000", preexec_fn=limit)
