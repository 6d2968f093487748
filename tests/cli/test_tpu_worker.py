"""runs/tpu_worker.sh, with a mock gcsfuse that mounts a tmpfs, and a source whose speedrun says how it was called."""

import os
import shutil
import subprocess

import pytest
from conftest import TESTS

NAMESPACE = ["unshare", "--map-root-user", "--mount"]
MOUNTS = 'shift 2; mount -t tmpfs "$1" "$2"'
SPEEDRUN = 'echo "ran with $* on $(findmnt --noheadings --output SOURCE --mountpoint "$NANOCHAT_BASE_DIR")"'


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def worker(tmp_path):
    """Runs shell commands on a VM of its own, in which `start` calls the script and waits for the speedrun."""
    if subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("this system gives its users no namespaces")
    write_program(tmp_path / "source/runs/speedrun.sh", SPEEDRUN)
    archive = shutil.make_archive(tmp_path / "my source", "gztar", tmp_path, "source", owner="root", group="root")
    env = {"HOME": tmp_path, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "SOURCE": archive, "BUCKET": "gs://mine"}
    start = 'start() { "$0" --depth 2 && flock "$HOME/speedrun.lock" true; }'

    def run(commands="start", gcsfuse=MOUNTS, **variables):
        write_program(tmp_path / "bin/gcsfuse", gcsfuse)
        command = [*NAMESPACE, "sh", "-c", f"{start}; {commands}", TESTS.parent / "runs/tpu_worker.sh"]
        return subprocess.run(command, env=env | variables, capture_output=True, text=True, timeout=600)

    return run


def test_it_starts_the_speedrun_on_the_bucket_and_again(worker, tmp_path):
    done = worker("start && start")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "speedrun.log").read_text() == "ran with --depth 2 on mine\n" * 2


def test_the_source_may_be_a_repository(worker, tmp_path):
    commit = "git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first"
    done = worker(f"cd ~/source && {commit} && start", SOURCE=tmp_path / "source")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "speedrun.log").read_text() == "ran with --depth 2 on mine\n"


@pytest.mark.parametrize(
    "fault, cause",
    [
        ({"SOURCE": ""}, "set SOURCE"),
        ({"BUCKET": ""}, "set BUCKET"),
        ({"SOURCE": "/no/such/source"}, "SOURCE is neither"),
        ({"NANOCHAT_BASE_DIR": "/elsewhere"}, "unset NANOCHAT_BASE_DIR"),
        ({"gcsfuse": "exit 1"}, "could not mount mine"),
        ({"gcsfuse": "exit 0"}, "is not a mount"),
        ({"commands": "mkdir ~/bucket; mount -t tmpfs other ~/bucket; start"}, "a mount of other"),
        ({"commands": 'flock ~/speedrun.lock "$0"'}, "running already"),
    ],
)
def test_it_stops_before_the_speedrun(worker, tmp_path, fault, cause):
    done = worker(**fault)
    assert done.returncode == 1 and cause in done.stderr
    assert not (tmp_path / "speedrun.log").exists()
