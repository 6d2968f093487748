"""The command line, run as a user would run it, in a base directory of its own."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent.parent
GOLDEN = TESTS / "golden"
CASES = json.loads((GOLDEN / "cases.json").read_text())
PROGRAM = os.path.abspath(os.environ.get("NANOCHAT_PROGRAM", TESTS.parent / "build/nanochat"))
TINY = "--depth=2 --aspect-ratio=16 --head-dim=16 --max-seq-len=32 --total-batch-size=128 --sample-every=-1".split()


def commas(ids):
    return ",".join(map(str, ids))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


class Nanochat:
    def __init__(self, home):
        self.home = home
        self.env = os.environ | {"NANOCHAT_BASE_DIR": str(home), "NANOCHAT_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"}
        self.start = home / "base_checkpoints/start"
        self.log = ""

    def spawn(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([PROGRAM, *map(str, arguments)], env=self.env, **(pipes | options))

    def run(self, *arguments, stdin=b"", status=0, **options):
        with self.spawn(*arguments, **options) as process:
            output, log = process.communicate(stdin, timeout=3600)
        self.log = log.decode(errors="replace")
        assert process.returncode == status, self.log
        return output.decode()

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options))

    def refuses(self, *arguments, saying, status=1, **options):
        assert self.run(*arguments, status=status, **options) == ""
        errors = [line for line in self.log.splitlines() if line.startswith("nanochat")]
        assert len(errors) == 1, self.log
        for words in saying:
            assert str(words) in errors[0]

    def weights(self, tag, step, stage="base"):
        return self.home / f"{stage}_checkpoints/{tag}/model_{step:06d}.safetensors"


@pytest.fixture
def nanochat(tmp_path):
    shutil.copytree(GOLDEN / "home", tmp_path / "home")
    return Nanochat(tmp_path / "home")


@pytest.fixture(params=["cpu", "xla-cpu"])
def on_each_device(request, nanochat):
    nanochat.env["NANOCHAT_DEVICE"] = request.param
    return nanochat


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="with -m pytorch: write tests/golden/pytorch again")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """On XLA the recordings take a minute to compile for, so they too are left to `make test-pytorch`."""
    for item in items:
        if "reference" in item.fixturenames and item.callspec.params.get("on_each_device") == "xla-cpu":
            item.add_marker(pytest.mark.pytorch)


@pytest.fixture(params=["recorded", pytest.param("live", marks=pytest.mark.pytorch)])
def reference(request):
    """Runs a test against PyTorch's recorded answers, and under `make test-pytorch` against PyTorch."""
    from references import Live, Recorded, Recorder  # not at the top: `make verify-tpu` has no safetensors

    if request.param == "recorded":
        return Recorded(GOLDEN / "pytorch")
    return Recorder(GOLDEN / "pytorch") if request.config.getoption("record") else Live()


def write_sums(path):
    """Conversations that call the calculator."""
    with path.open("w") as file:
        for i in range(1200):
            a, b = i * 7 % 10, i // 10 % 10
            parts = [("python", f"{a}*{b}"), ("python_output", str(a * b)), ("text", "!")]
            reply = [{"type": kind, "text": text} for kind, text in parts]
            messages = [{"role": "user", "content": f"{a}x{b}"}, {"role": "assistant", "content": reply}]
            print(json.dumps({"messages": messages}), file=file)
    return path


@pytest.fixture
def sums(tmp_path):
    return write_sums(tmp_path / "sums.jsonl")


class Server:
    """`nanochat serve` on a free port. It must exit cleanly when told to."""

    def __init__(self, nanochat, *flags):
        self.process = nanochat.spawn("serve", "--port=0", "--json", "--threads=1", *flags)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.log = self.process.communicate(timeout=120)[1].decode()
        assert self.process.returncode == 0, self.log
