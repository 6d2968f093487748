"""Pretraining leaves out the text that its validation and test files have too."""

import gzip
import json

import pytest
from test_pretraining import SHORT, saved, words

RUN = [*SHORT, "--num-iterations=4", "--eval-tokens=64", "--overwrite"]
ORDERS = [[], ["--no-shuffle"], ["--packing=crop"]]
KEPT = [words(20 + 9 * i, seed=i) for i in range(8)]
HELD_OUT = ["A short one.", words(200, "stuvwxyz")]


def write_records(path, documents):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"text": document}) + "\n" for document in documents))
    return path


def losses(nanochat, *flags):
    return nanochat.json(*RUN, *flags)["step_losses"]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("split", ["valid", "test"])
def test_shared_documents_are_not_trained_on(nanochat, tmp_path, order, split):
    write_records(tmp_path / f"set/{split}.jsonl", [f" {document}\n" for document in HELD_OUT])
    flags = ["--data", tmp_path / "set", "--eval-every=-1", *order]
    write_records(tmp_path / "set/train.jsonl", KEPT)
    expected = losses(nanochat, *flags)
    assert "Not training on" not in nanochat.log
    write_records(tmp_path / "set/train.jsonl", HELD_OUT + KEPT[:3] + HELD_OUT[:1] * 300 + KEPT[3:])
    assert losses(nanochat, *flags) == expected
    assert f"Not training on {(len(HELD_OUT[1]) + 301 * len(HELD_OUT[0])) / 1000:.3g} kB" in nanochat.log


@pytest.mark.parametrize("order", ORDERS[:2])
def test_lines_that_were_copied_out_of_a_plain_file_are_not_trained_on(nanochat, tmp_path, order):
    lines, train, valid = words(1500).splitlines(keepends=True), tmp_path / "all.txt", tmp_path / "some.txt"
    valid.write_text("".join(lines[3:40]))
    train.write_text("".join(lines[:3] + lines[40:]))
    expected = losses(nanochat, "--data", train, "--val-data", valid, *order)
    train.write_text("".join(lines))
    assert losses(nanochat, "--data", train, "--val-data", valid, *order) == expected


def test_a_large_figure_is_given_in_full(nanochat, tmp_path):
    write_records(tmp_path / "set/train.jsonl", ["a" * 1000] * 1234 + ["b " * 500] * 300)
    write_records(tmp_path / "set/test.jsonl", ["a" * 1000])
    nanochat.run(*RUN, "--data", tmp_path / "set", "--no-shuffle", "--eval-every=-1")
    assert "Not training on 1234 kB (80% of the text)" in nanochat.log


@pytest.mark.parametrize(("copies", "is_cut"), [(10, True), (11, False)])
def test_boilerplate_stays(nanochat, tmp_path, copies, is_cut):
    licence = words(55, "lmnop") + "\n"
    write_records(tmp_path / "set/valid.jsonl", [licence + "Another."])
    write_records(tmp_path / "set/train.jsonl", [licence + words(30, seed=i) for i in range(copies)])
    assert ("shared_bytes" in saved(nanochat.json(*RUN, "--data", tmp_path / "set"))["data"]) == is_cut


def test_a_compressed_copy_is_no_validation_data(nanochat, tmp_path):
    text, copy = tmp_path / "text.txt", tmp_path / "copy.txt.gz"
    text.write_text(words(3000))
    copy.write_bytes(gzip.compress(text.read_bytes()))
    expected = nanochat.json(*RUN, "--data", text)
    found = nanochat.json(*RUN, "--data", text, "--val-data", copy)
    assert "held out for validation instead" in nanochat.log
    assert (found["step_losses"], found["val_bpb"]) == (expected["step_losses"], expected["val_bpb"])


def test_a_test_split_that_has_everything_or_no_text_stops_nothing(nanochat, tmp_path):
    expected = losses(nanochat, "--data", write_records(tmp_path / "set/train.jsonl", KEPT))
    write_records(tmp_path / "set/test.jsonl", KEPT[::-1])
    assert losses(nanochat, "--data", tmp_path / "set") == expected and "says nothing of new" in nanochat.log
    (tmp_path / "set/test.jsonl").write_text('{"question": "?", "level": 1}\n')
    assert losses(nanochat, "--data", tmp_path / "set") == expected


@pytest.mark.parametrize("order", ORDERS[:2])
def test_a_run_resumes_unless_what_it_left_out_has_changed(nanochat, tmp_path, order):
    write_records(tmp_path / "set/train.jsonl", HELD_OUT + KEPT)
    write_records(tmp_path / "set/test.jsonl", HELD_OUT)
    flags = [*SHORT, "--data", tmp_path / "set", "--num-iterations=6", "--save-every=3", *order]
    whole = nanochat.json(*flags)
    (nanochat.home / "base_checkpoints/d2/meta_000006.json").unlink()
    assert nanochat.json(*flags)["step_losses"] == whole["step_losses"][3:]
    write_records(tmp_path / "set/test.jsonl", HELD_OUT[:1])
    nanochat.refuses(*flags, saying=["data"])
