"""Measures this machine's limits, then nanochat.c and each peer by turns with the same threads, and prints a table.

Run it on an idle machine, with a Python that has bench/requirements.txt. A part whose peer is not given is left out.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from llama_peer import Llama
from measuring import Figures, Finished, by_turns, compile_roofline, print_ratio, print_row, run

HERE = Path(__file__).resolve().parent
RECIPE = "--depth=6 --head-dim=64 --max-seq-len=512 --vocab-size=32768 --total-batch-size=16384".split()
KINDS = {"int8": "Q8_0", "int4": "Q4_0"}
STREAMS, CHUNK, PROMPT = 16, 512, "Once upon a time"
# What decoding depth 12 reads for each token: its layers' matrices and its head, at 34 bytes for 32 weights.
DEPTH_12_BYTES = (12 * 12 * 768**2 + 32768 * 768) * 34 / 32


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path):
        self.args, self.folder = args, folder
        self.roofline = compile_roofline(folder)
        self.llama = Llama(args.llama, folder, args.threads)
        self.is_converted = False

    def ours(self, *words: object, device: str = "cpu") -> Finished:
        return run([self.args.program, *words, f"--device={device}", f"--threads={self.args.threads}", "--json"])

    def upstream(self, *words: object) -> Finished:
        return run([sys.executable, HERE / "upstream.py", self.args.upstream, *words, f"--threads={self.args.threads}"])

    def limits(self) -> Figures:
        return dict(run([self.roofline, self.args.threads]).document())

    def infer(self, *flags: object) -> Figures:
        speeds = self.ours("bench", "infer", *flags).document()
        return {name: speeds[f"{name}_tokens_per_second"] for name in ["prefill", "decode"]}

    def model(self, quant: str) -> str:
        """The flag for our exported model. The first call writes both programs' files."""
        if not self.is_converted:
            self.llama.convert(self.args.model, list(KINDS.values()))
            for name in KINDS:
                run(
                    [self.args.program, "export", "--model", self.args.model, "--quant", name, "-o", self.folder / name]
                )
            os.sync()
            self.is_converted = True
        return f"--model={self.folder / quant}"


def compare_training(work: str, peer: str, ours: Finished, theirs: Finished) -> None:
    our_speed, their_speed = (done.document()["tokens_per_second"] for done in [ours, theirs])
    print_ratio(work, peer, our_speed, their_speed, "tokens/s")
    print_ratio("its peak memory", peer, ours.peak_bytes / 1e9, theirs.peak_bytes / 1e9, "GB")


def training(bench: Bench) -> None:
    for rows in bench.args.rows:
        flags = [*RECIPE, "--window-pattern=L", f"--device-batch-size={rows}", f"--num-iterations={bench.args.steps}"]
        ours, theirs = bench.ours("bench", "train", *flags), bench.upstream("train", *flags)
        compare_training(f"training, {rows} rows at a time", "upstream, compiled", ours, theirs)


def xla(bench: Bench) -> None:
    rows = min(bench.args.rows)
    flags = [*RECIPE, f"--device-batch-size={rows}", f"--num-iterations={bench.args.steps}"]
    ours = bench.ours("bench", "train", "--window-pattern=L", *flags, device="xla-cpu")
    theirs = run([sys.executable, HERE / "jax_model.py", *flags])
    compare_training(f"training on `xla-cpu`, {rows} rows at a time", "JAX", ours, theirs)


def depth_12(bench: Bench) -> None:
    found = by_turns(
        bench.args.rounds,
        {
            "limits": bench.limits,
            "ours": partial(bench.infer, "--depth=12", "--quant=int8", "--prompt-tokens=1"),
            "upstream": lambda: {"decode": bench.upstream("infer").document()["decode_tokens_per_second"]},
        },
    )
    speed, bandwidth = found["ours"]["decode"], found["limits"]["bytes_per_second"]
    print_ratio("decoding depth 12, int8", "upstream, f32", speed, found["upstream"]["decode"], "tokens/s")
    print_ratio("the weights that it reads", "read bandwidth", speed * DEPTH_12_BYTES / 1e9, bandwidth / 1e9, "GB/s")


def against_llama(bench: Bench, ours: Callable[[], Figures], theirs: Callable[[str], Figures]) -> list[Figures]:
    """Its figure is the better of its two, with flash attention and without."""
    found = by_turns(bench.args.rounds, {"ours": ours, "on": partial(theirs, "on"), "off": partial(theirs, "off")})
    return [found["ours"], {name: max(found["on"][name], found["off"][name]) for name in found["on"]}]


def inference(bench: Bench) -> None:
    for quant, kind in KINDS.items():
        model, peer = bench.model(quant), f"llama.cpp, {kind}"
        ours, theirs = against_llama(bench, partial(bench.infer, model), partial(bench.llama.one_stream, kind))
        print_ratio(f"decoding, {quant}", peer, ours["decode"], theirs["decode"], "tokens/s")
        print_ratio(f"prefill of 512 tokens, {quant}", peer, ours["prefill"], theirs["prefill"], "tokens/s")
        batch = partial(bench.infer, model, f"--batch-size={STREAMS}", "--prompt-tokens=1", "--max-tokens=128")
        ours, theirs = against_llama(bench, batch, partial(bench.llama.streams, kind, count=STREAMS, tokens=128))
        print_ratio(f"{STREAMS} streams, {quant}", peer, ours["decode"], theirs["decode"], "tokens/s")


def start(bench: Bench) -> None:
    def cost(call: Callable[..., Finished], *words: object) -> Figures:
        done = call(*words)
        return {"ms": 1000 * done.seconds, "MB": done.peak_bytes / 1e6}

    for quant, kind in KINDS.items():
        ours = partial(cost, bench.ours, "generate", bench.model(quant), "-p", PROMPT, "--max-tokens=1", "-t", 0)
        found = by_turns(
            5 * bench.args.rounds, {"ours": ours, "theirs": partial(cost, bench.llama.first_token, kind, PROMPT)}
        )
        for unit, work in [("ms", f"start to first token, {quant}"), ("MB", "its peak memory")]:
            print_ratio(work, f"llama.cpp, {kind}", found["ours"][unit], found["theirs"][unit], unit)


def quality(bench: Bench) -> None:
    """As llama-perplexity does, it scores the second half of each chunk. Bits per byte rises as nats a token do."""
    args = bench.args
    ids = run([args.program, "tokenize", "--model", args.model, "--json"], args.text.read_text()).document()["ids"]

    def nats_a_token(model: str) -> float:
        chunks = (",".join(map(str, ids[i * CHUNK : (i + 1) * CHUNK])) for i in range(args.chunks))
        scores = (bench.ours("score", model, f"--ids={chunk}").document()["logprobs"] for chunk in chunks)
        return -float(statistics.mean(logprob for score in scores for logprob in score[CHUNK // 2 :]))

    models = {quant: bench.model(quant) for quant in KINDS}
    exact = nats_a_token(f"--model={args.model}")
    their_exact = bench.llama.nats_a_token("F32", args.text, args.chunks, CHUNK)
    print_row("nats a token, f32", f"{exact:.4f}", "llama.cpp, F32", f"{their_exact:.4f}", "")
    for quant, kind in KINDS.items():
        ours, theirs = nats_a_token(models[quant]), bench.llama.nats_a_token(kind, args.text, args.chunks, CHUNK)
        rises = [f"{100 * (nats / base - 1):+.2f}%" for nats, base in [(ours, exact), (theirs, their_exact)]]
        print_row(f"bits per byte against f32, {quant}", rises[0], f"llama.cpp, {kind}", rises[1], "")


def scaling(bench: Bench) -> None:
    """Time against multiply-adds, at ten times the batch and ten times the context, for depth 6 in f32."""

    def arithmetic(tokens: int, keys: float, head: int) -> float:
        return tokens * (6 * (12 * 384**2 + 2 * 384 * keys) + head * 32768 * 384)

    def seconds(streams: int, prompt: int) -> Figures:
        flags = ["--depth=6", "--window-pattern=L", "--max-tokens=64"]
        speeds = bench.infer(*flags, f"--batch-size={streams}", f"--prompt-tokens={prompt}")
        return {"batch": streams / speeds["decode"], "context": prompt / speeds["prefill"]}

    found = by_turns(bench.args.rounds, {"small": partial(seconds, 6, 200), "large": partial(seconds, 60, 2000)})
    growth = {"batch": 10, "context": arithmetic(2000, 1000, 0) / arithmetic(200, 100, 0)}
    for name, times in growth.items():
        longer = found["large"][name] / found["small"][name]
        print_ratio(f"time at ten times the {name}", "the arithmetic", longer, times, "times")


PARTS: dict[Callable[[Bench], None], list[str]] = {  # each with the arguments that it needs
    training: ["upstream"],
    xla: [],
    depth_12: ["upstream"],
    inference: ["llama", "model"],
    start: ["llama", "model"],
    quality: ["llama", "model", "text"],
    scaling: [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, help="a checkout of karpathy/nanochat")
    parser.add_argument("--llama", type=Path, help="a tree of llama.cpp, built in build/ for this processor")
    parser.add_argument("--model", type=Path, help="a folder with SmolLM2-135M, or another Llama, for both programs")
    parser.add_argument("--text", type=Path, help="WikiText-2's test set, for the quality of quantized weights")
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--program", default=HERE.parent / "build/nanochat")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="of each comparison of inference")
    parser.add_argument("--steps", type=int, default=3, help="of training, timed after one that is not")
    parser.add_argument("--rows", type=int, nargs="+", default=[32, 8], help="micro-batches to train with")
    parser.add_argument("--chunks", type=int, default=64, help=f"of {CHUNK} tokens of the text")
    args = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])  # XLA has no other limit on its threads
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        limits = by_turns(args.rounds, {"limits": bench.limits})["limits"]
        flops, bandwidth = limits["flops"] / 1e9, limits["bytes_per_second"] / 1e9
        print(f"{args.threads} threads peak at {flops:.0f} GFLOP/s in f32, and read {bandwidth:.1f} GB/s.\n")
        print_row("work", "nanochat.c", "against", "its figure", "ours / its")
        print_row(*["---"] * 5)
        for part, needs in PARTS.items():
            missing = [f"--{name}" for name in needs if not getattr(args, name)]
            if args.only and part.__name__ not in args.only:
                continue
            if missing:
                print(f"Left out {part.__name__}, which needs {' and '.join(missing)}", file=sys.stderr)
            else:
                part(bench)


if __name__ == "__main__":
    main()
