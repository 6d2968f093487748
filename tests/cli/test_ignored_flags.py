"""A flag that has no effect in a call gets a note, and changes nothing else."""

import re

import pytest
from conftest import TESTS

# A call, and the flags in it that have no effect. Each then fails at once, for want of a model, data or a plugin.
CALLS = {
    "plan --depth=2 --price=1 --sample-every=-1 --num-devices=8 --recompute": "",
    "plan --depth=2 --data=x --matrix-lr=1 --run=x --overwrite --device=cpu": "data matrix-lr run overwrite device",
    "plan --depth=2 --batch-size=2 --lossless --optimizer=muon": "batch-size lossless optimizer",
    "plan --depth=2 --serving --cache-dtype=bf16 --batch-size=2": "",
    "plan --depth=2 --serving --price=1 --total-batch-size=2048": "price total-batch-size",
    "plan --depth=2 --tuning=sft --batch-size=2 --num-iterations=2 --target-flops=1e9": "target-flops",
    "bench train --device=tpu --init-from=x --eval-every=5 --fp8 --num-iterations=2": "init-from eval-every fp8",
    "bench loader --data=x --device=cpu --threads=1 --save_every=2": "device save-every",
    "bench infer --vocab-size=99 --window-pattern=L --prompts=2": "vocab-size window-pattern prompts",
    "bench infer --early-exit=0 --prompts=2 --speculate=auto": "speculate",
    "bench batch --device=tpu --depth=1 --vocab-size=99 --model=x -g x --prompts=2": "model model-tag",
    "base-train --num-iterations=2 --target-flops=1e9 --target-param-data-ratio=-1": "target-flops",
    "base-train --num-iterations=-1 --target-flops=1e9 --target-param-data-ratio=8": "target-param-data-ratio",
    "base-train --eval-every=-1 --eval-tokens=9 --fp8-recipe=rowwise --no-shuffle": "eval-tokens fp8-recipe no-shuffle",
    "base-train --data=x --core-metric-max-per-task=9 --eval-tokens=9": "core-metric-max-per-task",
    "base-train --data=x --core-metric-max-per-task=9 --core-metric-every=9": "",
    "base-eval --eval=bpb --cache-dtype=bf16 --tasks=x --seed=1 --split-tokens=9": "cache-dtype tasks seed",
    "base-eval --eval=sample --cache-dtype=bf16 --seed=1 --split-tokens=9": "split-tokens",
    "chat-sft --data=x --mmlu-epochs=0 --chatcore-every=-1 --chatcore-max-cat=9": "mmlu-epochs chatcore-max-cat",
    "chat-sft --mmlu-epochs=0 --chatcore-max-cat=9 --reply-column=x": "reply-column",
    "chat-rl --num-epochs=2 --num-iterations=2 --eval-every=0 --eval-examples=9": "num-epochs eval-examples",
    "chat-eval --top-k=5 --seed=1": "top-k seed",
    "chat-eval --top-k=5 --seed=1 -t 1": "",
    "chat --num-devices=2 --model=x -i rl": "num-devices source",
    "generate --ids=1 --num-devices=2 --source=rl -t 0 --top-p=0.5": "top-p",
    "serve --port=0 -t 0 --top-p=0.5 --api-key=k --allow-host=x": "allow-host",
    "tokenize --step=3": "step",
}


def ignored_flags(nanochat):
    return sorted(re.findall(r"^--(\S+) has no effect ", nanochat.log, re.MULTILINE))


def test_flags_that_the_command_line_makes_idle(nanochat, tmp_path):
    nanochat.env |= {"NANOCHAT_BASE_DIR": str(tmp_path / "empty"), "TPU_LIBRARY_PATH": str(tmp_path / "none.so")}
    for call, ignored in CALLS.items():
        nanochat.run(*call.split(), status=1, cwd=tmp_path)
        assert ignored_flags(nanochat) == sorted(ignored.split()), call


@pytest.mark.parametrize(
    "flags, ignored",
    [
        ("--source=base --model-tag=start --step=0 --revision=2026-03-14 --threads=1 --attention=plain", ""),
        ("--num-devices=2 --cache_dtype=bf16 --attention=fused", "num-devices cache-dtype attention"),
        ("--model={run} --step=0 --source=sft --model-tag=other", "source model-tag"),
        ("--model={run}/model_000000.pt --step=7", "step"),
    ],
)
def test_the_result_is_that_of_the_call_without_them(nanochat, flags, ignored):
    expected = nanochat.json("score", "--ids=1,2")
    assert nanochat.json("score", "--ids=1,2", *flags.format(run=nanochat.start).split()) == expected
    assert ignored_flags(nanochat) == sorted(ignored.split())


def test_a_model_with_no_steps_or_revisions(nanochat):
    nanochat.run("tokenize", "--model", TESTS / "stored/runs-v1/llama", "--step=3", "--revision=main")
    assert ignored_flags(nanochat) == ["revision", "step"]


def test_threads_on_xla(nanochat):
    nanochat.refuses("score", "--ids=999", "--device=xla-cpu", "--threads=1", saying=["--ids"], status=2)
    assert ignored_flags(nanochat) == ["threads"]
    nanochat.run("devices", "--check-attention", "--device=xla-cpu", "--threads=1")
    assert ignored_flags(nanochat) == ["threads"]
    nanochat.run(*"bench train --depth=1 --max-seq-len=8 --total-batch-size=8 --device=xla-cpu --threads=1".split())
    assert ignored_flags(nanochat) == ["threads"]


def test_random_weights_have_no_tokenizer_for_data(nanochat):
    nanochat.refuses("bench", "infer", "--depth=2", "--lossless", "--data=x", saying=["saved model"], status=2)


def test_the_rules_name_only_flags_that_exist(nanochat):
    rules = (TESTS.parent / "src/cli/ignored_flags.c").read_text()
    manual = nanochat.run("--man").replace("\\-", "-")
    for names in re.findall(r'"([a-z0-9|-]+)"', rules):
        for name in filter(None, names.split("|")):
            assert re.search(rf"(--|nanochat ){name}\b(?!-)", manual), name
