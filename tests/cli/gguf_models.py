"""A tiny model of each family that llama.cpp can run, with a tokenizer of that family's kind."""

import json
from collections import Counter

import numpy as np
from safetensors.numpy import load_file, save_file
from seeded_models import FAMILIES, GEMMA3, LINEAR_ROPE, seeded_family, seeded_model, write_tokenizer

TEXT = "It's 12345 o'clock, I'LL say:  naïve café 日本!\n\n\tx = (a+b);   the end of the 2024 theme \n"
PADDING = 5  # rows of the embedding that have no token
GPT4_STYLE = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
GPT4_STYLE += r"|\s+(?!\S)|\s+"
DIGITS = {"qwen2": r"\p{N}", "llama-bpe": r"\p{N}{1,3}", "dbrx": r"\p{N}{1,3}"}
PLAIN = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)

# For each: the settings of config.json, and llama.cpp's names for its architecture and its pre-tokenizer.
MODELS = {
    "gpt2": (None, "gpt2", "gpt-2"),
    "llama": ({"model_type": "llama", "head_dim": 32, "rope_scaling": LINEAR_ROPE}, "llama", "smollm"),
    "llama3": (FAMILIES["llama3"], "llama", "llama-bpe"),
    "qwen2": ({"model_type": "qwen2", "rope_theta": 500.0}, "qwen2", "qwen2"),
    "qwen3": (FAMILIES["qwen3"], "qwen3", "qwen2"),
    "smollm3": ({"model_type": "smollm3", "rope_theta": 500.0, "num_hidden_layers": 4}, "smollm3", "dbrx"),
    "gemma3": (FAMILIES["gemma3"], "gemma3", "default"),
    "gemma3-six": (GEMMA3 | {"num_hidden_layers": 7}, "gemma3", "gpt-2"),
}


def write_byte_level_tokenizer(folder, pre):
    size = write_tokenizer(folder, TEXT, splits_digits=pre == "smollm")
    if pre in DIGITS:
        pattern = {"Regex": GPT4_STYLE.replace("DIGITS", DIGITS[pre])}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        tokenizer = json.loads((folder / "tokenizer.json").read_text())
        tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, to_bytes]}
        tokenizer["model"]["ignore_merges"] = pre == "llama-bpe"
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return size


def write_sentencepiece_tokenizer(folder):
    """Laid out as Gemma's is. It has no token for 本, and its ids are not in order of rank."""
    marked = TEXT.replace(" ", "▁")
    runs = Counter(marked[i : i + size] for size in (2, 3) for i in range(len(marked) - size + 1))
    merged = [run for run, _ in runs.most_common() if "本" not in run]
    specials, added = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"], ["▁▁", "<table>"]
    tokens = specials + ["<table>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    tokens += sorted(set(marked) - {"本"}) + sorted(merged)
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    unspace = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    bos, text = {"SpecialToken": {"id": "<bos>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}
    tokenizer = {
        "added_tokens": [
            {"id": tokens.index(name), "content": name, "special": name in specials} | PLAIN
            for name in specials + added
        ],
        "normalizer": space,
        "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}
        | {"invert": False},
        "post_processor": {"type": "TemplateProcessing", "single": [bos, text], "pair": [bos, text]}
        | {"special_tokens": {"<bos>": {"id": "<bos>", "ids": [2], "tokens": ["<bos>"]}}},
        "decoder": {"type": "Sequence", "decoders": [unspace, {"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": {token: i for i, token in enumerate(tokens)},
            "merges": [[run[:cut], run[cut:]] for run in merged for cut in range(1, len(run))],
        },
    }
    names = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>", "unk_token": "<unk>"}
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, 5]}))
    return len(tokens)


def gguf_model(folder, name, **changes):
    """Its weights are f32 that BF16 holds exactly. `changes` are to config.json."""
    settings, _, pre = MODELS[name]
    size = write_sentencepiece_tokenizer(folder) if pre == "default" else write_byte_level_tokenizer(folder, pre)
    if settings:
        seeded_family(folder, settings | {"vocab_size": size + PADDING} | changes)
    else:
        seeded_model(folder, name, size + PADDING)
    weights = load_file(folder / "model.safetensors")
    weights = {key: (value.view(np.uint32) & 0xFFFF0000).view(np.float32) for key, value in weights.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder
