"""Ordinary accidents in the middle of a run: a reader that goes away, and a terminal that closes."""

import os
import signal
import subprocess

import pytest
from conftest import TINY

TRAIN = ["base-train", *TINY, "--eval-every=-1", "--core-metric-every=-1", "--model-tag=run", "--threads=1"]
ENDLESS = "--num-iterations=100000000"


def saved_steps(nanochat):
    return sorted(int(path.stem[-6:]) for path in (nanochat.home / "base_checkpoints/run").glob("model_*"))


def wait_for_a_step(process):
    while not (line := process.stderr.readline()).startswith(b"step"):
        assert line


def test_a_run_outlives_its_reader(nanochat):
    reader, writer = os.pipe()
    os.close(reader)
    process = nanochat.spawn(*TRAIN, "--num-iterations=3", stdout=writer, stderr=subprocess.STDOUT)
    os.close(writer)
    assert process.wait(120) == 0 and saved_steps(nanochat) == [3]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_even_when_nobody_is_listening(nanochat, number):
    process = nanochat.spawn(*TRAIN, ENDLESS, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_for_a_step(process)
    process.stderr.close()  # as when Ctrl-C ends `tee` too, or the connection has dropped
    process.send_signal(number)
    assert process.wait(120) == 1 and saved_steps(nanochat)[0] > 0


def test_nohup_is_respected(nanochat):
    process = nanochat.spawn(
        *TRAIN, "--num-iterations=100", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    wait_for_a_step(process)
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=120)
    assert process.returncode == 0 and saved_steps(nanochat) == [100]
