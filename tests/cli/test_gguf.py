"""`export --format gguf`, read back by the gguf package, and run by llama.cpp if LLAMA_CPP names its bin folder."""

import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from conftest import TINY, commas
from gguf import GGMLQuantizationType as Type
from gguf_models import MODELS, PADDING, TEXT, gguf_model
from safetensors.numpy import load_file, save_file
from seeded_models import LLAMA3_ROPE, SPECIALS, WINDOW
from test_porting import CHATML

QUANTS = {"bf16": Type.BF16, "int8": Type.Q8_0, "int4": Type.Q4_0}
OUR_VOCABULARY = 330  # of the base directory's tokenizer
SLIDING, FULL = "sliding_attention", "full_attention"
needs_llama_cpp = pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="LLAMA_CPP names no folder of programs")


def export(nanochat, model, *flags):
    path = nanochat.home / "out.gguf"
    result = nanochat.json("export", "--model", model, "--format=gguf", "--output", path, "--overwrite", *flags)
    assert result["file"] == str(path)
    return path


def refuses(nanochat, model, *flags, **expected):
    nanochat.refuses("export", "--model", model, "--format=gguf", "-o", nanochat.home / "out.gguf", *flags, **expected)
    assert not list(nanochat.home.glob("*out.gguf*"))


def read(path):
    reader = gguf.GGUFReader(path)
    return {key: field.contents() for key, field in reader.fields.items()}, {t.name: t for t in reader.tensors}


def named_tokens(keys, *roles):
    return [keys["tokenizer.ggml.tokens"][keys[f"tokenizer.ggml.{role}_token_id"]] for role in roles]


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def expected_tensors(folder, architecture):
    """The weights under the names that llama.cpp's package gives them, and as its architectures take them."""
    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 8)
    expected = {}
    for source, weight in load_file(folder / "model.safetensors").items():
        name = names.get_name(source, try_suffixes=[".weight", ".bias"])
        if architecture == "gpt2" and name.startswith("blk"):
            weight = weight.T
        if architecture in ["llama", "smollm3"] and name.endswith(("attn_q.weight", "attn_k.weight")):
            half = config.get("head_dim", 16) // 2
            weight = weight.reshape(-1, 2, half, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        if architecture == "gemma3" and name.endswith("norm.weight"):
            weight = weight + 1
        if architecture == "gemma3" and name.endswith("attn_q_norm.weight"):
            weight = weight * np.sqrt(np.float32(config["head_dim"] / config["query_pre_attn_scalar"]))
        expected[name] = weight
    return expected


@pytest.mark.parametrize("name", MODELS)
def test_tensors_and_vocabulary(nanochat, tmp_path, name):
    folder, (_, architecture, pre) = gguf_model(tmp_path / name, name), MODELS[name]
    keys, tensors = read(export(nanochat, folder))
    assert (keys["general.architecture"], keys["tokenizer.ggml.pre"]) == (architecture, pre)
    assert (tensors.pop("rope_freqs.weight", None) is not None) == (name == "llama3")
    expected = expected_tensors(folder, architecture)
    assert tensors.keys() == expected.keys()
    for key, weight in expected.items():
        assert tensors[key].tensor_type == (Type.F32 if weight.ndim == 1 or "position" in key else Type.BF16)
        np.testing.assert_array_equal(values(tensors[key]), weight, key)

    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    assert keys["tokenizer.ggml.tokens"][: len(vocabulary)] == list(vocabulary)
    assert keys["tokenizer.ggml.token_type"][len(vocabulary) :] == [gguf.TokenType.UNUSED] * PADDING
    assert keys[f"{architecture}.vocab_size"] == len(expected["token_embd.weight"]) == len(vocabulary) + PADDING


def test_keys(nanochat, tmp_path):
    keys, _ = read(export(nanochat, gguf_model(tmp_path / "gemma3", "gemma3")))
    expected = {"block_count": 2, "context_length": 512, "embedding_length": 64, "feed_forward_length": 64}
    expected |= {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.key_length": 32}
    expected |= {"attention.sliding_window": 9, "attention.sliding_window_pattern": 2, "final_logit_softcapping": 8}
    expected |= {"rope.freq_base": 2000, "rope.freq_base_swa": 100, "rope.scaling.type": "linear"}
    expected |= {"rope.scaling.factor": 4, "attention.layer_norm_rms_epsilon": np.float32(1e-6)}
    assert {key: keys[f"gemma3.{key}"] for key in expected} == expected


def test_llama3s_rope_scaling_is_a_tensor(nanochat, tmp_path):
    keys, tensors = read(export(nanochat, gguf_model(tmp_path / "llama3", "llama3")))
    turns = 32 / (2 * np.pi * 500 ** (np.arange(8) / 8))
    kept = np.clip((turns - 1) / 3, 0, 1)
    assert values(tensors["rope_freqs.weight"]) == pytest.approx(1 / (kept + (1 - kept) / 8), rel=1e-5)
    assert "llama.rope.scaling.type" not in keys


def test_a_byte_level_tokenizer(nanochat, tmp_path):
    folder = gguf_model(tmp_path / "model", "llama")
    keys, _ = read(export(nanochat, folder))
    merges = json.loads((folder / "tokenizer.json").read_text())["model"]["merges"]
    tokens, types = keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.token_type"]
    assert keys["tokenizer.ggml.model"] == "gpt2"
    assert keys["tokenizer.ggml.merges"] == [" ".join(pair) for pair in merges]
    assert [token for token, kind in zip(tokens, types, strict=True) if kind == gguf.TokenType.CONTROL] == SPECIALS
    assert tokens[keys["tokenizer.ggml.eos_token_id"]] == "<|im_end|>"
    assert keys["tokenizer.chat_template"] == CHATML
    assert not keys["tokenizer.ggml.add_bos_token"]


def test_what_the_files_beside_a_tokenizer_say(nanochat, tmp_path):
    folder = gguf_model(tmp_path / "model", "qwen3")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    size = len(tokenizer["model"]["vocab"])
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"normalizer": {"type": "NFC"}}))
    settings = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    settings["added_tokens_decoder"] = {size: {"content": "<think>", "special": False}}
    settings["chat_template"] = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": "tools"}]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    generation = {"eos_token_id": [size - 3, size - 1], "do_sample": True, "temperature": 0.5, "top_k": 20}
    (folder / "generation_config.json").write_text(json.dumps(generation))
    keys, _ = read(export(nanochat, folder))
    assert named_tokens(keys, "eos", "eot", "padding") == ["<|im_end|>", "<|endoftext|>", "<|endoftext|>"]
    assert keys["tokenizer.ggml.tokens"][size] == "<think>"
    assert keys["tokenizer.ggml.token_type"][size] == gguf.TokenType.USER_DEFINED
    assert (keys["tokenizer.chat_template"], keys["tokenizer.chat_template.tool_use"]) == (CHATML, "tools")
    assert (keys["general.sampling.temp"], keys["general.sampling.top_k"]) == (0.5, 20)
    assert keys["tokenizer.ggml.normalizer.nfc"]


def test_a_tokenizer_like_gemmas(nanochat, tmp_path):
    folder = gguf_model(tmp_path / "model", "gemma3")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    prepend = {"type": "Prepend", "prepend": "▁"}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"normalizer": prepend}))
    refuses(nanochat, folder, saying=["llama.cpp", "normalizer"])
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    refuses(nanochat, folder, "--pre-tokenizer=qwen2", saying=["byte-level"], status=2)

    keys, _ = read(export(nanochat, folder))
    assert keys["tokenizer.ggml.model"] == "llama"
    assert keys["tokenizer.ggml.add_bos_token"] and not keys["tokenizer.ggml.add_space_prefix"]
    assert named_tokens(keys, "bos", "eos", "eot", "unknown") == ["<bos>", "<eos>", "<end_of_turn>", "<unk>"]
    ids, types, scores = tokenizer["model"]["vocab"], keys["tokenizer.ggml.token_type"], keys["tokenizer.ggml.scores"]
    kinds = [gguf.TokenType(types[ids[token]]).name for token in ["<bos>", "<table>", "<0x0A>", "▁▁"]]
    assert kinds == ["CONTROL", "USER_DEFINED", "BYTE", "NORMAL"]
    by_rank = list(dict.fromkeys("".join(pair) for pair in tokenizer["model"]["merges"]))
    assert sorted(sorted(by_rank), key=lambda token: -scores[ids[token]]) == by_rank


@pytest.mark.parametrize("quant", ["int8", "int4"])
def test_quantized_blocks_are_llama_cpps(nanochat, tmp_path, quant):
    """The MLP's 80 channels are not whole blocks. Rows span f16's range, and one is all zeros."""
    folder = gguf_model(tmp_path / "model", "llama", intermediate_size=80)
    weights = load_file(folder / "model.safetensors")
    for name in ["model.layers.0.mlp.down_proj.weight", "model.layers.0.self_attn.o_proj.weight"]:
        weights[name] *= np.append(np.geomspace(1e-9, 5e4, 63), 0).astype(np.float32)[:, None]
    save_file(weights, folder / "model.safetensors")
    keys, tensors = read(export(nanochat, folder, "--quant", quant))
    assert "2 matrices are left as F16" in nanochat.log
    assert keys["general.file_type"] == gguf.LlamaFileType[f"MOSTLY_{QUANTS[quant].name}"]
    for name, weight in expected_tensors(folder, "llama").items():
        kind = {"ffn_down": Type.F16, "output": Type.Q8_0}.get(name.split(".")[-2], QUANTS[quant])
        kind = Type.F32 if weight.ndim == 1 else kind
        assert tensors[name].tensor_type == kind
        np.testing.assert_array_equal(values(tensors[name]), gguf.dequantize(gguf.quantize(weight, kind), kind), name)


# ---- The command


@pytest.mark.parametrize(
    "name, changes, saying",
    [
        ("qwen2", WINDOW | {"max_window_layers": 1}, "sliding window"),
        ("qwen2", {"head_dim": 32}, "head_dim"),
        ("qwen3", {"rope_parameters": LLAMA3_ROPE}, "RoPE scaling"),
        ("smollm3", {"no_rope_layers": [1, 0, 1, 0]}, "no_rope_layers"),
        ("gemma3", {"layer_types": [FULL, SLIDING]}, "layer_types"),
    ],
)
def test_what_llama_cpp_would_run_differently_is_refused(nanochat, tmp_path, name, changes, saying):
    refuses(nanochat, gguf_model(tmp_path / name, name, **changes), saying=["llama.cpp", saying])


def test_nanochat_is_refused_with_advice(nanochat):
    refuses(nanochat, nanochat.start, saying=["base-train --architecture llama", "qwen3", "nanochat serve"])


def test_a_model_needs_a_tokenizer_and_finite_weights(nanochat, tmp_path):
    folder = gguf_model(tmp_path / "model", "llama")
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][3, 3] = np.nan
    save_file(weights, folder / "model.safetensors")
    refuses(nanochat, folder, "--quant=int8", saying=[folder, "layers.1.mlp.up_proj", "not finite"])
    (folder / "tokenizer.json").unlink()
    refuses(nanochat, folder, saying=["tokenizer"])


def test_unknown_splits_are_refused_unless_one_is_chosen(nanochat, tmp_path):
    folder = gguf_model(tmp_path / "model", "qwen3")
    tokenizer = folder / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace("|'ll", ""))
    refuses(nanochat, folder, saying=["splits text", "--pre-tokenizer"])
    assert read(export(nanochat, folder, "--pre-tokenizer=qwen2"))[0]["tokenizer.ggml.pre"] == "qwen2"
    nanochat.refuses("export", "-o", tmp_path / "other", "--pre-tokenizer=qwen2", saying=["gguf"], status=2)


def test_an_earlier_file_is_kept_until_a_whole_one_replaces_it(nanochat, tmp_path):
    command = ["export", "--model", gguf_model(tmp_path / "model", "llama"), "--format=gguf", "--output"]
    path = tmp_path / "out" / "model.gguf"
    path.parent.mkdir()
    path.write_text("earlier")

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    nanochat.refuses(*command, path, saying=[path, "--overwrite"])
    nanochat.refuses(*command, path.parent, "--overwrite", saying=[path.parent, "is a folder"])
    nanochat.refuses(*command, path, "--overwrite", saying=[path], preexec_fn=limit_file_size)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
    nanochat.run(*command, path, "--overwrite")
    assert path.read_bytes().startswith(b"GGUF")


def test_the_line_for_ollama_keeps_a_path_as_text(nanochat, tmp_path):
    command = ["export", "--model", gguf_model(tmp_path / "model", "llama"), "--format=gguf", "--output"]
    name = "it's a $HOME `pwd` %s; \\n.gguf"
    nanochat.run(*command, name, cwd=tmp_path)
    line = nanochat.log.split("To run it in Ollama: ")[1]
    stand_in = 'ollama() { printf "%s\\n" "$@"; }; '
    words = subprocess.check_output(["sh", "-c", stand_in + line], cwd=nanochat.home, text=True).splitlines()
    assert words == ["create", "my-model", "-f", f"{tmp_path / name}.Modelfile", "run", "my-model"]
    assert Path(words[3]).read_text() == f'FROM "{tmp_path / name}"\n'

    nanochat.run(*command, tmp_path / "two\nlines.gguf")
    assert "plainer path" in nanochat.log


@pytest.mark.parametrize("flags", [[], ["--quant=int8"]])
def test_a_note_when_the_base_model_is_taken_over_a_tuned_one(nanochat, tmp_path, flags):
    def notes(*choice):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        nanochat.run("export", "--output", tmp_path / "out", *flags, *choice)
        return "".join(line for line in nanochat.log.splitlines() if "base model" in line)

    assert not notes()
    for stage in ["sft", "rl"]:
        shutil.copytree(nanochat.start, nanochat.home / f"chat{stage}_checkpoints/start")
        assert f"--source {stage}" in notes()
    assert not notes("--source=base") and not notes("--source=sft") and not notes("--model", nanochat.start)


def tuned_model(nanochat, tmp_path):
    """A model that came with no template, and has our own tokenizer and chat format."""
    folder = gguf_model(tmp_path / "base", "llama", vocab_size=OUR_VOCABULARY)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    data = tmp_path / "chats.jsonl"
    data.write_text((json.dumps({"messages": turns}) + "\n") * 40)
    flags = ["--num-iterations=1", "--max-seq-len=32", "--total-batch-size=32", "--eval-every=-1"]
    tokenizer = ["--tokenizer", nanochat.home / "tokenizer"]
    assert "tokenizer.chat_template" not in read(export(nanochat, folder, *tokenizer))[0]
    (nanochat.home / "out.gguf").unlink()
    return nanochat.json("chat-sft", "--init-from", folder, *tokenizer, "--data", data, *flags)["checkpoint"]


def test_a_model_that_we_tuned_gets_our_template(nanochat, tmp_path):
    model = tuned_model(nanochat, tmp_path)
    keys, _ = read(export(nanochat, model))
    assert keys["tokenizer.ggml.pre"] == "llama-bpe" and "pairs of digits" in nanochat.log
    assert "<|user_start|>" in keys["tokenizer.chat_template"]
    assert named_tokens(keys, "bos", "eos") == ["<|bos|>", "<|assistant_end|>"]
    assert keys["tokenizer.ggml.add_bos_token"]


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_a_model_that_we_pretrained(nanochat, tmp_path, architecture):
    (tmp_path / "text.jsonl").write_text((json.dumps({"text": TEXT}) + "\n") * 100)
    flags = ["--architecture", architecture, "--data", tmp_path / "text.jsonl", "--num-iterations=1", "--eval-every=-1"]
    path = export(nanochat, nanochat.json("base-train", *TINY, *flags)["checkpoint"])
    keys, tensors = read(path)
    assert keys["general.architecture"] == architecture
    assert len(values(tensors["output.weight"])) == OUR_VOCABULARY
    if "LLAMA_CPP" in os.environ:
        ours = nanochat.json("tokenize", stdin=b"It's 12 o'clock")["ids"]
        assert their_ids(path, "It's 12 o'clock") == [keys["tokenizer.ggml.bos_token_id"], *ours]


# ---- llama.cpp


def llama_cpp(program, path, *flags):
    command = [Path(os.environ["LLAMA_CPP"]) / f"llama-{program}", "-m", path, *flags]
    if program != "tokenize":
        command += ["-t", "1", "-c", "128", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=300)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result


def their_ids(path, text, *flags):
    return json.loads(llama_cpp("tokenize", path, "--ids", "--no-escape", "-p", text, *flags).stdout)


def their_completion(path, *flags):
    """The ids of the prompt and the greedy reply, from a saved session: a magic number, a version, a count, the ids."""
    session = path.with_suffix(".session")
    llama_cpp("completion", path, "--temp", "0", "--prompt-cache", session, "--prompt-cache-all", *flags)
    count = np.fromfile(session, np.int32, 3)[2]
    return np.fromfile(session, np.int32, count, offset=12).tolist()


def logprob(nanochat, model, ids):
    """Ours, of the last token."""
    return nanochat.json("score", "--model", model, "--ids", commas(ids))["logprobs"][-1]


def widened(path):
    """The same weights as F32, with which llama.cpp does not round its activations to BF16."""
    wide = path.with_stem("f32")
    command = [Path(os.environ["LLAMA_CPP"]) / "llama-quantize", path, wide, "F32", "1"]
    subprocess.run(command, capture_output=True, check=True)
    return wide


@needs_llama_cpp
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_gives_our_tokens_and_our_greedy_reply(nanochat, tmp_path, name):
    folder = gguf_model(tmp_path / name, name)
    path = export(nanochat, folder)
    assert their_ids(path, TEXT, "--no-bos") == nanochat.json("tokenize", "--model", folder, stdin=TEXT.encode())["ids"]

    prompt = TEXT[:44]  # longer than the sliding windows
    ids = their_ids(path, prompt)
    flags = ["--model", folder, "--ids", commas(ids), "--max-tokens=16", "--temperature=0"]
    reply = nanochat.json("generate", *flags)["samples"][0]["ids"]
    assert len(set(reply)) > 4, "a model that repeats itself would test little"
    ours = ids + reply
    flags = ["-p", prompt, "-n", "17", "-no-cnv"]  # a session lacks the last token
    assert their_completion(widened(path), *flags)[: len(ours)] == ours

    # In BF16 the replies may part, but only where two tokens all but tie.
    theirs = their_completion(path, *flags)
    end = len(os.path.commonprefix([ours, theirs])) + 1
    if end <= len(ours):
        assert logprob(nanochat, folder, theirs[:end]) > logprob(nanochat, folder, ours[:end]) - 0.05


@needs_llama_cpp
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_gives_our_probabilities_at_each_precision(nanochat, tmp_path, name):
    folder = gguf_model(tmp_path / name, name)
    ours = None
    for quant, tolerance in {"f32": 2e-3, "bf16": 0.05, "int8": 0.2, "int4": 2}.items():
        path = widened(export(nanochat, folder)) if quant == "f32" else export(nanochat, folder, "--quant", quant)
        llama_cpp("debug", path, "-p", TEXT.strip(), "--save-logits", "--logits-output-dir", tmp_path)
        logits = np.fromfile(tmp_path / f"llamacpp-{path.stem}.bin", np.float32)
        if ours is None:
            ids, tokens = their_ids(path, TEXT.strip()), np.argsort(logits)[-8:]
            ours = [logprob(nanochat, folder, [*ids, token]) for token in tokens]
        assert (logits - np.logaddexp.reduce(logits))[tokens] == pytest.approx(ours, abs=tolerance), quant


@needs_llama_cpp
def test_llama_cpp_renders_our_template(nanochat, tmp_path):
    path = export(nanochat, tuned_model(nanochat, tmp_path))
    expected = their_ids(path, "<|bos|><|user_start|>Hello<|user_end|><|assistant_start|>", "--no-bos")
    assert their_completion(path, "--jinja", "-cnv", "-st", "-p", "Hello", "-n", "2")[: len(expected)] == expected
