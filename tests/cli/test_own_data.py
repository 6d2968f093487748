"""A user's own tables, records and folders, through the commands. tests/data has the many shapes of one record."""

import csv
import re
import signal

import pytest
from conftest import TINY
from test_data import PAIRS, TEXTS, jsonl, parquet
from test_templates import ASK, CALLS, CHATML, FIELDS, MARKS_REPLIES, REPLY, chat_model, say

ONE_STEP = ["--num-iterations=1", "--max-seq-len=128", "--overwrite", "--threads=1"]


def tune(nanochat, data, *flags, model=None):
    flags = ["--init-from", model or nanochat.start, "--data", data, *ONE_STEP, *flags]
    return nanochat.json("chat-sft", *flags)


def write_table(path, rows, encoding="utf-8-sig", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_a_table_trains_as_its_conversations_do(nanochat, tmp_path):
    pairs = [(f'{q}; "x",\ny', a) for q, a in PAIRS]
    (tmp_path / "a.jsonl").write_bytes(jsonl([say("user", q), say("assistant", a)] for q, a in pairs))
    expected = tune(nanochat, tmp_path / "a.jsonl")
    (tmp_path / "a.parquet").write_bytes(parquet({"Ask": [q for q, _ in pairs], "Say": [a for _, a in pairs]}))
    wide = [("Say", "Remark", "Ask"), *[(a, "none", q) for q, a in pairs]]
    for data, *flags in [
        [write_table(tmp_path / "a.csv", [("Sums", ""), (), ("Ask", "Say"), *pairs], delimiter=";")],
        [write_table(tmp_path / "a.txt", [("Question", "Answer"), *pairs], "utf-16", delimiter="\t")],
        [tmp_path / "a.parquet"],
        [write_table(tmp_path / "wide.csv", wide), "--prompt-column=ask", "--reply-column=Say"],
    ]:
        found = tune(nanochat, data, *flags)
        assert (found["step_losses"], found["val_bpb"]) == (expected["step_losses"], expected["val_bpb"])
    assert 'not using "Remark"' in nanochat.log
    nanochat.refuses("chat-sft", "--data", tmp_path / "wide.csv", saying=['"Say", "Remark", "Ask"', "--reply-column"])


# With a {% generation %} block for the end token too, blocks and replies don't pair up.
TWO_BLOCKS = FIELDS.replace(
    "{{ m.content or '' }}",
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "{% endgeneration %}{% generation %}!{% endgeneration %}{% else %}{{ m.content }}{% endif %}",
)


@pytest.mark.parametrize(
    "template, trained",
    [
        (CHATML, "Two.<|im_end|>"),
        (FIELDS, "Two.<|im_end|>"),
        (MARKS_REPLIES, "A: Two.<|im_end|>\n"),
        (TWO_BLOCKS, "Two.!"),
    ],
    ids=["chatml", "template", "blocks", "two-blocks"],
)
def test_a_reply_of_no_weight_is_read_but_not_trained_on(nanochat, tmp_path, template, trained):
    model = chat_model(tmp_path / "model", template)
    (tmp_path / "a.jsonl").write_bytes(
        jsonl([[ASK, say("assistant", "One\x1b.", weight=0), ASK, say("assistant", "Two.")]])
    )
    tune(nanochat, tmp_path / "a.jsonl", "--eval-every=-1", model=model)
    shown = nanochat.log.split("tokens:\n", 1)[1].replace("\n    ", "\n")
    assert "One\\x1b." in shown and "\x1b" not in nanochat.log
    assert re.findall("⟦(.*?)⟧", shown, re.DOTALL) == [trained]


def test_calls_with_no_place_are_not_trained_as_an_empty_reply(nanochat, tmp_path):
    model = chat_model(tmp_path / "model")
    calls = [ASK, say("assistant", None, tool_calls=CALLS)]
    (tmp_path / "a.jsonl").write_bytes(jsonl([[ASK, REPLY]] * 2))
    (tmp_path / "b.jsonl").write_bytes(jsonl([[ASK, REPLY], calls, [ASK, REPLY]]))
    (tmp_path / "c.jsonl").write_bytes(jsonl([calls]))
    losses = [tune(nanochat, tmp_path / name, model=model)["step_losses"] for name in ("a.jsonl", "b.jsonl")]
    assert losses[0] == losses[1] and "b.jsonl:2: the model's chat format has no place for tool_calls" in nanochat.log
    nanochat.refuses("chat-sft", "--init-from", model, "--data", tmp_path / "c.jsonl", saying=["tool_calls"])


def test_a_folder_is_used_by_its_splits(nanochat, tmp_path):
    folder = tmp_path / "set"
    (folder / "data").mkdir(parents=True)
    (folder / "README.md").write_text("# The card")
    for name, pairs in ("train", PAIRS[:30]), ("validation", PAIRS[28:36]), ("test", PAIRS[36:]):
        write_table(folder / f"data/{name}.csv", [("question", "answer"), *pairs])
    write_table(tmp_path / "a.csv", [("question", "answer"), *PAIRS[:28]])
    expected = tune(nanochat, tmp_path / "a.csv", "--val-data", folder / "data/validation.csv")
    found = tune(nanochat, folder)
    assert (found["step_losses"], found["val_bpb"]) == (expected["step_losses"], expected["val_bpb"])
    for words in "README.md", "Validating on the validation split", "Leaving out the test split", "Not training on 2 ":
        assert words in nanochat.log

    replies = tmp_path / "replies.jsonl"
    nanochat.run("chat-eval", "--model", nanochat.start, "--data", folder, "--max-new-tokens=1", "--replies", replies)
    assert len(replies.read_text().splitlines()) == 4


def test_rl_does_not_train_on_a_copy_of_its_validation_problems(nanochat, tmp_path):
    data, copy = (write_table(tmp_path / name, [("question", "answer"), *PAIRS]) for name in ("a.csv", "b.csv"))
    flags = ["chat-rl", "--model", nanochat.start, "--data", data, *ONE_STEP, "--max-new-tokens=1", "--num-samples=2"]
    nanochat.run(*flags, "--examples-per-step=1", "--val-data", copy)
    assert "38 problems to train on, and 2 to validate on" in nanochat.log


STAGES = {"chat-sft": [], "chat-dpo": [], "chat-rl": ["--max-new-tokens=1", "--num-samples=2", "--examples-per-step=1"]}


def counts(nanochat, stage, *flags):
    """How many examples it trains on, and validates on."""
    nanochat.run(stage, "--model", nanochat.start, *ONE_STEP, *STAGES[stage], *flags)
    return tuple(map(int, re.search(r"(\d+) \w+ to train on, and (\d+) to", nanochat.log).groups()))


def write_examples(path, pairs):
    return write_table(path, [("prompt", "chosen", "rejected"), *((*pair, "no") for pair in pairs)])


@pytest.mark.parametrize("stage", STAGES)
def test_an_example_is_held_out_with_its_copies(nanochat, tmp_path, stage):
    assert counts(nanochat, stage, "--data", write_examples(tmp_path / "a.csv", PAIRS[:12] * 5)) == (55, 5)
    assert counts(nanochat, stage, "--data", write_examples(tmp_path / "a.csv", PAIRS[:2] * 30)) == (57, 3)
    assert "are trained on too" in nanochat.log


@pytest.mark.parametrize("stage", STAGES)
def test_a_test_splits_rows_are_not_trained_on_in_another_file(nanochat, tmp_path, stage):
    folder = tmp_path / "set"
    folder.mkdir()
    write_examples(folder / "all.csv", PAIRS)
    write_examples(folder / "test.csv", PAIRS[:7])
    write_table(folder / "test-unanswered.csv", [("prompt",), ("Why?",)])
    assert counts(nanochat, stage, "--data", folder, "--eval-every=-1") == (33, 0)
    assert "Not training on 7 of the examples, since they are in the test data" in nanochat.log


def test_rollouts_are_not_appended_to_the_problems(nanochat, tmp_path):
    data = tmp_path / "a.jsonl"
    data.write_bytes(jsonl([{"question": "1+1", "answer": "2"}]))
    flags = ["chat-rl", "--model", nanochat.start, "--data", data, *ONE_STEP, *STAGES["chat-rl"]]
    nanochat.refuses(*flags, "--rollouts", f"{tmp_path}/./a.jsonl", saying=["--rollouts", data], status=2)


def test_other_data_under_the_same_tag_is_named_as_the_cause(nanochat, tmp_path):
    flags = ["chat-sft", "--init-from", nanochat.start, "--threads=1", "--num-epochs=1", "--data"]
    nanochat.run(*flags, write_examples(tmp_path / "a.csv", PAIRS[:3]))
    assert "To train on them all, pass --eval-every -1" in nanochat.log
    nanochat.refuses(*flags, write_examples(tmp_path / "b.csv", PAIRS), saying=["data differs", "--model-tag"])


def test_a_text_column_is_named_for_every_command(nanochat, tmp_path):
    data = write_table(tmp_path / "a.csv", [("title", "body", "author"), *[("t", text, "a") for text in TEXTS]])
    (tmp_path / "a.jsonl").write_bytes(jsonl({"text": text} for text in TEXTS))
    for command, key in [
        (["base-train", *TINY, "--num-iterations=1", "--overwrite"], "val_bpb"),
        (["base-eval", "--model", nanochat.start, "--eval=bpb", "--max-seq-len=32", "--split-tokens=64"], "bpb"),
        (["tok-train", "--vocab-size=270"], "characters"),
    ]:
        nanochat.refuses(*command, "--data", data, saying=['"title", "body", "author"', "--text-column"])
        assert (
            nanochat.json(*command, "--data", data, "--text-column=body")[key]
            == nanochat.json(*command, "--data", tmp_path / "a.jsonl")[key]
        )
    nanochat.run("tok-eval", "--data", data, "--text-column=body", "--compare=none")


def test_a_finished_run_sees_an_edit_and_not_a_move(nanochat, tmp_path):
    rows = [("question", "answer"), *PAIRS * 20]
    flags = ["chat-sft", "--init-from", nanochat.start, "--num-iterations=1", "--max-seq-len=64", "--data"]
    nanochat.run(*flags, write_table(tmp_path / "a.csv", rows))
    assert nanochat.json(*flags, write_table(tmp_path / "copy.csv", rows))["step_losses"] == []
    rows[500] = (rows[500][0], rows[500][1].upper())
    nanochat.refuses(*flags, write_table(tmp_path / "a.csv", rows), saying=["data differs"])


def test_a_shard_that_shrinks_in_mid_run_is_named(nanochat, tmp_path):
    data = tmp_path / "a.parquet"
    data.write_bytes(parquet({"text": TEXTS * 300}, row_group_size=20, compression="none", use_dictionary=False))
    flags = [*TINY, "--num-iterations=1000000", "--eval-every=-1", "--packing=crop", "--threads=1"]
    with nanochat.spawn("base-train", *flags, "--data", data, text=True) as process:
        next(line for line in process.stderr if line.startswith("step 1/"))
        process.send_signal(signal.SIGSTOP)
        data.write_bytes(parquet({"text": TEXTS[:2]}))
        process.send_signal(signal.SIGCONT)
        log = process.stderr.read()
    assert process.returncode == 1 and "a.parquet changed while it was in use" in log, log
    assert list((nanochat.home / "base_checkpoints/d2").glob("model_*"))
