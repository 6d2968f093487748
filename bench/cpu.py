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

from llama_peer import IkLlama, Llama, Workload
from measuring import Figures, Finished, by_turns, compile_roofline, print_ratio, print_row, run
from model_files import KINDS, ModelFiles
from random_llama import write_random_llama

HERE = Path(__file__).resolve().parent
RECIPE = "--depth=6 --head-dim=64 --max-seq-len=512 --vocab-size=32768 --total-batch-size=16384".split()
SHORT, LONG = Workload(prompt=512, filled=0, reply=128), Workload(prompt=4096, filled=4096, reply=128)
STREAMS, CHUNK, PROMPT = 16, 512, "Once upon a time"
# What decoding depth 12 reads for each token: its layers' matrices and its head, at 34 bytes for 32 weights.
DEPTH_12_BYTES = (12 * 12 * 768**2 + 32768 * 768) * 34 / 32


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path):
        self.args, self.folder = args, folder
        self.roofline = compile_roofline(folder)
        self.llama = Llama(args.llama, args.threads)
        self.peers = [self.llama, *([IkLlama(args.ik, args.threads)] if args.ik else [])]

    def ours(self, *words: object, device: str = "cpu") -> Finished:
        return run([self.args.program, *words, f"--device={device}", f"--threads={self.args.threads}", "--json"])

    def upstream(self, *words: object) -> Finished:
        return run([sys.executable, HERE / "upstream.py", self.args.upstream, *words, f"--threads={self.args.threads}"])

    def limits(self) -> Figures:
        return dict(run([self.roofline, self.args.threads]).document())

    def infer(self, *flags: object) -> Figures:
        speeds = self.ours("bench", "infer", *flags).document()
        return {name: speeds[f"{name}_tokens_per_second"] for name in ["prefill", "decode"]}

    def files(self, model: Path | None = None) -> ModelFiles:
        """Of the first --model, unless told."""
        return ModelFiles(model or self.args.model[0], self.folder, self.args.program, self.llama)


def compare_training(work: str, peer: str, ours: Finished, theirs: Finished) -> None:
    our_speed, their_speed = (done.document()["tokens_per_second"] for done in [ours, theirs])
    print_ratio(work, peer, our_speed, their_speed, "tokens/s")
    print_ratio("its peak memory", peer, ours.peak_bytes / 1e9, theirs.peak_bytes / 1e9, "GB")


def training(bench: Bench) -> None:
    for rows in bench.args.rows:
        flags = [*RECIPE, "--window-pattern=L", f"--device-batch-size={rows}", f"--num-iterations={bench.args.steps}"]
        ours, theirs = bench.ours("bench", "train", *flags), bench.upstream("train", *flags)
        compare_training(f"training, {rows} rows at a time", "upstream, compiled", ours, theirs)


def bf16_training(bench: Bench) -> None:
    def speed(dtype: str) -> Figures:
        flags = [*RECIPE, "--window-pattern=L", f"--device-batch-size={min(bench.args.rows)}", "--num-iterations=1"]
        return {"speed": bench.ours("bench", "train", *flags, f"--dtype={dtype}").document()["tokens_per_second"]}

    found = by_turns(bench.args.steps, {dtype: partial(speed, dtype) for dtype in ["bf16", "f32"]})
    print_ratio("training in bf16", "ours in f32", found["bf16"]["speed"], found["f32"]["speed"], "tokens/s")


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


def fastest_peer(bench: Bench, model: Path, test: str, work: Workload) -> tuple[str, Callable[[], Figures]]:
    """The peer and the setting that do best in one run each."""
    runs = {name: partial(peer.speed, model, name, test, work) for peer in bench.peers for name in peer.settings(work)}
    found = by_turns(1, dict(runs))
    best = max(found, key=lambda name: found[name][test])
    return best, runs[best]


def compare_one_stream(bench: Bench, files: ModelFiles, work: Workload, cache: str = "bf16") -> None:
    sizes = [f"--prompt-tokens={work.prompt}", f"--filled-tokens={work.filled}", f"--max-tokens={work.reply}"]
    for quant in KINDS:
        peers = {test: fastest_peer(bench, files.theirs(quant), test, work) for test in ["prefill", "decode"]}
        turns: dict[str, Callable[[], Figures]] = {
            "prefill": peers["prefill"][1],
            "ours": partial(bench.infer, files.ours(quant), f"--cache-dtype={cache}", *sizes),
        }
        found = by_turns(bench.args.rounds, turns | {"limits": bench.limits, "decode": peers["decode"][1]})
        model = f"{files.source.name}, {quant}"
        for test, what in [("prefill", f"prefill of {work.prompt}"), ("decode", f"decoding after {work.filled}")]:
            print_ratio(f"{model}, {what}", peers[test][0], found["ours"][test], found[test][test], "tokens/s")
        read = found["ours"]["decode"] * files.bytes_a_token(quant, cache, work.filled + work.reply / 2)
        print_ratio("what that reads", "read bandwidth", read / 1e9, found["limits"]["bytes_per_second"] / 1e9, "GB/s")


def inference(bench: Bench) -> None:
    for model in bench.args.model:
        compare_one_stream(bench, bench.files(model), SHORT)


def long_context(bench: Bench) -> None:
    compare_one_stream(bench, bench.files(), LONG, bench.args.long_cache)


def billion(bench: Bench) -> None:
    model = bench.folder / "1B"
    if not model.exists():
        write_random_llama(model, like=bench.args.model[0])
    compare_one_stream(bench, bench.files(model), Workload(prompt=512, filled=0, reply=32))


def streams(bench: Bench) -> None:
    """llama.cpp's figure is the better of its two, with flash attention and without."""
    files = bench.files()
    for quant, kind in KINDS.items():
        flags = [files.ours(quant), f"--batch-size={STREAMS}", "--prompt-tokens=1", "--max-tokens=128"]
        turns = {
            flash: partial(bench.llama.streams, files.theirs(quant), flash, STREAMS, 128) for flash in ["on", "off"]
        }
        found = by_turns(bench.args.rounds, {"ours": partial(bench.infer, *flags), **turns})
        theirs = max(found[flash]["decode"] for flash in turns)
        print_ratio(f"{STREAMS} streams, {quant}", f"llama.cpp, {kind}", found["ours"]["decode"], theirs, "tokens/s")


def start(bench: Bench) -> None:
    def cost(call: Callable[..., Finished], *words: object) -> Figures:
        done = call(*words)
        return {"ms": 1000 * done.seconds, "MB": done.peak_bytes / 1e6}

    for quant, kind in KINDS.items():
        ours = partial(cost, bench.ours, "generate", bench.files().ours(quant), "-p", PROMPT, "--max-tokens=1", "-t", 0)
        found = by_turns(
            5 * bench.args.rounds,
            {"ours": ours, "theirs": partial(cost, bench.llama.first_token, bench.files().theirs(quant), PROMPT)},
        )
        for unit, work in [("ms", f"start to first token, {quant}"), ("MB", "its peak memory")]:
            print_ratio(work, f"llama.cpp, {kind}", found["ours"][unit], found["theirs"][unit], unit)


def quality(bench: Bench) -> None:
    """As llama-perplexity does, it scores the second half of each chunk. Bits per byte rises as nats a token do."""
    args, files = bench.args, bench.files()
    ids = run([args.program, "tokenize", "--model", files.source, "--json"], args.text.read_text()).document()["ids"]

    def nats_a_token(model: str) -> float:
        chunks = (",".join(map(str, ids[i * CHUNK : (i + 1) * CHUNK])) for i in range(args.chunks))
        scores = (bench.ours("score", model, f"--ids={chunk}").document()["logprobs"] for chunk in chunks)
        return -float(statistics.mean(logprob for score in scores for logprob in score[CHUNK // 2 :]))

    exact = nats_a_token(f"--model={files.source}")
    their_exact = bench.llama.nats_a_token(files.unquantized_gguf(), args.text, args.chunks, CHUNK)
    print_row("nats a token, f32", f"{exact:.4f}", "llama.cpp, BF16", f"{their_exact:.4f}", "")
    for quant, kind in KINDS.items():
        ours = nats_a_token(files.ours(quant))
        theirs = bench.llama.nats_a_token(files.theirs(quant), args.text, args.chunks, CHUNK)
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
    bf16_training: [],
    xla: [],
    depth_12: ["upstream"],
    inference: ["llama", "model"],
    long_context: ["llama", "model"],
    billion: ["llama", "model"],
    streams: ["llama", "model"],
    start: ["llama", "model"],
    quality: ["llama", "model", "text"],
    scaling: [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, help="a checkout of karpathy/nanochat")
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's programs, built for this processor")
    parser.add_argument("--ik", type=Path, help="the same for ik_llama.cpp")
    parser.add_argument("--model", type=Path, nargs="+", help="folders with SmolLM2-135M, and then larger Llamas")
    parser.add_argument("--long-cache", default="bf16", choices=["int8", "bf16"], help="ours, for the long context")
    parser.add_argument("--keep", type=Path, help="a folder for the converted models, to use them again")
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
        bench = Bench(args, args.keep or Path(folder))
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
