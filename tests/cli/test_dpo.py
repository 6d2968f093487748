"""chat-dpo, against TRL's DPOTrainer."""

import math

import numpy as np
import pytest
from conftest import commas
from safetensors.numpy import load_file
from seeded_models import seeded_model, write_tokenizer
from test_data import jsonl
from test_metrics import curve
from test_transformers import load

PAIRS = [
    ("the cat", "sat on the mat", "sat on a hat"),
    ("the cat", "ate", "the the the the"),
    ("a rat", "ran", "sat"),
    ("is that the cat that sat on the mat", "it is", "it is not"),
    ("1 and 1", "2", "11"),
]
STEPS, LR, BETA = 3, 1e-3, 0.3
LORA = {"all-weights": [], "lora": ["--lora-rank=4", "--lora-alpha=12"]}
METRICS = {  # ours, and TRL's name for each
    "loss": "loss",
    "reward_accuracy": "rewards/accuracies",
    "reward_margin": "rewards/margins",
    "reward_chosen": "rewards/chosen",
    "reward_rejected": "rewards/rejected",
}
SAMPLED = 7  # the recording has every seventh weight


def record_of(prompt, chosen, rejected):
    replies = {"chosen": chosen, "rejected": rejected}
    replies = {key: [{"role": "assistant", "content": text}] for key, text in replies.items()}
    return {"prompt": [{"role": "user", "content": prompt}]} | replies


@pytest.fixture
def dpo(nanochat, tmp_path):
    """A command whose every step has all the pairs, so that their order doesn't matter."""
    vocabulary = write_tokenizer(tmp_path / "model", "the cat sat on the mat", splits_digits=False)
    seeded_model(tmp_path / "model", "llama", vocabulary)
    (tmp_path / "pairs.jsonl").write_bytes(jsonl(record_of(*pair) for pair in PAIRS))
    flags = ["--init-from", tmp_path / "model", "--data", tmp_path / "pairs.jsonl", "--eval-every=-1", "--threads=1"]
    return ["chat-dpo", *flags, f"--num-epochs={STEPS}", f"--lr={LR}", f"--beta={BETA}"]


def sampled(weights):
    return {name: np.asarray(weight).ravel()[::SAMPLED] for name, weight in weights.items()}


def train_with_trl(nanochat, dpo, folder, method):
    import datasets
    import peft
    import transformers
    import trl

    model = load(folder / "model")
    if method == "lora":  # from the adapter that we start with
        untrained = nanochat.json(*dpo, *LORA[method], "--lr=0", "--model-tag=untrained", "--device=cpu")["checkpoint"]
        nanochat.run("export", "--model", untrained, "--format=adapter", "--output", folder / "adapter")
        model = peft.PeftModel.from_pretrained(model, folder / "adapter", is_trainable=True)
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder / "model", **ends)
    settings = {"per_device_train_batch_size": len(PAIRS), "num_train_epochs": STEPS, "learning_rate": LR, "beta": BETA}
    settings |= {"use_cpu": True, "bf16": False, "logging_steps": 1, "save_strategy": "no", "report_to": "none"}
    trainer = trl.DPOTrainer(
        model,
        ref_model=None if method == "lora" else load(folder / "model"),
        args=trl.DPOConfig(folder / "trl", **settings),
        train_dataset=datasets.Dataset.from_list([record_of(*pair) for pair in PAIRS]),
        processing_class=tokenizer,
    )
    trainer.train()
    trained = trainer.model.merge_and_unload() if method == "lora" else trainer.model
    logs = trainer.state.log_history[:STEPS]
    weights = {name: weight.detach().numpy() for name, weight in trained.named_parameters()}
    return sampled(weights) | {name: [float(log[theirs]) for log in logs] for name, theirs in METRICS.items()}


@pytest.mark.parametrize(
    "method, devices",
    [
        *[(method, "cpu") for method in LORA],
        ("lora", "xla-cpu-1"),
        ("all-weights", "xla-cpu-4"),
        # Compiling takes seconds, so the other two are left to `make test-pytorch`.
        pytest.param("lora", "xla-cpu-4", marks=pytest.mark.pytorch),
        pytest.param("all-weights", "xla-cpu-1", marks=pytest.mark.pytorch),
    ],
)
def test_three_steps_match_trl(nanochat, reference, dpo, tmp_path, method, devices):
    expected = reference.arrays(f"dpo-{method}", lambda: train_with_trl(nanochat, dpo, tmp_path, method))
    on_devices = [] if devices == "cpu" else ["--device=xla-cpu", f"--num-devices={devices[-1]}"]
    result = nanochat.json(*dpo, *LORA[method], *on_devices)
    assert result["step_losses"] == pytest.approx(expected["loss"], abs=1e-4)
    for name in METRICS:
        found = [value for _, value in curve(nanochat.home / "metrics/default/dpo-llama-2", f"train/{name}")]
        first = int(name == "reward_accuracy")  # at the first step every margin is 0, give or take rounding
        assert found[first:] == pytest.approx(expected[name][first:], abs=1e-4), name

    nanochat.run("export", "--source=dpo", "--output", tmp_path / "out")
    start = load_file(tmp_path / "model/model.safetensors")
    for name, weight in sampled(load_file(tmp_path / "out/model.safetensors")).items():
        assert weight == pytest.approx(expected[name], abs=1e-4), name
        assert method == "lora" or np.abs(weight - sampled(start)[name]).max() > LR


def test_a_pair_at_a_time_gives_the_same_steps(nanochat, dpo):
    whole = nanochat.json(*dpo)["step_losses"]
    apart = nanochat.json(*dpo, "--device-batch-size=1", "--recompute", "--overwrite")["step_losses"]
    assert apart == pytest.approx(whole, abs=1e-5)


def test_it_learns_a_preference_and_is_a_stage_of_its_own(nanochat, dpo, tmp_path):
    for name, numbers in {"train": range(40), "valid": range(40, 50)}.items():
        records = [{"prompt": f"{i}", "chosen": "the cat", "rejected": "a rat"} for i in numbers]
        (tmp_path / f"{name}.jsonl").write_bytes(jsonl(records))
    data = ["--data", tmp_path / "train.jsonl", "--val-data", tmp_path / "valid.jsonl"]
    tuned = nanochat.json("chat-sft", "--init-from", tmp_path / "model", *data, "--num-iterations=1", "--threads=1")
    result = nanochat.json("chat-dpo", *data, "--threads=1")
    assert result["step_losses"][0] == pytest.approx(math.log(2), abs=1e-5)
    assert result["scores"]["val/reward_accuracy"] == 1 and result["scores"]["val/loss"] < 0.5
    assert "/chatdpo_checkpoints/llama-2/" in result["checkpoint"]

    score = ["score", "--ids", commas(range(9))]
    by_source = nanochat.json(*score, "--source=dpo")
    assert by_source == nanochat.json(*score, "--model", result["checkpoint"])
    assert by_source != nanochat.json(*score, "--model", tuned["checkpoint"])
    assert [run["name"] for run in nanochat.json("report")["runs"]] == ["sft-llama-2", "dpo-llama-2"]


def test_another_batch_size_on_resuming_still_has_every_reference(nanochat, dpo):
    """With a rate of 0 the model stays its own reference, so every loss is ln 2."""
    flags = [flag for flag in dpo if not str(flag).startswith("--num-epochs")] + ["--lr=0"]
    nanochat.run(*flags, "--batch-size=1", "--num-iterations=1")
    later = nanochat.json(*flags, "--batch-size=2", "--num-iterations=3", "--resume-from-step=1")["step_losses"]
    assert later == pytest.approx([math.log(2)] * 2, abs=1e-5)


def test_wrong_calls(nanochat, dpo, tmp_path):
    nanochat.refuses("chat-dpo", saying=["--data", "chosen"], status=2)
    nanochat.refuses(*dpo, "--beta=0", saying=["--beta 0"], status=2)
    (tmp_path / "pairs.jsonl").write_bytes(jsonl([{"prompt": "a", "response": "b"}]))
    nanochat.refuses(*dpo, saying=["pairs.jsonl", "chosen"])
