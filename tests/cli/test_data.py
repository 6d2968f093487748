"""Users' files as they come. Each form must train exactly as the plain one does."""

import gzip
import json
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import TINY, contents

TEXTS = [f"The cat {i} sells\nmaps in Zoë's café 茶碗 🙂 " * (1 + i % 3) for i in range(60)]
LINES = "".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) + "\n" for text in TEXTS)
PAIRS = [(f"Count {i} 茶", f"There are {i}." * (1 + i % 2)) for i in range(40)]
TURNS = [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in PAIRS]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue().to_pybytes()


def by_duckdb(table, options, select="*"):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        database.register("source", pa.table(table))
        database.sql(f"copy (select {select} from source) to '{folder}/out.parquet' ({options})")
        return Path(folder, "out.parquet").read_bytes()


def losses(nanochat, command, name, data):
    path = nanochat.home / name
    path.write_bytes(data)
    sizes = TINY if command == "base-train" else ["--model", nanochat.start, "--max-seq-len=64"]
    flags = ["--total-batch-size=1024", "--num-iterations=4", "--eval-every=-1", "--overwrite"]
    return nanochat.json(command, *sizes, *flags, "--data", path)["step_losses"]


PLAIN_LOSSES = {}


def plain_losses(nanochat, command, name, data):
    """The same, for a file that many tests compare with, and so is trained on once."""
    if (command, data) not in PLAIN_LOSSES:
        PLAIN_LOSSES[command, data] = losses(nanochat, command, name, data)
    return PLAIN_LOSSES[command, data]


ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("form", ENCODINGS)
@pytest.mark.parametrize("name, text", [("a.txt", "\n\n".join(TEXTS) * 90), ("a.jsonl", LINES)], ids=["text", "jsonl"])
def test_encodings(nanochat, form, name, text):
    expected = plain_losses(nanochat, "base-train", name, text.encode())
    assert losses(nanochat, "base-train", name + ".gz" * (form == "gzip"), ENCODINGS[form](text)) == expected


DELTAS = {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}
LENGTHS = {"use_dictionary": False, "column_encoding": {"text": "DELTA_LENGTH_BYTE_ARRAY"}}
DOCUMENT_FORMS = {
    "blank-lines.jsonl": LINES.replace("}\n", "}\n\n  \n").encode(),
    "capitals.JSONL": LINES.replace('"text"', '"Text"').encode(),
    "array.json": json.dumps([{"text": text} for text in TEXTS], indent=2).encode(),
    "strings.json": json.dumps(TEXTS).encode(),
    "snappy-dictionary.parquet": parquet({"n": range(60), "text": TEXTS}, row_group_size=7),
    "zstd-plain.parquet": parquet({"text": TEXTS}, compression="zstd", use_dictionary=False, write_page_checksum=True),
    "gzip-v2.parquet": parquet({"text": TEXTS}, compression="gzip", data_page_version="2.0"),
    "small-pages.parquet": parquet({"text": TEXTS}, compression="none", data_page_size=64, write_batch_size=4),
    "brotli.parquet": parquet({"text": TEXTS}, compression="brotli"),
    "lz4.parquet": parquet({"text": TEXTS}, compression="lz4"),
    "deltas.parquet": parquet({"text": TEXTS}, **DELTAS),
    "lengths.parquet": parquet({"text": TEXTS}, data_page_version="2.0", **LENGTHS),
    "nulls.parquet": parquet({"text": [value for text in TEXTS for value in (None, text)]}),
    "duckdb.parquet": by_duckdb({"text": [value for text in TEXTS for value in (text, None)]}, "compression zstd"),
    "duckdb-v2.parquet": by_duckdb({"text": TEXTS}, "compression gzip, parquet_version v2"),
    "datasets.parquet": parquet({"text": TEXTS}, use_content_defined_chunking=True, write_page_index=True),
    "joined.jsonl": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True)),
    "nulls.jsonl": jsonl({"Text": value} for text in TEXTS for value in (None, text)),
    "parquet-with-no-ending": parquet({"text": TEXTS}),
}


@pytest.mark.parametrize("name", DOCUMENT_FORMS)
def test_document_forms(nanochat, name):
    expected = plain_losses(nanochat, "base-train", "plain.jsonl", LINES.encode())
    assert losses(nanochat, "base-train", name, DOCUMENT_FORMS[name]) == expected


SHAREGPT = [[{"from": "human", "value": q}, {"from": "gpt", "value": a}] for q, a in PAIRS]
COLUMNS = [{key: [turn[key] for turn in turns] for key in ("role", "content")} for turns in TURNS]
WEIGHED = [[turn | {"score": i / 7} for turn in turns] for i, turns in enumerate(SHAREGPT)]
MAPS = pa.array([[list(turn.items()) for turn in turns] for turns in TURNS], pa.list_(pa.map_(pa.utf8(), pa.utf8())))
CONVERSATION_FORMS = {
    "bare-lists.jsonl": jsonl(TURNS),
    "array.json": json.dumps([{"messages": turns} for turns in TURNS]).encode(),
    "sharegpt.jsonl": jsonl({"conversations": turns} for turns in SHAREGPT),
    "alpaca.jsonl": jsonl({"instruction": q, "input": "", "output": a} for q, a in PAIRS),
    "capitals.jsonl": jsonl({"Messages": turns} for turns in TURNS).replace(b'"role": "u', b'"Role": "U'),
    "lists-of-structs.parquet": parquet({"messages": TURNS}, row_group_size=9),
    "structs-of-lists.parquet": parquet({"messages": COLUMNS}, compression="zstd"),
    "maps.parquet": parquet({"messages": MAPS}),
    "duckdb.parquet": by_duckdb({"messages": TURNS}, "compression snappy"),
    "duckdb-v2.parquet": by_duckdb({"conversations": WEIGHED}, "parquet_version v2"),
    "duckdb-json.parquet": by_duckdb({"turns": list(map(json.dumps, TURNS))}, "format parquet", "turns::json messages"),
    "windows.json.gz": gzip.compress(ENCODINGS["utf16"](json.dumps(SHAREGPT, indent=1).replace("gpt", " ChatGPT"))),
    "v2.parquet": parquet({"conversations": SHAREGPT}, data_page_version="2.0", use_compliant_nested_type=False),
}


@pytest.mark.parametrize("name", CONVERSATION_FORMS)
def test_conversation_forms(nanochat, name):
    expected = plain_losses(nanochat, "chat-sft", "plain.jsonl", jsonl({"messages": turns} for turns in TURNS))
    assert losses(nanochat, "chat-sft", name, CONVERSATION_FORMS[name]) == expected


def test_no_part_of_an_exchange_is_dropped(nanochat):
    turns = [("system", "Be"), ("user", "1?"), ("assistant", "1"), ("user", "Add\n\n2 3"), ("assistant", "5")]
    messages = [{"role": role, "content": text} for role, text in turns]
    expected = losses(nanochat, "chat-sft", "a.jsonl", jsonl([messages] * 3))
    records = [
        {"system": "Be", "history": [["1?", "1"]], "instruction": "Add", "input": "2 3", "output": "5"},
        {"system_prompt": "Be", "history": [["1?", "1"]], "question": "Add", "context": "2 3", "response": "5"},
        {"system": "Be", "messages": messages},
    ]
    assert losses(nanochat, "chat-sft", "b.jsonl", jsonl(records)) == expected


def test_gsm8k_annotations_become_calculator_calls(nanochat):
    parts = [("text", "It is "), ("python", "2*3"), ("python_output", "6"), ("text", "6.\n#### 6")]
    reply = [{"type": kind, "text": text} for kind, text in parts]
    spelled_out = [{"role": "user", "content": "2 by 3?"}, {"role": "assistant", "content": reply}]
    gsm8k = {"question": "2 by 3?", "answer": "It is <<2*3=6>>6.\n#### 6"}
    expected = losses(nanochat, "chat-sft", "a.jsonl", jsonl([spelled_out] * 9))
    assert losses(nanochat, "chat-sft", "b.jsonl", jsonl([gsm8k] * 9)) == expected


def test_a_folder_is_read_in_order_and_wraps(nanochat, tmp_path):
    folder = tmp_path / "corpus"
    (folder / "b").mkdir(parents=True)
    (folder / "a.jsonl").write_bytes(jsonl({"text": text} for text in TEXTS[:20]))
    (folder / "b/c.parquet").write_bytes(parquet({"text": TEXTS[20:]}))
    (folder / "picture.png").write_bytes(b"\x89PNG\0")
    flags = [*TINY, "--total-batch-size=1024", "--num-iterations=4", "--eval-every=-1"]
    result = nanochat.json("base-train", *flags, "--data", folder)
    assert "picture.png" in nanochat.log and "starting epoch 2" in nanochat.log
    assert result["step_losses"] == losses(nanochat, "base-train", "plain.jsonl", LINES.encode())


def test_one_shard_holds_out_its_end(nanochat):
    for name in ["shard_00001.parquet", "shard_00002.parquet"]:
        (nanochat.home / "base_data_climbmix" / name).unlink()
    assert 1 < nanochat.json("base-train", *TINY, "--num-iterations=2")["val_bpb"] < 9


def test_eight_xla_devices_and_one_file_of_three_row_groups(nanochat):
    (nanochat.home / "a.parquet").write_bytes(parquet({"text": TEXTS}, row_group_size=20))
    flags = ["base-train", *TINY, "--depth=1", "--aspect-ratio=32", "--total-batch-size=256", "--overwrite"]
    flags += ["--num-iterations=1", "--data", nanochat.home / "a.parquet"]
    alone, eight = nanochat.json(*flags), nanochat.json(*flags, "--device=xla-cpu", "--num-devices=8")
    assert eight["step_losses"] == pytest.approx(alone["step_losses"], abs=1e-4)
    assert eight["val_bpb"] == pytest.approx(alone["val_bpb"], abs=1e-4)


def test_two_shards_for_three_epochs(nanochat):
    for number in range(3):
        path = nanochat.home / f"base_data_climbmix/shard_{number:05d}.parquet"
        path.write_bytes(parquet({"text": [str(number) * 63]}))  # a step's worth in the two that are trained on
    nanochat.run("base-train", *TINY, "--num-iterations=3", "--packing=split")
    assert "starting epoch 2" in nanochat.log and "starting epoch 3" in nanochat.log


def test_the_threads_do_not_change_a_tokenizer(nanochat, tmp_path):
    """There are more distinct words than one thread keeps to itself."""
    letters = str.maketrans("0123456789", "etaoinshrd")
    (tmp_path / "a.txt").write_text(" ".join(str(i * i % 999983) for i in range(120000)).translate(letters))
    for threads in (1, 2):
        flags = ["--vocab-size=400", "--doc-cap=2000", f"--threads={threads}", "--output", tmp_path / str(threads)]
        nanochat.run("tok-train", "--data", tmp_path / "a.txt", *flags)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


BAD_DOCUMENTS = {
    "empty.txt": (b"", ["empty"]),
    "latin1.txt": (b"fine\ncaf\xe9 au lait\n", [":2:", "UTF-8"]),
    "binary.txt": (b"\x7fELF\0\0", [":1:", "not text"]),
    "cut.txt.gz": (gzip.compress(LINES.encode())[:-20], ["cut short"]),
    "cut.jsonl": (b'{"text": "a"}\n{"text": "b', [":2:", "not valid JSON"]),
    "unclosed.jsonl": (b'{"text": "a"\n{"text": "b"}\n', [":1:", "not valid JSON"]),
    "cut.json": (b'[{"text": "a"},\n', ["cut short"]),
    "other-key.jsonl": (b'{"text": "a"}\n\n{"body": "b"}\n', [":3:", 'no "text"', '"body"', "--text-column"]),
    "blank.jsonl": (b'{"text": ""}\n', ["no text"]),
    "cut.parquet": (parquet({"text": TEXTS})[:-30], ["cut short"]),
    "other-column.parquet": (
        parquet(dict.fromkeys("abc", TEXTS)),
        ['no column "text"', '"a", "b", "c"', "--text-column"],
    ),
    "numbers.parquet": (parquet({"text": [1, 2]}), ["row 1", "not a string"]),
    "decimal.parquet": (by_duckdb({"n": [1]}, "format parquet", "n::decimal(4, 1) as text"), ["DECIMAL"]),
}


@pytest.mark.parametrize("name", BAD_DOCUMENTS)
@pytest.mark.parametrize("command", [["tok-train"], ["base-train", *TINY]], ids=["tok-train", "base-train"])
def test_bad_documents(nanochat, name, command):
    data, words = BAD_DOCUMENTS[name]
    (nanochat.home / name).write_bytes(data)
    nanochat.refuses(*command, "--data", nanochat.home / name, saying=[name, *words])
    assert not (nanochat.home / "tokenizer/tokenizer.bpe.json").exists()


@pytest.mark.parametrize(
    "records, words",
    [
        ([TURNS[0], TURNS[1][::-1]], [":2: message 1", '"assistant" where "user"']),
        ([{"text": "not a chat"}], [":1:", '"messages"']),
        ([{"instruction": "Add", "input": [1, 2], "output": "3"}], [":1:", '"input"', "not text"]),
        ([{"messages": "Hello"}], [":1:", "not a list of messages"]),
        ([{"messages": TURNS[0][:1]}], [":1:", "no assistant's reply"]),
    ],
)
def test_bad_conversations(nanochat, records, words):
    (nanochat.home / "bad.jsonl").write_bytes(jsonl(records))
    nanochat.refuses("chat-sft", "--data", nanochat.home / "bad.jsonl", saying=["bad.jsonl", *words])
