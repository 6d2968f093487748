"""runs/first_chip.sh in miniature: from the tarball, and through a wrapper that plays a chip's faults."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, TESTS
from test_packages import only_plain_builds, unpack_tarball

SCRIPT = TESTS.parent / "runs/first_chip.sh"
PARTS = "device golden attention tokenizer pretraining fine-tuning serving training decoding".split()
ALL_PASSED = dict.fromkeys(PARTS, "passed")
COREUTILS = "basename cat cut date dirname ls mkdir mktemp mv nproc readlink rm sleep sort tail timeout uname"
TOOLS = f"bash awk getconf sed {COREUTILS}"
HANG = "trap '' TERM; echo the chip is silent >&2; sleep 3600"


class Call:
    """The time limit is long, so that a busy machine fails no test."""

    def __init__(self, nanochat, place):
        self.place, self.folder, self.script = place, place / "it's a report", SCRIPT
        self.env = nanochat.env | {"DEVICE": "cpu", "MINIATURE": "1", "TIME_LIMIT": "20000"}
        self.env |= {"NANOCHAT_PROGRAM": PROGRAM, "NUM_DEVICES": "", "DATA": "", "UPSTREAM": ""}
        self.env["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # its many programs each run only briefly

    def program(self, name, text):
        path = self.place / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def wrap(self, faults):
        """Each pattern for the program's arguments has commands to run first."""
        cases = "".join(f"{pattern}) {commands};;\n" for pattern, commands in faults.items())
        self.env["NANOCHAT_PROGRAM"] = self.program("wrapper", f'case "$*" in\n{cases}esac\nexec "{PROGRAM}" "$@"')

    def run(self, status=0, **variables):
        command = [self.script, self.folder]
        done = subprocess.run(command, env=self.env | variables, capture_output=True, text=True, timeout=3600)
        assert done.returncode == status, done.stdout + done.stderr
        self.log = done.stderr

    @property
    def report(self):
        return (self.folder / "report.md").read_text()

    def column(self, index):
        rows = [line.strip("|").split(" | ") for line in self.report.splitlines() if line.startswith("|")]
        return {row[0].strip(): row[index].strip() for row in rows[2:]}

    @property
    def verdicts(self):
        return self.column(1)

    @property
    def figures(self):
        return self.column(3)

    def error(self, part):
        return self.report.split(f"\n## {part}: ")[1].split("\n## ")[0]


@pytest.fixture
def call(nanochat, tmp_path):
    return Call(nanochat, tmp_path)


@only_plain_builds
@pytest.mark.parametrize("device, count", [("cpu", 1), ("xla-cpu", 4)])
def test_it_passes_from_the_tarball_with_only_common_tools(call, tmp_path, device, count):
    call.script = unpack_tarball(tmp_path) / "runs/first_chip.sh"
    (tmp_path / "tools").mkdir()
    for tool in TOOLS.split():
        (tmp_path / "tools" / tool).symlink_to(shutil.which(tool))
    secrets = {"HF_TOKEN": "secret-1", "NANOCHAT_API_KEY": "secret-2"}
    call.run(DEVICE=device, NUM_DEVICES=str(count), NANOCHAT_PROGRAM="", PATH=tmp_path / "tools", **secrets)

    assert call.verdicts == ALL_PASSED
    first, last = map(float, re.search(r"loss (\S+) to (\S+)", call.figures["pretraining"]).groups())
    assert last < first - 0.6
    assert "I am a very small nanochat" in call.figures["serving"]
    assert re.search(rf"on {count} x {device}; [1-9]\d* tokens/s", call.figures["training"])
    assert device == "cpu" or "xla_cpu_pjrt-0" in call.figures["device"]
    assert "- version: nanochat " in call.report and "secret" not in call.report
    assert not list(call.folder.rglob("*.mlir")) and not list(call.folder.rglob("*.safetensors"))
    assert not any("not found" in log.read_text() for log in call.folder.rglob("log"))


def test_on_xla_a_failing_part_and_a_hanging_one_hide_nothing(call):
    """The parts that only time things stay on the cpu here, to save compiling them."""
    call.wrap(
        {
            "devices\\ --check\\ *": f'"{PROGRAM}" "$@"; echo the chip has halted >&2; exit 1',
            "*--check-attention*": HANG,
            "base-train*xla-cpu*": "kill -KILL $$",
            "chat-sft*xla-cpu*": "echo out of memory >&2; exit 1",
            "bench*": 'set -- "$@" --device cpu',
        }
    )
    call.run(status=1, DEVICE="xla-cpu", LIMITS="attention=5")
    failed = {"golden": "FAILED", "attention": "TIMED OUT", "pretraining": "FAILED", "fine-tuning": "FAILED"}
    assert call.verdicts == ALL_PASSED | failed
    assert "the chip has halted" in call.error("golden") and "status 137" in call.error("pretraining")
    assert "the chip is silent" in call.error("attention") and "out of memory" in call.error("fine-tuning")
    assert "fine-tuned on the cpu" in call.figures["serving"]
    programs = list(call.folder.rglob("*.mlir"))
    assert {path.parent for path in programs} == {call.folder / "run-1/golden/programs"}
    assert all("stablehlo" in path.read_text() and path.name in call.error("golden") for path in programs)


@only_plain_builds
def test_wrong_results_fail_although_every_command_succeeds(call):
    rates = "--embedding-lr=0 --unembedding-lr=0 --matrix-lr=0 --scalar-lr=0"
    once = call.place / "once"
    call.wrap(
        {
            "base-train*": f'[ -e "{once}" ] || set -- "$@" {rates}; touch "{once}"',
            "serve*": 'set -- "$@" --source base',
        }
    )
    call.run(status=1)
    assert call.verdicts == ALL_PASSED | {"pretraining": "FAILED", "serving": "FAILED"}
    assert "should have fallen" in call.error("pretraining") and "should have been" in call.error("serving")


def test_every_part_gets_its_turn_when_all_hang(call):
    call.wrap({"--version": "", "*": HANG})
    call.run(status=1, TIME_LIMIT="9")
    assert call.verdicts == dict.fromkeys(PARTS, "TIMED OUT")


def test_the_limits_add_up_to_under_8_minutes_when_all_hang():
    """Each part takes all that it may, on a clock that the test moves."""
    script = f""". "{SCRIPT.parent}/first_chip/settings.sh"; . "{SCRIPT.parent}/first_chip/clock.sh"
        unset SECONDS; SECONDS=15; plan_parts
        for part in "${{parts[@]}}"; do
            limit=$(limit_of "$part"); echo "$limit ${{least[$part]}}"; SECONDS=$((SECONDS + limit))
        done"""
    for upstream in "", "somewhere":
        env = {"UPSTREAM": upstream, "PATH": os.environ["PATH"]}
        lines = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.splitlines()
        limits = [tuple(map(int, line.split())) for line in lines]
        assert len(limits) == len(PARTS) + 2 * bool(upstream)
        assert all(limit >= least for limit, least in limits)
        assert 15 + sum(limit for limit, _ in limits) <= 470


def test_a_part_with_no_input_says_why_and_nothing_in_the_folder_is_lost(call):
    call.folder.mkdir()
    (call.folder / "report.md").write_text("mine")
    (call.folder / "run-1").write_text("mine too")
    call.wrap({"tok-train*": "echo no tokens >&2; exit 1"})
    call.run(status=1)
    not_run = dict.fromkeys(["pretraining", "fine-tuning", "serving"], "NOT RUN")
    assert call.verdicts == ALL_PASSED | {"tokenizer": "FAILED"} | not_run
    assert "no tokenizer" in call.figures["serving"]
    assert (call.folder / "report-before-run-2.md").read_text() == "mine"
    assert (call.folder / "run-1").read_text() == "mine too"


def test_an_interrupted_call_ends_its_part_and_leaves_a_report(call):
    os.mkfifo(pipe := call.place / "pipe")
    call.wrap({"devices\\ --check\\ *": f'exec >"{pipe}"; {HANG}'})
    with subprocess.Popen([call.script, call.folder], env=call.env) as process, open(pipe) as from_the_part:
        process.send_signal(signal.SIGTERM)
        assert from_the_part.read() == ""  # it ends when the part's last process does
    assert process.returncode == 1
    assert call.verdicts == dict.fromkeys(PARTS, "not reached") | {"device": "passed", "golden": "INTERRUPTED"}


def test_a_large_card_gets_upstreams_sizes_and_the_ratio_is_for_one_card(call):
    """Mocks stand for both programs and for the driver's tool."""
    (call.place / "upstream/nanochat").mkdir(parents=True)
    (call.place / "upstream/nanochat/gpt.py").touch()
    call.program("nvidia-smi", "for i in 1 2; do echo 'NVIDIA H100, 580.1, 9.0, 81559 MiB'; done")
    listed = '{"devices": [{"name": "cuda", "available": true, "description": "cuda (2 x H100)"}]}'
    speeds = '{"tokens_per_second": %d, "decode_tokens_per_second": %d, "torch": "2", "attention": "plain"}'
    call.wrap(
        {"devices\\ --json": f"echo '{listed}'; exit", "bench*": f"echo '{speeds % (1000, 600)}'; exit", "*": "exit 1"}
    )
    python = call.program("python", f"[ -e \"$1\" ] && echo '{speeds % (400, 100)}'")
    path = f"{call.place}:{os.environ['PATH']}"
    call.run(status=1, DEVICE="cuda", MINIATURE="0", UPSTREAM=call.place / "upstream", PYTHON=python, PATH=path)
    assert "NVIDIA H100, 580.1, 9.0" in call.report
    assert "1.25 times as fast, and takes 0.80 of its time" in call.figures["upstream-training"]
    assert "6.00 times as fast" in call.figures["upstream-decoding"]
    ours, theirs = ((call.folder / "run-1" / part / "log").read_text() for part in ["training", "upstream-training"])
    sizes = "--depth 12 --aspect-ratio 64 --vocab-size 32768 --max-seq-len 2048 --device-batch-size 32"
    assert sizes in ours and "--total-batch-size 1048576 --device cuda --num-devices 2" in ours
    assert sizes in theirs and "--total-batch-size 524288 --device cuda" in theirs


@pytest.mark.parametrize(
    "variables, cause",
    [
        ({"DEVICE": "gpu"}, 'DEVICE must be tpu, cuda, xla-cpu or cpu, not "gpu"'),
        ({"NUM_DEVICES": "0"}, "NUM_DEVICES must be"),
        ({"NUM_DEVICES": "4"}, "cpu is a single device"),
        ({"MINIATURE": "yes"}, "MINIATURE must be"),
        ({"DATA": "no such text"}, "DATA names no such text"),
        ({"UPSTREAM": str(Path(__file__).parent)}, "no nanochat/gpt.py"),
        ({"UPSTREAM": "anywhere", "DEVICE": "tpu"}, "does not run on a TPU"),
        ({"LIMITS": "gold=3"}, 'LIMITS names "gold"'),
        ({"LIMITS": "golden=soon"}, "the limit of golden"),
        ({"NANOCHAT_PROGRAM": "/no/program"}, "no program /no/program"),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(call, variables, cause):
    call.run(status=2, **variables)
    assert cause in call.log and not call.folder.exists()
