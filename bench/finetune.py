"""Fine-tunes one model on a spreadsheet with nanochat.c and with TRL, and prints time, memory and exact replies.

The two CSV files have a header, and then a prompt and its reply on each row. Time and peak memory are those of the
whole training process, from its start until the result is on disk. Each program then answers the test prompts with its
own result, greedily, and that is not timed.

Run it on an idle machine, with a Python that has bench/requirements.txt. With --results, each contender's figures are
kept there, so they can be measured one at a time with --only, and the table shows all that are in.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import Figures, print_row, run

HERE = Path(__file__).resolve().parent
TITLES = {"trl": "TRL, LoRA", "ours": "ours, the same LoRA", "defaults": "ours, no settings"}
MAX_REPLY = 64  # tokens


def lora_flags(args: argparse.Namespace) -> list[str]:
    """chat-sft and trl_peer.py spell these alike."""
    flags = [f"--lora-rank={args.rank}", f"--lora-alpha={args.alpha}", f"--lr={args.lr}"]
    return [*flags, f"--batch-size={args.batch_size}", *(short_run(args) or [f"--num-epochs={args.epochs}"])]


def short_run(args: argparse.Namespace) -> list[str]:
    return [f"--num-iterations={args.steps}"] if args.steps else []


def measure_ours(args: argparse.Namespace, folder: Path, settings: list[str]) -> Figures:
    os.environ["NANOCHAT_BASE_DIR"] = str(folder)
    common = ["--device=cpu", f"--threads={args.threads}", "--json"]
    trained = run([args.program, "chat-sft", "--init-from", args.model, "--data", args.train, *settings, *common])
    grading = ["--data", args.test, "--grader=exact", f"--max-new-tokens={MAX_REPLY}"]
    graded = run([args.program, "chat-eval", "--model", trained.document()["checkpoint"], *grading, *common])
    (exact,) = graded.document()["results"].values()
    return {"seconds": trained.seconds, "peak_bytes": trained.peak_bytes, "exact": exact}


def measure_trl(args: argparse.Namespace, folder: Path) -> Figures:
    peer = [sys.executable, HERE / "trl_peer.py", f"--model={args.model}", f"--adapter={folder}"]
    peer.append(f"--threads={args.threads}")
    precision = ["--bf16"] if args.trl_bf16 else []
    trained = run([*peer, "train", args.train, *lora_flags(args), *precision])
    graded = run([*peer, "grade", args.test, f"--max-new-tokens={MAX_REPLY}"])
    return {"seconds": trained.seconds, "peak_bytes": trained.peak_bytes, "exact": graded.document()["exact"]}


def print_table(results: dict[str, Figures]) -> None:
    print_row("run", "time", "peak memory", "exact replies", "TRL's time over it", "TRL's memory over it")
    print_row(*["---"] * 6)
    trl = results.get("trl")
    for name, figures in results.items():
        ratios = [f"{trl[key] / figures[key]:.2f}x" if trl else "" for key in ["seconds", "peak_bytes"]]
        seconds, gigabytes = figures["seconds"], figures["peak_bytes"] / 1e9
        print_row(TITLES[name], f"{seconds:.0f} s", f"{gigabytes:.2f} GB", f"{figures['exact']:.0%}", *ratios)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--program", default="build/nanochat")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="download it beforehand")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", choices=TITLES, action="append", help="measure just this contender; may be repeated")
    parser.add_argument("--results", type=Path, help="a folder that keeps each contender's figures")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--alpha", type=int, default=32)
    parser.add_argument("--lr", type=float, default=5e-4)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--steps", type=int, help="stop after so many, to try the script out")
    parser.add_argument("--trl-bf16", action="store_true", help="TRL multiplies in bf16, where we do so in f32")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    contenders: dict[str, Callable[[Path], Figures]] = {
        "trl": lambda folder: measure_trl(args, folder),
        "ours": lambda folder: measure_ours(args, folder, [*lora_flags(args), "--optimizer=adamw"]),
        "defaults": lambda folder: measure_ours(args, folder, short_run(args)),
    }
    with tempfile.TemporaryDirectory() as scratch:
        kept = args.results or Path(scratch)
        kept.mkdir(parents=True, exist_ok=True)
        files = {name: kept / f"{name}.json" for name in contenders}
        for name in args.only or contenders:
            files[name].write_text(json.dumps(contenders[name](Path(scratch) / name)))
        print_table({name: json.loads(file.read_text()) for name, file in files.items() if file.exists()})


if __name__ == "__main__":
    main()
