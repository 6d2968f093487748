"""Where we must agree with Hugging Face's own client: tokens, errors, waits, revisions, paths and certificates."""

import hashlib
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import pytest
from conftest import GOLDEN
from test_porting import Hub

COMMITS = {"main": "a" * 40, "v1": "b" * 40, "refs%2Fpr%2F1": "c" * 40, "c" * 40: "c" * 40}
HOME = GOLDEN / "home"
FILES = {path.name: path.read_bytes() for path in (HOME / "base_checkpoints/start").iterdir()}
FILES["tokenizer.pkl"] = (HOME / "tokenizer/tokenizer.pkl").read_bytes()
SCORE = ["score", "--prompt=The cat"]


class PublicHub(Hub):
    """Each of the server's `refusals` answers one request."""

    def do_GET(self):
        hub, name = self.server, self.path.rsplit("/", 1)[-1]
        hub.requests.append((self.path, self.headers["Authorization"]))
        if hub.refusals:
            status, headers = hub.refusals.pop(0)
            return self.reply(status, **headers)
        if self.headers["Authorization"] == "Bearer stale":
            return self.reply(401, X_Error_Message="Invalid credentials in Authorization header")
        if not self.path.startswith("/api/"):
            return self.reply(200, FILES[name], **hub.tag(FILES[name]))
        if name not in COMMITS:
            return self.reply(404, X_Error_Message=f"Invalid rev id: {name}")
        listing = {"sha": COMMITS[name], "siblings": [{"rfilename": file} for file in FILES]}
        return self.reply(200, json.dumps(listing).encode())

    do_HEAD = do_GET


@contextmanager
def serving(nanochat, folder, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), PublicHub) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.refusals = [], []
        server.tag = lambda data: {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        server.cache = folder / "hf/hub/models--o--n"
        nanochat.env = {name: value for name, value in nanochat.env.items() if not name.startswith(("HF_", "HUGGING"))}
        nanochat.env |= {"HF_HOME": str(folder / "hf"), "no_proxy": "*"}
        nanochat.env["HF_ENDPOINT"] = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(nanochat, tmp_path):
    with serving(nanochat, tmp_path) as server:
        yield server


def test_a_stale_token_does_not_shut_out_a_public_model(nanochat, hub):
    nanochat.env["HF_TOKEN"] = "stale"
    assert nanochat.json(*SCORE, "--model=o/n") == nanochat.json(*SCORE)
    nanochat.run(*SCORE, "--model=o/other")
    assert nanochat.log.count("The token in HF_TOKEN was refused") == 1
    hub.refusals = [(401, {"X_Error_Message": "Invalid credentials"}), (401, {})]
    nanochat.refuses(*SCORE, "--model=o/private", saying=["Invalid credentials", "token in HF_TOKEN was refused"])


def test_the_hubs_own_words_are_shown_as_text(nanochat, hub):
    hub.refusals = [(403, {"X_Error_Message": "Accept the licence first.\x1b[2J"})]
    nanochat.refuses(*SCORE, "--model=o/n", saying=["403", "Accept the licence first.?[2J"])


def test_a_rate_limit_is_waited_out_unless_there_is_a_copy(nanochat, hub):
    hub.refusals = [(429, {"Retry_After": 2, "RateLimit": '"api";r=7;t=500'})]
    nanochat.run(*SCORE, "--model=o/n")
    assert "429; trying again in 2 s" in nanochat.log
    hub.refusals = [(429, {"RateLimit": '"api"; r=0; t=500'})] * 4
    nanochat.run(*SCORE, "--model=o/n")
    assert "cached copy" in nanochat.log


def test_revisions(nanochat, hub):
    for revision in "v1", "refs/pr/1", "c" * 40:
        nanochat.run(*SCORE, f"--model=o/n@{revision}")
    references = {str(path.relative_to(hub.cache)): path for path in hub.cache.glob("refs/**/*") if path.is_file()}
    assert {name: path.read_text() for name, path in references.items()} == {
        "refs/v1": "b" * 40,
        "refs/refs/pr/1": "c" * 40,
    }
    assert not any("a" * 40 in path for path, _ in hub.requests)
    nanochat.refuses(*SCORE, "--model=o/n@v2", saying=["Invalid rev id: v2"])
    nanochat.refuses(*SCORE, "--model=o/n@../../x", saying=["o/n@../../x"])

    hub.requests.clear()
    nanochat.env["TRANSFORMERS_OFFLINE"] = "1"
    nanochat.run(*SCORE, "--model=o/n@v1")
    nanochat.run(*SCORE, f"--model=o/n@{'b' * 40}")
    nanochat.refuses(*SCORE, "--model=o/n", saying=["HF_HUB_OFFLINE"])
    assert not hub.requests


def test_paths_that_no_shell_expanded(nanochat, hub, tmp_path):
    (tmp_path / "my token").write_text(" secret\r\n")
    nanochat.env |= {"HOME": str(tmp_path), "HF_HOME": "~/hf", "HF_TOKEN_PATH": "${HOME}/my token"}
    nanochat.env["NANOCHAT_BASE_DIR"] = "$HOME/home"
    assert nanochat.json(*SCORE, "--model=o/n", cwd=tmp_path) == nanochat.json(*SCORE, cwd=tmp_path)
    assert (hub.cache / "refs/main").exists() and not (tmp_path / "~").exists()
    assert {token for _, token in hub.requests} == {"Bearer secret"}


TAGS = {
    "opaque": lambda data: {"ETag": f'"q1+/{hashlib.sha1(data).hexdigest()}=="'},
    "long": lambda data: {"ETag": f'"{"0" * 200}{hashlib.sha1(data).hexdigest()}"'},
    "git-blob": lambda data: {"ETag": hashlib.sha256(b"blob %d\0" % len(data) + data).hexdigest()},
    "none": lambda data: {},
}


@pytest.mark.parametrize("kind", TAGS)
def test_any_tag_will_do(nanochat, hub, kind):
    hub.tag = TAGS[kind]
    nanochat.run(*SCORE, "--model=o/n")
    assert {path.name: path.read_bytes() for path in (hub.cache / "snapshots" / ("a" * 40)).iterdir()} == FILES


def test_a_private_ca(nanochat, tmp_path):
    def certificate(name):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext".split()
        files = ["-out", tmp_path / f"{name}.pem", "-keyout", tmp_path / f"{name}.key"]
        subprocess.run([*request, "subjectAltName=IP:127.0.0.1", "-subj", f"/CN={name}", *files], check=True)
        return str(tmp_path / f"{name}.pem")

    ours, other = certificate("ours"), certificate("other")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(ours, tmp_path / "ours.key")
    with serving(nanochat, tmp_path, tls):
        nanochat.env |= {"SSL_CERT_FILE": other, "CURL_CA_BUNDLE": other}
        nanochat.refuses(*SCORE, "--model=o/a", saying=["certificate", "SSL_CERT_FILE"])
        nanochat.env |= {"SSL_CERT_FILE": ours}
        nanochat.run(*SCORE, "--model=o/b")
        nanochat.env |= {"SSL_CERT_FILE": other, "CURL_CA_BUNDLE": ours}
        nanochat.run(*SCORE, "--model=o/c")
        nanochat.env |= {"SSL_CERT_FILE": "missing.pem"}
        nanochat.refuses(*SCORE, "--model=o/d", saying=["SSL_CERT_FILE", "missing.pem"])


def test_tokenize_fetches_no_weights(nanochat, hub):
    assert nanochat.json("tokenize", "--model=o/n", stdin=b"The cat") == nanochat.json("tokenize", stdin=b"The cat")
    assert not any(path.endswith(".pt") for path, _ in hub.requests)
    assert nanochat.json(*SCORE, "--model=o/n") == nanochat.json(*SCORE)
