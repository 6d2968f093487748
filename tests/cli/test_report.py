"""What the report shows of each run: its settings, samples and replies."""

import html
import re

from conftest import TINY
from test_data import jsonl

HOSTILE = "<script>alert(1)</script> **bold** [a](http://x) </td>&amp;\0 é"


def test_every_stage_has_its_settings_samples_and_wrong_replies_as_text(nanochat, tmp_path):
    text, chats, pairs = tmp_path / "a.txt", tmp_path / "chats.jsonl", tmp_path / "pairs.jsonl"
    text.write_text("<img src=x> and so on\n" * 300)
    chats.write_bytes(jsonl({"question": f"<b>{i}", "answer": "<i>"} for i in range(40)))
    pairs.write_bytes(jsonl({"prompt": f"<u>{i}", "chosen": "a", "rejected": "b"} for i in range(40)))
    short = ["--num-iterations=2", "--threads=1"]
    nanochat.run("base-train", *TINY, "--data", text, "--sample-every=2", *short, "--run==2+2")
    nanochat.run("chat-sft", "--data", chats, *short)
    nanochat.run("chat-dpo", "--data", pairs, "--beta=0.25", *short)
    chats.write_bytes(jsonl([{"question": HOSTILE, "answer": "<s>"}]))
    nanochat.run("chat-eval", "--source=dpo", "--data", chats, "-m", 2, "--grader=exact")

    with open(nanochat.json("report", "--csv", tmp_path / "runs.csv")["report"]) as file:
        page = file.read()
    assert not re.search("<(script|img|b|u|s|a)[ >]|\0", page)
    runs = {
        name: html.unescape(body) for name, body in re.findall("<summary>(.*?)</summary>(.*?)</details>", page, re.S)
    }
    assert list(runs) == ["=2+2/base-d2", "sft-d2", "dpo-d2"]
    base, sft, dpo = runs.values()
    assert "<dt>total-batch-size<dd>128<" in base and "Samples" in base and "src=x" in base
    assert "<dt>optimizer<dd>" in sft and "<b>" in sft and "wrong" not in sft
    assert "<dt>beta<dd>0.25<" in dpo and "<u>" in dpo and "Validation pairs in the right order" in page
    assert "grader exact" in dpo and HOSTILE.replace("\0", "\ufffd") in dpo.split("Some wrong replies")[1]
    assert (tmp_path / "runs.csv").read_text().splitlines()[1].startswith("'=2+2/base-d2,")
