"""Times training steps of upstream nanochat under torch.compile, and prints one JSON document."""

import argparse
import json
import statistics
import sys
import time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", help="a checkout of karpathy/nanochat")
    for name in ["depth", "head-dim", "max-seq-len", "vocab-size", "total-batch-size", "device-batch-size"]:
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--window-pattern", required=True)
    parser.add_argument("--num-iterations", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()

    sys.path.insert(0, args.upstream)
    import torch
    from nanochat.gpt import GPT, GPTConfig

    torch.set_num_threads(args.threads)
    heads = -(-args.depth * 64 // args.head_dim)
    config = GPTConfig(
        sequence_len=args.max_seq_len,
        vocab_size=args.vocab_size,
        n_layer=args.depth,
        n_head=heads,
        n_kv_head=heads,
        n_embd=heads * args.head_dim,
        window_pattern=args.window_pattern,
    )
    model = GPT(config)
    model.init_weights()
    optimizer = model.setup_optimizer()
    compiled = torch.compile(model, dynamic=False)
    micro_batches = args.total_batch_size // (args.device_batch_size * args.max_seq_len)

    speeds = []
    for _ in range(args.num_iterations + 1):
        inputs, targets = torch.randint(args.vocab_size, (2, micro_batches, args.device_batch_size, args.max_seq_len))
        started = time.perf_counter()
        for i in range(micro_batches):
            (compiled(inputs[i], targets[i]) / micro_batches).backward()
        optimizer.step()
        model.zero_grad(set_to_none=True)
        speeds.append(args.total_batch_size / (time.perf_counter() - started))
    print(json.dumps({"tokens_per_second": statistics.median(speeds[1:])}))  # the first step compiles


if __name__ == "__main__":
    main()
