"""The commands of docs/fine-tuning.md, as a shell runs them, on its own example rows and a tiny model."""

import csv
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from conftest import PROGRAM, TESTS, Server
from seeded_models import FAMILIES, seeded_family, write_tokenizer

PAGE = (TESTS.parent / "docs/fine-tuning.md").read_text()
MODEL, ADDRESS = "HuggingFaceTB/SmolLM2-135M-Instruct", "http://127.0.0.1:8000"


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_guide(nanochat, tmp_path):
    work = tmp_path / "work"
    (work / MODEL).mkdir(parents=True)  # a folder of that name is taken before a download
    examples, pairs = blocks("csv")
    vocabulary = write_tokenizer(work / MODEL, examples, splits_digits=True)
    sizes = {"vocab_size": vocabulary, "num_hidden_layers": 1, "max_position_embeddings": 128}
    seeded_family(work / MODEL, FAMILIES["llama3"] | sizes)
    for name, text in {"train.csv": examples, "test.csv": examples, "pairs.csv": pairs}.items():
        (work / name).write_text(text)
    env = nanochat.env | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}

    def shell(script):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=work, env=env, capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, script + done.stderr
        return done

    scripts, log = iter(blocks("sh")), ""
    for script in scripts:
        if not script.startswith("nanochat serve"):
            log += shell(script).stderr
            continue
        with Server(nanochat, *shlex.split(script.replace("--port 8000", ""))[2:]) as server:
            reply = json.loads(shell(next(scripts).replace(ADDRESS, server.url)).stdout)

    assert "please refund the keyboard" in log and "Settings: " in log and "--lora-rank 16" in log
    assert len(list(csv.DictReader((work / "replies.csv").open(errors="replace")))) == 3
    assert reply["choices"][0]["message"]["role"] == "assistant"
    assert list((nanochat.home / "chatdpo_checkpoints/tickets").glob("model_*"))
    assert (work / (work / "Modelfile").read_text().split()[1]).read_bytes()[:4] == b"GGUF"
