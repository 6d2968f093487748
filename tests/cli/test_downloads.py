"""Data sets from a local server that answers as the hub does: a listing, redirects, and storage under another name."""

import hashlib
import io
import json
import resource
import threading
import zipfile
from http.server import ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from conftest import TINY
from test_base_eval import RIGHT, write_bundle
from test_data import TEXTS, parquet
from test_porting import Hub

CLIMBMIX = "/datasets/karpathy/climbmix-400b-shuffle/resolve/main/shard_{:05d}.parquet"
FINEWEB = "/datasets/karpathy/fineweb-edu-100b-shuffle/resolve/main/shard_{:05d}.parquet"
ARC_LISTING = "/api/datasets/allenai/ai2_arc/parquet/ARC-Easy/test"
ARC = "/datasets/allenai/ai2_arc/resolve/refs/convert/parquet/ARC-Easy/test/{:04d}.parquet"


def shard(number):
    return parquet({"text": [f"{number} {text}" for text in TEXTS]}, compression="zstd", use_dictionary=False)


def questions(count):
    choices = {"text": ["a cat", "a map", "a chair"], "label": ["A", "B", "C"]}
    return parquet({"question": TEXTS[:count], "choices": [choices] * count, "answerKey": ["B"] * count})


class DataHub(Hub):
    """Each fault in the server's list spoils one download from storage."""

    def store(self, data):
        hub, start = self.server, int((self.headers["Range"] or "bytes=0-")[6:-1])
        if self.command == "HEAD":
            return self.reply(200, data, ETag='"storage"')
        fault = hub.faults.pop(0) if hub.faults else None
        if hub.meeting:
            hub.meeting.wait(60)
        if fault == 503:
            return self.reply(fault)
        if fault == 429:
            return self.reply(fault, RateLimit='"resolvers";r=0;t=0')
        body = data[:9] + b"?" + data[10:] if fault == "flip" else data
        if start and fault != "no ranges":
            return self.reply(206, body[start:], Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}")
        return self.reply(200, body[: len(body) // 2] if fault == "cut" else body, Content_Length=len(body))

    def do_GET(self):
        hub, path = self.server, unquote(self.path)
        hub.requests.append((self.command, path, self.headers["Range"], self.headers["Authorization"]))
        if path.startswith("/storage/"):
            data = hub.files.get(path.removeprefix("/storage"))
            return self.store(data) if data else self.reply(404)
        if self.headers["Authorization"] != "Bearer secret":
            return self.reply(401)
        if path == ARC_LISTING:
            return self.reply(200, json.dumps(hub.listing).encode())
        if path.startswith(ARC_LISTING):
            place = ARC.format(int(path.rsplit("/")[-1].removesuffix(".parquet")))
            return self.reply(302, b"Found", Location=place.replace("refs/convert/", "refs%2Fconvert%2F"))
        if path not in hub.files:
            return self.reply(404)
        data = hub.files[path]
        linked = {"X_Linked_Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X_Linked_Size": len(data)}
        return self.reply(302, b"Found", Location=f"{hub.storage}{path}", **linked)

    do_HEAD = do_GET


@pytest.fixture
def hub(nanochat, tmp_path):
    (nanochat.home / "base_data_climbmix").rename(tmp_path / "golden_shards")
    with ThreadingHTTPServer(("127.0.0.1", 0), DataHub) as server:
        server.storage = f"http://localhost:{server.server_port}/storage"
        server.files = {CLIMBMIX.format(number): shard(number) for number in (0, 1, 2, 6542)}
        server.files |= {FINEWEB.format(number): shard(number) for number in (0, 1822)}
        server.files |= {ARC.format(0): questions(2), ARC.format(1): questions(3)}
        # A mirror lists the addresses of the hub behind it. Here that is this server's other name.
        server.listing = [f"http://localhost:{server.server_port}{ARC_LISTING}/{i}.parquet" for i in range(2)]
        server.requests, server.faults, server.meeting = [], [], None
        nanochat.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "secret", "no_proxy": "*"}
        nanochat.env |= {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        nanochat.env["NANOCHAT_EVAL_BUNDLE_URL"] = f"{server.storage}/eval_bundle.zip"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stored(nanochat, folder="base_data_climbmix"):
    return {path.name: path.read_bytes() for path in (nanochat.home / folder).iterdir()}


def shards(*numbers):
    return {f"shard_{number:05d}.parquet": shard(number) for number in numbers}


def ranges(hub):
    return [asked for verb, path, asked, _ in hub.requests if verb == "GET" and path.startswith("/storage/")]


def test_shards_arrive_side_by_side_and_only_once(nanochat, hub):
    hub.meeting = threading.Barrier(3)  # no reply until three downloads are under way
    assert nanochat.json("dataset", "-n", 2, "-w", 3)["downloaded"] == 3
    assert stored(nanochat) == shards(0, 1, 6542) and not hub.meeting.broken
    assert "non-commercial" in nanochat.log and "3 of 3 files" in nanochat.log
    assert not any(token for _, path, _, token in hub.requests if path.startswith("/storage/"))

    hub.meeting = None
    (nanochat.home / "base_data_climbmix/shard_00001.parquet").write_bytes(shard(1)[:-9])
    result = nanochat.json("dataset", "--num-files=3")
    assert (result["shards"], result["downloaded"]) == (4, 2) and "shard_00001.parquet must be" in nanochat.log
    assert stored(nanochat) == shards(0, 1, 2, 6542)

    hub.requests.clear()
    nanochat.env["HF_HUB_OFFLINE"] = "1"
    assert nanochat.json("dataset", "-n", 3)["downloaded"] == 0
    nanochat.refuses("dataset", "-n", 4, saying=["shard_00003", "HF_HUB_OFFLINE"])
    assert not hub.requests


def test_fineweb_edu_is_trained_on_unless_climbmix_is_there(nanochat, hub):
    nanochat.run("dataset", "--corpus=fineweb-edu", "-n", 1)
    assert stored(nanochat, "base_data") == shards(0, 1822)
    assert 1 < nanochat.json("base-train", *TINY, "--num-iterations=1", "--eval-tokens=64")["val_bpb"] < 9
    nanochat.run("dataset", "-n", 0)
    nanochat.run("dataset", "--corpus=fineweb-edu", "-n", 1)
    assert "Training reads" in nanochat.log


HALF = f"bytes={len(shard(6542)) // 2}-"


@pytest.mark.parametrize(
    "faults, expected",
    [
        ([503, 429, "cut", 503], [None, None, None, HALF, HALF]),
        (["cut", "no ranges"], [None, HALF, None]),
        (["flip"], [None, None]),
    ],
)
def test_passing_faults_are_ridden_out(nanochat, hub, faults, expected):
    hub.faults = list(faults)
    nanochat.run("dataset", "-n", 0)
    assert stored(nanochat) == shards(6542) and ranges(hub) == expected


@pytest.mark.parametrize("replacement, expected", [(6542, HALF), (7, None)], ids=["same", "replaced"])
def test_the_next_call_goes_on(nanochat, hub, replacement, expected):
    hub.faults = ["cut", *[429] * 7]
    nanochat.refuses("dataset", "-n", 1, "-w", 1, saying=["shard_06542", "429", "run the same command again"])
    assert all(name.startswith(".") for name in stored(nanochat)) and not hub.faults
    hub.requests.clear()
    hub.files[CLIMBMIX.format(6542)] = shard(replacement)
    nanochat.run("dataset", "-n", 0)
    assert stored(nanochat)["shard_06542.parquet"] == shard(replacement) and ranges(hub) == [expected]


def test_lasting_faults_are_named(nanochat, hub):
    hub.faults = ["flip", "flip"]
    nanochat.refuses("dataset", "-n", 0, saying=["shard_06542", "arrived damaged"])
    full_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    nanochat.refuses("dataset", "-n", 0, saying=["cannot write", "shard_06542"], **full_disk)
    hub.files[CLIMBMIX.format(6542)] = b"<html>Sign in to this network</html>"
    nanochat.refuses("dataset", "-n", 0, saying=["shard_06542", "not a Parquet file"])
    nanochat.env["HF_TOKEN"] = "expired"
    nanochat.refuses("dataset", "-n", 0, saying=["401", "HF_TOKEN"])
    assert all(name.startswith(".") for name in stored(nanochat))


def test_two_processes_share_a_download(nanochat, hub):
    processes = [nanochat.spawn("dataset", "-n", 3) for _ in range(2)]
    logs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], logs
    assert stored(nanochat) == shards(0, 1, 2, 6542) and len(ranges(hub)) == 4


ARC_FOLDER = "task_data/allenai--ai2_arc/ARC-Easy/test"
EXAM = ["chat-eval", "--source=base", "--task-name=ARC-Easy", "--threads=1"]


def test_a_task_lands_in_upstreams_layout(nanochat, hub):
    hub.faults = ["cut"]
    first = nanochat.json(*EXAM)
    files = stored(nanochat, ARC_FOLDER)
    assert json.loads(files.pop("manifest.json")) == ["00000.parquet", "00001.parquet"]
    assert files == {"00000.parquet": questions(2), "00001.parquet": questions(3)}

    hub.requests.clear()
    assert nanochat.json(*EXAM) == first and not hub.requests
    (nanochat.home / ARC_FOLDER / "00001.parquet").write_bytes(b"")
    nanochat.env["HF_HUB_OFFLINE"] = "1"
    nanochat.refuses(*EXAM, saying=["ai2_arc", "HF_HUB_OFFLINE"])
    assert "00001.parquet" in nanochat.log and not hub.requests
    nanochat.env["HF_HUB_OFFLINE"] = "0"
    assert nanochat.json(*EXAM) == first and len(ranges(hub)) == 1


@pytest.mark.parametrize("listing", [{"error": "converting"}, [], ["file:///elsewhere.parquet"], [7]])
def test_a_listing_of_no_shards(nanochat, hub, listing):
    hub.listing = listing
    nanochat.refuses(*EXAM, saying=[ARC_LISTING])
    assert len(hub.requests) == 1 and not (nanochat.home / ARC_FOLDER).exists()


def test_a_manifest_cannot_point_outside_its_folder(nanochat, hub):
    (nanochat.home / ARC_FOLDER).mkdir(parents=True)
    (nanochat.home / ARC_FOLDER / "manifest.json").write_text('["../other.parquet"]')
    (nanochat.home / ARC_FOLDER / "../other.parquet").write_bytes(questions(1))
    nanochat.run(*EXAM)
    assert "no file's name" in nanochat.log and len(ranges(hub)) == 2


def zipped(folder, extra=()):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in sorted(write_bundle(folder / "eval_bundle").rglob("*")):
            archive.write(path, path.relative_to(folder))
        for name in extra:
            archive.writestr(name, "x")
    return buffer.getvalue()


CORE = ["base-eval", "--eval=core", "--tasks=ties"]


def test_the_bundle_is_fetched_once_and_without_the_token(nanochat, hub, tmp_path):
    hub.files["/eval_bundle.zip"] = zipped(tmp_path / "source", ["__MACOSX/._eval_bundle"])
    hub.faults = ["cut"]
    assert nanochat.json(*CORE)["core"]["right"] == {"ties": RIGHT["ties"]}
    assert not any(token for *_, token in hub.requests) and not (nanochat.home / "__MACOSX").exists()
    hub.requests.clear()
    nanochat.run(*CORE)
    assert not hub.requests


@pytest.mark.parametrize("fault", ["eval_bundle/../../escaped", "{folder}/escaped", "checksum"])
def test_a_bad_bundle_leaves_nothing(nanochat, hub, tmp_path, fault):
    data = zipped(tmp_path / "source", [fault.format(folder=tmp_path)])
    hub.files["/eval_bundle.zip"] = data.replace(b"icl_tasks", b"icl_taskz") if fault == "checksum" else data
    nanochat.refuses(*CORE, saying=["no data"])
    assert ("CRC" if fault == "checksum" else "outside its folder") in nanochat.log
    assert not (tmp_path / "escaped").exists() and not (nanochat.home / "eval_bundle").exists()


def test_replies_past_the_limits(nanochat, hub, monkeypatch):
    hub.listing = "x" * (64 << 20)
    nanochat.refuses(*EXAM, saying=[ARC_LISTING, "limit of 67108864 bytes"])
    for size, words in (99, "longer than the announced 99 bytes"), (1 << 50, "limit of 274877906944 bytes"):

        def sized(self, *rest, size=size, **headers):
            Hub.reply(self, *rest, **headers | {"X_Linked_Size": size})

        monkeypatch.setattr(DataHub, "reply", sized)
        nanochat.refuses("dataset", "-n", 0, saying=["shard_06542", words])
        assert all(name.startswith(".") and len(data) <= 99 for name, data in stored(nanochat).items())
