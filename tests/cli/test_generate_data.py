"""`generate --data`, which answers a file of prompts."""

import csv
import json
import os
import signal

import pyarrow as pa
import pyarrow.parquet as pq
from seeded_models import seeded_model
from serving import TEMPLATES
from test_templates import add_token, chat_model

GREEDY = ["--temperature=0", "--max-tokens=6", "--threads=1"]
PROMPTS = ["one", 'two, "quoted"', "três", "=4+4"]


def answer(nanochat, data, *flags):
    output = data.with_name("out.jsonl")
    summary = nanochat.json("generate", "--data", data, "--output", output, *GREEDY, *flags)
    rows = [json.loads(line) for line in output.read_text().split("\n")[:-1]]
    assert summary["rows"] == len(rows) and summary["errors"] == sum("error" in row for row in rows)
    return rows


def write_lines(path, records):
    path.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in records))
    return path


def chat_reply(nanochat, prompt, *flags):
    return nanochat.json("chat", "--source=base", *GREEDY, "-p", prompt, *flags)["replies"][0]["text"]


def test_each_format_gives_the_replies_of_chat_and_keeps_its_columns(nanochat, tmp_path):
    replies = [chat_reply(nanochat, prompt) for prompt in PROMPTS]
    assert len(set(replies)) > 1
    records = [{"id": f"00{i}", "review": prompt, "note": "-5"} for i, prompt in enumerate(PROMPTS)]
    expected = [row | {"reply": reply, "finish_reason": "length"} for row, reply in zip(records, replies, strict=True)]
    write_lines(tmp_path / "in.jsonl", records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    with (tmp_path / "in.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([records[0], *(record.values() for record in records)])
    for name in ["in.jsonl", "in.parquet", "in.csv"]:
        assert answer(nanochat, tmp_path / name, "--template=chat", "--prompt-column=review") == expected
        assert "Answered 4 of 4" in nanochat.log

    lines = write_lines(tmp_path / "in.txt", PROMPTS)
    assert [row["reply"] for row in answer(nanochat, lines, "--template=chat")] == replies
    assert answer(nanochat, lines, "--system=Hm.")[0]["reply"] == chat_reply(nanochat, "one", "--system=Hm.")
    continued = nanochat.run("generate", *GREEDY, "-p", "one")[:-1]  # a base model has no use for the template
    assert answer(nanochat, lines)[0] == {"prompt": "one", "reply": continued, "finish_reason": "length"}
    (nanochat.home / "base_checkpoints").rename(nanochat.home / "chatsft_checkpoints")
    assert [row["reply"] for row in answer(nanochat, lines, "--source=sft")] == replies


def test_an_odd_row_keeps_its_place_in_a_table(nanochat, tmp_path):
    chat = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "not shown"}]
    records = [{"prompt": "=1", "price": 1234567.89, "reply": "theirs"}, '{"broken', {"prompt": "q" * 999}]
    data = write_lines(tmp_path / "in.jsonl", [*records, {"id": "-7"}, {"messages": chat}])
    flags = ["--output", tmp_path / "out.csv", "--template=chat", "--schema", '{"enum": [1]}', "--threads=1"]
    nanochat.run("generate", "--data", data, *flags)
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["reply_2"] for row in rows] == ["1", "", "", "", "1"]
    assert [row["finish_reason"] for row in rows] == ["stop", "error", "error", "error", "stop"]
    assert {"prompt": "'=1", "price": "1234567.89", "reply": "theirs"}.items() <= rows[0].items()
    assert "in.jsonl:2" in rows[1]["error"] and "in.jsonl:3" in rows[2]["error"] and "context" in rows[2]["error"]
    assert rows[3]["id"] == "-7" and json.loads(rows[4]["messages"]) == chat
    assert "3 of the rows have no reply" in nanochat.log


def test_replies_of_any_length_stay_in_order_whatever_the_batch(nanochat, tmp_path):
    data = write_lines(tmp_path / "in.txt", [f"prompt {i}" for i in range(60)])
    flags = ["--temperature=2", "-n", 2, "--max-tokens=40", "--schema", '{"enum": [1, 22222, 333333333333]}']
    rows = answer(nanochat, data, *flags, "--batch-size=2")  # its window is 32 rows
    assert [(row["prompt"], row["sample"]) for row in rows] == [(f"prompt {i // 2}", i % 2) for i in range(120)]
    assert len({row["reply"] for row in rows}) > 1 and rows == answer(nanochat, data, *flags)


def test_reasoning_has_its_own_column_and_json_closes_it(nanochat, tmp_path):
    model = chat_model(tmp_path / "model", TEMPLATES["tagged"])
    for mark in ["<think>", "</think>"]:
        add_token(model, mark, special=False)
    added = json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    seeded_model(model, "llama-untied", max(token["id"] for token in added) + 1)
    records = [{"prompt": "a", "chat_template_kwargs": {"enable_thinking": thinks}} for thinks in [True, False]]
    data = write_lines(tmp_path / "in.jsonl", records)
    thinking, direct = answer(nanochat, data, "--model", model)
    assert thinking["reasoning"] and not thinking["reply"] and direct["reply"] and not direct["reasoning"]
    rows = answer(nanochat, data, "--model", model, "--schema", '{"const": 7}', "--max-tokens=30")
    assert [(row["reasoning"], json.loads(row["reply"])) for row in rows] == [("", 7), ("", 7)]


def test_an_interrupt_keeps_what_is_done(nanochat, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [{"prompt": "a", "n": 0}, "odd", *[{"prompt": "b"}] * 20_000])
    output = tmp_path / "out.jsonl"
    with nanochat.spawn("generate", "--data", data, "--output", output, *GREEDY, "--batch-size=2") as process:
        assert any(b"No reply" in line for line in process.stderr)  # so the first row is done
        process.send_signal(signal.SIGINT)
        log = process.communicate()[1].decode()
    rows = [json.loads(line) for line in output.read_text().split("\n")[:-1]]
    assert process.returncode == 1 and f"Wrote {len(rows)} of 20002 rows" in log and "interrupted" in log
    assert rows[0]["n"] == 0 and rows[0]["reply"] and 2 <= len(rows) < 20_000
    assert sorted(os.listdir(tmp_path)) == ["home", "in.jsonl", "out.jsonl"]


def test_wrong_calls_lose_nothing(nanochat, tmp_path):
    data = write_lines(tmp_path / "in.txt", ["q" * 999])
    earlier = write_lines(tmp_path / "out.jsonl", ["earlier"])
    (tmp_path / "link.csv").symlink_to(data)
    for flags, words in [
        (["--data", data], "needs --output"),
        (["--data", data, "--output", tmp_path / "link.csv"], "itself"),
        (["--data", data, "--output", tmp_path / "out.parquet"], "not .parquet"),
        (["--data", data, "--output", earlier, "-p", "x"], "--prompt does not go"),
        (["--data", tmp_path, "--output", earlier], "one file"),
        (["--data", data, "--output", earlier, "--system=x", "--template=none"], "--system needs"),
        (["-p", "x", "--output", earlier], "goes with --data"),
    ]:
        nanochat.refuses("generate", *flags, saying=[words], status=2)
    nanochat.refuses("generate", "--data", data, "--output", earlier, saying=["no row of", "in.txt"])
    nanochat.refuses("generate", "--data", tmp_path / "absent.csv", "--output", earlier, saying=["absent.csv"])
    assert (data.read_text(), earlier.read_text()) == ("q" * 999 + "\n", "earlier\n")
