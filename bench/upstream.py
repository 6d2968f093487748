"""Times upstream nanochat on random weights, by default on a GPU if there is one, and prints one JSON document.

`train` runs under torch.compile, and `infer` runs upstream's own engine, as its scripts do.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any

import torch


def now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def random_model(args: argparse.Namespace) -> Any:
    from nanochat.gpt import GPT, GPTConfig

    heads = -(-args.depth * args.aspect_ratio // args.head_dim)
    config = GPTConfig(
        sequence_len=args.max_seq_len,
        vocab_size=args.vocab_size,
        n_layer=args.depth,
        n_head=heads,
        n_kv_head=heads,
        n_embd=heads * args.head_dim,
        window_pattern=args.window_pattern,
    )
    with torch.device("meta"):
        model = GPT(config)
    model.to_empty(device=args.device)
    model.init_weights()
    return model


def train(model: Any, args: argparse.Namespace) -> dict[str, float]:
    optimizer = model.setup_optimizer()
    compiled = torch.compile(model, dynamic=False)
    micro_batches = args.total_batch_size // (args.device_batch_size * args.max_seq_len)
    shape = (2, micro_batches, args.device_batch_size, args.max_seq_len)
    speeds = []
    for _ in range(args.num_iterations + 1):
        inputs, targets = torch.randint(args.vocab_size, shape, device=args.device)
        started = now(args.device)
        for i in range(micro_batches):
            (compiled(inputs[i], targets[i]) / micro_batches).backward()
        optimizer.step()
        model.zero_grad(set_to_none=True)
        speeds.append(args.total_batch_size / (now(args.device) - started))
    return {"tokens_per_second": statistics.median(speeds[1:])}  # the first step compiles


def infer(model: Any, args: argparse.Namespace) -> dict[str, float]:
    if not importlib.util.find_spec("rustbpe"):  # the engine imports it, and only training a tokenizer uses it
        sys.modules["rustbpe"] = ModuleType("rustbpe")
    from nanochat.engine import Engine

    never_stops = SimpleNamespace(encode_special=lambda _: -1, get_bos_token_id=lambda: -1)
    engine = Engine(model.eval(), never_stops)
    for _ in range(2):  # the second round counts
        started = now(args.device)
        steps = list(engine.generate([1], num_samples=args.batch_size, max_tokens=args.max_tokens, temperature=0))
        speed = len(steps) * args.batch_size / (now(args.device) - started)
    return {"decode_tokens_per_second": speed}


def attention_in_use() -> str:
    """Upstream falls back in silence where it can't fetch its kernel, and is then slower."""
    from nanochat import flash_attention

    return "FlashAttention 3" if flash_attention.USE_FA3 else "PyTorch's own attention"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", help="a checkout of karpathy/nanochat")
    parser.add_argument("subject", choices=["train", "infer"])
    parser.add_argument("--window-pattern", default="SSSL")
    parser.add_argument("--device", choices=["cpu", "cuda"])
    parser.add_argument("--aspect-ratio", type=int, default=64)
    sizes = {"depth": 12, "head-dim": 128, "max-seq-len": 2048, "vocab-size": 32768, "total-batch-size": 524288}
    sizes |= {"device-batch-size": 32, "num-iterations": 3, "batch-size": 1, "max-tokens": 128, "threads": 0}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()

    if args.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # upstream chooses its precision and kernels by the cards that it sees
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no GPU that it can use")
    args.device = "cuda" if torch.cuda.is_available() else "cpu"

    sys.path.insert(0, args.upstream)
    if args.threads:
        torch.set_num_threads(args.threads)
    if args.device == "cuda":
        torch.set_float32_matmul_precision("high")  # as upstream's scripts do
    speed = (train if args.subject == "train" else infer)(random_model(args), args)
    print(json.dumps({**speed, "torch": torch.__version__, "attention": attention_in_use()}))


if __name__ == "__main__":
    main()
