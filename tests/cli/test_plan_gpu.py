"""XLA's CUDA plugin compiles the real programs, with no GPU. See `make test-gpu` and `make test-gpu-all`."""

import pytest
from programs import SMALL

pytestmark = pytest.mark.cuda
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("h100-1", "h100-8", "a100-8", "l4-1", "t4-1")]


def planned(nanochat, *flags):
    plan = nanochat.json("plan", *flags)
    assert plan["fits"] and plan["hbm_bytes"] == pytest.approx(sum(plan["memory"].values()), abs=8)
    assert sum(plan["parts"].values()) == pytest.approx(plan["estimated_step_seconds"])
    return plan, {program["name"]: program for program in plan["programs"]}


@pytest.mark.parametrize("topology", ["h100-2", *SLOW])
def test_training_compiles(nanochat, topology):
    plan, programs = planned(nanochat, "--topology", topology, *SMALL, "--total-batch-size=16384", "--price=2")
    assert set(programs) == {"accumulate", "update"}
    assert all(program["kernels"] > 0 and program["host_waits"] == 0 for program in programs.values())
    assert 0 < plan["estimated_mfu"] < 1 and plan["estimated_cost"] > plan["estimated_hours"] > 0
    assert plan["parts"]["products"] > 0 and plan["parts"]["launches"] > 0
    assert (plan["parts"]["kernels"] > 0) == (topology != "t4-1")
    assert (plan["parts"]["collectives"] > 0) == (not topology.endswith("-1"))


@pytest.mark.parametrize(
    ("topology", "stage", "rank"),
    [("h100-1", "sft", 8)]
    + [pytest.param(*case, marks=pytest.mark.slow) for case in [("h100-1", "dpo", 8), ("h100-2", "sft", 0)]],
)
def test_fine_tuning_with_adamw_compiles(nanochat, topology, stage, rank):
    flags = ["--architecture=llama", f"--tuning={stage}", f"--lora-rank={rank}", "--example-tokens=60"]
    plan, programs = planned(nanochat, "--topology", topology, *SMALL, "--depth=1", *flags)
    assert set(programs) == {"accumulate", "update"}
    assert all(program["kernels"] > 0 and program["host_waits"] == 0 for program in programs.values())
    assert (plan["memory"]["gradients"] < plan["memory"]["weights"] / 4) == (rank > 0)


def test_depth_12_decodes_in_one_command_buffer_of_few_kernels(nanochat):
    plan, programs = planned(nanochat, "--topology=h100-1", "--depth=12", "--serving", "--batch-size=1")
    decode = programs["decode-1"]
    assert decode["kernels"] <= 170 and decode["copies"] <= 10 and (decode["loops"], decode["branches"]) == (1, 0)
    for program in decode, programs["prefill-256"]:
        assert (program["command_buffers"], program["host_waits"]) == (1, 0)


@pytest.mark.parametrize("topology", SLOW)
@pytest.mark.parametrize("rows", [4, 64])
def test_serving_compiles_and_never_copies_the_cache(nanochat, topology, rows):
    flags = ["--serving", f"--batch-size={rows}", "--cache-tokens=2000000", "--window-pattern=L"]
    plan, programs = planned(nanochat, "--topology", topology, *SMALL, *flags)
    assert set(programs) == {"decode-1", f"decode-{rows}", "prefill-256"}
    assert all(program["host_waits"] == 0 for program in programs.values())
    assert plan["memory"]["temporaries"] < plan["memory"]["kv_cache"] / 8
    assert plan["estimated_batch_tokens_per_second"] > plan["estimated_tokens_per_second"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["--early-exit=0.5", "--lossless", "--quant=int8", "--quant=int4"])
def test_the_exit_and_quantized_weights_compile(nanochat, mode):
    flags = ["--depth=3", "--aspect-ratio=85", "--train-exit", "--serving", "--batch-size=1", "--cache-tokens=2000000"]
    plan, programs = planned(nanochat, "--topology=h100-1", *SMALL, *flags, "--window-pattern=L", mode)
    assert programs["decode-1"]["host_waits"] == 0
    assert plan["memory"]["temporaries"] < plan["memory"]["kv_cache"] / 8


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["h100-8", "a100-8"])
def test_depth_24_fits(nanochat, topology):
    plan, _ = planned(nanochat, "--topology", topology, "--depth=24")
    assert not plan["recompute"]
