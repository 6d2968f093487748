"""base-eval and tok-eval. The counts were recorded from upstream's CORE code, with the golden model on this bundle."""

import json
import math

import pytest
from conftest import CASES, TINY
from test_data import ENCODINGS, TEXTS, jsonl, parquet
from test_porting import make_model

WORDS = "cat sells maps Our neighbour carries lanterns Zoë chairs will the hazy".split()


def phrase(i, size):
    return " ".join(WORDS[(i * i + i // 5 + 5 * k * (i + 1)) % len(WORDS)] for k in range(size))


def choice(i, size):
    return {"query": phrase(i, size), "choices": [phrase(i + k, 1 + k) for k in (2, 0, 1)], "gold": i % 3}


SCHEMAS = [
    {"context_options": [phrase(i, 3), phrase(i + 7, 2)], "continuation": phrase(i + 1, 2), "gold": i % 2}
    for i in range(24)
]
# Options that are alike, or of which one starts the other.
TIES = [{"query": phrase(i, 2), "choices": ["cat", "cat" + " maps" * (i % 2)], "gold": int(i > 8)} for i in range(12)]
ENDINGS = [
    ("carries Our", " sghbour"),
    ("carries chairs", "ghbournt"),
    ("Our Our", "Vghbour"),
    ("carries Our", " sghbour!"),
    ("carries chairs", "!"),
]
TASKS = {
    "choice": ("multiple_choice", 2, "\nA: ", 25, [choice(i, 3) for i in range(30)]),
    "cut": ("multiple_choice", 5, " ", 25, [choice(i, 30) for i in range(14)]),
    "ties": ("multiple_choice", 0, " ", 50, TIES),
    "schema": ("schema", 1, " ", 50, SCHEMAS),
    "ending": ("language_modeling", 0, "", 0, [{"context": f" {a}\n", "continuation": b} for a, b in ENDINGS]),
}
RIGHT = {"choice": 10, "cut": 7, "ties": 9, "schema": 10, "ending": 3}
RIGHT_OF_SEVEN = {"choice": 4, "cut": 3, "ties": 6, "schema": 3, "ending": 3}


def write_bundle(folder, tasks=TASKS):
    (folder / "eval_data/kind").mkdir(parents=True)
    listing, table = "icl_tasks:\n", "Eval Task,Description,Random baseline\n"
    for label, (kind, shots, delimiter, chance, items) in tasks.items():
        listing += f"-\n  label: {label}\n  dataset_uri: kind/{label}.jsonl\n  num_fewshot: [{shots}]\n"
        listing += f"  icl_task_type: {kind}\n  continuation_delimiter: {json.dumps(delimiter)}\n"
        table += f'{label},"Has ""quotes"", commas\nand lines",{chance}\n'
        (folder / f"eval_data/kind/{label}.jsonl").write_bytes(jsonl(items))
    (folder / "core.yaml").write_text(listing)
    (folder / "eval_meta_data.csv").write_text(table)
    return folder


@pytest.fixture
def bundle(nanochat):
    return write_bundle(nanochat.home / "eval_bundle")


def core(nanochat, *flags):
    return nanochat.json("base-eval", "--eval=core", "--threads=1", *flags)["core"]


def test_core_counts_as_upstream_does(nanochat, bundle):
    scores = core(nanochat)
    assert scores["right"] == RIGHT
    assert scores["results"] == pytest.approx({label: RIGHT[label] / len(TASKS[label][4]) for label in TASKS})
    centered = {label: (scores["results"][label] * 100 - task[3]) / (100 - task[3]) for label, task in TASKS.items()}
    assert scores["centered_results"] == pytest.approx(centered)
    assert scores["core_metric"] == pytest.approx(sum(centered.values()) / len(TASKS))
    rows = (nanochat.home / "base_eval/base_model_000000.csv").read_text().splitlines()
    assert rows[-1].replace(" ", "") == f"CORE,,{scores['core_metric']:.6f}"
    (kept,) = nanochat.home.glob("metrics/*/*/scores.jsonl")
    assert json.loads(kept.read_text())["scores"] == pytest.approx(scores["results"] | {"CORE": scores["core_metric"]})


def test_on_two_xla_devices(nanochat, bundle):
    flags = ["base-eval", "--eval=core,bpb", "--max-per-task=7", "--split-tokens=1280"]
    result = nanochat.json(*flags, "--device=xla-cpu", "--num-devices=2")
    assert result["core"]["right"] == RIGHT_OF_SEVEN
    assert result["bpb"] == pytest.approx(nanochat.json(*flags, "--eval=bpb")["bpb"], abs=1e-4)


def test_one_example_with_ten_shots(nanochat, tmp_path):
    bundle = write_bundle(tmp_path / "one", {"one": ("multiple_choice", 10, " ", 0, [choice(0, 2)])})
    assert core(nanochat, "--bundle", bundle)["items"] == {"one": 1}


def test_a_mean_over_some_tasks_is_not_called_core(nanochat, bundle):
    (bundle / "eval_data/kind/cut.jsonl").unlink()
    scores = core(nanochat, "--tasks=cut,ties")
    assert scores["skipped"] == ["cut"] and "Skipping cut" in nanochat.log
    assert scores["core_metric"] is None and scores["mean_centered"] == scores["centered_results"]["ties"]
    nanochat.refuses("base-eval", "--eval=core", "--tasks=tie", saying=['"tie"', "ties"], status=2)


def test_a_bundle_from_windows_and_in_parquet(nanochat, bundle):
    for name, form in [("core.yaml", "utf16"), ("eval_meta_data.csv", "bom"), ("eval_data/kind/ending.jsonl", "gzip")]:
        (bundle / name).write_bytes(ENCODINGS[form]((bundle / name).read_text()))
    (bundle / "eval_data/kind/ties.jsonl").write_bytes(parquet({key: [tie[key] for tie in TIES] for key in TIES[0]}))
    scores = core(nanochat, "--bundle", bundle / "core.yaml", "--tasks=ties,ending")
    assert scores["right"] == {label: RIGHT[label] for label in ["ties", "ending"]}


@pytest.mark.parametrize(
    "name, old, new, words",
    [
        ("core.yaml", "[5]", "[five]", [":9:", "num_fewshot"]),
        ("core.yaml", "[5]", "[5", ["not valid YAML"]),
        ("core.yaml", "uri: kind/", "uri: ../../kind/", ["outside the bundle"]),
        ("core.yaml", "type: schema", "type: essay", [":21:", "essay"]),
        ("eval_meta_data.csv", "ties,", "other,", ["no row has ties"]),
        ("eval_meta_data.csv", ",50\ns", ",100\ns", [":6:", "below 100"]),
        ("eval_data/kind/choice.jsonl", '"gold": 2', '"gold": 3', [":3:", "from 0 to 2"]),
        ("eval_data/kind/ending.jsonl", '"context"', '"query"', [":1:", '"context"']),
    ],
)
def test_bad_bundles_are_refused_before_any_work(nanochat, bundle, name, old, new, words):
    (bundle / name).write_text((bundle / name).read_text().replace(old, new))
    nanochat.refuses("base-eval", "--eval=core", saying=[name, *words])
    assert "-shot" not in nanochat.log


@pytest.mark.parametrize("order", [[], ["--no-shuffle"]])
def test_bits_per_byte_are_trainings_own(nanochat, tmp_path, order):
    (tmp_path / "a.jsonl").write_bytes(jsonl({"text": text} for text in TEXTS * 4))
    data = ["--data", tmp_path / "a.jsonl"]
    # It holds out less than the 5% that base-eval would.
    trained = nanochat.json(
        "base-train", *TINY, *data, *order, "--num-iterations=2", "--eval-tokens=320", "--model-tag=a"
    )
    flags = ["base-eval", "--eval=bpb", "--model-tag=a"]
    found = nanochat.json(*flags, *data, "--split-tokens=320")["bpb"]
    assert found["val"] == pytest.approx(trained["val_bpb"], abs=1e-5) and found["train"] != found["val"]
    roomy = [nanochat.json(*flags, *data, f"--split-tokens={tokens}")["bpb"]["val"] for tokens in (480, 4800)]
    assert roomy[0] == roomy[1]
    if order:  # so that both measure the start of the file
        alone = nanochat.json(*flags, "--val-data", tmp_path / "a.jsonl", "--split-tokens=320")["bpb"]
        assert alone == {"train": None, "val": found["train"]}


def test_a_token_that_is_part_of_a_character_counts_its_own_bytes(nanochat, tmp_path):
    text = "The cat 茶碗 🙂"
    (tmp_path / "a.txt").write_bytes(text.encode())
    nats = -sum(nanochat.json("score", "-p", text)["logprobs"])
    found = nanochat.json("base-eval", "--eval=bpb", "--val-data", tmp_path / "a.txt", "--max-seq-len=32")["bpb"]
    assert found["val"] == pytest.approx(nats / math.log(2) / len(text.encode()), abs=1e-5)


def test_what_has_no_data_is_skipped(nanochat):
    (nanochat.home / "base_data_climbmix").rename(nanochat.home / "elsewhere")
    result = nanochat.json("base-eval", "--threads=1")
    assert "Skipping CORE" in nanochat.log and "HF_HUB_OFFLINE" in nanochat.log and "Skipping bits" in nanochat.log
    assert result.keys() == {"samples"} and len(set(result["samples"]["unconditioned"])) == 8
    prompt = "The capital of Japan is"
    greedy = nanochat.json("generate", "-p", prompt, "--temperature=0", "--max-tokens=16")["samples"][0]["text"]
    assert result["samples"]["conditioned"][0] == prompt + greedy
    nanochat.refuses("base-eval", "--eval=core,bpb", saying=["no data"])
    nanochat.refuses("base-eval", "--eval=cor", saying=['"cor"'], status=2)


def test_tok_eval_counts_the_golden_tokens(nanochat, tmp_path):
    cases = CASES["encode"]
    (tmp_path / "a.jsonl").write_bytes(jsonl({"text": case["text"]} for case in cases))
    rival = make_model(tmp_path / "gpt2", "gpt2")
    ours, theirs = nanochat.json("tok-eval", "--data", tmp_path / "a.jsonl", "--compare", rival)["tokenizers"]
    size, tokens = sum(len(case["text"].encode()) for case in cases), sum(len(case["ids"]) for case in cases)
    found = ours["texts"]["train"]
    assert (found["bytes"], found["tokens"], found["bytes_per_token"]) == (size, tokens, pytest.approx(size / tokens))
    assert all(text["round_trip"] for text in ours["texts"].values()) and theirs["texts"]["train"]["tokens"] > tokens
    nanochat.refuses("tok-eval", "--compare=some/model", saying=["some/model", "HF_HUB_OFFLINE"])


def test_tok_eval_reads_the_shards_and_goes_on_without_gpt2(nanochat, tmp_path):
    nanochat.env["HF_HUB_CACHE"] = str(tmp_path / "empty")
    rows = [line.split() for line in nanochat.run("tok-eval", "--max-chars=10").splitlines()]
    assert [row[0] for row in rows[-3:]] == ["science", "train", "val"] and 10 <= int(rows[-1][1]) <= 12
    assert "Skipping the comparison" in nanochat.log
