"""Drives llama.cpp, or its fork ik_llama.cpp, built for the instruction set that is being compared."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from measuring import Figures, Finished, run

EIGHT_BIT_CACHE = ["-ctk", "q8_0", "-ctv", "q8_0"]


@dataclass(frozen=True)
class Workload:
    """A prompt to prefill, and then some tokens to decode with `filled` others in the cache before them."""

    prompt: int
    filled: int
    reply: int


@dataclass
class Llama:
    programs: Path
    threads: int

    def call(self, program: str, model: Path, *flags: object) -> Finished:
        return run([self.programs / program, "-m", model, "-t", self.threads, *flags])

    def quantize(self, exact: Path, kind: str, result: Path) -> None:
        run([self.programs / "llama-quantize", exact, result, kind])

    def settings(self, work: Workload) -> dict[str, list[str]]:
        """Those that may be its fastest, by name."""
        if work.filled:
            return {"llama.cpp": ["-fa", "on"], "llama.cpp, 8-bit cache": ["-fa", "on", *EIGHT_BIT_CACHE]}
        return {"llama.cpp": ["-fa", "on"], "llama.cpp, no flash attention": ["-fa", "off"]}

    def test_flags(self, test: str, work: Workload) -> list[object]:
        return ["-p", work.prompt, "-n", 0] if test == "prefill" else ["-p", 0, "-n", work.reply, "-d", work.filled]

    def speed(self, model: Path, setting: str, test: str, work: Workload) -> Figures:
        flags = [*self.settings(work)[setting], *self.test_flags(test, work), "-r", 1, "-o", "json"]
        return {test: float(re.findall(r'"avg_ts": ([\d.]+)', self.call("llama-bench", model, *flags).output)[0])}

    def streams(self, model: Path, flash: str, count: int, tokens: int) -> Figures:
        sizes = ["-c", count * 256, "-npp", 1, "-ntg", tokens, "-npl", count]
        done = self.call("llama-batched-bench", model, "-fa", flash, *sizes, "--output-format", "jsonl")
        return {"decode": json.loads(re.findall(r"\{.*speed_tg.*\}", done.output + done.messages)[-1])["speed_tg"]}

    def first_token(self, model: Path, prompt: str) -> Finished:
        """With a small context, and without the warm-up and the trial loads that it makes by default."""
        quick = ["-c", 256, "--no-warmup", "-fit", "off", "-no-cnv"]
        return self.call("llama-completion", model, "-p", prompt, "-n", 1, "--temp", 0, *quick)

    def nats_a_token(self, model: Path, text: Path, chunks: int, length: int) -> float:
        done = self.call("llama-perplexity", model, "-f", text, "-c", length, "-b", length, "--chunks", chunks)
        return math.log(float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.output + done.messages)[-1]))


class IkLlama(Llama):
    """Only its llama-bench is used. It is fastest when it repacks the weights as it loads them."""

    def settings(self, work: Workload) -> dict[str, list[str]]:
        usual = ["-rtr", "1", "-fa", "1"]
        if work.filled:
            return {"ik_llama.cpp": usual, "ik_llama.cpp, 8-bit cache": [*usual, *EIGHT_BIT_CACHE]}
        return {"ik_llama.cpp": usual, "ik_llama.cpp, no flash attention": ["-rtr", "1", "-fa", "0"]}

    def test_flags(self, test: str, work: Workload) -> list[object]:
        if test == "prefill":
            return ["-p", work.prompt, "-n", 0]
        return ["-p", 0, "-n", 0, "-gp", f"{work.filled},{work.reply}"] if work.filled else ["-p", 0, "-n", work.reply]
