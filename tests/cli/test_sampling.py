"""The flags for penalties, min-p and drafts. tests/engine checks their arithmetic."""

import pytest
from conftest import commas
from test_accelerators import CHIPS, pretend
from test_templates import chat_model, generated

SETTINGS = {"min_p": 0.9, "repetition_penalty": 0.2, "presence_penalty": -2, "frequency_penalty": -2}
# A repetition penalty below 1 makes the untrained model repeat itself, so that drafts are right.
REPEATING = ["generate", "--ids", commas([5, 6] * 20), "--max-tokens=120", "--repetition-penalty=0.1", "--top-p=0.9"]


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_comes_from_its_flag_or_else_from_generation_config(nanochat, tmp_path, name):
    bare = chat_model(tmp_path / "bare")
    model = chat_model(tmp_path / "model", **{name: SETTINGS[name]})
    flag = "--" + name.replace("_", "-")
    assert generated(nanochat, model) == generated(nanochat, bare, f"{flag}={SETTINGS[name]}")
    assert name not in nanochat.log
    neutral = int(name == "repetition_penalty")
    assert generated(nanochat, model) != generated(nanochat, model, f"{flag}={neutral}") == generated(nanochat, bare)
    nanochat.refuses("generate", "--ids=1", "--model", chat_model(tmp_path / "wrong", **{name: 101}), saying=[name])


def test_drafts_are_on_unless_turned_off(nanochat):
    plain, drafted = nanochat.json(*REPEATING, "--speculate=off"), nanochat.json(*REPEATING)
    assert drafted["samples"] == plain["samples"] and plain["stats"]["drafted"] == 0
    assert 20 < drafted["stats"]["accepted"] <= drafted["stats"]["drafted"]
    assert drafted["stats"]["launches"] == plain["stats"]["launches"] - drafted["stats"]["accepted"]


def test_xla_penalizes_and_drafts_on_two_chips_as_the_cpu_does(nanochat):
    flags = [*REPEATING, "--num-samples=3", "--frequency-penalty=0.5", "--min-p=0.05", "--dtype=f32"]
    expected = nanochat.json(*flags, "--speculate=off")["samples"]
    pretend(nanochat, *CHIPS["v5e"])
    nanochat.env["STAND_IN_DEVICES"] = "2"
    result = nanochat.json(*flags, "--num-devices=2")
    assert result["samples"] == expected and result["stats"]["accepted"] > 20


def test_bench_decodes_after_a_prompt(nanochat):
    bench = ["bench", "infer", "--prompt-tokens=8", "--max-tokens=8"]
    assert nanochat.json(*bench, "--filled-tokens=249", "--batch-size=2")["decode_tokens_per_second"] > 0
    nanochat.refuses(*bench, "--filled-tokens=250", saying=["--filled-tokens", "context of 256"], status=2)
    crowded = ["--filled-tokens=200", "--batch-size=4", "--cache-tokens=1"]
    nanochat.refuses(*bench, *crowded, saying=["--cache-tokens"], status=2)
