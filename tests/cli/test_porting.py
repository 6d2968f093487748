"""Transformers' format, the other architectures, export and the hub, with no PyTorch and no network."""

import hashlib
import json
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from conftest import CASES, GOLDEN, TINY, commas, contents
from safetensors import deserialize
from safetensors.numpy import load_file, save_file
from test_data import TURNS, jsonl
from test_errors import edit_json

IDS = ["--ids", commas(CASES["score"]["ids"][:40])]
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
SPELLING = {byte: chr(byte) for byte in VISIBLE}
SPELLING |= {byte: chr(256 + i) for i, byte in enumerate(sorted(set(range(256)) - set(VISIBLE)))}
CHATML = (
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nHi<|im_end|>\n' }}{% endif %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def shapes(kind, layers=1, width=16, queries=16, mlp=24, context=99, vocabulary=330):
    """`queries` and `mlp` are Llama's widths, whose keys are half as wide as its queries."""
    if kind == "gpt2":
        layer = {"attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width), "mlp.c_fc": (width, 4 * width)}
        layer |= {"mlp.c_proj": (4 * width, width), "ln_1": (width,), "ln_2": (width,)}
        parts = {f"h.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()} | {"ln_f": (width,)}
        tables = {"wte": (vocabulary, width), "wpe": (context, width)}
        tensors = {f"{name}.weight": shape for name, shape in (parts | tables).items()}
        return tensors | {f"{name}.bias": shape[-1:] for name, shape in parts.items()} | {"h.0.attn.bias": (1, 1, 9, 9)}
    layer = {f"self_attn.{x}_proj": (queries if x == "q" else queries // 2, width) for x in "qkv"}
    layer |= {"self_attn.o_proj": (width, queries)}
    layer |= {"mlp.gate_proj": (mlp, width), "mlp.up_proj": (mlp, width), "mlp.down_proj": (width, mlp)}
    layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    parts = {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}
    parts |= {"embed_tokens": (vocabulary, width), "norm": (width,)}
    return {f"model.{name}.weight": shape for name, shape in parts.items()}


def make_model(folder, kind, vocabulary=330):
    """Random weights, and a tokenizer in which "bc" merges before "ab" though its id is higher."""
    folder.mkdir()
    draw = np.random.default_rng(0)
    sizes = shapes(kind, vocabulary=vocabulary)
    weights = {name: draw.normal(0, 0.3, shape).astype(np.float32) for name, shape in sizes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 99}
    if kind == "llama":
        config = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
        config |= {"intermediate_size": 24, "max_position_embeddings": 99, "tie_word_embeddings": True}
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": CHATML}))
    (folder / "config.json").write_text(json.dumps(config | {"model_type": kind, "vocab_size": vocabulary}))
    specials = ["<|endoftext|>", *(["<|im_start|>", "<|im_end|>"] if kind == "llama" else ["<|a|>", "<|b|>"])]
    tokens = [SPELLING[byte] for byte in range(256)] + ["ab", "bc", "12"] + [f"unused{i}" for i in range(68)] + specials
    stages = [{"type": "Digits", "individual_digits": True}] * (kind == "llama") + [{"type": "ByteLevel"}]
    tokenizer = {
        "added_tokens": [{"id": 327 + i, "content": name, "special": True} for i, name in enumerate(specials)],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages},
        "model": {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": ["b c", ["a", "b"], "1 2"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.mark.parametrize("kind, digits", [("gpt2", [258]), ("llama", [49, 50])])
def test_merges_and_chat_layouts(nanochat, tmp_path, kind, digits):
    model = make_model(tmp_path / kind, kind)
    assert nanochat.json("tokenize", "--model", model, stdin=b"abc,12")["ids"] == [97, 257, 44, *digits]
    chatml = [328, *b"system\nHi", 329, 10, 328, *b"user\nQ", 329, 10, 328, *b"assistant\n"]
    prompt = nanochat.json("chat", "--model", model, "-p", "Q", "--max-tokens=1")["replies"][0]["prompt_ids"]
    assert prompt == (chatml if kind == "llama" else [327, *b"User: Q\nAssistant:\n"])


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_other_architectures_fine_tune_and_export(on_each_device, tmp_path, kind):
    nanochat, model = on_each_device, make_model(tmp_path / kind, kind)
    on_cpu = nanochat.json("score", "--model", model, *IDS, "--device=cpu")["logprobs"]
    (tmp_path / "chats.jsonl").write_bytes(jsonl(TURNS))
    flags = ["--data", tmp_path / "chats.jsonl", "--total-batch-size=198", "--num-iterations=20", "--init-lr-frac=99"]
    result = nanochat.json("chat-sft", "--model", model, *flags, "--eval-every=-1")
    assert result["step_losses"][-1] < result["step_losses"][0] / 2
    assert nanochat.json("score", "--model", model, *IDS)["logprobs"] == pytest.approx(on_cpu, abs=1e-4)
    nanochat.run("export", "--source=sft", "--output", tmp_path / "out")
    for command in [["score", *IDS], ["chat", "-p", "Count abc 12", "--max-tokens=9"]]:
        assert nanochat.json(*command, "--model", tmp_path / "out") == nanochat.json(*command, "--source=sft")


def test_an_export_for_upstream_reads_back_and_replaces_nothing(nanochat, tmp_path):
    nanochat.run("base-train", *TINY, "--num-iterations=2", "--eval-every=-1")
    nanochat.run("export", "--output", tmp_path / "out")
    again = nanochat.json("score", "-p", "The cat", "--model", tmp_path / "out/base_checkpoints/d2/model_000002.pt")
    assert again == nanochat.json("score", "-p", "The cat")
    nanochat.refuses("export", "--output", tmp_path / "out", saying=["model_000002.pt exists"])
    nanochat.refuses("export", "--output", nanochat.home, "--overwrite", saying=["would replace the metadata"])
    nanochat.refuses("export", "--output", tmp_path / "hf", "--format=transformers", saying=["2025-10"])


def read_json(path):
    return json.loads(path.read_text())


def tune(nanochat, model, *flags):
    """One step of chat-sft. Returns the checkpoint's weights."""
    chats = nanochat.home / "chats.jsonl"
    chats.write_bytes(jsonl(TURNS))
    flags = flags or ["--total-batch-size=99"]
    result = nanochat.json(
        "chat-sft", "--model", model, "--data", chats, "--num-iterations=1", "--eval-every=-1", *flags
    )
    return Path(result["checkpoint"])


def meta_path(weights):
    return weights.with_name(weights.name.replace("model", "meta")).with_suffix(".json")


def export(nanochat, model):
    """Returns each JSON file of an export for Transformers, by its stem."""
    out = nanochat.home / "out"
    nanochat.run("export", "--model", model, "--output", out, "--overwrite")
    return {path.stem: read_json(path) for path in out.glob("*.json")}


def give_settings(model, bos_token, eos_token, ids, generation):
    path = model / "tokenizer_config.json"
    settings = {"bos_token": bos_token, "eos_token": eos_token, "model_max_length": 77, "padding_side": "left"}
    path.write_text(json.dumps((read_json(path) if path.exists() else {}) | settings))
    edit_json(model / "config.json", lambda config: config.update(ids))
    (model / "generation_config.json").write_text(json.dumps(generation))


def test_an_export_keeps_the_sources_settings_through_fine_tuning(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    ids = {"bos_token_id": 328, "eos_token_id": [329, 327], "pad_token_id": 329}
    generation = ids | {"eos_token_id": [327, 329], "temperature": 0.2}
    give_settings(model, "<|im_start|>", {"content": "<|im_end|>", "lstrip": False}, ids, generation)
    settings = read_json(model / "tokenizer_config.json") | {"tokenizer_class": "PreTrainedTokenizerFast"}
    tuned = tune(nanochat, model)
    for source in model, tuned:
        files = export(nanochat, source)
        assert files["tokenizer_config"] == settings and files["generation_config"] == generation
        assert files["config"].items() >= ids.items()

    # As release 0.1.0 stored it. It must still have the fingerprint that the checkpoint records.
    edit_json(tuned.with_name("tokenizer.bpe.json"), lambda tokenizer: tokenizer.pop("transformers_settings"))
    assert export(nanochat, tuned)["generation_config"] == {"bos_token_id": 327, "eos_token_id": 329}


@pytest.mark.parametrize("kind, reply_end, name", [("gpt2", 327, "<|endoftext|>"), ("llama", 329, "<|im_end|>")])
def test_a_model_that_we_taught_its_chat_format_ends_replies_with_our_token(nanochat, tmp_path, kind, reply_end, name):
    model = make_model(tmp_path / kind, kind)
    (model / "tokenizer_config.json").unlink(missing_ok=True)
    ids = {"bos_token_id": 328, "eos_token_id": 328}
    give_settings(model, "<|a|>", "<|a|>", ids, ids)
    for source, eos, eos_name in (model, 328, "<|a|>"), (tune(nanochat, model), reply_end, name):
        files = export(nanochat, source)
        assert files["config"]["eos_token_id"] == files["generation_config"]["eos_token_id"] == eos
        assert (
            files["tokenizer_config"]["eos_token"] == eos_name and files["tokenizer_config"]["padding_side"] == "left"
        )


def test_an_export_keeps_every_file(nanochat, tmp_path):
    model, out = make_model(tmp_path / "llama", "llama"), nanochat.home / "out"
    settings = {"tokenizer_class": "GPT2Tokenizer", "bos_token": None, "eos_token": "<|im_end|>"}
    (model / "tokenizer_config.json").write_text(json.dumps(settings | {"pad_token": "<|im_end|>"}))
    (model / "special_tokens_map.json").write_text(json.dumps({"pad_token": {"content": "<|endoftext|>"}}))
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [329, 7], "top_k": 20}))
    (model / "chat_template.jinja").write_text(CHATML)
    (model / "LICENSE").write_text("© Whoever made it\n")
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text("{{ tools }}")
    edit_json(model / "tokenizer.json", lambda tokenizer: tokenizer["model"].update(merges=["b c", "a b", "1 2"]))
    keys = {"bos_token_id": 328, "eos_token_id": 327, "pad_token_id": 329, "initializer_range": 0.1, "mine": [1]}
    keys |= {"architectures": ["LlamaForCausalLM"], "torch_dtype": "float32"}
    edit_json(model / "config.json", lambda config: config.update(keys))
    for source in tune(nanochat, model), model:
        assert export(nanochat, source) == {path.stem: read_json(path) for path in model.glob("*.json")}
        for name in "chat_template.jinja", "additional_chat_templates/tool_use.jinja", "LICENSE":
            assert (out / name).read_bytes() == (model / name).read_bytes()
    assert (out / "tokenizer.json").read_bytes() == (model / "tokenizer.json").read_bytes()

    other = ["--model", make_model(tmp_path / "other", "llama"), "--output", out, "--overwrite"]
    nanochat.refuses("export", *other, saying=["tool_use.jinja", "remove it"])


@pytest.mark.parametrize("stored, name", [("F16", "float16"), ("BF16", "bfloat16")])
def test_an_export_has_the_sources_precision(nanochat, tmp_path, stored, name):
    model, out = make_model(tmp_path / "llama", "llama"), nanochat.home / "out/model.safetensors"
    path = model / "model.safetensors"
    weights = load_file(path)
    if stored == "F16":
        save_file({key: array.astype(np.float16) for key, array in weights.items()}, path)
    else:  # NumPy has no bf16, so the header is changed afterwards
        save_file({key: (array.view(np.uint32) >> 16).astype(np.uint16) for key, array in weights.items()}, path)
        data = path.read_bytes()
        end = 8 + int.from_bytes(data[:8], "little")
        header = data[8:end].replace(b'"U16"', b'"BF16"')
        path.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
    assert export(nanochat, model)["config"]["dtype"] == name
    assert dict(deserialize(out.read_bytes())) == dict(deserialize(path.read_bytes()))

    tuned = tune(nanochat, model)
    assert export(nanochat, tuned)["config"]["dtype"] == name
    assert {tensor["dtype"] for _, tensor in deserialize(out.read_bytes())} == {stored}
    exact = nanochat.json("score", "--model", tuned, *IDS)["logprobs"]
    assert nanochat.json("score", "--model", out.parent, *IDS)["logprobs"] == pytest.approx(exact, abs=0.02)


def test_a_damaged_generation_config_stops_nothing(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    (model / "generation_config.json").write_text("{")
    assert export(nanochat, model)["generation_config"]["eos_token_id"] == 329
    assert "generation_config.json" in nanochat.log


def test_a_list_of_chat_templates(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    chat = ["chat", "--model", model, "-p", "Q", "--max-tokens=1"]
    expected = nanochat.json(*chat)
    templates = [{"name": "tool_use", "template": "{{ tools }}"}, {"name": "default", "template": CHATML}]
    edit_json(model / "tokenizer_config.json", lambda settings: settings.update(chat_template=templates))
    assert nanochat.json(*chat) == expected
    for source in model, tune(nanochat, model):
        assert export(nanochat, source)["tokenizer_config"]["chat_template"] == templates

    edit_json(model / "tokenizer_config.json", lambda settings: settings.update(chat_template=templates[:1]))
    nanochat.refuses(*chat, saying=["chat_template"])
    assert export(nanochat, model)["tokenizer_config"]["chat_template"] == templates[:1]


@pytest.mark.parametrize("name", ["tokenizer_config.json", "generation_config.json", "chat_template.jinja"])
def test_an_export_for_transformers_replaces_no_settings_unasked(nanochat, tmp_path, name):
    model, out = make_model(tmp_path / "llama", "llama"), tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    nanochat.refuses("export", "--model", model, "--output", out, saying=[f"{name} exists"])
    assert contents(out) == {name: b"mine"}
    nanochat.run("export", "--model", model, "--output", out, "--overwrite")
    chat = ["chat", "-p", "Q", "--max-tokens=1"]
    assert nanochat.json(*chat, "--model", out) == nanochat.json(*chat, "--model", model)


def test_an_export_for_upstream_keeps_the_models_stage(nanochat, tmp_path):
    problems = tmp_path / "problems.jsonl"
    problems.write_bytes(jsonl([{"question": "a", "answer": 1}]))
    flags = ["--data", problems, "--examples-per-step=1", "--num-samples=2", "--max-new-tokens=2", "--eval-every=-1"]
    weights = nanochat.json("chat-rl", "--model", nanochat.start, *flags)["checkpoint"]
    moved = shutil.copytree(Path(weights).parent, tmp_path / "moved")
    upstreams = shutil.copytree(nanochat.start, nanochat.home / "chatrl_checkpoints/theirs")  # only its folder tells
    for model, out in (weights, "first"), (moved, "second"), (upstreams, "third"):
        nanochat.run("export", "--model", model, "--output", tmp_path / out)
        assert {path.name for path in (tmp_path / out).iterdir()} == {"chatrl_checkpoints", "tokenizer"}


def test_an_export_advises_only_a_format_that_would_work(nanochat, tmp_path):
    llama, out = make_model(tmp_path / "llama", "llama"), ["--output", tmp_path / "out"]
    nanochat.refuses("export", *out, "--format=transformers", saying=["2025-10", "with --format upstream"])
    nanochat.refuses(
        "export", "--model", llama, *out, "--format=upstream", saying=["no revision", "with --format transformers"]
    )

    # Release 0.1.0 lengthened the context, and left the old one as a window.
    tuned = tune(nanochat, llama)
    edit_json(meta_path(tuned), lambda meta: meta["model_config"].update(sequence_len=128))
    for name in "upstream", "transformers":
        nanochat.refuses("export", "--model", tuned, *out, "--format", name, saying=["neither", "0.1.0", "--quant"])
        assert "--format" not in nanochat.log
    nanochat.run("export", "--model", tuned, *out, "--quant=bf16")


def test_a_llama_tuned_past_its_context_attends_to_all_of_it(nanochat, tmp_path):
    tuned = tune(nanochat, make_model(tmp_path / "llama", "llama"), "--max-seq-len=128", "--total-batch-size=128")
    # With one layer and the old window of 99, the first token could not reach the last.
    scores = [nanochat.json("score", "--model", tuned, "--ids", commas([first, *range(127)])) for first in (1, 2)]
    assert scores[0]["logprobs"][-1] != scores[1]["logprobs"][-1]
    assert export(nanochat, tuned)["config"]["max_position_embeddings"] == 128
    assert nanochat.json("score", "--model", nanochat.home / "out", "--ids", commas([1, *range(127)])) == scores[0]


def test_a_llama_trains_on_at_fine_tuning_rates(nanochat, tmp_path):
    flags = ["--total-batch-size=99", "--num-iterations=1", "--eval-every=-1", "--sample-every=-1"]
    base = Path(
        nanochat.json("base-train", "--init-from", make_model(tmp_path / "llama", "llama"), *flags)["checkpoint"]
    )
    for weights in base, tune(nanochat, base):
        recipe = read_json(meta_path(weights))["recipe"]
        rates = [recipe[f"{kind}_lr"] for kind in ("embedding", "unembedding", "matrix", "scalar")]
        assert rates == [1e-4, 1e-4, 1e-3, 1e-2]


def test_the_keys_of_our_model_config(nanochat, tmp_path):
    tuned = tune(nanochat, make_model(tmp_path / "llama", "llama"))
    score = ["score", "--model", tuned, *IDS]
    assert "has_exit" not in read_json(meta_path(tuned))["model_config"]
    expected = nanochat.json(*score)
    edit_json(meta_path(tuned), lambda meta: meta["model_config"].update(has_exit=False))
    assert nanochat.json(*score) == expected
    edit_json(meta_path(tuned), lambda meta: meta["model_config"].update(rope_scale=8))
    nanochat.refuses(*score, saying=["unknown key", "rope_scale"])


def test_settings_that_change_nothing_are_accepted(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    expected = nanochat.json("score", "--model", model, *IDS)
    harmless = {"partial_rotary_factor": 1, "sliding_window": 8, "use_sliding_window": False}
    edit_json(model / "config.json", lambda config: config.update(harmless))
    assert nanochat.json("score", "--model", model, *IDS) == expected


def as_f32(tensor):
    bits = np.frombuffer(tensor["data"], np.uint16 if tensor["dtype"] == "BF16" else np.uint32).astype(np.uint32)
    return (bits << 16 * (tensor["dtype"] == "BF16")).view(np.float32).reshape(tensor["shape"])


def test_nanochat_in_transformers_names_and_in_shards(nanochat, tmp_path):
    revision, out = GOLDEN / "revisions/2025-10", tmp_path / "out"
    nanochat.run("export", "--model", revision, "--format=transformers", "--output", out)
    weights = {name: as_f32(tensor) for name, tensor in deserialize((out / "model.safetensors").read_bytes())}
    assert {"model.embed_tokens.weight", "model.layers.1.mlp.fc2.weight"} < weights.keys()
    (out / "model.safetensors").unlink()
    places = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for shard in set(places.values()):
        save_file({name: weights[name] for name in weights if places[name] == shard}, out / shard)
    (out / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert nanochat.json("score", *IDS, "--model", out) == nanochat.json("score", *IDS, "--model", revision)


def test_a_zip64_archive(nanochat, monkeypatch):
    expected, path = nanochat.json("score", *IDS), nanochat.start / "model_000000.pt"
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    assert b"PK\x06\x06" in path.read_bytes()[-200:]
    assert nanochat.json("score", *IDS) == expected


@pytest.mark.parametrize(
    "file, change, words",
    [
        ("config.json", lambda c: c.update(model_type="mistral"), "mistral"),
        ("config.json", lambda c: c.update(hidden_act="gelu"), "hidden_act"),
        ("config.json", lambda c: c.update(attention_bias=True), "attention_bias"),
        ("config.json", lambda c: c.update(rope_scaling={"rope_type": "llama3"}), "llama3"),
        ("config.json", lambda c: c.update(partial_rotary_factor=0.5), "partial_rotary_factor"),
        ("config.json", lambda c: c.update(sliding_window=8), "sliding_window"),
        ("config.json", lambda c: c.update(sliding_window=8, use_sliding_window=True), "sliding_window"),
        ("config.json", lambda c: c.update(quantization_config={"bits": 4}), "quantization_config"),
        ("config.json", lambda c: c.update(tie_word_embeddings=False), "lm_head.weight is missing"),
        ("config.json", lambda c: c.update(hidden_size="wide"), "hidden_size"),
        ("config.json", lambda c: c.pop("model_type"), "model_type is missing"),
        ("tokenizer.json", lambda t: t.update(normalizer={"type": "Lowercase"}), "Lowercase"),
        ("tokenizer.json", lambda t: t.update(pre_tokenizer={"type": "Metaspace"}), "Metaspace"),
        ("tokenizer.json", lambda t: t["model"].update(type="Unigram"), "Unigram"),
        ("tokenizer.json", lambda t: t["model"].update(byte_fallback=True), "byte_fallback"),
        ("tokenizer.json", lambda t: t.update(post_processor={"type": "BertProcessing"}), "BertProcessing"),
        ("tokenizer.json", lambda t: t.update(decoder={"type": "WordPiece"}), "WordPiece"),
        ("tokenizer_config.json", lambda t: t.update(chat_template="{{ 'a' | wordwrap }}"), "wordwrap"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(nanochat, tmp_path, file, change, words):
    model = make_model(tmp_path / "llama", "llama")
    edit_json(model / file, change)
    nanochat.refuses("chat", "--model", model, "-p", "Hi", saying=[words])


COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    """Weights redirect to storage under another host name, which drops its first reply half way."""

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, name = self.server, self.path.rsplit("/", 1)[-1]
        hub.requests.append((self.command, self.path, self.headers["Range"], self.headers["Authorization"]))
        data = hub.files.get(name, b"")
        if self.path.startswith("/storage/"):
            start = int((self.headers["Range"] or "bytes=0-")[6:-1])
            body = hub.serve(data)[start:]
            if start:
                return self.reply(206, body, Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}")
            return self.reply(200, body[: len(body) // 2], Content_Length=len(body), ETag='"storage"')
        if self.headers["Authorization"] != "Bearer secret":
            return self.reply(401)
        if self.path.startswith("/api/"):
            listing = {"sha": COMMIT, "siblings": [{"rfilename": file} for file in hub.files]}
            return self.reply(200, json.dumps(listing).encode())
        if name.endswith((".safetensors", ".pt")):
            linked = {"X_Linked_Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X_Linked_Size": len(data)}
            return self.reply(302, Location=f"http://localhost:{hub.server_port}/storage/{name}", **linked)
        return self.reply(200, data, ETag=f'W/"{hashlib.sha1(data).hexdigest()}"')

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(nanochat, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.model = make_model(tmp_path / "llama", "llama")
        server.files = {path.name: path.read_bytes() for path in server.model.iterdir()}
        server.files |= {"model.onnx": b"unwanted", "../model-escape.safetensors": b"x"}
        server.requests, server.serve = [], lambda data: data
        server.cache = tmp_path / "hub/models--some--model"
        nanochat.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "secret", "no_proxy": "*"}
        nanochat.env |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_resumes_and_lands_in_the_standard_cache(nanochat, hub):
    expected = nanochat.json("score", *IDS, "--model", hub.model)
    assert nanochat.json("score", *IDS, "--model=some/model") == expected
    storage = [request for request in hub.requests if request[1].startswith("/storage/")]
    assert storage[-1][2] and not any(request[3] for request in storage)  # a range; and never the token
    assert (hub.cache / "refs/main").read_text() == COMMIT
    snapshot = hub.cache / "snapshots" / COMMIT
    assert {path.name for path in snapshot.iterdir()} == {path.name for path in hub.model.iterdir()}
    assert (snapshot / "model.safetensors").resolve().name == hashlib.sha256(hub.files["model.safetensors"]).hexdigest()

    hub.requests.clear()
    nanochat.env["HF_TOKEN"] = "expired"
    assert nanochat.json("score", *IDS, "--model=some/model") == expected and "cached copy" in nanochat.log
    nanochat.env["HF_HUB_OFFLINE"] = "1"
    assert nanochat.json("score", *IDS, "--model=some/model") == expected
    nanochat.refuses("score", *IDS, "--model=some/other", saying=["HF_HUB_OFFLINE"])
    assert [token for *_, token in hub.requests] == ["Bearer expired", None]


def test_upstreams_files_on_the_hub(nanochat, hub):
    paths = [*nanochat.start.iterdir(), nanochat.home / "tokenizer/tokenizer.pkl"]
    hub.files = {path.name: path.read_bytes() for path in paths}
    assert nanochat.json("score", "-p", "The cat", "--model=some/model") == nanochat.json("score", "-p", "The cat")


def test_downloads_that_go_wrong(nanochat, hub):
    hub.serve = lambda data: data[:-1] + b"?"
    nanochat.refuses("score", *IDS, "--model=some/model", saying=["arrived damaged"])
    assert not (hub.cache / "refs/main").exists() and not list(hub.cache.glob("blobs/*.incomplete"))
    hub.requests.clear()
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    nanochat.refuses("score", *IDS, "--model=some/mamba", saying=["mamba"])
    assert not any("safetensors" in request[1] for request in hub.requests)
    del nanochat.env["HF_TOKEN"]
    nanochat.refuses("score", *IDS, "--model=some/model", saying=["401", "HF_TOKEN"])


@pytest.mark.parametrize("header", ["sha", "ETag"])
def test_the_hub_cannot_name_a_place_outside_the_cache(nanochat, hub, tmp_path, monkeypatch, header):
    reply, outside = Hub.reply, "../../../outside"

    def misleading(self, status, body=b"", **headers):
        if header == "sha":
            return reply(self, status, body.replace(COMMIT.encode(), outside.rjust(40, "/").encode()), **headers)
        return reply(self, status, body, **headers | {"ETag": outside + self.path})

    monkeypatch.setattr(Hub, "reply", misleading)
    if header == "sha":
        nanochat.refuses("score", *IDS, "--model=some/model", saying=["no commit"])
    else:
        nanochat.run("score", *IDS, "--model=some/model")
    assert not list(tmp_path.rglob("outside*"))


def test_a_shard_cannot_lie_outside_its_folder(nanochat, tmp_path):
    model = make_model(tmp_path / "llama", "llama")
    (model / "model.safetensors").rename(tmp_path / "outside")
    for name in "../outside", str(tmp_path / "outside"):
        (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": name}}))
        nanochat.refuses("score", *IDS, "--model", model, saying=["outside its folder"])
