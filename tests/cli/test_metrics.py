"""Metrics, TensorBoard's events, and the report."""

import csv
import re
import struct

import pytest
from conftest import TINY, contents
from test_rl import read_lines

TRAIN = ["base-train", *TINY, "--eval-tokens=64", "--eval-every=2", "--threads=1"]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def read_events(folder, tag):
    """The steps, below 128, and values of one scalar. As in TensorBoard, a session's start drops the later steps."""
    data, found = b"".join(path.read_bytes() for path in sorted(folder.glob("*tfevents*"))), []
    while data:
        end = 12 + struct.unpack("<Q", data[:8])[0]
        event = data[12:end]
        assert (data[8:12], data[end : end + 4]) == (masked_crc(data[:8]), masked_crc(event))
        if event[11:] == bytes([0x3A, 2, 0x08, 1]):
            found = [(step, value) for step, value in found if step < event[10]]
        _, has_tag, rest = event.partition(bytes([0x0A, len(tag), *tag.encode(), 0x15]))
        if has_tag:
            found.append((event[10], struct.unpack("<f", rest[:4])[0]))
        data = data[end + 4 :]
    return found


def curve(folder, name):
    return [(line["step"], line[name]) for line in read_lines(folder / "metrics.jsonl") if name in line]


def test_metrics_follow_a_resume(nanochat):
    assert masked_crc(b"123456789") == bytes.fromhex("e5b08ac7")
    flags, folder = [*TRAIN, "--num-iterations=6", "--save-every=3"], nanochat.home / "metrics/mine/base-d2"
    result = nanochat.json(*flags, "--run=mine")
    losses, bpbs = curve(folder, "train/loss"), curve(folder, "val/bpb")
    assert [loss for _, loss in losses] == pytest.approx(result["step_losses"])
    assert [step for step, _ in bpbs] == [0, 2, 4, 6] and bpbs[-1][1] == pytest.approx(result["val_bpb"])

    (nanochat.home / "base_checkpoints/d2/meta_000006.json").unlink()
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2, "train/lo')
    (first_events,) = folder.glob("*tfevents*")
    assert nanochat.json(*flags)["resumed_from_step"] == 3
    assert first_events.exists()  # or a TensorBoard that is reading it would stop
    assert (curve(folder, "train/loss"), curve(folder, "val/bpb")) == (losses, bpbs)
    assert read_events(folder, "train/loss") == [(step, pytest.approx(loss)) for step, loss in losses]


def test_a_replaced_run_keeps_its_metrics_as_long_as_its_weights(nanochat):
    folder = nanochat.home / "metrics/default/base-d2"
    nanochat.run(*TRAIN, "--num-iterations=4", "--run=dummy")
    saved = contents(folder)
    nanochat.refuses(
        *TRAIN, "--num-iterations=9", "--overwrite", "--scalar-lr=1e30", "--matrix-lr=1e30", saying=["NaN"]
    )
    assert contents(folder) == saved
    nanochat.run(*TRAIN, "--num-iterations=2", "--overwrite")
    assert [step for step, _ in curve(folder, "train/loss")] == [1, 2]


def test_metrics_that_cannot_be_written_do_not_stop_a_run(nanochat):
    (nanochat.home / "metrics").write_text("in the way")
    assert len(nanochat.json(*TRAIN, "--num-iterations=3")["step_losses"]) == 3
    assert nanochat.log.count("No more metrics") == 1


def test_the_report(nanochat, sums, tmp_path):
    nanochat.refuses("report", saying=["no metrics"])
    name = '=a<b>,"c"'
    trained = nanochat.json(*TRAIN, "--num-iterations=4", "--run", name)
    nanochat.run("chat-sft", "--data", sums, "--num-iterations=2", "--eval-tokens=64", "--run", name)
    nanochat.run("chat-eval", "--data", sums, "-x", 2, "-m", 2)
    nanochat.run("chat-eval", "--data", sums, "-x", 2, "-m", 2, "--model", nanochat.start)
    assert [run["name"] for run in nanochat.json("report")["runs"]] == [
        f"{name}/base-d2",
        f"{name}/sft-d2",
        "base-start",
    ]

    path = nanochat.json("report", "--run", name, "--csv", tmp_path / "runs.csv")["report"]
    base, _ = csv.DictReader((tmp_path / "runs.csv").read_text().splitlines())
    assert {"name": f"'{name}/base-d2", "depth": "2", "step": "4", "tokens_trained": "512"}.items() <= base.items()
    assert float(base["val_bpb"]) == pytest.approx(trained["val_bpb"])
    with open(path) as file:
        page = file.read()
    assert re.findall("<figcaption>(.*?)<", page) == [
        "Training loss",
        "Validation bits per byte",
        "Tokens a second",
    ] + ["Training loss", "Validation loss", "Validation bits per byte", "Tokens a second"]
    assert f"step 4: {trained['val_bpb']:.6g}" in page and "Custom<td>0.0000" in page and "up to 2 problems" in page
    assert not re.search("<b>|<script|src=|href=|url\\(|nan\\b|inf\\b", page)
    nanochat.refuses("report", "--run=other", saying=["no run named other"])


def test_any_name_of_a_run_stays_one_folder(nanochat):
    nanochat.run(*TRAIN, "--num-iterations=1", "--run=../team/x")
    assert [path.name for path in (nanochat.home / "metrics").iterdir()] == ["_._team_x"]
    assert nanochat.json("report", "--run=../team/x")["runs"]
