"""Impossible flags, and models and tokenizers that are missing, damaged or mismatched."""

import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from conftest import GOLDEN, TINY
from safetensors.numpy import load_file, save_file


@pytest.mark.parametrize(
    "call, words",
    [
        ("base-train --depth=-1", ["--depth", "from 1"]),
        ("base-train --depth=2.5", ["whole number"]),
        ("base-train --depth", ["needs a value"]),
        ("base-train --dept 4", ["did you mean --depth?"]),
        ("base-train --target-param-data-ratio=0", ["--target-param-data-ratio"]),
        ("base-train --depth=6 --n-kv-head=2", ["2 key-value heads do not divide 3"]),
        ("base-train --head-dim=33", ["must be even"]),
        ("base-train --depth=1 --aspect-ratio=8 --head-dim=8", ["width 8"]),
        ("base-train --window-pattern=SML", ["SML"]),
        ("base-train --matrix-lr=nan", ["--matrix-lr"]),
        ("base-train --model-tag=../x", ["../x"]),
        (
            "base-train --total-batch-size=512 --device-batch-size=4 --max-seq-len=256",
            ["--total-batch-size=1024", "--device-batch-size=2"],
        ),
        ("tok-train --vocab-size=100", ["from 265"]),
        ("generate", ["--prompt or --ids"]),
        ("generate --ids=1,,2", ["--ids"]),
        ("generate --ids=1 --temperature=-1", ["--temperature"]),
        ("chat --source=ppo", ["base|sft|dpo|rl"]),
        ("install nothing", ["xla-cpu"]),
        ("bench", ["train, infer, batch or loader"]),
        ("base-trian", ["did you mean base-train?"]),
    ],
)
def test_wrong_calls_need_no_files(nanochat, tmp_path, call, words):
    nanochat.env["NANOCHAT_BASE_DIR"] = str(tmp_path / "nothing")
    nanochat.refuses(*call.split(), saying=words, status=2)
    assert not (tmp_path / "nothing").exists()


def test_wrong_calls_about_a_model(nanochat):
    nanochat.refuses("score", "--ids=1,330", saying=["330"], status=2)
    nanochat.refuses("score", "--ids=1", "--device=npu", saying=["npu"], status=2)
    nanochat.refuses("score", "--ids=1", "--dtype=bf16", saying=["bf16"], status=2)
    nanochat.refuses("base-train", "--init-from", nanochat.start, "--depth=5", saying=["--depth"], status=2)


def test_missing_things(nanochat, tmp_path):
    nanochat.refuses("chat", saying=["chatsft_checkpoints", "chat-sft"])
    nanochat.refuses("score", "--ids=1", "--step=7", saying=["no step 7"])
    nanochat.refuses("score", "--ids=1", "--model", tmp_path / "none", saying=[tmp_path / "none"])
    nanochat.refuses("score", "--ids=1", "--model", GOLDEN / "weights.safetensors", saying=["meta.json"])
    nanochat.refuses("base-train", *TINY, "--data", tmp_path / "none.txt", saying=["none.txt", "No such file"])
    nanochat.env |= {"XDG_DATA_HOME": str(tmp_path), "NANOCHAT_BASE_DIR": str(tmp_path)}
    nanochat.refuses("score", "--ids=1", "--model", nanochat.start, "--device=xla-cpu", saying=["install xla-cpu"])
    nanochat.refuses("tokenize", saying=["tok-train"])
    nanochat.refuses("tok-train", saying=["base_data_climbmix", "--data"])


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    "name",
    ["base_checkpoints/start/model_000000.pt", "base_checkpoints/start/meta_000000.json", "tokenizer/tokenizer.pkl"],
)
def test_truncated_files(nanochat, name, share):
    path = nanochat.home / name
    os.truncate(path, int(path.stat().st_size * share))
    nanochat.refuses("score", "--prompt=a", saying=[path.name])


def test_a_flipped_bit_is_noticed(nanochat):
    path = nanochat.start / "model_000000.pt"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    nanochat.refuses("score", "--ids=1,2", saying=[path, "checksum"])


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_in_a_pickle_is_run(nanochat, tmp_path):
    payload = MakesAFolder(tmp_path / "ran")
    (tmp_path / "tokenizer.pkl").write_bytes(pickle.dumps(payload))
    nanochat.refuses("tokenize", "--tokenizer", tmp_path, saying=["posix.mkdir"])
    with zipfile.ZipFile(nanochat.start / "model_000000.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(payload, protocol=2))
    nanochat.refuses("score", "--ids=1", saying=["posix.mkdir"])
    assert not (tmp_path / "ran").exists()


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_a_mismatched_checkpoint(nanochat):
    nanochat.run("base-train", *TINY, "--num-iterations=1", "--eval-every=-1")
    path = nanochat.weights("d2", 1)
    good, meta = load_file(path), path.with_name("meta_000001.json")
    edit_json(meta, lambda document: document.pop("checksums"))
    save_file(good | {"fork.bias": np.zeros(3, np.float32)}, path)
    nanochat.refuses("score", "--ids=1", saying=[path, "fork.bias"])
    save_file({name: tensor for name, tensor in good.items() if name != "x0_lambdas"}, path)
    nanochat.refuses("score", "--ids=1", saying=["x0_lambdas is missing"])
    save_file(good, path)
    edit_json(meta, lambda document: document["model_config"].update(n_embd=64))
    nanochat.refuses("score", "--ids=1", saying=["[384, 32]", "[384, 64]"])
    edit_json(meta, lambda document: document.update(version=99))
    nanochat.refuses("score", "--ids=1", saying=[meta, "version 99"])


def test_an_unknown_setting_in_upstreams_metadata(nanochat):
    edit_json(nanochat.start / "meta_000000.json", lambda document: document["model_config"].update(n_experts=8))
    nanochat.refuses("score", "--ids=1", saying=["n_experts"])


def test_a_tokenizer_that_is_not_the_models(nanochat, tmp_path):
    nanochat.run("base-train", *TINY, "--num-iterations=1", "--eval-every=-1")
    nanochat.run("tok-train", "--vocab-size=300", "--output", tmp_path / "smaller")
    nanochat.run("tok-train", "--vocab-size=330", "--max-chars=5000", "--output", tmp_path / "other")
    nanochat.refuses("score", "--prompt=a", "--tokenizer", tmp_path / "smaller", saying=["300 tokens", "330"])
    nanochat.refuses("score", "--prompt=a", "--tokenizer", tmp_path / "other", saying=["was trained with"])


def test_text_that_is_not_utf8(nanochat):
    nanochat.refuses("tokenize", stdin=b"ab\xff", saying=["standard input", "byte 2"])


def test_a_file_that_is_no_plugin(nanochat):
    nanochat.env["NANOCHAT_XLA_CPU_PLUGIN"] = str(GOLDEN / "cases.json")
    nanochat.refuses("score", "--ids=1", "--device=xla-cpu", saying=["cases.json"])


def test_upstreams_metadata_may_hold_infinity(nanochat):
    expected = nanochat.json("score", "--ids=1,2")
    state = {"min_val_bpb": float("inf"), "loss": float("nan"), "low": float("-inf"), "note": 'a \\" NaN'}
    edit_json(nanochat.start / "meta_000000.json", lambda document: document.update(loop_state=state))
    assert nanochat.json("score", "--ids=1,2") == expected
