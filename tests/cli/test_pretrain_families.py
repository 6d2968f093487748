"""base-train --architecture."""

import json

import pytest
from conftest import TINY

RUN = ["base-train", *TINY, "--eval-every=-1", "--core-metric-every=-1"]


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_another_family_learns_and_goes_to_transformers(nanochat, tmp_path, name):
    result = nanochat.json(*RUN, "--architecture", name, "--num-iterations=60", "--warmup-steps=2")
    assert result["checkpoint"] == str(nanochat.weights(f"{name}-2", 60))
    assert sum(result["step_losses"][-10:]) / 10 < result["step_losses"][0] - 0.3
    nanochat.run("export", "--model", result["checkpoint"], "--output", tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text())["model_type"] == name
    ours, exported = (
        nanochat.json("score", "--model", model, "--ids=1,2,3") for model in [result["checkpoint"], tmp_path / "out"]
    )
    assert exported == ours


def test_what_cannot_be_made_is_refused(nanochat):
    nanochat.refuses(*RUN, "--architecture=mamba", saying=["mamba", "qwen3"], status=2)
    nanochat.refuses(*RUN, "--architecture=gpt2", saying=["gpt2", "not made anew"], status=2)
    nanochat.refuses(*RUN, "--architecture=llama", "--window-pattern=SL", saying=["no sliding windows"], status=2)
    start = ["--init-from", nanochat.start]
    nanochat.refuses("base-train", *start, "--architecture=llama", saying=["--architecture does not match"], status=2)
