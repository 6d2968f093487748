"""LoRA and plain AdamW: their steps against PEFT's and PyTorch's, and what can be done with a LoRA run."""

import json
import random
import shutil
import signal
import struct
import time

import numpy as np
import pytest
from conftest import CASES, commas
from numpy.linalg import norm as size
from references import torch
from safetensors.numpy import load_file, save_file
from seeded_models import FAMILIES, seeded_family, seeded_model
from test_data import jsonl
from test_errors import edit_json
from test_runs import await_save
from test_transformers import load, logprobs

SHORT, LONG = CASES["conversations"]
# Two more, so that four devices have one each. Only a conversation's start has a BOS token.
CHATS = [SHORT, LONG] + [{key: chat[key] + SHORT[key][key != "messages" :] for key in chat} for chat in [SHORT, LONG]]
IDS = CASES["score"]["ids"][:24]
STEPS, LR, DECAY, MAX_NORM, RANK, ALPHA = 4, 0.005, 0.1, 0.25, 3, 5
LORA = [f"--lora-rank={RANK}", f"--lora-alpha={ALPHA}"]
SAMPLED = 7  # a recording keeps one in so many of a large tensor's numbers


def store_as_bf16(folder):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, weight in load_file(folder / "model.safetensors").items():
        offsets = [len(data), len(data) + 2 * weight.size]
        header[name] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": offsets}
        data += (weight.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def make_base(tmp_path, name):
    kind = name.removesuffix("-bf16")
    folder = seeded_family(tmp_path / name, FAMILIES[kind]) if kind in FAMILIES else seeded_model(tmp_path / name, kind)
    if kind != name:
        store_as_bf16(folder)
    return folder


def tuning(nanochat, start, tag, *flags, steps=STEPS):
    """Each step takes all of CHATS, so their order does not matter. The rate falls in a line."""
    data = nanochat.home / "chats.jsonl"
    if not data.exists():
        data.write_bytes(jsonl([chat["messages"] for chat in CHATS]))
    common = ["--data", data, "--tokenizer", nanochat.home / "tokenizer", "--eval-every=-1", "--threads=1"]
    common += [f"--num-iterations={steps}", f"--batch-size={len(CHATS)}", f"--lr={LR}", f"--model-tag={tag}"]
    return ["chat-sft", "--init-from", start, *common, *flags]


def tune(nanochat, *arguments, **options):
    return nanochat.json(*tuning(nanochat, *arguments, **options))


def scores(nanochat, model, *flags):
    return nanochat.json("score", "--model", model, "--ids", commas(IDS), "--threads=1", *flags)["logprobs"]


def moments_of(result):
    folder, name = result["checkpoint"].rsplit("/", 1)
    return load_file(f"{folder}/{name.replace('model', 'optim')}")


def sampled(tensor):
    return tensor.ravel()[:: SAMPLED if tensor.size > 100 else 1]


def steps_in_pytorch(model):
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    groups = [
        {"params": [p for p in trained.values() if (p.ndim > 1) == decays], "weight_decay": DECAY * decays}
        for decays in [True, False]
    ]
    optimizer, losses = torch.optim.AdamW(groups, lr=LR), []
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / STEPS)
    for _ in range(STEPS):
        each = []
        for chat in CHATS:
            ids, mask = torch.tensor(chat["ids"]), torch.tensor(chat["mask"])
            all_losses = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
            each.append(all_losses[mask[1:] > 0])
        loss = torch.cat(each).mean()
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(trained.values(), MAX_NORM) > 1.5 * MAX_NORM
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    arrays = {"losses": np.array(losses)}
    for name, parameter in trained.items():
        ours = name.removeprefix("base_model.model.").replace(".default", "")
        arrays[ours] = sampled(parameter.detach().numpy())
        arrays[f"{ours}.exp_avg"] = sampled(optimizer.state[parameter]["exp_avg"].numpy())
    return arrays


def assert_steps_match(result, expected):
    assert result["step_losses"] == pytest.approx(expected["losses"].tolist(), abs=1e-4)
    weights, moments = load_file(result["checkpoint"]), moments_of(result)
    assert 2 * len(weights) + 1 == len(expected)
    for name, weight in weights.items():
        rows = 330 if len(weight) == 384 else None  # our tables are padded
        assert sampled(weight[:rows]) == pytest.approx(expected[name], abs=1e-4), name
        # AdamW's step hardly depends on the gradient's scale, but its moments do. So these show the clipping.
        moment, theirs = sampled(moments[f"{name}.exp_avg"][:rows]), expected[f"{name}.exp_avg"]
        assert size(moment - theirs) < 1e-4 * size(theirs), name


def on_device(nanochat, device):
    """Returns its flags. XLA compiles in haste."""
    name, _, count = device.partition("*")
    nanochat.env |= {"NANOCHAT_DEVICE": name, "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    flags = [f"--weight-decay={DECAY}", f"--max-grad-norm={MAX_NORM}"]
    return flags + [f"--num-devices={count}", "--device-batch-size=1"] * bool(count)


@pytest.mark.parametrize(
    ("name", "device"),
    [(name, "cpu") for name in ["llama-bf16", "gpt2", "gpt2-bf16", "qwen2", "gemma3-bf16"]]
    + [("llama-bf16", "xla-cpu"), ("llama-bf16", "xla-cpu*4")],
)
def test_lora_steps_are_pefts(nanochat, reference, tmp_path, name, device):
    base = make_base(tmp_path, name)
    # At a rate of 0, the run saves the adapter that it starts from.
    start = load_file(tune(nanochat, base, "start", *LORA, "--lr=0", steps=1)["checkpoint"])
    for tensor, factor in start.items():
        bound = factor.shape[1] ** -0.5 if "lora_A" in tensor else 0
        assert 0.8 * bound <= np.abs(factor).max() <= bound

    def by_peft():
        from peft import LoraConfig, get_peft_model, set_peft_model_state_dict

        config = LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules="all-linear", fan_in_fan_out="gpt2" in name)
        model = get_peft_model(load(base), config).eval()
        set_peft_model_state_dict(model, {f"base_model.model.{key}": torch.tensor(start[key]) for key in start})
        return steps_in_pytorch(model.double())

    expected = reference.arrays(f"lora-{name}-steps", by_peft)
    assert_steps_match(tune(nanochat, base, "tuned", *LORA, *on_device(nanochat, device)), expected)


@pytest.mark.parametrize("device", ["cpu", "xla-cpu", "xla-cpu*4"])
def test_adamw_steps_are_pytorchs(nanochat, reference, tmp_path, device):
    base = make_base(tmp_path, "llama-untied")
    expected = reference.arrays("adamw-steps", lambda: steps_in_pytorch(load(base).double()))
    assert_steps_match(tune(nanochat, base, "tuned", "--optimizer=adamw", *on_device(nanochat, device)), expected)


def test_an_adapter_on_nanochats_own_model_gets_the_gradient_of_its_matrices(nanochat):
    """PEFT cannot wrap it. With B at zero, B's gradient is the matrix's times the transpose of A, times the scale."""
    flags = ["--optimizer=adamw", "--max-grad-norm=0", "--lr=0"]
    whole = moments_of(tune(nanochat, nanochat.start, "whole", *flags, steps=1))
    result = tune(nanochat, nanochat.start, "adapter", *LORA, *flags, "--recompute", steps=1)
    factors, moments = load_file(result["checkpoint"]), moments_of(result)
    modules = [name.removesuffix(".lora_A.weight") for name in factors if "lora_A" in name]
    assert {f"{module}.weight.exp_avg" for module in modules} == {n for n in whole if ".h." in n and "_sq" not in n}
    for module in modules:
        expected = ALPHA / RANK * whole[f"{module}.weight.exp_avg"] @ factors[f"{module}.lora_A.weight"].T
        assert size(moments[f"{module}.lora_B.weight.exp_avg"] - expected) < 1e-4 * size(expected)


@pytest.mark.parametrize("name", ["nanochat", "gpt2-bf16", "qwen3"])
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_run_opens_as_the_model_that_was_trained(nanochat, tmp_path, name, optimizer):
    base = nanochat.start if name == "nanochat" else make_base(tmp_path, name)
    losses = tune(nanochat, base, "run", *LORA, f"--optimizer={optimizer}", "--save-every=1")["step_losses"]
    assert losses[-1] < losses[0] - 0.05
    before_last = nanochat.weights("run", STEPS - 1, "chatsft")
    for rank in [0, 2]:
        merged = tune(nanochat, before_last, f"from{rank}", f"--lora-rank={rank}", steps=1)
        assert merged["step_losses"] == pytest.approx(losses[-1:], abs=1e-4)
        assert all(("lora_" in tensor) == (rank > 0) for tensor in load_file(merged["checkpoint"]))


@pytest.fixture
def run(nanochat, tmp_path):
    return tune(nanochat, make_base(tmp_path, "qwen3"), "first", *LORA)["checkpoint"]


def test_every_export_gives_the_runs_scores(nanochat, run, tmp_path):
    expected = scores(nanochat, run)
    assert scores(nanochat, tmp_path / "qwen3") != pytest.approx(expected, abs=0.1)
    for name in ["adapter", "transformers"]:
        nanochat.run("export", "--model", run, f"--format={name}", "--output", tmp_path / name)
        assert scores(nanochat, tmp_path / name) == expected
    assert not (tmp_path / "adapter/config.json").exists()
    for quant in ["--quant=int8", "--quant=int4"]:
        assert scores(nanochat, run, quant) == scores(nanochat, tmp_path / "transformers", quant)

    export = ["export", "--overwrite", "--model"]
    nanochat.refuses(*export, run, "--format=adapter", "-o", tmp_path / "transformers", saying=["holds a model"])
    nanochat.refuses(*export, run, "-o", tmp_path / "adapter", saying=["holds an adapter"])
    nanochat.refuses(*export, nanochat.start, "--format=adapter", "-o", tmp_path / "out", saying=["has no adapter"])


def test_a_chain_of_runs_exports_as_one_adapter(nanochat, run, tmp_path):
    second = tune(nanochat, run, "second", "--lora-rank=2", "--lora-alpha=7")["checkpoint"]
    nanochat.run("export", "--model", second, "--format=adapter", "--output", tmp_path / "adapter")
    config = json.loads((tmp_path / "adapter/adapter_config.json").read_text())
    assert (config["r"], config["base_model_name_or_path"]) == (RANK + 2, str(tmp_path / "qwen3"))
    assert scores(nanochat, tmp_path / "adapter") == pytest.approx(scores(nanochat, second), abs=1e-4)
    assert scores(nanochat, run) != pytest.approx(scores(nanochat, second), abs=0.1)
    for start in [run, second]:
        nanochat.refuses(*tuning(nanochat, start, "first", *LORA, "--overwrite"), saying=["needs its base", run])


@pytest.mark.pytorch
@pytest.mark.parametrize("name", ["gpt2", "llama-bf16", *FAMILIES])
def test_peft_loads_an_exported_adapter(nanochat, tmp_path, name):
    from peft import AutoPeftModelForCausalLM

    run = make_base(tmp_path, name)
    for tag, flags in {"alone": LORA, "chain": ["--lora-rank=2"]}.items():
        run = tune(nanochat, run, tag, *flags)["checkpoint"]
        nanochat.run("export", "--model", run, "--format=adapter", "--output", tmp_path / tag)
        model = AutoPeftModelForCausalLM.from_pretrained(tmp_path / tag, dtype=torch.float32).eval()
        assert scores(nanochat, run) == pytest.approx(logprobs(model, IDS), abs=1e-4)


def test_dpo_puts_a_new_adapter_on_a_run_which_is_its_reference(nanochat, run, tmp_path):
    pairs = tmp_path / "pairs.jsonl"
    pairs.write_bytes(jsonl([{"prompt": "Say it", "chosen": "yes", "rejected": "no way"}]))
    flags = ["--data", pairs, "--num-iterations=3", f"--lr={LR}", "--eval-every=-1", "--threads=1"]
    result = nanochat.json("chat-dpo", "--model", run, *flags)
    assert result["step_losses"][0] == pytest.approx(np.log(2), abs=1e-5) and result["step_losses"][-1] < 0.6
    nanochat.run("export", "--model", result["checkpoint"], "--format=adapter", "--output", tmp_path / "adapter")
    assert json.loads((tmp_path / "adapter/adapter_config.json").read_text())["r"] == 2 * RANK
    assert scores(nanochat, tmp_path / "adapter") == pytest.approx(scores(nanochat, result["checkpoint"]), abs=1e-4)


def test_rl_goes_on_from_a_run_and_needs_no_base_afterwards(nanochat, run, tmp_path):
    expected, problems = scores(nanochat, run), tmp_path / "problems.jsonl"
    problems.write_bytes(jsonl([{"question": "1+1", "answer": "2"}]))
    flags = ["--num-samples=2", "--examples-per-step=1", "--max-new-tokens=4", "--eval-every=-1", "--threads=1"]
    flags += ["--num-iterations=1", "--init-lr-frac=0"]
    result = nanochat.json("chat-rl", "--model", run, "--data", problems, *flags)
    shutil.rmtree(tmp_path / "qwen3")
    assert scores(nanochat, result["checkpoint"]) == expected


def test_a_finished_run_keeps_only_its_last_step(nanochat, tmp_path):
    base, folder = make_base(tmp_path, "llama"), nanochat.weights("run", 0, "chatsft").parent
    tune(nanochat, base, "run", *LORA, "--save-every=1")
    assert len(list(folder.glob("model_*"))) == STEPS
    (folder / f"meta_{STEPS:06d}.json").unlink()  # as if it had been killed there
    result = tune(nanochat, base, "run", *LORA)
    assert [str(path) for path in folder.glob("model_*")] == [result["checkpoint"]]


def test_a_base_that_moved_or_changed_is_named(nanochat, run, tmp_path):
    expected, base, moved = scores(nanochat, run), tmp_path / "qwen3", tmp_path / "moved"
    meta = nanochat.home / f"chatsft_checkpoints/first/meta_{STEPS:06d}.json"
    score = ["score", "--model", run, "--ids=1,2"]
    shutil.move(base, moved)
    nanochat.refuses(*score, saying=["needs its base model", base, "nothing is there", meta])

    shutil.copytree(moved, base)
    weights = load_file(base / "model.safetensors")
    save_file(weights | {"model.norm.weight": 2 * weights["model.norm.weight"]}, base / "model.safetensors")
    nanochat.refuses(*score, saying=[base, "not those that the adapter was trained on"])
    nanochat.refuses(*tuning(nanochat, base, "first", *LORA, f"--resume-from-step={STEPS}"), saying=["base model"])

    edit_json(meta, lambda saved: saved["base"].update(path=str(moved)))
    assert scores(nanochat, run) == expected


def test_a_base_is_neither_pruned_nor_overwritten(nanochat, tmp_path):
    model = make_base(tmp_path, "llama")
    base = tune(nanochat, model, "whole", "--save-every=1", steps=3)["checkpoint"].replace("000003", "000001")
    run = tune(nanochat, base, "adapter", *LORA)["checkpoint"]
    millions = sum(factor.size for factor in load_file(run).values()) / 1e6
    assert f"Training an adapter of {millions:.3g}M parameters" in nanochat.log
    expected, folder = scores(nanochat, run), nanochat.weights("whole", 1, "chatsft").parent
    nanochat.refuses(*tuning(nanochat, model, "whole", "--overwrite"), saying=["adapter needs its base", base])
    (folder / "meta_000003.json").unlink()
    tune(nanochat, model, "whole", "--keep-checkpoints=1", steps=3)
    assert sorted(path.stem for path in folder.glob("model_*")) == ["model_000001", "model_000003"]
    assert scores(nanochat, run) == expected
    shutil.rmtree(folder.with_name("adapter"))
    tune(nanochat, model, "whole", "--overwrite")


def test_an_export_does_not_replace_a_base(nanochat, run, tmp_path):
    base, expected, other = tmp_path / "qwen3", scores(nanochat, run), make_base(tmp_path, "llama")
    nanochat.refuses("export", "--model", other, "-o", base, "--overwrite", saying=["first needs its base", base])
    moved = shutil.move(nanochat.home / "chatsft_checkpoints/first", tmp_path / "moved")
    nanochat.refuses("export", "--model", moved, "-o", base, "--overwrite", saying=["needs its base", base])
    assert scores(nanochat, moved) == expected


def test_a_run_finds_its_base_when_the_base_directory_moves(nanochat, tmp_path):
    expected = scores(nanochat, tune(nanochat, nanochat.start, "run", *LORA)["checkpoint"])
    shutil.move(nanochat.home, tmp_path / "elsewhere")
    assert scores(nanochat, tmp_path / "elsewhere/chatsft_checkpoints/run") == expected


@pytest.mark.parametrize("flag", ["--lora-rank=0", "--lora-rank=2", "--lora-alpha=9", "--optimizer=muon"])
def test_a_run_is_not_resumed_by_another_method(nanochat, run, tmp_path, flag):
    flags = [*LORA * (flag != "--lora-rank=0"), flag, f"--resume-from-step={STEPS}"]
    name = flag.strip("-").split("=")[0].replace("-", "_")
    nanochat.refuses(*tuning(nanochat, tmp_path / "qwen3", "first", *flags, steps=9), saying=[f"{name} differs"])


@pytest.mark.parametrize("flags", [LORA, ["--optimizer=adamw"]], ids=["lora", "adamw"])
def test_kills_change_no_bit(nanochat, tmp_path, flags):
    base, steps, draw = make_base(tmp_path, "llama-bf16"), 40, random.Random(0)
    flags = [*flags, "--batch-size=3"]
    whole = tune(nanochat, base, "whole", *flags, steps=steps)["checkpoint"]
    flags += ["--save-every=1", "--keep-checkpoints=2"]
    kills = 0
    while kills < 5:  # on a busy machine a run may finish first
        tag = f"killed{draw.getrandbits(32)}"
        for target in range(2, 22, 4):
            with nanochat.spawn(*tuning(nanochat, base, tag, *flags, steps=steps)) as process:
                await_save(process, nanochat.weights(tag, 0, "chatsft").parent, target)
                time.sleep(draw.uniform(0, 0.005))
                process.kill()
                assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            kills += process.returncode != 0
        result = tune(nanochat, base, tag, *flags, steps=steps)
        assert result["resumed_from_step"] > 0
        with open(result["checkpoint"], "rb") as ours, open(whole, "rb") as expected:
            assert ours.read() == expected.read()
