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
