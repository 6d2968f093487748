"""`nanochat install`, with a mock pip and a mock NVIDIA driver. Nothing is fetched."""

import re
import subprocess
import sys

import pytest
from conftest import TESTS

REQUIREMENTS = TESTS.parent / "src/device/requirements"

# Keeps what it was given, and makes the library that the first requirement has.
PIP = """
import os, pathlib, re, sys
words = sys.argv
text = pathlib.Path(words[words.index("--requirement") + 1]).read_text()
with open(os.environ["PIP_CALLS"], "a") as calls:
    print(*words[1:], file=calls)
if "PIP_FAILS" in os.environ:
    sys.exit("the index refuses")
target = pathlib.Path(words[words.index("--target") + 1])
cuda = re.search(r"^jax-cuda(..)-pjrt", text, re.M)
library = target / "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
if cuda:
    library = target / f"jax_plugins/xla_cuda{cuda[1]}/xla_cuda_plugin.so"
    (target / "nvidia/cuda_nvrtc/lib").mkdir(parents=True)
library.parent.mkdir(parents=True)
library.write_text(text)
"""

# $MOCK_CUDA is as cuDriverGetVersion gives it. $MOCK_CARDS has two digits and a space for each card's capability.
DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuDriverGetVersion(int *version) { *version = atoi(getenv("MOCK_CUDA")); return 0; }
int cuInit(unsigned flags) { return *getenv("MOCK_CARDS") ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = (strlen(getenv("MOCK_CARDS")) + 1) / 3; return 0; }
int cuDeviceGet(int *card, int index) { *card = index; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int card) {
    if (attribute != 75 && attribute != 76) return 1;
    *value = getenv("MOCK_CARDS")[3 * card + attribute - 75] - '0';
    return 0;
}
"""


class Machine:
    """At first its driver gives no version, so that a real one on this machine changes nothing."""

    def __init__(self, nanochat, folder):
        self.nanochat, self.calls, self.cuda = nanochat, folder / "calls", folder / "data/nanochat/cuda"
        (folder / "bin").mkdir()
        (folder / "bin/python3").write_text(f"#!{sys.executable}\n{PIP}")
        (folder / "bin/python3").chmod(0o755)
        build = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
        subprocess.run(build, input=DRIVER, text=True, check=True)
        self.calls.touch()
        nanochat.env |= {"PATH": folder / "bin", "HOME": folder, "XDG_DATA_HOME": folder / "data"}
        nanochat.env |= {"LD_LIBRARY_PATH": folder, "PIP_CALLS": self.calls}
        nanochat.env |= {"NANOCHAT_CUDA_PLUGIN": "", "NANOCHAT_XLA_CPU_PLUGIN": ""}
        self.has(0, "")

    def has(self, cuda, cards):
        self.nanochat.env |= {"MOCK_CUDA": str(cuda), "MOCK_CARDS": cards}

    def library(self, version):
        return self.cuda / f"jax_plugins/xla_cuda{version}/xla_cuda_plugin.so"

    def installs(self, version, *flags):
        assert self.nanochat.json("install", "cuda", *flags) == {"plugin": str(self.library(version))}
        assert list(self.cuda.rglob("*.so")) == [self.library(version)]

    def fetches(self):
        return len(self.calls.read_text().splitlines())


@pytest.fixture
def machine(nanochat, tmp_path):
    return Machine(nanochat, tmp_path)


@pytest.mark.parametrize(
    "cuda, cards, version, reason",
    [
        (0, "", 13, ""),
        (13000, "90", 13, ""),
        (13000, "75", 13, ""),
        (13020, "", 13, ""),
        (12090, "90", 12, "driver 580 or later, and this machine's runs only CUDA 12.9"),
        (12000, "52", 12, "driver 580"),
        (13000, "70", 12, "capability 7.5 or more, and one here has 7.0"),
        (13000, "90 60 80", 12, "one here has 6.0"),
    ],
)
def test_the_driver_and_the_cards_choose_the_version(nanochat, machine, cuda, cards, version, reason):
    machine.has(cuda, cards)
    machine.installs(version)
    assert reason in nanochat.log
    assert machine.library(version).read_text() == (REQUIREMENTS / f"cuda{version}.txt").read_text()
    assert {"--require-hashes", "--no-deps"} <= set(machine.calls.read_text().split())
    assert (machine.cuda / "nvidia/nvrtc/lib").exists() == (version == 12)
    listed = {entry["name"]: entry for entry in nanochat.json("devices")["devices"]}
    assert listed["cuda"]["plugin"] == str(machine.library(version))


@pytest.mark.parametrize("cuda, cards, cause", [(11080, "80", "driver 525 or later"), (12040, "50", "capability 5.2")])
def test_a_machine_that_is_too_old_can_only_compile(nanochat, machine, cuda, cards, cause):
    machine.has(cuda, cards)
    nanochat.refuses("install", "cuda", saying=[cause, "--cuda-version 13"])
    assert machine.fetches() == 0
    machine.installs(13, "--cuda-version=13")
    assert "compile here, but not run" in nanochat.log


def test_what_is_installed_stays_while_it_runs_here(nanochat, machine):
    machine.library(13).parent.mkdir(parents=True)
    machine.library(13).write_text("from an earlier release")
    machine.installs(13)
    assert machine.fetches() == 0
    machine.has(12040, "80")
    machine.installs(12)
    assert "replaces XLA's plugin for CUDA 13" in nanochat.log
    machine.has(13000, "80")
    machine.installs(12)
    assert machine.fetches() == 1
    machine.installs(13, "--cuda-version=13")


def test_a_failed_fetch_keeps_what_was_installed(nanochat, machine):
    machine.installs(13)
    nanochat.env["PIP_FAILS"] = "1"
    nanochat.refuses("install", "cuda", "--cuda-version=12", saying=["pip", "NANOCHAT_CUDA_PLUGIN"])
    assert machine.library(13).exists() and list(machine.cuda.parent.iterdir()) == [machine.cuda]


def test_a_copy_that_the_variable_names_is_used(nanochat, machine, tmp_path):
    copy = tmp_path / "my plugin.so"
    nanochat.env["NANOCHAT_CUDA_PLUGIN"] = copy
    nanochat.refuses("install", "cuda", saying=["NANOCHAT_CUDA_PLUGIN", copy, "no such file"])
    copy.touch()
    assert nanochat.json("install", "cuda") == {"plugin": str(copy)}
    assert "Nothing is fetched" in nanochat.log
    nanochat.refuses("install", "cuda", "--cuda-version=12", saying=["NANOCHAT_CUDA_PLUGIN"], status=2)
    assert machine.fetches() == 0


def test_wrong_versions_are_refused(nanochat, machine):
    nanochat.refuses("install", "cuda", "--cuda-version=11", saying=["--cuda-version", "12"], status=2)
    nanochat.refuses("install", "xla-cpu", "--cuda-version=12", saying=["--cuda-version"], status=2)


@pytest.mark.parametrize("name, hashes", [("tpu", 1), ("cuda12", 2), ("cuda13", 2), ("xla-cpu", 2)])
def test_every_wheel_is_pinned_for_each_processor(name, hashes):
    text = (REQUIREMENTS / f"{name}.txt").read_text().replace("\\\n", "")
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    assert lines
    for line in lines:
        assert re.fullmatch(rf"[\w-]+==[\d.]+( +--hash=sha256:[0-9a-f]{{64}}){{{hashes}}}", line)
