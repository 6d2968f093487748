"""runs/speedrun.sh, in miniature, against a local server that answers as the data hub documents."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import GOLDEN, PROGRAM, TESTS, TINY
from test_data import TURNS, parquet

FILES = {
    "smol-smoltalk": parquet({"messages": TURNS}),
    "gsm8k": parquet({"question": ["2 by 3?"] * 9, "answer": ["<<2*3=6>>6\n#### 6"] * 9}),
    "climbmix": (GOLDEN / "home/base_data_climbmix/shard_00000.parquet").read_bytes(),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        name = next(name for name in FILES if name in self.path)
        is_listing, is_file = self.path.endswith("/train"), self.path.startswith("/files/")
        listing = json.dumps([f"http://{self.headers['Host']}{self.path}/{i}.parquet" for i in range(2)]).encode()
        body = listing if is_listing else FILES[name] if is_file else b""
        self.send_response(200 if body else 302)
        if not body:
            self.send_header("Location", f"/files/{name}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_from_nothing_to_a_chat_and_again(nanochat, hub, tmp_path):
    env = nanochat.env | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "no_proxy": "127.0.0.1"}
    env |= {"NANOCHAT_PROGRAM": PROGRAM, "DATA_DIR": str(tmp_path / "data")}
    env |= {"DEVICE": "cpu", "DEPTH": "2", "SHARDS": "3", "VOCAB_SIZE": "330"}

    def speedrun():
        command = [TESTS.parent / "runs/speedrun.sh", *TINY, "--num-iterations=5"]
        result = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stderr
        return result.stderr

    assert "144 conversations to train on" in speedrun()  # 2 x 40 and 4 x 2 x 9, less 5%
    assert len(list((tmp_path / "data/train").iterdir())) == 3
    hub.requests.clear()
    assert speedrun().count("already finished") == 2
    assert all(path.endswith("/train") for path in hub.requests)
