"""What quantized weights and each type of KV cache cost in loss on long passages, against f32.

`score` uses no cache, so the passages go through `serve`, which prefills them as it would any prompt.
"""

import argparse
import http.client
import json
import statistics
import subprocess
from pathlib import Path

from measuring import print_row, run

SETTINGS = ["--quant=int8 --cache-dtype=f32", "--quant=int8", "--quant=int8 --cache-dtype=int8"]


def logprobs(port: int, ids: list[int]) -> list[float]:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    request = {"prompt": ids, "max_tokens": 1, "echo": True, "logprobs": 0}
    connection.request("POST", "/v1/completions", json.dumps(request))
    reply = json.load(connection.getresponse())
    return list(reply["choices"][0]["logprobs"]["token_logprobs"][: len(ids)])


def nats_a_token(args: argparse.Namespace, passages: list[list[int]], setting: str) -> float:
    """As llama-perplexity does, it scores the second half of each passage."""
    command = [args.program, "serve", "--model", args.model, "--device=cpu", "--port=0", "--json", *setting.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        try:
            port = int(json.loads(server.stdout.readline())["url"].rsplit(":", 1)[1])
            return -statistics.mean(value for ids in passages for value in logprobs(port, ids)[len(ids) // 2 :])
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=4096, help="in a passage")
    parser.add_argument("--passages", type=int, default=4)
    parser.add_argument("--program", default=Path(__file__).resolve().parent.parent / "build/nanochat")
    args = parser.parse_args()

    ids = run([args.program, "tokenize", "--model", args.model, "--json"], args.text.read_text()).document()["ids"]
    passages = [ids[i * args.tokens : (i + 1) * args.tokens] for i in range(args.passages)]
    exact = nats_a_token(args, passages, "")
    print_row("f32", f"{exact:.4f} nats a token")
    for setting in SETTINGS:
        print_row(f"`{setting}`", f"{100 * (nats_a_token(args, passages, setting) / exact - 1):+.2f}%")


if __name__ == "__main__":
    main()
