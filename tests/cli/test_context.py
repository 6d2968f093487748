"""--context, and models that claim a very long one."""

import json
import resource

import pytest
from conftest import commas
from seeded_models import seeded_model

GREEDY = ["--temperature=0", "--ids", commas(range(1, 9))]


def with_context(folder, tokens):
    path = seeded_model(folder, "llama") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"max_position_embeddings": tokens}))
    return folder


def test_a_shorter_context_ends_a_reply_and_changes_no_token(on_each_device, tmp_path):
    model = with_context(tmp_path / "model", 256)
    whole = on_each_device.json("generate", "--model", model, "--max-tokens=40", *GREEDY)["samples"][0]["ids"]
    short = on_each_device.json("generate", "--model", model, "--max-tokens=40", "--context=24", *GREEDY)
    assert len(whole) == 40 and short["samples"][0]["ids"] == whole[:17]
    assert "context of 24 tokens" in on_each_device.log


def test_a_context_beyond_the_models_or_below_the_prompt_is_refused(nanochat, tmp_path):
    model = with_context(tmp_path / "model", 256)
    nanochat.refuses("generate", "--model", model, "--context=257", *GREEDY, saying=["257", "256"], status=2)
    nanochat.refuses("generate", "--model", model, "--context=4", *GREEDY, saying=["context"])


def test_a_long_context_shrinks_to_the_memory_and_says_so(nanochat, tmp_path):
    """This model's cache takes 256 bytes a token, so 268 MB in all."""
    model = with_context(tmp_path / "model", 1 << 20)
    command = ["generate", "--model", model, "--max-tokens=4", "--threads=1", *GREEDY]
    expected = nanochat.json(*command, "--context=64")["samples"]
    assert "--context" not in nanochat.log

    def limit():  # which the program keeps to, though the kernel does not enforce it
        resource.setrlimit(resource.RLIMIT_RSS, (300 << 20, 300 << 20))

    assert nanochat.json(*command, preexec_fn=limit)["samples"] == expected
    assert "of the model's 1048576 tokens of context" in nanochat.log
    nanochat.json("score", "--model", model, "--ids=1,2", preexec_fn=limit)
    assert "--context" not in nanochat.log


def test_rows_default_to_8192_tokens_at_most(nanochat, tmp_path):
    model = with_context(tmp_path / "model", 1 << 17)
    flags = ["--init-from", model, "--total-batch-size=100", "--num-iterations=1"]
    nanochat.refuses("plan", *flags, saying=["x 8192 tokens"], status=2)


@pytest.mark.parametrize("command", ["chat", "serve", "chat-eval", "base-eval", "bench infer"])
def test_every_command_that_generates_takes_it(nanochat, sums, command):
    flags = ["--model", nanochat.start, "--context=99999"] + ["--data", sums] * (command == "chat-eval")
    nanochat.refuses(*command.split(), *flags, saying=["--context is"], status=2)
