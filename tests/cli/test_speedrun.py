"""The scripts in runs/, in miniature, against a local server that answers as the data hub documents."""

import csv
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import GOLDEN, PROGRAM, TESTS, TINY
from test_downloads import zipped
from test_tasks import SPLITS, shards_of

LISTINGS = {"/api/datasets/{}/{}/parquet/{}/{}".format(*name.split("/")): rows for name, rows in SPLITS.items()}
FILES = {f"{route}/{i}.parquet": shard for route, rows in LISTINGS.items() for i, shard in enumerate(shards_of(rows))}
SHARD = (GOLDEN / "home/base_data_climbmix/shard_00000.parquet").read_bytes()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = SHARD if "climbmix" in self.path else self.server.files.get(self.path, b"")
        if self.path in LISTINGS:
            body = json.dumps([f"http://{self.headers['Host']}{self.path}/{i}.parquet" for i in range(2)]).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.files = [], FILES | {"/eval_bundle.zip": zipped(tmp_path / "bundle")}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def script(nanochat, hub, tmp_path):
    address = f"http://127.0.0.1:{hub.server_port}"
    nanochat.env["NANOCHAT_BASE_DIR"] = str(tmp_path / "lasting")
    env = nanochat.env | {"HF_ENDPOINT": address, "NANOCHAT_EVAL_BUNDLE_URL": f"{address}/eval_bundle.zip"}
    env |= {"HF_HUB_OFFLINE": "0", "no_proxy": "*", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    env |= {"NANOCHAT_PROGRAM": PROGRAM, "DATA_DIR": str(tmp_path / "data"), "DEVICE": "cpu", "DEPTH": "2"}
    env |= {"DEPTHS": "2 3", "SHARDS": "2", "VOCAB_SIZE": "330", "SFT_FLAGS": "--num-iterations=2 --chatcore-every=-1"}
    env |= {"BASE_EVAL_FLAGS": "--eval=core,bpb --max-per-task=1 --split-tokens=64", "CHAT_EVAL_FLAGS": "-x 1 -m 2"}
    env |= {"RL_FLAGS": "--examples-per-step=5 --num-samples=2 --max-new-tokens=2 --eval-examples=1"}
    sizes = [
        *TINY[1:],
        "--max-seq-len=64",
        "--num-iterations=3",
        "--eval-tokens=64",
        "--core-metric-max-per-task=1",
        "--threads=1",
    ]

    def run(name):
        command = [TESTS.parent / "runs" / name, *sizes]
        result = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_the_speedrun_from_nothing_and_again(nanochat, script, hub, tmp_path):
    assert "GSM8K accuracy" in script("speedrun.sh").stdout
    runs = nanochat.json("report")["runs"]
    assert [(run["name"], run["step"]) for run in runs] == [
        ("speedrun/base-d2", 3),
        ("speedrun/sft-d2", 2),
        ("speedrun/rl-d2", 2),
    ]
    assert runs[0]["core_metric"] is not None
    assert "ARC-Challenge" in (tmp_path / "lasting/metrics/speedrun/report.html").read_text()
    assert not list((tmp_path / "lasting").rglob("*.parquet"))
    hub.requests.clear()
    assert script("speedrun.sh").stderr.count("already finished") == 3
    assert not any("datasets" in path or "bundle" in path for path in hub.requests)


def test_the_run_for_a_cpu(script, tmp_path):
    assert "To go on talking" in script("runcpu.sh").stdout
    assert "Fine-tuning" in (tmp_path / "lasting/metrics/runcpu/report.html").read_text()


def test_an_xla_plugin_in_a_python_serves_when_pip_cannot_fetch_one(nanochat, tmp_path):
    installed = nanochat.json("install", "xla-cpu")["plugin"]
    env = nanochat.env | {"XDG_DATA_HOME": tmp_path, "HOME": tmp_path, "PATH": tmp_path, "NANOCHAT_PROGRAM": PROGRAM}
    prepare = ["/bin/sh", "-ec", ". runs/common.sh; prepare_device xla-cpu"]
    without = subprocess.run(prepare, cwd=TESTS.parent, env=env, capture_output=True, text=True)
    assert without.returncode == 1 and "is not installed" in without.stderr
    folder = tmp_path / ".local/lib/python3.12/site-packages/xla_plugins/xla_cpu_pjrt"
    folder.mkdir(parents=True)
    (folder / "xla_cpu_pjrt.so").symlink_to(installed)
    assert "passed" in subprocess.check_output(prepare, cwd=TESTS.parent, env=env, text=True)


def test_the_depth_sweep(script, tmp_path):
    script("miniseries.sh")
    rows = list(csv.DictReader((tmp_path / "lasting/metrics/miniseries/results.csv").read_text().splitlines()))
    assert [(row["depth"], row["model_dim"]) for row in rows] == [("2", "32"), ("3", "48")]
    assert all(float(row["val_bpb"]) > 1 and float(row["core_metric"]) <= 1 for row in rows)
