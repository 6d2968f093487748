"""Tokenizers in the shapes that Qwen, Llama 3, SmolLM and Gemma ship, and the files beside them."""

import json
import os
import random
import struct
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
from test_errors import edit_json
from test_porting import IDS, SPELLING, export, make_model, read_json, tune

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
TO_BLOCKS = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
TO_SPACES = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
WORDS = ["the", "The", "I'LL", "it's", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "12345", "7", "-", "--", ".", "?!"]
WORDS += ["é", "e\u0301", "a\u0323\u0307", "\u0307\u0323", "\u212b", "\u1100\u1161", "한", "日本", "\u3000", "\u00a0"]
WORDS += ["<think>", "<thin", "<think>x", "<s>", "</s>", "<left>", "<right>", "word", "_", "▁", "<0x41>", "caf"]
RARE = ["🙂", "🙂🙂", "\x00", "ß"]  # in no vocabulary of characters


def split(pattern, behavior="Isolated", kind="Regex", invert=False):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def on_bytes(*stages):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*stages, BYTE_LEVEL]}, "decoder": BYTE_LEVEL}


def with_bos(id_):
    text, bos = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<s>", "type_id": 0}}
    special = {"<s>": {"id": "<s>", "ids": [id_], "tokens": ["<s>"]}}
    return {"type": "TemplateProcessing", "single": [bos, text], "pair": [bos, text, text], "special_tokens": special}


def added(content, special=False, **flags):
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"content": content, "special": special} | plain | flags


ON_CHARACTERS = {
    "normalizer": TO_BLOCKS,
    "pre_tokenizer": split(" ", "MergedWithPrevious", "String"),
    "post_processor": with_bos(0),
    "decoder": {"type": "Sequence", "decoders": [TO_SPACES, {"type": "ByteFallback"}, {"type": "Fuse"}]},
}
PREPEND = {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Prepend", "prepend": "▁"}, TO_BLOCKS]}
FLAGGED = [added("<left>", lstrip=True), added("<right>", rstrip=True), added("word", single_word=True)]
FLAGGED += [added("caf\u0065\u0301", normalized=True), added("<think>"), added("<think>x")]
UNKNOWN = {"unk_token": "<unk>", "fuse_unk": True}
LLAMA_PROCESSORS = {"type": "Sequence", "processors": [BYTE_LEVEL, with_bos(0)]}

# The stages, the model's options, and the added tokens that are not special.
SHAPES = {
    "qwen": (on_bytes(split(QWEN_PATTERN)) | {"normalizer": {"type": "NFC"}}, {}, [added("<think>")]),
    "llama3": (on_bytes(split(LLAMA_PATTERN)) | {"post_processor": LLAMA_PROCESSORS}, {"ignore_merges": True}, []),
    "smollm3": (on_bytes(split(LLAMA_PATTERN)), {"ignore_merges": True}, [added("<think>")]),
    "gemma": (ON_CHARACTERS, UNKNOWN | {"byte_fallback": True}, [added("\n\n"), added("▁▁"), added("<think>")]),
    "unknown": (ON_CHARACTERS | {"normalizer": PREPEND}, UNKNOWN, FLAGGED),
    "flags": (on_bytes(split(QWEN_PATTERN)) | {"normalizer": {"type": "NFC"}}, {}, FLAGGED),
    "previous": (on_bytes(split("-", "MergedWithPrevious", "String"), split(r"\s", "MergedWithNext")), {}, []),
    "removed": (on_bytes(split(".", "Removed", "String"), split(r"\p{L}", "Contiguous")), {}, []),
    "inverted": (on_bytes(split(r"\S+", "MergedWithNext", invert=True), split("7", "Removed")), {}, []),
}


def awkward_text(seed, count, words=WORDS + RARE):
    draw = random.Random(seed)
    return "".join(words[int(draw.random() * len(words))] for _ in range(count))


def write_shape(folder, name):
    """The merges make the commonest runs in a text. Some would cross a split, and some would make a special token."""
    stages, options, extra = SHAPES[name]
    text = awkward_text(0, 3000, WORDS)
    if stages["decoder"] is BYTE_LEVEL:
        text, alphabet = "".join(SPELLING[byte] for byte in text.encode()), list(SPELLING.values())
    else:
        text = text.replace(" ", "▁")
        alphabet = sorted(set(text)) + [f"<0x{byte:02X}>" for byte in range(256)] * ("byte_fallback" in options)
    specials = ["<s>", "</s>", "<unk>"]
    counts = Counter(text[i : i + size] for size in (2, 3, 4) for i in range(len(text) - size + 1))
    runs = [run for run, _ in counts.most_common(500)]
    vocab = {token: i for i, token in enumerate(dict.fromkeys(specials + alphabet + runs))}
    merges = [[run[:-1], run[-1]] for run in runs if run[:-1] in vocab and run != "the"]
    outside = [token["content"] for token in extra if token["content"] not in vocab]
    ids = vocab | {content: len(vocab) + i for i, content in enumerate(outside)}
    tokens = [added(content, special=True) for content in specials] + extra
    document = stages | {
        "added_tokens": [{"id": ids[token["content"]]} | token for token in tokens],
        "model": {"type": "BPE", "vocab": vocab, "merges": merges} | options,
    }
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(document))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
    return len(ids)


def tokenize(nanochat, text, *flags):
    return nanochat.json("tokenize", *flags, stdin=text.encode())["ids"]


PLAIN_WORDS = [word for word in WORDS + RARE if word not in ("<s>", "</s>")]


@pytest.mark.parametrize("name", SHAPES)
def test_ids_are_those_of_the_tokenizers_library(nanochat, reference, tmp_path, name):
    folder, text = tmp_path / name, awkward_text(1, 500, PLAIN_WORDS) + " cafe\u0301 word words \n<left> <right>\n ."
    write_shape(folder, name)

    def compute():
        tokenizer = import_module("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
        return {"ids": tokenizer.encode(text, add_special_tokens=False).ids}

    assert tokenize(nanochat, text, "--tokenizer", folder) == reference.values(f"tokens-{name}", compute)["ids"]


@pytest.mark.parametrize("name", ["llama3", "gemma"])
def test_text_never_becomes_a_special_token(nanochat, tmp_path, name):
    write_shape(tmp_path / name, name)
    assert min(tokenize(nanochat, "<s>the</s><s>", "--tokenizer", tmp_path / name)) > 2


def test_a_long_text_with_no_splits_and_thousands_of_added_tokens(nanochat, tmp_path):
    size = write_shape(tmp_path, "gemma")
    unused = [{"id": size + i} | added(f"<unused{i}>") for i in range(6000)]
    edit_json(tmp_path / "tokenizer.json", lambda document: document["added_tokens"].extend(unused))
    ids = tokenize(nanochat, "the <unuse " * 50_000 + "<unused5999>", "--tokenizer", tmp_path)
    assert ids[-1] == size + 5999


def test_a_run_of_combining_marks_has_a_limit(nanochat, tmp_path):
    write_shape(tmp_path, "qwen")
    nanochat.refuses("tokenize", "--tokenizer", tmp_path, stdin="\u0307\u0323".encode() * 999, saying=["1000 comb"])


def model_with(tmp_path, name, spare_rows):
    folder = tmp_path / name
    size = write_shape(tmp_path / "sizing", name)
    make_model(folder, "llama", vocabulary=size + spare_rows)
    write_shape(folder, name)
    return folder


@pytest.mark.parametrize("name", ["qwen", "llama3", "gemma", "flags"])
def test_a_tokenizer_survives_our_checkpoints(nanochat, tmp_path, name):
    model, text = model_with(tmp_path, name, spare_rows=40), awkward_text(2, 300)
    nanochat.run("export", "--model", model, "--quant=int8", "--output", tmp_path / "small")
    assert read_json(tmp_path / "small/tokenizer.bpe.json")["version"] == 2
    assert tokenize(nanochat, text, "--model", tmp_path / "small") == tokenize(nanochat, text, "--model", model)
    assert export(nanochat, tune(nanochat, model))["tokenizer"] == read_json(model / "tokenizer.json")


def test_a_tokenizer_that_release_0_1_could_read_is_stored_for_it(nanochat, tmp_path):
    nanochat.run("export", "--model", make_model(tmp_path / "in", "gpt2"), "--quant=int8", "--output", tmp_path / "out")
    assert read_json(tmp_path / "out/tokenizer.bpe.json")["version"] == 1
    assert read_json(tmp_path / "out/meta.json")["tokenizer_fingerprint"] == "06cbabf241f02454222c7882e8622dcd"


def test_spare_rows_stay_in_the_softmax_and_decode_to_nothing(nanochat, tmp_path):
    model = make_model(tmp_path / "padded", "llama", vocabulary=1000)
    with_tokenizer = nanochat.json("score", "--model", model, *IDS)["logprobs"]
    sample = nanochat.json("generate", "--model", model, "-p", "a", "--temperature=9", "--top-k=1000", "--max-tokens=9")
    ids = sample["samples"][0]["ids"]
    assert max(ids) >= 330 and len(sample["samples"][0]["text"]) <= 13 * sum(id_ < 330 for id_ in ids)
    assert export(nanochat, tune(nanochat, model))["config"]["vocab_size"] == 1000
    (model / "tokenizer.json").unlink()
    assert nanochat.json("score", "--model", model, *IDS)["logprobs"] == with_tokenizer


def test_a_token_that_the_model_was_not_resized_for(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    extra = [{"id": 330} | added("[PAD]", special=True), {"id": 331} | added("<think>")]
    edit_json(model / "tokenizer.json", lambda document: document["added_tokens"].extend(extra))
    assert export(nanochat, tune(nanochat, model))["tokenizer"]["added_tokens"][-2:] == extra
    nanochat.refuses("score", "--model", model, "-p", "a<think>", saying=["<think>", "only 330 tokens"])

    write_shape(tmp_path / "other", "qwen")
    flags = ["--model", model, "--tokenizer", tmp_path / "other"]
    nanochat.refuses("score", *flags, "-p", "a", saying=["is not the tokenizer of"])


def test_a_token_that_only_the_settings_add(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama", vocabulary=340)
    listed = {"331": added("</think>"), "330": added("<think>")}
    edit_json(model / "tokenizer_config.json", lambda settings: settings.update(added_tokens_decoder=listed))
    for source in model, tune(nanochat, model):
        assert tokenize(nanochat, "<think>a</think>", "--model", source) == [330, 97, 331]


def test_vocab_json_and_merges_txt(nanochat, tmp_path):
    model, text = make_model(tmp_path / "gpt2", "gpt2"), "abc,12 <|endoftext|>"
    expected = tokenize(nanochat, text, "--model", model)
    vocab = read_json(model / "tokenizer.json")["model"]["vocab"]
    (model / "tokenizer.json").unlink()
    (model / "tokenizer.model").write_bytes(b"\n\xff")
    nanochat.refuses("tokenize", "--model", model, saying=["tokenizer.model", "save_pretrained"])

    (model / "vocab.json").write_text(json.dumps(vocab))
    (model / "merges.txt").write_bytes(b"#version: 0.2\r\nb c\r\na b\r\n1 2\r\n")
    assert tokenize(nanochat, text, "--model", model) == expected
    assert export(nanochat, tune(nanochat, model))["vocab"] == vocab
    assert (nanochat.home / "out/merges.txt").read_text() == "#version: 0.2\nb c\na b\n1 2\n"
    export(nanochat, model)
    assert (nanochat.home / "out/tokenizer.model").read_bytes() == b"\n\xff"


REAL_SHAPES = {
    "qwen2": SHAPES["qwen"][:2],
    "llama-bpe": (on_bytes(split(LLAMA_PATTERN)), {"ignore_merges": True}),
    "gpt-2": ({"pre_tokenizer": BYTE_LEVEL | {"use_regex": True}, "decoder": BYTE_LEVEL}, {}),
    "gemma-4": (ON_CHARACTERS | {"post_processor": None}, SHAPES["gemma"][1]),
}


def gguf_metadata(path):
    """The gguf package takes a minute over a large vocabulary."""
    string, array, formats = 8, 9, "BbHhIif?..Qqd"

    def number(code):
        return struct.unpack(code, file.read(struct.calcsize(code)))[0]

    def value(kind):
        if kind == array:
            element = number("I")
            return [value(element) for _ in range(number("Q"))]
        return file.read(number("Q")).decode() if kind == string else number(formats[kind])

    with path.open("rb") as file:
        file.seek(16)  # past the magic, the version and the number of tensors
        return {value(string): value(number("I")) for _ in range(number("Q"))}


@pytest.mark.skipif("LLAMA_CPP_SOURCE" not in os.environ, reason="LLAMA_CPP_SOURCE does not name llama.cpp's source")
@pytest.mark.parametrize("name", REAL_SHAPES)
def test_real_vocabularies(nanochat, tmp_path, name):
    """llama.cpp has these with test strings, and the ids that Transformers gave for them."""
    path = next(Path(os.environ["LLAMA_CPP_SOURCE"]).rglob(f"ggml-vocab-{name}.gguf"))
    metadata = gguf_metadata(path)
    tokens, kinds, merges = (metadata[f"tokenizer.ggml.{key}"] for key in ["tokens", "token_type", "merges"])
    control, user_defined = 3, 4
    stages, options = REAL_SHAPES[name]
    listed = [(i, kind) for i, kind in enumerate(kinds) if kind in (control, user_defined)]
    document = stages | {
        "added_tokens": [{"id": i} | added(tokens[i], special=kind == control) for i, kind in listed],
        "model": {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}, "merges": merges} | options,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": tokens[listed[0][0]]}))
    divider = "\n__ggml_vocab_test__\n"
    texts = Path(f"{path}.inp").read_bytes().decode().removesuffix(divider).split(divider)
    answers = [[int(id_) for id_ in line.split()] for line in Path(f"{path}.out").read_text().splitlines()]
    assert len(texts) == len(answers) > 40

    # One run takes all the texts, with an added token between them.
    separator = {"id": len(tokens)} | added("<next text>")
    edit_json(tmp_path / "tokenizer.json", lambda document: document["added_tokens"].append(separator))
    expected = [id_ for answer in answers for id_ in [*answer, len(tokens)]]
    assert tokenize(nanochat, "".join(text + "<next text>" for text in texts), "--tokenizer", tmp_path) == expected
