"""Folders that both we and Transformers load, made with neither. Changing one means recording its references again."""

import json
from collections import Counter

import numpy as np
from safetensors.numpy import save_file
from test_porting import CHATML, SPELLING, shapes

GPT2_CONFIG = {"model_type": "gpt2", "n_layer": 2, "n_embd": 32, "n_head": 4, "n_positions": 128}
LLAMA_CONFIG = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 80}
LLAMA_CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
CONFIGS = {
    "gpt2": GPT2_CONFIG,
    "llama": LLAMA_CONFIG | {"tie_word_embeddings": True},
    "llama-untied": LLAMA_CONFIG
    | {"tie_word_embeddings": False, "head_dim": 16, "rope_theta": 500, "rms_norm_eps": 0.01},
}
SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def seeded_model(folder, name, vocabulary=330, says_only=None):
    """`says_only` lists the rows of an untied head that are not zero."""
    config = CONFIGS[name] | {"vocab_size": vocabulary, "bos_token_id": None, "eos_token_id": None}
    sizes = shapes(config["model_type"], 2, 32, 4 * config.get("head_dim", 8), 80, 128, vocabulary)
    sizes.pop("h.0.attn.bias", None)
    if name == "llama-untied":
        sizes["lm_head.weight"] = (vocabulary, 32)
    draw, weights = np.random.RandomState(0), {}  # NumPy keeps this generator's numbers the same in every version
    for tensor, shape in sorted(sizes.items()):
        is_gain = len(shape) == 1 and tensor.endswith("weight")
        weights[tensor] = draw.normal(is_gain, 0.2, shape).astype(np.float32)
    if says_only:
        weights["lm_head.weight"][np.setdiff1d(range(vocabulary), says_only)] = 0
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


# The families that vary Llama, each with all that it adds. They are wide enough for their matrices to be quantized.
FAMILY_SIZES = {"vocab_size": 330, "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64}
FAMILY_SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
FAMILY_SIZES |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
# With these, the first of a head's 8 frequencies is kept, the next two are blended, and the rest are slowed.
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_ROPE |= {"original_max_position_embeddings": 32}
LINEAR_ROPE = {"rope_type": "linear", "factor": 4.0}
WINDOW = {"use_sliding_window": True, "sliding_window": 9}
GEMMA3 = {"model_type": "gemma3_text", "head_dim": 32, "query_pre_attn_scalar": 12, "sliding_window": 9}
FAMILIES = {
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE, "tie_word_embeddings": True},
    "qwen2": {"model_type": "qwen2", "rope_theta": 500.0, "max_window_layers": 1} | WINDOW,
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "rms_norm_eps": 0.01, "rope_parameters": {"rope_theta": 500.0}},
    "smollm3": {"model_type": "smollm3", "rope_theta": 500.0, "no_rope_layers": [1, 0]},
    "gemma3": GEMMA3
    | {"sliding_window_pattern": 2, "final_logit_softcapping": 8.0}
    | {"rope_theta": 2000.0, "rope_local_base_freq": 100.0, "rope_scaling": LINEAR_ROPE},
}


def family_shapes(config):
    """The tensors of a model that `config` describes, with each class's defaults for head_dim and the tied head."""
    kind, width, mlp = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", {"qwen3": 128, "gemma3_text": 256}.get(kind, width // config["num_attention_heads"]))
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    outputs = {"q": queries, "k": keys, "v": keys}
    layer = {f"self_attn.{x}_proj.weight": (size, width) for x, size in outputs.items()}
    layer |= {"self_attn.o_proj.weight": (width, queries), "mlp.down_proj.weight": (width, mlp)}
    layer |= {f"mlp.{x}_proj.weight": (mlp, width) for x in ["gate", "up"]}
    norms = ["input", "post_attention"] + ["pre_feedforward", "post_feedforward"] * (kind == "gemma3_text")
    layer |= {f"{name}_layernorm.weight": (width,) for name in norms}
    if kind == "qwen2":
        layer |= {f"self_attn.{x}_proj.bias": (size,) for x, size in outputs.items()}
    if kind in ["qwen3", "gemma3_text"]:
        layer |= {f"self_attn.{x}_norm.weight": (head,) for x in "qk"}
    layers = range(config["num_hidden_layers"])
    tensors = {f"model.layers.{i}.{name}": shape for i in layers for name, shape in layer.items()}
    tensors |= {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings", kind in ["smollm3", "gemma3_text"]):
        tensors["lm_head.weight"] = (config["vocab_size"], width)
    return tensors


def seeded_family(folder, settings):
    """`settings` are one of FAMILIES, or like them."""
    config, draw, weights = FAMILY_SIZES | settings, np.random.RandomState(0), {}
    for tensor, shape in sorted(family_shapes(config).items()):
        is_norm = tensor.endswith("norm.weight")
        # The last norm's gains have both signs, or a model with a tied head would only repeat its input.
        mean, deviation = (0, 1) if tensor == "model.norm.weight" else (is_norm, 0.3 if len(shape) == 1 else 0.15)
        offset = is_norm and config["model_type"] == "gemma3_text"  # its norms add 1 to their weights
        weights[tensor] = draw.normal(mean - offset, deviation, shape).astype(np.float32)
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_tokenizer(folder, text, splits_digits):
    """Merges every pair and triple of bytes in `text`, so that a split in the wrong place changes the ids.

    Returns the size of the vocabulary, which starts with the 256 bytes.
    """
    spelled = "".join(SPELLING[byte] for byte in text.encode())
    counts = Counter(spelled[i : i + size] for size in (2, 3) for i in range(len(spelled) - size + 1))
    tokens = [SPELLING[byte] for byte in range(256)] + sorted(counts) + SPECIALS  # ids are not in order of rank
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    stages = [{"type": "Digits", "individual_digits": True}] * splits_digits + [byte_level]
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "added_tokens": [{"id": tokens.index(name), "content": name, "special": True} | plain for name in SPECIALS],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages} if splits_digits else byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: i for i, token in enumerate(tokens)},
            "merges": [[token[:-1], token[-1]] for token, _ in counts.most_common()],
        },
    }
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": CHATML}))
    return len(tokens)
