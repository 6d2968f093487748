"""Times decoding with drafts and without, by turns, on copying, on editing and on free text.

Flags that it doesn't know go to `nanochat generate`, such as --model and --quant. The prompts are in ChatML, as
SmolLM2 and Qwen take them. It fails if drafts change a token.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from measuring import Figures, by_turns, print_row, run

HERE = Path(__file__).resolve().parent
PASSAGE = (
    "The ferry left the north pier at seven, half an hour late, because a lorry full of onions had stalled on the "
    "ramp. Marta found a seat by the window and opened the ledger that her uncle had kept for thirty years. Most pages "
    "listed rope, tar and lamp oil, with prices in a small, upright hand. Near the end the entries changed. He had "
    "begun to note the weather, then the birds, and at last the names of people who waved to him from other boats. By "
    "the time the island came into view, Marta had decided not to sell the shop after all."
)
EDITED_START = PASSAGE[: PASSAGE.index("Marta")] + "Ines"
CODE = """def summarize(orders):
    totals = {}
    for order in orders:
        if order["status"] != "paid":
            continue
        customer = order["customer"]
        amount = order["quantity"] * order["unit_price"]
        totals[customer] = totals.get(customer, 0) + amount
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for customer, amount in ranked[:10]:
        print(f"{customer}: {amount:.2f}")
    return totals
"""
# Each has a question, the start of the reply, and a temperature. The start keeps a small model to its task.
TASKS = {
    "copy a passage": (f"Repeat this passage word for word.\n\n{PASSAGE}", "The ferry", 0),
    "edit a passage": (f"Repeat this passage, but change Marta to Ines.\n\n{PASSAGE}", EDITED_START, 0),
    "edit code": (f"Rename `totals` to `sums` in this function.\n\n```python\n{CODE}```", "```python\ndef", 0),
    "free text, greedy": ("Explain at length why the sea has tides.", "The", 0),
    "free text, sampled": ("Write a long story about an owl who is afraid of the dark.", "Once", 0.8),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", default=str(HERE.parent / "build/nanochat"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128, help="most in a reply")
    parser.add_argument("--lossless", action="store_true", help="time the early exit's drafts, not the prompt's")
    parser.add_argument("--only", default="", help="the tasks whose names hold this")
    args, flags = parser.parse_known_args()
    drafting = ["--speculate=off", "--lossless"] if args.lossless else ["--speculate=auto"]

    def generate(task: str, options: list[str], replies: set[tuple[int, ...]]) -> Figures:
        question, start, temperature = TASKS[task]
        prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{start}"
        settings = ["--prompt", prompt, "--temperature", temperature, "--max-tokens", args.tokens]
        result = run([args.program, "generate", "--json", *settings, *options, *flags]).document()
        replies.add(tuple(result["samples"][0]["ids"]))
        return {key: result["stats"][key] for key in ("tokens_per_second", "drafted", "accepted")}

    print_row("task", "tokens", "plain, tokens/s", "with drafts", "ratio", "drafts accepted")
    print_row(*["---"] * 6)
    for task in [name for name in TASKS if args.only in name]:
        replies: set[tuple[int, ...]] = set()
        contenders = {"plain": ["--speculate=off"], "drafts": drafting}
        medians = by_turns(
            args.rounds, {name: partial(generate, task, how, replies) for name, how in contenders.items()}
        )
        if len(replies) > 1:
            sys.exit(f"{task}: the replies differ")
        plain, drafts = medians["plain"]["tokens_per_second"], medians["drafts"]["tokens_per_second"]
        accepted = f"{medians['drafts']['accepted']:.0f} of {medians['drafts']['drafted']:.0f}"
        print_row(task, len(replies.pop()), f"{plain:.1f}", f"{drafts:.1f}", f"{drafts / plain:.2f}x", accepted)


if __name__ == "__main__":
    main()
