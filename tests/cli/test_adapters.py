"""A PEFT adapter's folder loads on its base, with PEFT's log-probabilities."""

import json
import shutil

import numpy as np
import pytest
from conftest import CASES, commas
from safetensors.numpy import load_file, save_file
from seeded_models import seeded_model, write_tokenizer
from test_transformers import load, logprobs

IDS = CASES["score"]["ids"][:24]
ADAPTERS = {
    "attention": ("llama", {"target_modules": ["q_proj", "v_proj"]}),
    "rslora": ("llama-untied", {"target_modules": ["down_proj", "lm_head"], "use_rslora": True}),
    "tied-embedding": ("llama", {"target_modules": ["embed_tokens"]}),
    "whole-head": ("llama", {"target_modules": ["k_proj"], "modules_to_save": ["lm_head"]}),
    "gpt2": ("gpt2", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True}),
}


def seeded_adapter(folder, base, settings, rank=3):
    draw, tensors = np.random.RandomState(1), {}
    prefix = "base_model.model." + "transformer." * settings.get("fan_in_fan_out", False)
    for name, weight in sorted(load_file(base / "model.safetensors").items()):
        module = name.removesuffix(".weight")
        if weight.ndim < 2 or module.split(".")[-1] not in settings["target_modules"]:
            continue
        is_embedding = module.endswith("embed_tokens")
        outputs, inputs = weight.shape[:: -1 if is_embedding or settings.get("fan_in_fan_out") else 1]
        pattern = ".lora_embedding_{}" if is_embedding else ".lora_{}.weight"
        tensors[prefix + module + pattern.format("A")] = draw.normal(0, 0.2, (rank, inputs))
        tensors[prefix + module + pattern.format("B")] = draw.normal(0, 0.2, (outputs, rank))
    if "modules_to_save" in settings:
        tensors[prefix + "lm_head.weight"] = draw.normal(0, 0.2, (330, 32))
    folder.mkdir(exist_ok=True)
    save_file(
        {name: tensor.astype(np.float32) for name, tensor in tensors.items()}, folder / "adapter_model.safetensors"
    )
    common = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": str(base)}
    (folder / "adapter_config.json").write_text(json.dumps(common | {"r": rank, "lora_alpha": 5} | settings))
    return folder


def scores(nanochat, folder):
    return nanochat.json("score", "--model", folder, "--ids", commas(IDS))["logprobs"]


@pytest.fixture
def adapter(tmp_path):
    return seeded_adapter(tmp_path / "adapter", seeded_model(tmp_path / "base", "llama"), ADAPTERS["attention"][1])


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_gives_pefts_scores(nanochat, reference, tmp_path, name):
    base = seeded_model(tmp_path / "base", ADAPTERS[name][0])
    folder = seeded_adapter(tmp_path / "adapter", base, ADAPTERS[name][1])

    def by_peft():
        from peft import PeftModel

        return {"logprobs": logprobs(PeftModel.from_pretrained(load(base), folder).eval(), IDS)}

    expected = reference.values(f"adapter-{name}", by_peft)["logprobs"]
    assert scores(nanochat, folder) == pytest.approx(expected, abs=1e-4)
    assert scores(nanochat, base) != pytest.approx(expected, abs=0.1)


@pytest.mark.pytorch
def test_an_adapter_that_peft_saved_loads(nanochat, tmp_path):
    from peft import LoraConfig, get_peft_model

    base = seeded_model(tmp_path / "base", "llama-untied")
    model = get_peft_model(load(base), LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    model.save_pretrained(tmp_path / "adapter")
    assert scores(nanochat, tmp_path / "adapter") == pytest.approx(logprobs(model, IDS), abs=1e-4)


def test_a_base_in_the_adapters_own_folder_comes_first(nanochat, adapter, tmp_path):
    expected = scores(nanochat, adapter)
    shutil.copytree(tmp_path / "base", adapter, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "base")
    assert scores(nanochat, adapter) == expected


def test_an_export_is_merged_and_leaves_no_temporary_file(nanochat, adapter, tmp_path):
    nanochat.env["TMPDIR"] = str(tmp_path / "temporary")
    nanochat.run("export", "--model", adapter, "--output", tmp_path / "out")
    assert not (tmp_path / "out/adapter_config.json").exists()
    assert scores(nanochat, tmp_path / "out") == scores(nanochat, adapter)
    assert not list((tmp_path / "temporary").iterdir())


def test_the_tokenizer_is_the_adapters_or_else_its_bases(nanochat, tmp_path):
    size = write_tokenizer(tmp_path / "base", "abab", False)
    base = seeded_model(tmp_path / "base", "llama", size)
    folder = seeded_adapter(tmp_path / "adapter", base, ADAPTERS["attention"][1])
    ids = nanochat.json("score", "--model", folder, "--prompt", "cdcd")["ids"]
    assert ids[-4:] == list(b"cdcd")
    assert write_tokenizer(folder, "cdcd", False) == size
    assert len(nanochat.json("score", "--model", folder, "--prompt", "cdcd")["ids"]) < len(ids)


@pytest.mark.parametrize(
    ("setting", "saying"),
    [
        ({"use_dora": True}, "use_dora = true"),
        ({"alpha_pattern": {"q_proj": 2}}, "alpha_pattern"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"lora_alpha": "8"}, "lora_alpha"),
        ({"r": 16}, "have rank 3"),
        ({"r": 16, "rank_pattern": {"q_proj": 4}}, "have rank 3"),
        ({"r": "3"}, "whole numbers"),
        ({"a_later_variant": {"x": 1}}, "a_later_variant"),
        ({"revision": "abc"}, "revision"),
        ({"base_model_name_or_path": None}, "base_model_name_or_path"),
        ({"base_model_name_or_path": "/no/such/base"}, "/no/such/base"),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(nanochat, adapter, setting, saying):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | setting))
    nanochat.refuses("score", "--model", adapter, "--ids=1,2", saying=[adapter, saying])


def test_a_rank_pattern_may_give_the_rank(nanochat, adapter):
    expected, path = scores(nanochat, adapter), adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"r": 16, "rank_pattern": {"q_proj": 3, "v_proj": 3}}))
    assert scores(nanochat, adapter) == expected


def test_tensors_that_do_not_fit_the_base_are_refused_by_name(nanochat, adapter):
    path, stem = adapter / "adapter_model.safetensors", "base_model.model.model.layers.0.self_attn.q_proj"
    good, vector = load_file(path), np.ones(32, np.float32)
    for tensors, saying in [
        (good | {f"{stem}.lora_A.weight": np.ones((3, 31), np.float32)}, "[3, 31]"),
        (good | {f"{stem}.lora_A.weight": vector}, "do not fit"),
        (good | {f"{stem}.lora_magnitude_vector": vector}, "lora_magnitude_vector"),
        (good | {"base_model.model.score.weight": vector}, "score.weight"),
        ({name: tensor for name, tensor in good.items() if name != f"{stem}.lora_B.weight"}, "only one"),
    ]:
        save_file(tensors, path)
        nanochat.refuses("score", "--model", adapter, "--ids=1,2", saying=[adapter, saying])


@pytest.mark.parametrize(
    "rename", [lambda name: "_orig_mod." + name, lambda name: name.replace("model.embed_tokens", "lm_head")]
)
def test_tensors_load_under_the_other_names_that_pytorch_saves(nanochat, tmp_path, rename):
    """torch.compile adds a prefix, and safetensors may keep either name of a tied pair."""
    folder = seeded_model(tmp_path / "model", "llama")
    expected, path = scores(nanochat, folder), folder / "model.safetensors"
    save_file({rename(name): tensor for name, tensor in load_file(path).items()}, path)
    assert scores(nanochat, folder) == expected
