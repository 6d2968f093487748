"""Pretrains on a corpus with --minutes alone, and with settings chosen by hand, and prints the bits per byte of each.

A rival is a vocabulary's size and then flags for base-train. It too is given --minutes, which then decides only its
number of steps, so that every run takes the same time. A rival's tokenizer is learned before its clock starts. All runs
hold out the same text. The usual rivals suit 45 seconds on two cores. Run it on an idle machine.
"""

import argparse
import os
import shlex
import tempfile

from measuring import Figures, print_row, run

TUNED = (
    "--head-dim 32 --total-batch-size 2048 --embedding-lr 4.8 --unembedding-lr 0.056 --matrix-lr 0.32 "
    "--weight-decay 0.04 --warmup-steps 10 --warmdown-ratio 0.8 --final-lr-frac 0.02"
)
RIVALS = [
    f"4096 --depth 2 --aspect-ratio 32 --max-seq-len 128 {TUNED}",
    f"4096 --depth 2 --aspect-ratio 48 --max-seq-len 64 {TUNED}",
]


def measure(args: argparse.Namespace, rival: str | None) -> Figures:
    common = ["--data", args.corpus, f"--threads={args.threads}", "--json"]
    flags: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"NANOCHAT_BASE_DIR": folder, "NANOCHAT_DEVICE": args.device}
        if rival:
            vocab_size, *flags = shlex.split(rival)
            run([args.program, "tok-train", f"--vocab-size={vocab_size}", *common])
        trained = run([args.program, "base-train", f"--minutes={args.minutes}", *flags, *common])
        # Training may validate on only a part of what it holds out, which would differ from run to run.
        scored = run([args.program, "base-eval", "--eval=bpb", f"--split-tokens={args.split_tokens}", *common])
        (summary,) = run([args.program, "report", "--json"]).document()["runs"]
    return {**summary, "seconds": trained.seconds, "bpb": scored.document()["bpb"]["val"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="a file or folder of text")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--rival", action="append", help='such as "2048 --depth 3"; may be repeated')
    parser.add_argument("--program", default="build/nanochat")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--split-tokens", type=int, default=100_000, help="enough for all that is held out")
    args = parser.parse_args()

    print_row("run", "depth", "width", "tokens", "seconds", "bits per byte")
    print_row(*["---"] * 6)
    results = []
    for number, rival in enumerate([None, *(args.rival or RIVALS)]):
        result = measure(args, rival)
        results.append(result)
        sizes = result["depth"], result["model_dim"], f"{result['tokens_trained'] / 1e6:.2f}M"
        name = f"rival {number}" if rival else "--minutes alone"
        print_row(name, *sizes, f"{result['seconds']:.1f}", f"{result['bpb']:.4f}")
    alone, *rivals = results
    behind = alone["bpb"] / min(rival["bpb"] for rival in rivals) - 1
    late = alone["seconds"] / (60 * args.minutes) - 1
    print(f"\n--minutes alone: {behind:+.1%} in bits per byte beside the best rival, and {late:+.1%} in time.")


if __name__ == "__main__":
    main()
