"""Qwen2, Qwen3, Llama 3, SmolLM3 and Gemma 3 against Transformers, on tiny seeded models."""

import json
import math

import numpy as np
import pytest
from conftest import CASES, commas
from numpy.linalg import norm as size
from references import torch, transformers
from safetensors.numpy import load_file, save_file
from seeded_models import FAMILIES, FAMILY_SIZES, GEMMA3, LINEAR_ROPE, LLAMA3_ROPE, WINDOW, seeded_family
from test_data import jsonl
from test_errors import edit_json
from test_stage_steps import POLAR_EXPRESS
from test_transformers import greedy, load, logprobs

IDS = CASES["score"]["ids"][:64]
CHAT = CASES["conversations"][0]  # 28 tokens, so a row of 32 holds it once
SLIDING, FULL = "sliding_attention", "full_attention"


@pytest.fixture(params=["cpu", "xla-cpu"])
def on_both(request, nanochat):
    """Unlike `on_each_device`, this has CI check the recordings on XLA too, which it compiles for in haste."""
    nanochat.env |= {"NANOCHAT_DEVICE": request.param, "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    return nanochat


def scores(nanochat, model, *flags, ids=IDS):
    return nanochat.json("score", "--model", model, "--ids", commas(ids), *flags)["logprobs"]


def continuation(nanochat, model, ids, count, *flags):
    flags = ["--ids", commas(ids), f"--max-tokens={count}", "--temperature=0", *flags]
    return nanochat.json("generate", "--model", model, *flags)["samples"][0]["ids"]


@pytest.mark.parametrize("name", FAMILIES)
def test_log_probabilities_and_greedy_tokens(on_both, reference, tmp_path, name):
    folder = seeded_family(tmp_path / name, FAMILIES[name])

    def by_transformers():
        model = load(folder)
        return {"logprobs": logprobs(model, IDS), "greedy": greedy(model, IDS[:16], 64)}

    expected = reference.values(f"family-{name}", by_transformers)
    assert len(set(expected["greedy"])) > 10, "a model that repeats itself would test little"
    assert scores(on_both, folder) == pytest.approx(expected["logprobs"], abs=1e-4)
    assert continuation(on_both, folder, IDS[:16], 64) == expected["greedy"]


def test_generating_where_every_layer_has_a_window(on_both, reference, tmp_path):
    """The window spans several blocks of the cache, and the reply outlasts them all."""
    folder = seeded_family(tmp_path / "model", GEMMA3 | {"sliding_window": 150})
    expected = reference.values("family-all-windows", lambda: {"greedy": greedy(load(folder), IDS[:16], 400)})
    assert len(set(expected["greedy"][-100:])) > 10
    assert continuation(on_both, folder, IDS[:16], 400) == expected["greedy"]


def test_positions_past_the_first_lap_of_the_rope_table(nanochat, reference, tmp_path):
    """Transformers rounds each angle to f32, which this late is an error of up to 5e-4 radians. We round less."""
    settings = FAMILIES["gemma3"] | {"max_position_embeddings": 131072, "head_dim": 16}
    folder, ids = seeded_family(tmp_path / "model", settings), IDS * 129

    def by_transformers():
        model = load(folder)
        return {"logprobs": logprobs(model, ids)[-100:], "greedy": greedy(model, ids[:8180], 32)}

    expected = reference.values("family-long", by_transformers)
    assert scores(nanochat, folder, ids=ids)[-100:] == pytest.approx(expected["logprobs"], abs=1e-3)
    assert continuation(nanochat, folder, ids[:8180], 32) == expected["greedy"]


# ---- config.json

# Each class's defaults, and the other ways to spell each setting.
SPELLINGS = {
    "llama3-v5": {"model_type": "llama", "rope_parameters": LLAMA3_ROPE | {"rope_theta": 500.0}},
    "llama3-original-context": FAMILIES["llama3"] | {"original_max_position_embeddings": 64},
    "llama-linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 2.0}},
    "qwen2-defaults": {"model_type": "qwen2", "attention_bias": True},
    "qwen2-switched-off": {"model_type": "qwen2", "sliding_window": 9, "max_window_layers": 0},
    "qwen3-defaults": {"model_type": "qwen3"} | WINDOW,
    "qwen3-layer-types": {"model_type": "qwen3", "head_dim": 8, "layer_types": [SLIDING, FULL]} | WINDOW,
    "smollm3-defaults": {"model_type": "smollm3", "num_hidden_layers": 5},
    "smollm3-windows": {"model_type": "smollm3", "num_hidden_layers": 3, "no_rope_layer_interval": 2} | WINDOW,
    "smollm3-all-rope": {"model_type": "smollm3", "num_hidden_layers": 4, "no_rope_layers": [1] * 4},
    "gemma3-defaults": {"model_type": "gemma3_text", "num_hidden_layers": 7, "sliding_window": 9},
    "gemma3-window-covers-context": {"model_type": "gemma3_text", "head_dim": 16, "tie_word_embeddings": False},
    "gemma3-v5": GEMMA3
    | {"layer_types": [FULL, SLIDING]}
    | {"rope_parameters": {FULL: LINEAR_ROPE | {"rope_theta": 2000.0}, SLIDING: {"rope_theta": 100.0}}},
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_defaults_and_spellings(nanochat, reference, tmp_path, name):
    folder = seeded_family(tmp_path / name, SPELLINGS[name])
    expected = reference.values(f"family-{name}", lambda: {"logprobs": logprobs(load(folder), IDS)})
    assert scores(nanochat, folder) == pytest.approx(expected["logprobs"], abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES | SPELLINGS)
def test_an_export_reads_back(nanochat, tmp_path, name):
    folder = seeded_family(tmp_path / name, (FAMILIES | SPELLINGS)[name])
    nanochat.run("export", "--model", folder, "--output", tmp_path / "out")
    assert scores(nanochat, tmp_path / "out") == scores(nanochat, folder)


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_the_text_of_a_multimodal_gemma(nanochat, tmp_path, prefix):
    folder = seeded_family(tmp_path / "model", SPELLINGS["gemma3-v5"])
    expected = scores(nanochat, folder)
    weights = {prefix + name.removeprefix("model."): w for name, w in load_file(folder / "model.safetensors").items()}
    weights |= dict.fromkeys(["vision_tower.norm.bias", "model.multi_modal_projector.weight"], np.ones(2, np.float32))
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "gemma3", "text_config": FAMILY_SIZES | SPELLINGS["gemma3-v5"]}
    (folder / "config.json").write_text(json.dumps(config))
    assert scores(nanochat, folder) == expected
    edit_json(folder / "config.json", lambda c: c.update(quantization_config={"bits": 4}))
    nanochat.refuses("score", "--model", folder, "--ids=1,2", saying=["quantization_config"])


@pytest.mark.pytorch
def test_a_multimodal_gemma_as_transformers_saves_it(nanochat, tmp_path):
    text = load(seeded_family(tmp_path / "text", FAMILIES["gemma3"]))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=text.config, vision_config=vision)
    model = transformers.Gemma3ForConditionalGeneration(config).eval()
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.save_pretrained(tmp_path / "whole")
    assert scores(nanochat, tmp_path / "whole") == pytest.approx(logprobs(model, IDS), abs=1e-4)


@pytest.mark.parametrize(
    "name, settings, words",
    [
        ("qwen3", {"model_type": "qwen3_moe"}, "qwen3_moe"),
        ("qwen3", {"num_experts": 8}, "num_experts"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("qwen3", {"is_causal": False}, "is_causal"),
        ("qwen3", {"per_layer_config": {"0": {"sliding_window": 4}}}, "per_layer_config"),
        ("qwen3", {"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ("qwen3", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("qwen3", {"rope_parameters": {FULL: {"rope_theta": 9}}}, FULL),
        ("qwen3", {"layer_types": [FULL, "linear_attention"]}, "linear_attention"),
        ("qwen3", {"layer_types": [FULL]}, "layer_types"),
        ("qwen3", {"layer_types": [FULL, SLIDING]}, "sliding_window"),
        ("qwen3", {"num_hidden_layers": 1000}, "limit of 256"),
        ("qwen2", {"rope_scaling": {"type": "yarn", "factor": 4}}, "yarn"),
        ("qwen2", {"num_hidden_layers": 80, "max_window_layers": 70}, "layer_types"),
        ("llama3", {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ("llama3", {"sliding_window": 9}, "sliding_window"),
        ("llama3", {"tie_word_embeddings": "yes"}, "tie_word_embeddings"),
        ("smollm3", {"mlp_bias": True}, "mlp_bias"),
        ("smollm3", {"no_rope_layers": [0, 1]}, "no_rope_layers"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers"),
        ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"hidden_activation": "gelu"}, "hidden_activation"),
        ("gemma3", {"rope_parameters": {SLIDING: LINEAR_ROPE}}, SLIDING),
        ("gemma3", {"sliding_window": None}, "sliding_window"),
        ("gemma3", {"model_type": "gemma3"}, "text_config"),
        ("gemma3", {"model_type": "gemma3n"}, "gemma3n"),
    ],
)
def test_what_we_lack_is_refused_by_name(nanochat, tmp_path, name, settings, words):
    folder = seeded_family(tmp_path / "model", FAMILIES[name])
    edit_json(folder / "config.json", lambda config: config.update(settings))
    nanochat.refuses("score", "--model", folder, "--ids=1,2", saying=[words])


# ---- Quantized


def assert_likely(nanochat, folder, reply):
    """To the exact model, which gives a random token about -6.5."""
    assert len(reply) == 20 and np.mean(scores(nanochat, folder, ids=IDS[:16] + reply)[-20:]) > -3.5


@pytest.mark.parametrize("name", FAMILIES)
def test_quantized_weights(nanochat, tmp_path, name):
    folder = seeded_family(tmp_path / name, FAMILIES[name])
    exact = np.array(scores(nanochat, folder))
    for quant, limit in {"bf16": 0.02, "int8": 0.06, "int4": 0.6}.items():
        rounded = scores(nanochat, folder, f"--quant={quant}")
        assert 0 < np.abs(rounded - exact).mean() < limit
    nanochat.run("export", "--model", folder, "--quant=int4", "--output", tmp_path / "out")
    assert np.abs(scores(nanochat, tmp_path / "out") - exact).mean() < 0.6
    assert_likely(nanochat, folder, continuation(nanochat, folder, IDS[:16], 20, "--quant=int8"))


def round_to_codes(folder, quant):
    """Makes the matrices ones that `quant` holds exactly: whole codes, with the longest in every group of 32."""
    weights = load_file(folder / "model.safetensors")
    for name, weight in weights.items():
        if weight.ndim == 2:
            longest, step = (-8, 2**-4) if quant == "int4" and ".layers." in name else (-127, 2**-8)
            codes = np.clip(np.round(weight / step), longest + 1, -longest - 1)
            codes[:, ::32] = longest
            weights[name] = (codes * step).astype(np.float32)
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.pytorch  # which these two do not need, but CI has no time to compile them
@pytest.mark.parametrize("quant", ["int8", "int4"])
@pytest.mark.parametrize("name", FAMILIES)
def test_quantized_on_xla(nanochat, tmp_path, name, quant):
    """XLA rounds no activations, so with these weights it must give the exact model's results."""
    folder = round_to_codes(seeded_family(tmp_path / name, FAMILIES[name]), quant)
    flags = [f"--quant={quant}", "--device=xla-cpu"]
    assert scores(nanochat, folder, *flags) == pytest.approx(scores(nanochat, folder), abs=1e-4)
    assert continuation(nanochat, folder, IDS[:16], 20, *flags) == continuation(nanochat, folder, IDS[:16], 20)


@pytest.mark.pytorch
@pytest.mark.parametrize("name", FAMILIES)
def test_bf16_on_xla(nanochat, tmp_path, name):
    folder, flags = seeded_family(tmp_path / name, FAMILIES[name]), ["--dtype=bf16", "--device=xla-cpu"]
    errors = np.array(scores(nanochat, folder, *flags)) - scores(nanochat, folder)
    assert 0 < np.abs(errors).mean() < 0.1
    assert_likely(nanochat, folder, continuation(nanochat, folder, IDS[:16], 20, *flags))


# ---- Training

STEPS, TABLE_LR, MATRIX_LR, VECTOR_LR = 3, 0.001, 0.02, 0.01
SAMPLED = 7  # the recording has every seventh weight's change


def fine_tune(nanochat, folder, *flags):
    data = folder.parent / "chat.jsonl"
    data.write_bytes(jsonl([CHAT["messages"]]))
    flags = ["--data", data, "--tokenizer", nanochat.home / "tokenizer", f"--num-iterations={STEPS}", *flags]
    flags += ["--max-seq-len=32", "--total-batch-size=32", "--eval-every=-1", "--init-lr-frac=1", "--warmdown-ratio=0"]
    flags += [f"--embedding-lr={TABLE_LR}", f"--unembedding-lr={TABLE_LR}", f"--matrix-lr={MATRIX_LR}"]
    return nanochat.json("chat-sft", "--model", folder, *flags, f"--scalar-lr={100 * VECTOR_LR}")


class AdamW:
    def __init__(self, lr, beta2, decay):
        self.lr, self.beta2, self.decay, self.mean, self.mean_square = lr, beta2, decay, 0, 0

    def change(self, weight, gradient, step):
        self.mean = 0.8 * self.mean + 0.2 * gradient
        self.mean_square = self.beta2 * self.mean_square + (1 - self.beta2) * gradient**2
        deviation = np.sqrt(self.mean_square / (1 - self.beta2 ** (step + 1))) + 1e-10
        return -self.lr * (self.mean / (1 - 0.8 ** (step + 1)) / deviation + self.decay * weight)


class Muon:
    momentum = variance = 0

    def change(self, weight, gradient, step):
        beta, (m, n) = 0.85 + 0.1 * step / 300, gradient.shape
        self.momentum = beta * self.momentum + (1 - beta) * gradient
        x = beta * self.momentum + (1 - beta) * gradient
        x = x * size(x) / math.sqrt(m) / size(x, axis=1, keepdims=True).clip(min=1e-6)
        x = x / (1.01 * size(x) + 1e-6)
        for a, b, c in POLAR_EXPRESS:
            gram = x @ x.T
            x = a * x + (b * gram + c * gram @ gram) @ x
        x = x * math.sqrt(min(m, n)) / size(x)
        self.variance = 0.9 * self.variance + 0.1 * np.square(x).mean(int(m >= n), keepdims=True)
        evened = x / np.sqrt(self.variance.clip(min=1e-10))
        return -MATRIX_LR * math.sqrt(max(1, m / n)) * evened * size(x) / size(evened)


def optimizer_for(name, parameter, is_tied):
    table_lr = TABLE_LR * math.sqrt(768 / FAMILY_SIZES["hidden_size"])
    if parameter.ndim == 1:
        return AdamW(VECTOR_LR, 0.95, 0)
    if ".layers." in name:
        return Muon()
    return AdamW(table_lr, 0.96, 0.01) if is_tied or name == "lm_head.weight" else AdamW(table_lr, 0.995, 0.001)


def train_in_pytorch(folder):
    """PyTorch's gradients, and our optimizer's formula."""
    model, ids, losses = load(folder).double(), torch.tensor([CHAT["ids"]]), []
    parameters = dict(model.named_parameters())
    optimizers = {name: optimizer_for(name, p, model.config.tie_word_embeddings) for name, p in parameters.items()}
    for step in range(STEPS):
        model.zero_grad()
        loss = model(ids, labels=ids.where(torch.tensor([CHAT["mask"]]) > 0, -100)).loss
        loss.backward()
        losses.append(loss.item())
        for name, parameter in parameters.items():
            weight = parameter.detach().numpy()  # which shares its memory
            weight += optimizers[name].change(weight, parameter.grad.numpy(), step)
    trained = {name: parameter.detach().numpy() for name, parameter in parameters.items()}
    return {"losses": np.array(losses)} | sampled_changes(folder, trained)


def sampled_changes(folder, trained):
    start = load_file(folder / "model.safetensors")
    assert start.keys() == trained.keys()
    changes = {name: trained[name][: len(weight)] - weight for name, weight in start.items()}  # our tables are padded
    return {name: change.ravel()[:: SAMPLED if change.ndim == 2 else 1] for name, change in changes.items()}


@pytest.mark.parametrize("name", FAMILIES)
def test_three_training_steps(on_both, reference, tmp_path, name):
    folder = seeded_family(tmp_path / name, FAMILIES[name])
    expected = reference.arrays(f"family-{name}-steps", lambda: train_in_pytorch(folder))
    result = fine_tune(on_both, folder)
    assert result["step_losses"] == pytest.approx(expected["losses"].tolist(), abs=1e-4)
    for tensor, change in sampled_changes(folder, load_file(result["checkpoint"])).items():
        assert size(change - expected[tensor]) < 0.005 * size(expected[tensor]), tensor


@pytest.mark.pytorch
@pytest.mark.parametrize("name", FAMILIES | SPELLINGS)
def test_transformers_loads_a_tuned_export(nanochat, tmp_path, name):
    tuned = fine_tune(nanochat, seeded_family(tmp_path / name, (FAMILIES | SPELLINGS)[name]))["checkpoint"]
    nanochat.run("export", "--model", tuned, "--output", tmp_path / "out")
    assert scores(nanochat, tuned) == pytest.approx(logprobs(load(tmp_path / "out"), IDS), abs=1e-4)


def test_training_past_the_context_keeps_the_sliding_window(nanochat, tmp_path):
    results = []
    for context in [16, 32]:
        folder = seeded_family(tmp_path / str(context), FAMILIES["gemma3"] | {"max_position_embeddings": context})
        tuned = fine_tune(nanochat, folder, f"--model-tag=from{context}")["checkpoint"]
        results.append(scores(nanochat, tuned, ids=IDS[:32]))
    assert results[0] == results[1]
