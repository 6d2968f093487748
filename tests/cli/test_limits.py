"""Input past each limit in docs/limits.md is refused by name, under a cap on memory and on processor time."""

import gzip
import json
import os
import resource
import shutil
import socket
import struct
import time
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import PROGRAM, TINY, Server
from safetensors.numpy import load_file, save_file
from test_base_eval import write_bundle
from test_data import TURNS, jsonl, parquet
from test_errors import edit_json
from test_fuzz import SEEDS
from test_porting import make_model, shapes
from test_serve import call
from test_stored import RESUME, V1

MB = 1 << 20
IS_SANITIZED = b"__asan_init" in Path(PROGRAM).read_bytes()
opcodes, pickled_tensor, state_dict, zipped = (SEEDS[n] for n in ("opcodes", "pickled_tensor", "state_dict", "zipped"))


@pytest.fixture
def refuses(nanochat):
    """The program is told of `room`, and is stopped at 1.5 GB. ASan reserves terabytes, so it has its own stop."""
    nanochat.env |= {"MALLOC_ARENA_MAX": "1", "ASAN_OPTIONS": os.getenv("ASAN_OPTIONS", "") + ":hard_rss_limit_mb=2500"}

    def check(*arguments, saying, room=None, **options):
        def cap():
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60) if IS_SANITIZED else (20, 20))
            if room:
                resource.setrlimit(resource.RLIMIT_RSS, (room, room))
            if not IS_SANITIZED:
                resource.setrlimit(resource.RLIMIT_AS, (1500 * MB, 1500 * MB))

        nanochat.refuses(*arguments, saying=saying, preexec_fn=cap, **options)

    return check


def bomb(start, piece, megabytes):
    """A gzip file may be many, end to end."""
    return gzip.compress(start) + gzip.compress(piece * (MB // len(piece))) * megabytes


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value):
    """A value's type and bytes in the compact protocol. A dict is a struct, by field id."""
    if isinstance(value, int):
        return 6, varint(2 * value)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        return 9, b"\xfc" + varint(len(value)) + b"".join(thrift(item)[1] for item in value)
    fields = [(key, *thrift(item)) for key, item in value.items()]
    return 12, b"".join(bytes([kind]) + varint(2 * key) + data for key, kind, data in fields) + b"\0"


def with_footer(footer, pages=b""):
    return b"PAR1" + pages + footer + struct.pack("<I", len(footer)) + b"PAR1"


def claiming(rows=1, pages=1, page_bytes=9):
    """A Parquet file whose headers claim these sizes, with nothing behind them."""
    data = thrift({1: 0, 2: page_bytes, 3: 0, 5: {1: rows // pages, 2: 0, 3: 3}})[1] * pages
    group = {1: [{3: {4: 6, 5: rows, 7: len(data), 9: 4}}], 3: rows}
    return with_footer(thrift({2: [{4: b"root", 5: 1}, {1: 6, 4: b"text"}], 4: [group]})[1], data)


def nested(levels):
    return {"a": nested(levels - 1)} if levels else "x"


def shared_prefixes():
    table = pa.table({"text": pa.array(["a" * 50_000] * 2000)})
    return parquet(table, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


def shared_string():
    turns = pa.DictionaryArray.from_arrays([0] * 9999, ["a" * MB])
    return parquet({"text": pa.ListArray.from_arrays([0, len(turns)], turns)}, dictionary_pagesize_limit=9 * MB)


def shared_json():
    return parquet({"text": pa.array([json.dumps([{}] * 1000)] * 1000, pa.json_())})


DOCUMENTS = {
    "endless-line.jsonl.gz": (lambda: bomb(b'"a"\n{"text": "', b"a", 4000), [":2:", "limit of 268435456 bytes"]),
    "many-values.jsonl.gz": (lambda: bomb(b'{"text": [', b"{},", 4000), ["limit of 8388608 values"]),
    "deep.json": (lambda: b"[" * 100_000, ["limit of 2048 levels"]),
    "rows.parquet": (lambda: claiming(rows=1 << 40), ["limit of 134217728 values"]),
    "page.parquet": (lambda: claiming(page_bytes=1 << 40), ["limit of 1073741824 bytes"]),
    "row.parquet": (shared_string, ["row 1", "limit of 1073741824 bytes"]),
    "deep.parquet": (lambda: parquet({"text": [nested(17)]}), ["limit of 16 levels"]),
    "deep-footer.parquet": (lambda: with_footer(b"\x1c" * 100_000), ["limit of 16 levels"]),
}
TOO_LARGE = {
    "pages.parquet": lambda: claiming(rows=1000, pages=1000, page_bytes=15 * MB),
    "nulls.parquet": lambda: parquet({"text": pa.nulls(5_000_000, pa.string())}, row_group_size=1 << 30),
    "prefixes.parquet": shared_prefixes,
    "json.parquet": shared_json,
    "footer.parquet": lambda: with_footer(b"\x19\xf3" + varint(4 * MB) + bytes(4 * MB + 1)),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_documents(refuses, tmp_path, name):
    make, words = DOCUMENTS[name]
    (tmp_path / name).write_bytes(make())
    refuses("tok-train", "--threads=1", "--data", tmp_path / name, saying=[name, *words])


@pytest.mark.parametrize("name", TOO_LARGE)
def test_parquet_that_would_fill_the_memory(refuses, tmp_path, name):
    (tmp_path / name).write_bytes(TOO_LARGE[name]())
    words = [name, "needs about", "GB is available within ulimit -m"]
    refuses("tok-train", "--threads=1", "--data", tmp_path / name, saying=words, room=64 * MB)


def test_large_records_within_the_limits_are_read(nanochat, tmp_path):
    texts = ['a "quoted" \\ [word], ' * count for count in (3, 30_000, 1, 500_000, 2)]
    (tmp_path / "large.jsonl").write_bytes(jsonl({"ids": [[0]] * 40_000, "text": text} for text in texts))
    result = nanochat.json("tok-train", "--vocab-size=270", "--doc-cap=99999999", "--data", tmp_path / "large.jsonl")
    assert result["characters"] == sum(map(len, texts))


@pytest.mark.parametrize(
    "command, record",
    [("chat-sft", TURNS[0][0]), ("chat-rl", TURNS[0]), ("chat-eval", TURNS[0])],
    ids=["one conversation", "problems to learn", "problems to grade"],
)
def test_records_that_are_held_and_never_end(refuses, nanochat, tmp_path, command, record):
    (tmp_path / "endless.jsonl.gz").write_bytes(bomb(b"", jsonl([record]), 4000))
    flags = ["--model", nanochat.start, "--threads=1", "--data", tmp_path / "endless.jsonl.gz"]
    refuses(command, *flags, saying=["endless.jsonl.gz", "so far needs about"], room=32 * MB)


def test_conversations_that_never_end(refuses, nanochat, tmp_path):
    (tmp_path / "endless.jsonl.gz").write_bytes(bomb(b"", jsonl([{"prompt": "Q", "response": "~" * 240}]), 4000))
    flags = ["--model", nanochat.start, "--threads=1", "--max-seq-len=256", "--data", tmp_path / "endless.jsonl.gz"]
    refuses("chat-sft", *flags, saying=["endless.jsonl.gz", "conversations so far needs about"], room=MB)


@pytest.mark.parametrize("command", ["base-train", "chat-sft"])
def test_a_text_too_long_for_the_memory(refuses, nanochat, tmp_path, command):
    data = bomb(b'{"prompt": "Q", "response": "', b"a ", 20) + bomb(b'", "text": "', b"a ", 20) + gzip.compress(b'"}')
    (tmp_path / "long.jsonl.gz").write_bytes(data)
    flags = [*TINY, "--num-iterations=1"] if command == "base-train" else ["--model", nanochat.start]
    flags += ["--threads=1", "--eval-every=-1", "--data", tmp_path / "long.jsonl.gz"]
    refuses(command, *flags, saying=["long.jsonl.gz", "so long a text needs about"], room=160 * MB)


def test_a_word_that_never_ends(refuses, tmp_path):
    (tmp_path / "word.jsonl").write_bytes(jsonl(["a" * (16 * MB + 1)]))
    flags = [*TINY, "--threads=1", "--eval-every=-1", "--no-shuffle", "--data", tmp_path / "word.jsonl"]
    refuses("base-train", *flags, saying=["word.jsonl", "limit of 16777216 bytes"])


def test_standard_input_that_never_ends(refuses, nanochat, monkeypatch):
    with open("/dev/zero") as zeros:
        spawn = nanochat.spawn
        monkeypatch.setattr(nanochat, "spawn", lambda *arguments, **more: spawn(*arguments, **more, stdin=zeros))
        refuses("tokenize", saying=["standard input", "needs about"], room=64 * MB)
        refuses("chat", "--source=base", "--threads=1", saying=["standard input", "limit of 16777216 bytes"])


def test_a_folder_that_holds_itself(refuses, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "ab":
        (tmp_path / "data" / name).symlink_to(".")
    refuses("tok-train", "--data", tmp_path / "data", saying=["limit of 32 levels"])


def torch_file(pickled):
    return zipped({"a/data.pkl": pickled, "a/data/0": bytes(24)})


def safetensors_file(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


def overlapping_entries():
    data = bytearray(zipped({"a/data.pkl": state_dict(w=pickled_tensor()), "a/data/0": bytes(9), "a/x": bytes(999)}))
    for name, size in (b"a/data.pkl", 1200), (b"a/data/0", 1000):
        struct.pack_into("<III", data, data.rindex(name) - 30, 0, size, size)  # no checksum, and both sizes
    return data


def empty_tensor(shape):
    return {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}


WEIGHTS = {
    "opcodes": (lambda: torch_file(b"\x80\x02" + b"(" * 5 * MB), "limit of 4194304 opcodes"),
    "cycle": (lambda: torch_file(b"\x80\x02}q\x00K\x01h\x00s."), "limit of 4 levels"),
    "name": (lambda: torch_file(state_dict(**{"w" * 2000: pickled_tensor()})), "limit of 1024 bytes"),
    "elements": (lambda: torch_file(state_dict(w=pickled_tensor(shape=(1 << 30,) * 2, strides=(0, 0)))), "2^40"),
    "overlap": (overlapping_entries, "overlaps"),
    "tensors": (lambda: safetensors_file({f"{i}": 0 for i in range(70_000)}), "limit of 65536 tensors"),
    "rank": (lambda: safetensors_file({"w": empty_tensor([0] * 99)}), "dimensions"),
    "zero times too many": (lambda: safetensors_file({"w": empty_tensor([0, 1 << 40, 1 << 40])}), "2^40"),
    "none": (lambda: safetensors_file({}), "missing"),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights(refuses, nanochat, name):
    make, words = WEIGHTS[name]
    (nanochat.start / "model_000000.pt").write_bytes(make())
    refuses("score", "--ids=1,2", "--threads=1", saying=["model_000000.pt", words])


def test_files_that_are_mostly_a_hole(refuses, nanochat):
    os.truncate(nanochat.start / "meta_000000.json", 300 * MB)
    refuses("score", "--ids=1,2", saying=["meta_000000.json", "limit of 268435456 bytes"])
    (nanochat.start / "model_000000.pt").write_bytes(struct.pack("<Q", 200 * MB) + b"{")
    os.truncate(nanochat.start / "model_000000.pt", 300 * MB)
    refuses("score", "--ids=1,2", saying=["model_000000.pt", "limit of 104857600 bytes"])


def test_an_export_of_tensors_that_only_seem_large(refuses, tmp_path):
    """With strides of 0, a few bytes stand for a table of 2 GB."""
    model, rows = make_model(tmp_path / "llama", "llama"), 1 << 20
    sizes = {name: tuple({330: rows, 16: 512}.get(n, n) for n in shape) for name, shape in shapes("llama").items()}
    tensors = {name: pickled_tensor(shape=shape, strides=(0,) * len(shape)) for name, shape in sizes.items()}
    (model / "model.safetensors").rename(model / "pytorch_model.bin").write_bytes(torch_file(state_dict(**tensors)))
    (model / "tokenizer.json").unlink()
    change = {"vocab_size": rows, "hidden_size": 512, "num_attention_heads": 64, "head_dim": 8}
    edit_json(model / "config.json", lambda config: config.update(change))
    refuses("export", "--model", model, "--output", tmp_path / "out", saying=["needs about 2.1"], room=500 * MB)


MEMORY = ["the model needs about", "GB is available"]


@pytest.mark.parametrize(
    "change, words",
    [
        ({"num_hidden_layers": 2**31 - 1}, ["config.json", "limit of 256"]),
        ({"num_hidden_layers": 2**31}, ["config.json", "num_hidden_layers", "not a size"]),
        ({"max_position_embeddings": 2**30}, ["config.json", "limit of 1048576"]),
        ({"max_position_embeddings": 2**20, "head_dim": 4096}, ["q_proj", "the metadata implies"]),
        ({"num_hidden_layers": 256, "hidden_size": 65536, "intermediate_size": 2**18, "head_dim": 8}, MEMORY),
    ],
)
def test_a_configuration_of_absurd_size(refuses, tmp_path, change, words):
    model = make_model(tmp_path / "llama", "llama")
    edit_json(model / "config.json", lambda config: config.update(change))
    refuses("score", "--ids=1,2", "--threads=1", "--model", model, saying=words)


@pytest.mark.parametrize("command", [["base-train"], ["bench", "train"]], ids=" ".join)
@pytest.mark.parametrize("size", ["--depth=200", "--total-batch-size=268435456"])
def test_training_that_cannot_fit(refuses, command, size):
    words = ["training needs about", "GB is available within ulimit -m", "smaller model"]
    refuses(*command, *TINY, "--threads=1", "--num-iterations=1", size, saying=words, room=500 * MB)


def test_activations_that_cannot_fit(refuses):
    flags = [
        *TINY,
        "--threads=1",
        "--max-seq-len=1048576",
        "--total-batch-size=1048576",
        "--num-iterations=1",
        "--eval-every=-1",
    ]
    refuses("base-train", *flags, saying=["training needs at least", "GB is available"], room=300 * MB)


@pytest.mark.parametrize("tokens, words", [(1 << 23, "needs over"), (1 << 28, "--cache-tokens needs about")])
def test_a_cache_that_cannot_fit(refuses, tokens, words):
    refuses("generate", "--ids=1,2", "--threads=1", f"--cache-tokens={tokens}", saying=[words, "GB"], room=300 * MB)


def one_name_many_times():
    specials = b"}(" + opcodes("x" * MB) + b"q\x00K\x00" + b"".join(b"h\x00" + opcodes(i) for i in range(1, 9999))
    state = b"".join(map(opcodes, ["pat_str", ".", "mergeable_ranks", {}, "special_tokens"])) + specials
    return b"\x80\x02ctiktoken.core\nEncoding\n)\x81}(" + state + b"uub."


@pytest.mark.parametrize(
    "change, words",
    [
        ({"patterns": ["."] * 100_000}, "limit of 32 patterns"),
        ({"patterns": ["a|" * 40_000]}, "limit of 65536 bytes"),
        ({"patterns": [r"(a|aa)+\d"]}, "steps to split"),
        ({"patterns": [r"\C", "."]}, "not valid"),
        ({"chat_template": "x" * 2 * MB}, "limit of 1048576 bytes"),
        (None, "limit of 67108864 bytes"),
    ],
    ids=["patterns", "pattern", "backtracking", "half a character", "template", "tokens"],
)
def test_tokenizers(refuses, tmp_path, change, words):
    ours = json.loads((V1 / "trained/tokenizer.bpe.json").read_text())
    (tmp_path / "file").write_bytes(json.dumps(ours | change).encode() if change else one_name_many_times())
    refuses("tokenize", "--tokenizer", tmp_path / "file", stdin=b"a" * 99, saying=[words])


def test_a_long_run_of_spaces_is_within_the_steps(nanochat):
    assert len(nanochat.json("tokenize", stdin=b" " * 300_000 + b"a")["ids"]) > 1


BUNDLES = {
    "long list": ("core.yaml", "#" * MB, "limit of 262144 bytes"),
    "deep list": ("core.yaml", "[" * 200_000, "limit of 32 levels"),
    "long table": ("eval_meta_data.csv", " " * 17 * MB, "limit of 16777216 bytes"),
    "cells": ("eval_meta_data.csv", "a" + "," * 8 * MB, "limit of 262144 cells"),
    "column": ("eval_meta_data.csv", "a" * MB + "\n1" * 99_999, "limit of 1024 bytes"),
    "options": ("eval_data/kind/t.jsonl", json.dumps({"query": "", "choices": [""] * 9999}), "limit of 1024 options"),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_bundles(refuses, tmp_path, name):
    file, text, words = BUNDLES[name]
    bundle = write_bundle(tmp_path / "bundle", {"t": ("multiple_choice", 0, " ", 25, [])})
    (bundle / file).write_text(text)
    refuses("base-eval", "--eval=core", "--threads=1", "--bundle", bundle, saying=[file, words])


def stating_size(size):
    data = bytearray(zipped({"eval_bundle/core.yaml": bytes(MB), "eval_bundle/b": bytes(MB)}, zipfile.ZIP_DEFLATED))
    for name in b"eval_bundle/core.yaml", b"eval_bundle/b":
        struct.pack_into("<I", data, data.rindex(name) - 22, size)
    return data


ARCHIVES = {
    "size": (lambda: stating_size(3 << 30), "limit of 4294967296 bytes"),
    "false size": (lambda: stating_size(9), "longer than the archive says"),
    "entries": (lambda: zipped({f"{i}": b"" for i in range(17_000)}), "limit of 16384 entries"),
    "name": (lambda: zipped({"eval_bundle/" + "a/" * 30_000: b""}), "limit of 1024 bytes"),
    "up": (lambda: zipped({"eval_bundle/a/../../../out": b""}), "outside its folder"),
    "up on Windows": (lambda: zipped({"eval_bundle/..\\out": b""}), "outside its folder"),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archives(refuses, nanochat, name):
    make, words = ARCHIVES[name]
    (nanochat.home / "eval_bundle.zip").write_bytes(make())
    refuses("base-eval", "--eval=core", "--threads=1", saying=["no data"])
    assert words in nanochat.log and not (nanochat.home / "eval_bundle").exists()


def test_an_archive_makes_no_links_and_no_absolute_names(nanochat, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    with zipfile.ZipFile(nanochat.home / "eval_bundle.zip", "w") as archive:
        archive.writestr("eval_bundle/core.yaml", "")
        archive.writestr(f"eval_bundle/{outside}/absolute", "x")
        link = zipfile.ZipInfo("eval_bundle/link")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(outside))
        archive.writestr("eval_bundle/link/through", "x")
    nanochat.refuses("base-eval", "--eval=core", saying=["no data"])
    assert (nanochat.home / f"eval_bundle/{outside}/absolute").is_file()
    assert not (nanochat.home / "eval_bundle/link").is_symlink() and not list(outside.iterdir())


@pytest.mark.parametrize("index, value", [(-1, 1 << 30), (-1, -7), (3, 2**31 - 1)], ids=["id", "negative", "place"])
def test_a_saved_place_in_the_data(refuses, nanochat, index, value):
    path = shutil.copytree(V1 / "d1", nanochat.home / "base_checkpoints/d1") / "optim_000006.safetensors"
    tensors = {name: np.array(tensor) for name, tensor in load_file(path).items()}
    tensors["data_state"][index] = value
    save_file(tensors, path)
    refuses(*RESUME, "--threads=1", saying=["place in the data is damaged"])


@pytest.mark.parametrize("change", [{"step": -5}, {"optimizer_steps": 2**63 - 1}])
def test_a_saved_count_of_steps(refuses, nanochat, change):
    folder = shutil.copytree(V1 / "d1", nanochat.home / "base_checkpoints/d1")
    edit_json(folder / "meta_000006.json", lambda meta: meta.update(change))
    refuses(*RESUME, "--threads=1", saying=["limit of 0 to 2147483647"])


def test_request_bodies(nanochat):
    with Server(nanochat, "--source=base", "--max-body=20000000") as server:
        for body, words in (b"[" * 9999, "limit of 2048 levels"), (b"[" + b"0," * 9 * MB, "limit of 8388608 values"):
            status, reply = call(server, "/v1/completions", body)
            assert status == 400 and words in reply["error"]["message"]
        status, reply = call(server, "/v1/completions", {"prompt": "a", "stop": ["x"], "unknown": [{}] * 99_999})
        assert status == 200 and reply["usage"]["prompt_tokens"] == 2


def test_a_row_of_a_table_just_over_the_limit(refuses, nanochat, tmp_path):
    (tmp_path / "long.csv").write_text('prompt,response\n"' + "a " * 8 * MB + '",b\nc,d\n')
    refuses("chat-sft", "--model", nanochat.start, "--data", tmp_path / "long.csv", saying=["long.csv:2", 16 * MB])


@pytest.mark.skipif(IS_SANITIZED, reason="ASan reserves terabytes")
def test_idle_connections_leave_room_for_a_request_under_a_cap_on_memory(nanochat):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1000 * MB, 1000 * MB))

    nanochat.spawn = partial(nanochat.spawn, preexec_fn=cap)
    with Server(nanochat, "--source=base") as server, ExitStack() as idle:
        for _ in range(200):
            idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            time.sleep(0.002)
        assert call(server, "/v1/completions", {"prompt": "a", "max_tokens": 1})[0] == 200
    assert "keeps at most" in server.log
