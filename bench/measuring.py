"""Runs programs by turns, so that a machine whose speed drifts treats them alike, and prints the medians."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[object]
Figures = dict[str, float]


@dataclass
class Finished:
    output: str
    messages: str
    seconds: float
    peak_bytes: float

    def document(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run(command: Command, text: str = "") -> Finished:
    # A child of ours would inherit this process's peak memory, so GNU time starts it and reports.
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(words, input=text, capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{' '.join(words[3:])[:300]} failed:\n{done.stderr[-2000:]}")
        return Finished(done.stdout, done.stderr, seconds, 1024 * float(peak.read()))


def by_turns(rounds: int, contenders: dict[str, Callable[[], Figures]]) -> dict[str, Figures]:
    results: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
            print(name, results[name][-1], file=sys.stderr, flush=True)
    return {name: {key: statistics.median(r[key] for r in runs) for key in runs[0]} for name, runs in results.items()}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_ratio(work: str, peer: str, ours: float, theirs: float, unit: str) -> None:
    digits = 0 if min(ours, theirs) >= 100 else 1 if min(ours, theirs) >= 10 else 2
    print_row(work, f"{ours:.{digits}f} {unit}", peer, f"{theirs:.{digits}f}", f"{ours / theirs:.2f}x")


def compile_roofline(folder: Path) -> Path:
    source, program = Path(__file__).with_name("roofline.c"), folder / "roofline"
    run(["cc", "-O2", "-march=native", "-ffp-contract=fast", "-D_GNU_SOURCE", "-pthread", source, "-o", program])
    return program
