"""A user's conversations share rows, and their beginnings, and yet each counts as if it were run alone."""

import numpy as np
import pytest
from conftest import GOLDEN
from numpy.linalg import norm as size
from references import torch
from safetensors.numpy import load_file
from seeded_models import FAMILIES, seeded_family, seeded_model
from test_data import jsonl
from test_stage_steps import logprobs, open_weights
from test_tasks import ASSISTANT_END, ASSISTANT_START, BOS, USER_END, USER_START, encode
from test_transformers import load

# The beginning that most share is longer than the sliding windows. One conversation comes twice, one is the start of
# another, and one has a reply that parts from another's in the middle.
OPENING = "0123456789+0123456789="
TURNS = [
    [OPENING + "1", "24"],
    [OPENING + "1", "24"],
    [OPENING + "1", "24", "5+5", "10"],
    [OPENING + "1", "2999"],
    [OPENING + "7" * 60, "8" * 9],
    ["4", "4-4=0"],
]
SAMPLED = 29  # the recording has every 29th number of each matrix's gradient
ONE_STEP = "--num-iterations=1 --optimizer=adamw --max-grad-norm=0 --eval-every=-1 --threads=1 --overwrite".split()


def conversation(turns):
    return {"messages": [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(turns)]}


def take_step(nanochat, model, *flags, turns=TURNS):
    """The loss and the gradients of one step on all of the conversations."""
    data = nanochat.home / "turns.jsonl"
    data.write_bytes(jsonl(map(conversation, turns)))
    flags = ["--init-from", model, "--tokenizer", nanochat.home / "tokenizer", "--data", data, *ONE_STEP, *flags]
    result = nanochat.json("chat-sft", *flags)
    moments = load_file(result["checkpoint"].replace("model_0", "optim_0"))
    gradients = {name.removesuffix(".exp_avg"): 10 * m for name, m in moments.items() if name.endswith(".exp_avg")}
    return {"loss": np.array(result["step_losses"])} | gradients


def assert_same_step(found, expected):
    assert found["loss"] == pytest.approx(expected["loss"], abs=1e-5)
    largest = max(map(size, expected.values()))
    for name, gradient in expected.items():  # some are 0 in theory, such as that of the keys' bias
        assert size(found[name] - gradient) < 1e-4 * size(gradient) + 1e-7 * largest, name


def make_model(nanochat, folder, name):
    if name == "nanochat":
        return nanochat.start
    return seeded_family(folder, FAMILIES[name]) if name in FAMILIES else seeded_model(folder, name)


def each_alone_in_pytorch(nanochat, folder, name):
    if name == "nanochat":
        weights = open_weights(GOLDEN / "weights.safetensors")
    else:
        model = load(folder).double()
        weights = dict(model.named_parameters())
    scores = []
    for turns in TURNS:
        ids, is_trained = [BOS], [False]
        for i, text in enumerate(turns):
            start, end = (ASSISTANT_START, ASSISTANT_END) if i % 2 else (USER_START, USER_END)
            ids += [start, *encode(nanochat, text), end]
            is_trained += [False] + [i % 2 == 1] * (len(ids) - len(is_trained) - 1)
        if name == "nanochat":
            row = logprobs(weights, ids)
        else:
            row = model(torch.tensor([ids])).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
        scores.append(row[is_trained[1:]])
    loss = -torch.cat(scores).mean()
    loss.backward()
    return {"loss": loss.detach().numpy()[None]} | {key: weight.grad.numpy() for key, weight in weights.items()}


def sampled(step):
    return {name: array[:330].ravel()[:: SAMPLED if array.ndim == 2 else 1] for name, array in step.items()}


@pytest.mark.parametrize("name", ["nanochat", "gpt2", "llama", *FAMILIES])
def test_a_step_is_that_of_each_conversation_alone(nanochat, reference, tmp_path, name):
    model = make_model(nanochat, tmp_path / name, name)
    expected = reference.arrays(f"packed-{name}", lambda: sampled(each_alone_in_pytorch(nanochat, model, name)))
    assert_same_step(sampled(take_step(nanochat, model)), expected)


@pytest.mark.parametrize(
    "flags",
    ["--device-batch-size=1", "--device-batch-size=4 --recompute", "--max-seq-len=128 --total-batch-size=256"],
)
def test_other_micro_batches_give_the_same_step(nanochat, flags):
    assert_same_step(take_step(nanochat, nanochat.start, *flags.split()), take_step(nanochat, nanochat.start))


def test_four_xla_devices_give_the_same_step_with_a_conversation_too_long_to_pack(nanochat, tmp_path):
    model = seeded_family(tmp_path / "model", FAMILIES["qwen2"] | {"num_hidden_layers": 1, "max_window_layers": 0})
    turns, flags = [*TURNS, ["1" * 1100, "2"]], ["--max-seq-len=1200"]
    on_xla = take_step(nanochat, model, *flags, "--device=xla-cpu", "--num-devices=4", turns=turns)
    assert_same_step(on_xla, take_step(nanochat, model, *flags, turns=turns))
