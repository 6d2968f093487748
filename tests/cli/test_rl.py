"""Reinforcement learning."""

import json

import numpy as np
import pytest
from conftest import TINY
from test_data import jsonl
from test_tasks import GSM8K, chat, put_tasks

ANSWERS = {"a": 1, "b": 2, "c": 3, "d": 4}
SMALL = "--examples-per-step=4 --num-samples=8 --max-new-tokens=2 --threads=1".split()


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def make_guesser(nanochat, steps=30):
    """Tunes d2 to reply with any of four digits, and returns a file of problems that each want one of them."""
    guesses, problems = nanochat.home / "guesses.jsonl", nanochat.home / "problems.jsonl"
    guesses.write_bytes(jsonl([chat(question, digit) for question in ANSWERS for digit in "1234"] * 8))
    problems.write_bytes(jsonl({"question": question, "answer": answer} for question, answer in ANSWERS.items()))
    flags = ["--eval-every=-1", "--threads=1"]
    nanochat.run("base-train", *TINY, "--num-iterations=1", *flags)
    nanochat.run(
        "chat-sft",
        "--data",
        guesses,
        "--max-seq-len=7",
        "--total-batch-size=112",
        f"--num-iterations={steps}",
        "--init-lr-frac=0.3",
        *flags,
    )
    return problems


def test_the_reward_rises(nanochat):
    problems = make_guesser(nanochat)
    flags = ["--data", problems, "--val-data", problems, "--max-seq-len=5"]
    result = nanochat.json(
        "chat-rl", *flags, *SMALL, "--num-samples=16", "--max-new-tokens=1", "--num-epochs=70", "--init-lr-frac=0.5"
    )
    rewards = result["step_rewards"]
    assert len(rewards) == 70 and np.mean(rewards[:3]) < 0.45 and np.mean(rewards[-10:]) > 0.9
    assert [result["scores"][f"pass@{k}"] for k in (2, 8)] == [1, 1]
    assert nanochat.json("chat-eval", "--source=rl", "--data", problems, "-m", 1)["results"] == {"Custom": 1}


def test_ten_samples_in_batches_of_four_are_ten_rollouts(nanochat, tmp_path):
    log = tmp_path / "rollouts.jsonl"
    flags = ["chat-rl", "--data", make_guesser(nanochat), *SMALL, "--num-samples=10", "--examples-per-step=3"]
    flags += ["--num-iterations=2", "--eval-every=-1", "--overwrite"]
    result = nanochat.json(*flags, "--device-batch-size=4", "--rollouts", log)
    rollouts = read_lines(log)
    assert [line["problem"] for line in rollouts] == [i for i in (0, 1, 2, 3, 0, 1) for _ in range(10)]
    assert result["step_rewards"][0] == pytest.approx(np.mean([line["reward"] for line in rollouts[:30]]))
    assert all(result["step_losses"])
    assert nanochat.json(*flags)["step_losses"] == pytest.approx(result["step_losses"], abs=1e-5)


def test_gsm8k_is_the_default_and_a_step_with_no_right_reply_does_no_harm(nanochat):
    flags = [
        "chat-rl",
        "--model",
        nanochat.start,
        *SMALL,
        "--num-samples=2",
        "--eval-examples=2",
        "--device-batch-size=3",
    ]
    nanochat.refuses(*flags, saying=["--data", "openai/gsm8k", "HF_HUB_OFFLINE"])
    rows = [{"question": "?", "answer": "#### 1"}] * 9 + [{"question": "z" * 300, "answer": "#### 1"}]
    put_tasks(nanochat, {f"{GSM8K}/train": rows, f"{GSM8K}/test": rows[:4]})
    result = nanochat.json(*flags)
    assert "9 problems to train on, and 2 to" in nanochat.log and "Skipped 1 problems" in nanochat.log
    assert (result["step_losses"], result["scores"]) == ([0, 0], {"pass@1": 0, "pass@2": 0, "pass@3": 0})
    assert nanochat.weights("d4", 2, "chatrl").exists()


@pytest.mark.parametrize(
    "record, words",
    [
        ({"question": "?"}, ['"answer"']),
        ({"question": "?", "answer": " "}, ['"answer" is empty']),
        ({"messages": chat("a", "b")["messages"][:1]}, ["does not end with an assistant's answer"]),
        ({"messages": chat("a", "b")["messages"][1:]}, ["message 1"]),
    ],
)
def test_bad_problems(nanochat, tmp_path, record, words):
    (tmp_path / "bad.jsonl").write_bytes(jsonl([chat("a", "b"), record]))
    nanochat.refuses(
        "chat-rl", "--model", nanochat.start, "--data", tmp_path / "bad.jsonl", saying=["bad.jsonl:2", *words]
    )


@pytest.mark.parametrize("flag", ["--temperature=0", "--num-samples=1"])
def test_wrong_calls(nanochat, flag):
    nanochat.refuses("chat-rl", flag, saying=[flag.split("=")[0]], status=2)
