"""Against Transformers and PyTorch.

Tests that take `reference` also run on recorded answers. `make test-pytorch` runs the rest; they download two models.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import CASES, GOLDEN, TINY, commas
from references import loss_and_gradients, torch, transformers
from safetensors.numpy import load_file
from seeded_models import CONFIGS, seeded_model, write_tokenizer
from test_data import TURNS, jsonl

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The old ferry crossed the river at dawn, carrying 12 crates of pears and a very sleepy cat. It"


def load(path):
    return transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32).eval()


def logprobs(model, ids):
    with torch.no_grad():
        logits = model(torch.tensor([ids])).logits[0, :-1]
    return logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].tolist()


def greedy(model, ids, count):
    with torch.no_grad():
        return model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[0, len(ids) :].tolist()


def assert_scores_match(nanochat, path, model, ids, tolerance, *flags):
    ours = nanochat.json("score", "--model", path, "--ids", commas(ids), *flags)["logprobs"]
    assert ours == pytest.approx(logprobs(model, ids), abs=tolerance)


@pytest.fixture
def online(nanochat):
    del nanochat.env["HF_HUB_OFFLINE"]
    return nanochat


@pytest.mark.pytorch
@pytest.mark.parametrize("device", ["cpu", "xla-cpu"])
@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_pretrained_logits_and_greedy_tokens(online, name, device):
    online.env["NANOCHAT_DEVICE"] = device
    model, ids = load(name), transformers.AutoTokenizer.from_pretrained(name).encode(TEXT)
    expected = greedy(model, ids, 64)
    result = online.json("generate", "--model", name, "--ids", commas(ids), "--max-tokens=64", "--temperature=0")
    assert len(expected) == 64 and result["samples"][0]["ids"] == expected
    unlikely = random.Random(0).sample(range(model.config.vocab_size), 40)
    assert_scores_match(online, name, model, ids + expected + unlikely, 1e-3)


@pytest.mark.parametrize("name", CONFIGS)
def test_seeded_logits_and_greedy_tokens(on_each_device, reference, tmp_path, name):
    folder, ids = seeded_model(tmp_path / name, name), CASES["score"]["ids"][:100]

    def by_transformers():
        model = load(folder)
        return {"logprobs": logprobs(model, ids), "greedy": greedy(model, ids[:20], 64)}

    expected = reference.values(name, by_transformers)
    scores = on_each_device.json("score", "--model", folder, "--ids", commas(ids))
    assert scores["logprobs"] == pytest.approx(expected["logprobs"], abs=1e-4)
    result = on_each_device.json("generate", "--model", folder, "--ids", commas(ids[:20]), "--max-tokens=64", "-t", 0)
    assert result["samples"][0]["ids"] == expected["greedy"]


def mixed_text(count):
    """About 6 bytes for each of `count` words, in several scripts, with awkward spacing and digits."""
    draw = random.Random(1)
    scripts = [(1, 0x7F), (0xA0, 0x17F), (0x391, 0x3A1), (0x410, 0x44F), (0x621, 0x63A), (0x660, 0x669), (0x905, 0x94D)]
    scripts += [(0x2000, 0x2030), (0x3041, 0x3096), (0x4E00, 0x4FFF), (0xAC00, 0xAD00), (0x1F600, 0x1F64F)]
    words = TEXT.split() + ["I'll", "IT'S", "3.14159", "½", "  ", "\n\n", "\t", "\r\n"]
    pieces = []
    for _ in range(count):
        low, high = draw.choice(scripts)
        made_up = "".join(chr(draw.randint(low, high)) for _ in range(draw.randint(1, 5)))
        pieces += [draw.choice([made_up, draw.choice(words)]), draw.choice(["", " ", " "])]
    return "".join(pieces)


def load_tokenizer(path):
    # This class follows tokenizer.json. AutoTokenizer, from version 5, leaves out SmolLM2's splitting of digits.
    return transformers.PreTrainedTokenizerFast.from_pretrained(path)


@pytest.mark.pytorch
@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_pretrained_token_ids(online, name):
    text = Path(os.environ["MIXED_TEXT"]).read_text() if "MIXED_TEXT" in os.environ else mixed_text(170_000)
    assert len(text.encode()) > 1_000_000
    expected = load_tokenizer(name).backend_tokenizer.encode(text).ids
    assert online.json("tokenize", "--model", name, stdin=text.encode())["ids"] == expected


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_token_ids_with_the_splitting_of(nanochat, reference, tmp_path, name):
    text, folder = mixed_text(1200), tmp_path / name
    write_tokenizer(folder, text, splits_digits=name == "smollm2")
    expected = reference.values(
        f"ids-{name}", lambda: {"ids": load_tokenizer(folder).backend_tokenizer.encode(text).ids}
    )
    assert nanochat.json("tokenize", "--tokenizer", folder, stdin=text.encode())["ids"] == expected["ids"]


QUESTIONS = ["What is 2+2?", "And a pear?"]
SYSTEMS = {"default": None, "system": "Answer in French."}


def our_chat(nanochat, model, system):
    flags = ["--model", model, "-t", 0, "--max-tokens=12", *(["--system", system] if system else [])]
    replies = nanochat.json("chat", *flags, stdin="".join(f"{line}\n" for line in QUESTIONS).encode())["replies"]
    return {key: [reply[key] for reply in replies] for key in ["prompt_ids", "text"]}


def their_chat(model, tokenizer, system):
    messages, turns = [{"role": "system", "content": system}] if system else [], {"prompt_ids": [], "text": []}
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        text = tokenizer.decode(greedy(model, prompt, 12), skip_special_tokens=True)
        messages.append({"role": "assistant", "content": text})
        turns["prompt_ids"].append(prompt)
        turns["text"].append(text)
    return turns


@pytest.mark.pytorch
@pytest.mark.parametrize("system", SYSTEMS.values())
def test_the_chat_template_over_two_turns(online, system):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    assert our_chat(online, SMOLLM2, system) == their_chat(load(SMOLLM2), tokenizer, system)


@pytest.mark.parametrize("name, system", SYSTEMS.items(), ids=SYSTEMS)
def test_chatml_over_two_turns(nanochat, reference, tmp_path, name, system):
    folder, text = tmp_path / "model", "\n".join(["system", "Hi", "user", *QUESTIONS, "assistant", SYSTEMS["system"]])
    # It replies in digits, as a reply's text must encode to the tokens that it came from.
    seeded_model(folder, "llama-untied", write_tokenizer(folder, text, splits_digits=True), says_only=[*b"0123456789"])
    expected = reference.values(f"chatml-{name}", lambda: their_chat(load(folder), load_tokenizer(folder), system))
    assert our_chat(nanochat, folder, system) == expected


def random_model(kind, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 330, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 256, "bos_token_id": 321, "eos_token_id": 325}
    if kind != "gpt2":
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 80}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes, **options))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    return model.eval()


MODELS = [("nanochat", {}), ("gpt2", {}), ("llama", {"tie_word_embeddings": True}), ("llama", {"head_dim": 16})]


@pytest.mark.pytorch
@pytest.mark.parametrize("kind, options", MODELS)
def test_in_from_shards_fine_tuned_and_back_out(on_each_device, tmp_path, kind, options):
    nanochat, model, ids = on_each_device, random_model(kind, **options), CASES["score"]["ids"][:64]
    model.save_pretrained(tmp_path / "in", max_shard_size="30KB")
    assert len(list((tmp_path / "in").glob("*.safetensors"))) > 1
    assert_scores_match(nanochat, tmp_path / "in", model, ids, 1e-4)

    (tmp_path / "chats.jsonl").write_bytes(jsonl(TURNS))
    flags = ["--data", tmp_path / "chats.jsonl", "--max-seq-len=64", "--total-batch-size=128", "--num-iterations=3"]
    flags += ["--tokenizer", nanochat.home / "tokenizer", "--eval-every=-1"]
    tuned = nanochat.json("chat-sft", "--model", tmp_path / "in", *flags)["checkpoint"]
    nanochat.run("export", "--model", tuned, "--format=transformers", "--output", tmp_path / "out")
    assert_scores_match(nanochat, tuned, load(tmp_path / "out"), ids, 1e-4)
    assert logprobs(load(tmp_path / "out"), ids) != logprobs(model, ids)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    for case in CASES["encode"]:
        assert tokenizer.encode(case["text"], split_special_tokens=True) == case["ids"]
    chat = CASES["conversations"][0]
    assert tokenizer.apply_chat_template(chat["messages"], return_dict=False) == chat["ids"]


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_the_gradients_of_the_other_architectures(on_each_device, reference, tmp_path, name):
    nanochat, folder = on_each_device, seeded_model(tmp_path / name, name)
    chat = CASES["conversations"][0]
    (tmp_path / "chat.jsonl").write_bytes(jsonl([chat["messages"]]))
    flags = ["--data", tmp_path / "chat.jsonl", "--max-seq-len=32", "--total-batch-size=32", "--eval-every=-1"]
    result = nanochat.json("chat-sft", "--model", folder, "--tokenizer", nanochat.home / "tokenizer", *flags)

    def by_transformers():
        model, ids = load(folder), torch.tensor([chat["ids"]])
        loss = model(ids, labels=ids.where(torch.tensor([chat["mask"]]) > 0, -100)).loss
        return loss_and_gradients(loss, model.named_parameters())

    expected = reference.arrays(f"gradients-{name}", by_transformers)
    assert result["step_losses"] == pytest.approx([expected.pop("loss").item()], abs=1e-4)
    assert expected.keys() == load_file(result["checkpoint"]).keys()
    moments = load_file(result["checkpoint"].replace("model_0", "optim_0"))
    for tensor, gradient in expected.items():  # a first moment is the gradient times 1 - beta
        ours = (
            moments[f"{tensor}.exp_avg"] / 0.2
            if f"{tensor}.exp_avg" in moments
            else moments[f"{tensor}.momentum_buffer"] / 0.15
        )
        assert np.linalg.norm(ours[: len(gradient)] - gradient) <= 1e-4 * np.linalg.norm(gradient), tensor


@pytest.mark.pytorch
def test_torch_files_of_every_kind(nanochat):
    path = nanochat.start / "model_000000.pt"
    weights = {name: tensor.bfloat16().float() for name, tensor in torch.load(path).items()}
    flags = ["score", "--ids", commas(CASES["score"]["ids"][:50])]
    torch.save(weights, path)
    expected = nanochat.json(*flags)
    shared = torch.cat([tensor.flatten() for tensor in weights.values()]).split([t.numel() for t in weights.values()])
    forms = [
        {f"_orig_mod.{name}": tensor.bfloat16() for name, tensor in weights.items()},
        {name: torch.nn.Parameter(tensor.double()) for name, tensor in weights.items()},
        {name: tensor.t().contiguous().t() for name, tensor in weights.items()},
        {name: part.view_as(weights[name]) for name, part in zip(weights, shared, strict=True)},
    ]
    for form in forms:
        torch.save(form, path)
        assert nanochat.json(*flags) == expected


def upstream(nanochat, *command):
    if "UPSTREAM" not in os.environ:
        pytest.skip("set UPSTREAM to a checkout of karpathy/nanochat")
    env = nanochat.env | {"TORCHDYNAMO_DISABLE": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *map(str, command)]
    result = subprocess.run(command, env=env, cwd=os.environ["UPSTREAM"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.mark.pytorch
def test_upstream_loads_an_export_as_it_is(nanochat, tmp_path):
    nanochat.run("tok-train", "--vocab-size=400")
    nanochat.run("base-train", *TINY, "--n-kv-head=1", "--num-iterations=30", "--warmup-steps=1", "--eval-tokens=99")
    expected = nanochat.json("score", "--prompt", TEXT[:40])
    nanochat.run("export", "--output", tmp_path / "out")
    nanochat.env["NANOCHAT_BASE_DIR"] = str(tmp_path / "out")
    script = f"""
import json, torch
from nanochat.checkpoint_manager import load_model
from nanochat.tokenizer import get_token_bytes
model, tokenizer, _ = load_model("base", torch.device("cpu"), "eval")
ids = tokenizer.encode({TEXT[:40]!r}, prepend="<|bos|>")
logprobs = model(torch.tensor([ids[:-1]]))[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
print(json.dumps([ids, logprobs.tolist(), get_token_bytes()[[97, 399]].tolist()]))
"""
    ids, scores, sizes = json.loads(upstream(nanochat, "-c", script).splitlines()[-1])
    assert (ids, sizes) == (expected["ids"], [1, 0])
    assert scores == pytest.approx(expected["logprobs"], abs=1e-4)


# Upstream joins a process group only on CUDA, so this joins one for it, and gives it the futures that gloo lacks.
ON_TWO = """
import os, runpy, types, torch, torch.distributed as dist
dist.init_process_group("gloo", "file://" + os.environ["MEETING"], rank=int(os.environ["RANK"]), world_size=2)
def blocking(collective):
    def call(*tensors, async_op=False, **options):
        collective(*tensors, **options)
        done = torch.futures.Future()
        done.set_result(None)
        return types.SimpleNamespace(get_future=lambda: done)
    return call
for name in ["all_reduce", "reduce_scatter_tensor", "all_gather_into_tensor"]:
    setattr(dist, name, blocking(getattr(dist, name)))
runpy.run_module("scripts.base_train", run_name="__main__")
"""


@pytest.mark.pytorch
@pytest.mark.parametrize("processes", [1, 2])
def test_a_run_that_upstream_began_goes_on_with_its_next_update(nanochat, tmp_path, processes):
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa
    import pyarrow.parquet as pq
    from conftest import Nanochat
    from safetensors.torch import load_file as load_tensors

    flags = (
        "--depth=3 --aspect-ratio=8 --head-dim=16 --max-seq-len=64 --device-batch-size=1 --total-batch-size=128".split()
    )
    flags += "--num-iterations=5 --warmup-steps=1 --eval-every=-1 --core-metric-every=-1 --sample-every=-1".split()

    def train_upstream(*more):
        def as_rank(rank):
            process = Nanochat(nanochat.home)
            process.env |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
            process.env["MEETING"] = str(tmp_path / more[0])
            upstream(process, "-c", ON_TWO, *flags, *more)

        if processes == 1:
            return upstream(nanochat, "-m", "scripts.base_train", *flags, *more)
        return list(ThreadPoolExecutor(2).map(as_rank, range(2)))

    if processes == 2:  # each of its processes packs other documents, so make them all alike
        for shard in (nanochat.home / "base_data_climbmix").iterdir():
            pq.write_table(pa.table({"text": [TEXT] * 4000}), shard, row_group_size=100)
    folder = nanochat.home / "base_checkpoints/d3"
    train_upstream("--save-every=4")
    train_upstream("--resume-from-step=4")
    before, after = (torch.load(folder / f"model_00000{step}.pt") for step in (4, 5))
    assert len(list(folder.glob("optim_000004_rank*.pt"))) == processes
    for path in folder.glob("*_000005*"):
        path.unlink()
    ours = load_tensors(nanochat.json("base-train", *flags, "--resume-from-step=4")["checkpoint"])
    for name, tensor in after.items():
        assert (ours[name] - tensor).norm() <= 0.01 * (tensor - before[name]).norm(), name
    assert (folder / "model_000004.pt").exists()


@pytest.mark.pytorch
def test_an_older_revision_goes_to_transformers(nanochat, tmp_path):
    folder = GOLDEN / "revisions/2025-10"
    nanochat.run("export", "--model", folder, "--format=transformers", "--output", tmp_path / "out")
    expected = json.loads((folder / "expected.json").read_text())
    assert logprobs(load(tmp_path / "out"), expected["ids"]) == pytest.approx(expected["logprobs"], abs=1e-4)


CORE = json.loads((GOLDEN / "core_gpt2.json").read_text())


@pytest.mark.pytorch
@pytest.mark.skipif("EVAL_BUNDLE" not in os.environ, reason="set EVAL_BUNDLE to a folder that holds CORE's bundle")
@pytest.mark.parametrize("task", CORE["right"])
def test_gpt2_gets_as_much_of_core_right_as_under_upstream(online, task):
    flags = ["--model", CORE["model"], "--bundle", os.environ["EVAL_BUNDLE"], "--max-per-task", CORE["max_per_task"]]
    assert online.json("base-eval", "--eval=core", "--tasks", task, *flags)["core"]["right"] == {
        task: CORE["right"][task]
    }
