"""libtpu compiles the real programs, with no TPU. `make test-tpu` covers every generation, and depth 24."""

import os

import pytest
from programs import SMALL

SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in "v2-8 v3-8 v4-8 v5p-8 tpu7x-8 v6e-1 v6e-16".split()]


def planned(nanochat, *flags):
    """Only libtpu's absence skips a test: one that is there and fails to load must fail."""
    try:
        return nanochat.json("plan", *flags)
    except AssertionError:
        if "the tpu plugin is not installed" in nanochat.log and not os.environ.get("NANOCHAT_NEEDS_LIBTPU"):
            pytest.skip("libtpu is not installed, so nothing was compiled for a TPU")
        raise


@pytest.mark.parametrize("topology", ["v5e-8", "v6e-8", *SLOW])
def test_xla_compiles_training_and_serving(nanochat, topology):
    plan = planned(nanochat, "--topology", topology, *SMALL, "--total-batch-size=16384", "--price=2")
    assert "plain attention" not in nanochat.log
    assert plan["fits"] and plan["hbm_bytes"] == pytest.approx(sum(plan["memory"].values()), abs=8)
    assert sum(plan["parts"].values()) == pytest.approx(plan["estimated_step_seconds"])
    assert 0 < plan["estimated_mfu"] < 1 and plan["estimated_cost"] > plan["estimated_hours"] > 0
    assert (plan["parts"]["kernels"] > 0) == (topology not in ["v2-8", "v3-8"])
    assert (plan["parts"]["collectives"] > 0) == (topology != "v6e-1")
    serving = planned(nanochat, "--topology", topology, *SMALL, "--serving")
    assert serving["fits"] and serving["memory"]["kv_cache"] > 0 and serving["estimated_prefill_tokens_per_second"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("topology", "v2-8 v3-8 v4-8 v5e-8 v5p-8 v6e-8 tpu7x-8".split())
@pytest.mark.parametrize("mode", ["--early-exit=0.5", "--lossless"])
def test_xla_compiles_the_early_exit(nanochat, topology, mode):
    flags = ["--depth=3", "--aspect-ratio=40", "--train-exit", "--serving", "--batch-size=4", mode]
    plan = planned(nanochat, "--topology", topology, *SMALL, *flags)
    assert plan["fits"] and plan["estimated_first_token_seconds"] > plan["estimated_step_seconds"] > 0


def test_xla_keeps_8_bit_weights_narrow(nanochat):
    flags = ["--topology=v5e-1", *SMALL, "--serving", "--batch-size=1"]
    plain, narrow = planned(nanochat, *flags), planned(nanochat, *flags, "--quant=int8")
    assert narrow["fits"] and narrow["memory"]["weights"] < 0.75 * plain["memory"]["weights"]
    saved = plain["memory"]["weights"] - narrow["memory"]["weights"]
    assert narrow["memory"]["temporaries"] - plain["memory"]["temporaries"] < saved / 4  # none is written out wide
    nanochat.refuses("plan", "--quant=int8", saying=["--serving"], status=2)


def test_xla_names_settings_that_fit(nanochat):
    plan = planned(nanochat, "--topology=v5e-8", "--depth=48")
    assert not plan["fits"] and plan["hbm_bytes"] > plan["hbm_capacity_bytes"]
    assert "--depth=2" in plan["advice"] and "estimated_mfu" not in plan


def test_an_unknown_topology(nanochat):
    nanochat.refuses("plan", "--topology=v6e-7", saying=["v6e-7", "v6e-16"], status=2)


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["v5e-8", "v6e-8"])
def test_xla_fits_depth_24(nanochat, topology):
    assert planned(nanochat, "--topology", topology, "--depth=24")["fits"]
