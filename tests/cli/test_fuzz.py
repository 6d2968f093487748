"""The fuzzers' targets, on their seeds and on changed copies that are the same on every run."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, TESTS

SEEDS = runpy.run_path(TESTS / "fuzz/seeds.py")
INPUTS = 3000  # for each target


@pytest.mark.parametrize("target", SEEDS["TARGETS"])
def test_changed_seeds_break_nothing(tmp_path, target):
    seeds = SEEDS["write"](target, tmp_path)
    rounds = INPUTS // len(seeds)
    command = [Path(PROGRAM).parent / "tests/fuzz_replay", target, str(rounds), *seeds]
    scratch = "/dev/shm" if os.access("/dev/shm", os.W_OK) else str(tmp_path)
    result = subprocess.run(command, capture_output=True, errors="replace", env=os.environ | {"TMPDIR": scratch})
    assert result.returncode == 0, result.stderr
    _, verdicts, taken = zip(*map(str.split, result.stdout.splitlines()), strict=True)
    assert verdicts == ("taken",) * len(seeds), result.stderr
    assert 0 < sum(map(int, taken)) < rounds * len(seeds)  # so the changes reach both outcomes
