"""Drives a llama.cpp tree that has been built for this processor, with its programs in build/bin."""

import json
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from measuring import Figures, Finished, run


@dataclass
class Llama:
    tree: Path
    folder: Path  # for its models
    threads: int

    def call(self, program: str, kind: str, *flags: object) -> Finished:
        return run([self.tree / "build/bin" / program, "-m", self.folder / f"{kind}.gguf", "-t", self.threads, *flags])

    def convert(self, model: Path, kinds: list[str]) -> None:
        exact = self.folder / "F32.gguf"
        run([sys.executable, self.tree / "convert_hf_to_gguf.py", model, "--outtype", "f32", "--outfile", exact])
        for kind in kinds:
            run([self.tree / "build/bin/llama-quantize", exact, self.folder / f"{kind}.gguf", kind])

    def one_stream(self, kind: str, flash: str) -> Figures:
        tests = json.loads(self.call("llama-bench", kind, "-fa", flash, "-r", 1, "-o", "json").output)
        return {"decode" if test["n_gen"] else "prefill": test["avg_ts"] for test in tests}

    def streams(self, kind: str, flash: str, count: int, tokens: int) -> Figures:
        sizes = ["-c", count * 256, "-npp", 1, "-ntg", tokens, "-npl", count]
        done = self.call("llama-batched-bench", kind, "-fa", flash, *sizes, "--output-format", "jsonl")
        return {"decode": json.loads(re.findall(r"\{.*speed_tg.*\}", done.output + done.messages)[-1])["speed_tg"]}

    def first_token(self, kind: str, prompt: str) -> Finished:
        """With a small context, and without the warm-up and the trial loads that it makes by default."""
        quick = ["-c", 256, "--no-warmup", "-fit", "off", "-no-cnv"]
        return self.call("llama-completion", kind, "-p", prompt, "-n", 1, "--temp", 0, *quick)

    def nats_a_token(self, kind: str, text: Path, chunks: int, length: int) -> float:
        done = self.call("llama-perplexity", kind, "-f", text, "-c", length, "-b", length, "--chunks", chunks)
        return math.log(float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.output + done.messages)[-1]))
