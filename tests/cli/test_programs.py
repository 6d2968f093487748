"""What the programs for a TPU or a GPU are made of, read from their text."""

import re

import pytest
from programs import SMALL, dumped, every_kind
from test_porting import make_model

# All of these were in StableHLO 1.0, and libtpu has compiled each for us.
PLAIN_OPS = set(
    """add all_gather all_reduce and bitcast_convert broadcast_in_dim compare concatenate constant convert custom_call
    divide dot_general dynamic_slice dynamic_update_slice exponential gather if iota log logistic maximum minimum
    multiply negate optimization_barrier reduce reduce_scatter replica_id reshape return rsqrt scatter select
    shift_right_logical slice sqrt subtract tanh transpose while xor""".split()
)


def count(text, op):
    return len(re.findall(rf'= "?stablehlo\.{op}\b', text))


@pytest.mark.parametrize("topology", ["v5e-1", "h100-1"])
def test_depth_12_decodes_few_rows_with_no_inner_loop_branch_or_scatter(nanochat, topology):
    programs = dumped(nanochat, topology, "--depth=12", "--serving", "--batch-size=4")
    assert set(programs) == {"decode-1", "decode-4", "prefill-256"}
    for name in "decode-1", "decode-4":
        assert [count(programs[name], op) for op in ("while", "if", "case", "scatter", "sort")] == [1, 0, 0, 0, 0]
        assert len(re.findall(r"dot_general .*, tensor<2304x768xbf16>\)", programs[name])) == 12


def test_a_large_batch_keeps_the_paged_path_and_the_exit_its_branches(nanochat):
    programs = dumped(nanochat, "v5e-1", *SMALL, "--serving", "--depth=3", "--aspect-ratio=85", "--early-exit=0.5")
    assert count(programs["decode-64"], "scatter") > 0 and count(programs["decode-1"], "scatter") == 0
    assert count(programs["decode-1"], "if") > 0


@pytest.mark.parametrize("topology", ["v3-8", "v6e-8"])
def test_tpu_programs_keep_to_plain_ops(nanochat, topology):
    for name, text in every_kind(nanochat, topology):
        assert set(re.findall(r"stablehlo\.(\w+)", text)) <= PLAIN_OPS, name
        assert set(re.findall(r"custom_call @([^(]+)", text)) <= {"tpu_custom_call"}, name
        assert not re.search(r"[x<](f64|f16|f8\w+)>", text), name


def test_the_loss_loop_is_counted(nanochat):
    programs = dumped(nanochat, "h100-1", "--depth=2", "--total-batch-size=65536")
    assert set(programs) == {"accumulate", "update"}
    assert count(programs["accumulate"], "while") == 1
    assert re.search(r"%more\d+ = stablehlo.compare LT, %v\d+, %limit", programs["accumulate"])


@pytest.mark.parametrize("architecture", ["nanochat", "llama", "gpt2"])
def test_every_architecture_gets_cudnn_from_ampere_on(nanochat, tmp_path, architecture):
    model = nanochat.start if architecture == "nanochat" else make_model(tmp_path / "model", architecture)
    flags = ["--init-from", model, "--max-seq-len=99", "--total-batch-size=990"]
    modern, old = (dumped(nanochat, card, *flags)["accumulate"] for card in ("a100-1", "t4-1"))
    assert modern.count("@__cudnn$fmhaSoftmax(") == modern.count("@__cudnn$fmhaSoftmaxBackward(") > 0
    assert "cudnn" not in old and "bf16" not in old and "runs in f32" in nanochat.log


def test_a_dump_that_cannot_be_made_says_why(nanochat, tmp_path):
    (tmp_path / "file").touch()
    nanochat.refuses("plan", *SMALL, "--dump", tmp_path / "file/out", saying=[tmp_path / "file"])
    assert dumped(nanochat, "v5e-8", "--depth=48") == {} and "Wrote nothing" in nanochat.log
    nanochat.refuses("plan", "--topology=h100-3", saying=["h100-3", "h100-8"], status=2)
