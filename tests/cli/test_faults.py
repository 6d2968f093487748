"""Faults of the disk, the network and the plugin, and a second run. Nothing is lost, and the error says what to do."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, TINY, Server
from test_data import TURNS, jsonl
from test_downloads import CORE, EXAM, shards, stored, zipped
from test_downloads import hub as data_hub  # noqa: F401
from test_porting import IDS, Hub, make_model
from test_porting import hub as model_hub  # noqa: F401
from test_rl import SMALL
from test_serve import call
from test_stored import V1

TRAIN = ["base-train", *TINY, "--eval-every=-1", "--threads=1"]
FULL = "No space left on device; make room"
READ_ONLY = "Read-only file system; make the folder writable"


class Disk:
    """A real file system, so it binds root too. A shell holds it in a namespace, and we reach it through /proc."""

    def __init__(self, shell, folder):
        self.shell, self.folder = shell, folder
        self.path = Path(f"/proc/{shell.pid}/root{folder}")

    def mount(self, options):
        print(f"mount {options} '{self.folder}'; echo $?", file=self.shell.stdin, flush=True)
        return self.shell.stdout.readline() == "0\n"

    def fill(self, leaving=0):
        with open(self.path / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.path).free - leaving)

    def spoil(self, fault, leaving=0):
        if fault == FULL:
            self.fill(leaving)
        else:
            assert self.mount("-o remount,bind,ro")

    def mend(self):
        assert self.mount("-o remount,bind,rw")
        (self.path / "filler").unlink(missing_ok=True)

    def files(self, under=""):
        paths = (path for path in (self.path / under).rglob("*") if path.name not in ("filler", ".lock"))
        return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture
def disk(nanochat, tmp_path):
    """It holds the base directory."""
    (tmp_path / "disk").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("this system gives its users no namespaces")
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh"], **pipes) as shell:
        disk = Disk(shell, tmp_path / "disk")
        assert disk.mount("-t tmpfs -o size=16m small")
        nanochat.home = shutil.copytree(nanochat.home, disk.path / "home")
        nanochat.env["NANOCHAT_BASE_DIR"] = str(nanochat.home)
        yield disk


either_fault = pytest.mark.parametrize("fault", [FULL, READ_ONLY], ids=["full", "read-only"])


@pytest.fixture(params=["base", "chatsft", "chatrl"])
def stage(request, nanochat, tmp_path):
    """The folder of a stage's checkpoints, and a command that trains in it."""
    (tmp_path / "chats.jsonl").write_bytes(jsonl(TURNS))
    flags = ["--data", tmp_path / "chats.jsonl", "--model", nanochat.start, "--eval-every=-1", "--threads=1"]
    commands = {
        "base": TRAIN,
        "chatsft": ["chat-sft", *flags, "--max-seq-len=32", "--total-batch-size=32"],
        "chatrl": ["chat-rl", *flags, *SMALL, "--examples-per-step=1"],
    }
    return f"home/{request.param}_checkpoints/run", [*commands[request.param], "--model-tag=run", "--num-iterations=4"]


@either_fault
def test_training_does_not_begin_where_it_cannot_save(nanochat, disk, stage, fault):
    nanochat.run(*stage[1])
    disk.spoil(fault)
    before = disk.files()
    nanochat.refuses(*stage[1], "--overwrite", saying=[stage[0], fault])
    assert disk.files() == before and "step 1/" not in nanochat.log


def test_a_disk_that_fills_during_a_run(nanochat, disk, stage):
    folder, flags = stage[0], [*stage[1], "--save-every=2"]
    nanochat.run(*flags)
    whole = {path: data for path, data in disk.files(folder).items() if "meta" not in path.name}
    size = sum(map(len, whole.values()))
    shutil.rmtree(disk.path / folder)
    disk.fill(leaving=size * 3 // 4 // 4096 * 4096)
    nanochat.refuses(*flags, saying=[folder, FULL, "step 2 is saved, and the same command carries on"])
    assert not [path for path in disk.files(folder) if "_000004" in path.name]
    disk.mend()
    assert nanochat.json(*flags)["resumed_from_step"] == 2
    assert whole.items() <= disk.files(folder).items()


@either_fault
def test_a_tokenizer_and_a_report_keep_their_old_files(nanochat, disk, fault):
    commands = [["tok-train", "--vocab-size=300"], ["report", "--csv", disk.path / "runs.csv"]]
    for command in [[*TRAIN, "--num-iterations=1"], *commands]:
        nanochat.run(*command)
    disk.spoil(fault)
    before = disk.files()
    nanochat.refuses(*commands[0], saying=["home/tokenizer", fault])
    assert "merge" not in nanochat.log  # it didn't learn first
    nanochat.refuses(*commands[1], saying=["report.html", fault])
    assert disk.files() == before


@either_fault
@pytest.mark.parametrize("kind", ["upstream", "transformers", "quantized"])
def test_an_export_replaces_all_of_an_earlier_one_or_none(nanochat, disk, tmp_path, kind, fault):
    """The disk has room for the first file of each, but not for all."""
    if kind == "upstream":
        first, second = ["--model", V1 / "d1"], ["--model", nanochat.start]
    elif kind == "quantized":
        first, second = ["--model", V1 / "d1", "--quant=int4"], ["--model", nanochat.start, "--quant=int8"]
    else:
        first, second = (["--model", make_model(tmp_path / name, name)] for name in ("gpt2", "llama"))
    output = ["--output", disk.path / "out", "--overwrite"]
    nanochat.run("export", *first, *output)
    disk.spoil(fault, leaving=9 * 4096)
    before = disk.files()
    nanochat.refuses("export", *second, *output, saying=[disk.path / "out", fault])
    assert disk.files() == before
    disk.mend()
    nanochat.run("export", *second, *output)
    assert not before.items() <= disk.files().items()


@either_fault
def test_what_is_only_a_record_does_not_stop_a_command(nanochat, disk, fault):
    flags = ["base-eval", "--eval=bpb", "--split-tokens=256"]
    disk.spoil(fault)
    result = nanochat.json(*flags)
    assert "not kept for the report" in nanochat.log and fault in nanochat.log
    disk.mend()
    assert nanochat.json(*flags) == result


@either_fault
def test_xla_runs_without_its_cache(nanochat, disk, fault):
    expected = nanochat.json("score", "--ids=1,2,3")["logprobs"]
    disk.spoil(fault)
    before = disk.files()
    assert nanochat.json("score", "--ids=1,2,3", "--device=xla-cpu")["logprobs"] == pytest.approx(expected, abs=1e-4)
    assert "will not be kept" in nanochat.log and fault in nanochat.log and disk.files() == before


def test_a_full_log_of_rollouts_keeps_whole_lines_and_the_weights(nanochat, disk, tmp_path):
    (tmp_path / "chats.jsonl").write_bytes(jsonl(TURNS))
    nanochat.env["NANOCHAT_BASE_DIR"] = str(tmp_path / "home")
    flags = ["--data", tmp_path / "chats.jsonl", "--model", nanochat.start, "--eval-every=-1", *SMALL]
    disk.fill(leaving=3 * 4096)
    nanochat.refuses("chat-rl", *flags, "--rollouts", disk.path / "log", saying=[FULL, "is saved"])
    replies = [json.loads(line) for line in (disk.path / "log").read_text().splitlines()]
    assert replies and len(replies) % 32 == 0


@either_fault
def test_a_plugin_cannot_be_installed_there(nanochat, disk, fault):
    nanochat.env |= {"XDG_DATA_HOME": str(disk.path), "PIP_NO_INDEX": "1"}
    disk.spoil(fault)
    before = disk.files()
    nanochat.refuses("install", "xla-cpu", saying=[fault])
    assert disk.files() == before


@either_fault
def test_data_is_fetched_once_the_disk_is_mended(nanochat, data_hub, disk, tmp_path, fault):  # noqa: F811
    data_hub.files["/eval_bundle.zip"] = zipped(tmp_path / "source")
    nanochat.run("dataset", "-n", 0)
    commands = [["dataset", "-n", 2], EXAM, CORE]
    disk.spoil(fault)
    for command in commands:
        nanochat.run(*command, status=1)
        assert fault in nanochat.log
    assert {name: data for name, data in stored(nanochat).items() if name[0] != "."} == shards(6542)
    disk.mend()
    for command in commands:
        nanochat.run(*command)
    assert stored(nanochat) == shards(0, 1, 6542)


@either_fault
def test_a_model_is_fetched_once_the_disk_is_mended(nanochat, model_hub, disk, fault):  # noqa: F811
    nanochat.env["HF_HUB_CACHE"] = str(disk.path / "hub")
    disk.spoil(fault, leaving=8 * 4096)
    nanochat.refuses("score", *IDS, "--model=some/model", saying=[fault])
    disk.mend()
    assert nanochat.json("score", *IDS, "--model=some/model") == nanochat.json(
        "score", *IDS, "--model", model_hub.model
    )


def test_a_dropped_model_goes_on_from_what_arrived(nanochat, model_hub, monkeypatch):  # noqa: F811
    reply = Hub.reply

    def too_busy_to_resume(self, status, *rest, **more):
        return reply(self, 429, RateLimit='"api";r=0;t=0') if status == 206 else reply(self, status, *rest, **more)

    with monkeypatch.context() as patch:  # its storage cuts the first reply short, and then turns the others away
        patch.setattr(Hub, "reply", too_busy_to_resume)
        nanochat.refuses("score", *IDS, "--model=some/model", saying=["are kept", "run the same command again"])
    model_hub.requests.clear()
    assert nanochat.json("score", *IDS, "--model=some/model") == nanochat.json(
        "score", *IDS, "--model", model_hub.model
    )
    asked = [part for verb, path, part, _ in model_hub.requests if verb == "GET" and path.startswith("/storage/")]
    assert asked == [f"bytes={len(model_hub.files['model.safetensors']) // 2}-"]


def test_a_second_run_on_a_tag_does_the_first_no_harm(nanochat, stage):
    flags = [*stage[1], "--num-iterations=1000000"]
    with nanochat.spawn(*flags) as first:
        try:
            next(line for line in first.stderr if line.startswith(b"step 1/"))
            nanochat.refuses(*flags, "--overwrite", saying=["another run", "choose another --model-tag"])
        finally:
            first.terminate()
        assert b"which is saved" in first.stderr.read()
    assert len(nanochat.json("score", "--ids=1,2", "--model", nanochat.home.parent / stage[0])["logprobs"]) == 1


def test_output_that_cannot_be_written_is_a_failure(nanochat):
    with open("/dev/full", "wb") as full, nanochat.spawn("score", "--ids=1,2", "--json", stdout=full) as process:
        assert b"cannot write the output" in process.stderr.read()
    assert process.returncode == 1


def failing(nanochat, plan):
    """The stand-in plugin, in front of XLA's own."""
    data = Path(nanochat.env.get("XDG_DATA_HOME", Path.home() / ".local/share"))
    nanochat.env |= {
        "NANOCHAT_DEVICE": "xla-cpu",
        "NANOCHAT_XLA_CPU_PLUGIN": str(Path(PROGRAM).parent / "tests/libstand_in_plugin.so"),
        "STAND_IN_FOR": str(data / "nanochat/xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"),
        "STAND_IN": "failing",
        "STAND_IN_FAILS": plan,
    }


def test_an_xla_plugin_that_fails_in_mid_run(nanochat):
    flags = [*TRAIN, "--depth=1", "--aspect-ratio=32", "--num-iterations=30", "--save-every=2"]
    failing(nanochat, "nothing")
    nanochat.run(*flags, "--model-tag=whole")
    for plan in "Execute 11", "BufferFromHostBuffer 90", "ToHostBuffer 70":
        failing(nanochat, plan)
        nanochat.refuses(*flags, saying=[plan.split()[0], "the chip has halted", "is saved, and the same command"])
    failing(nanochat, "nothing")
    assert nanochat.json(*flags)["resumed_from_step"] > 4
    assert nanochat.weights("d1", 30).read_bytes() == nanochat.weights("whole", 30).read_bytes()


def test_an_xla_plugin_that_fails_at_once(nanochat):
    for plan in "Compile 0", "BufferFromHostBuffer 3", "Execute 0", "ToHostBuffer 0":
        failing(nanochat, plan)
        nanochat.refuses("score", "--ids=1,2", saying=[plan.split()[0], "the chip has halted"])


def test_an_xla_plugin_that_fails_under_the_server(nanochat, tmp_path):
    failing(nanochat, "Execute 12")
    server = Server(nanochat, "--model", make_model(tmp_path / "llama", "llama"), "--batch-size=1", "--launch-steps=1")
    status, reply = call(server, "/v1/completions", {"prompt": "a", "max_tokens": 90, "n": 8})
    log = server.process.communicate(timeout=600)[1].decode()
    assert status == 500 and "the chip has halted" in reply["error"]["message"]
    assert server.process.returncode == 1 and "the chip has halted" in log  # so that a supervisor starts it again
