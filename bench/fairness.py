"""Times a short request's first token, alone and while `nanochat serve` reads a long prompt.

Flags that it doesn't know go to the server, such as --model. It fails if a wait is over five times the wait alone plus
one chunk of the long prompt. Every prompt is of random tokens, so none is cached.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHUNK = 256  # tokens, as CHUNK_TOKENS in src/engine/options.h


def random_prompt(size: int) -> list[int]:
    return random.choices(range(50, 256), k=size)


def first_token_seconds(url: str, prompt: list[int]) -> float:
    body = json.dumps({"prompt": prompt, "max_tokens": 1}).encode()
    request = urllib.request.Request(f"{url}/v1/completions", body, {"Content-Type": "application/json"})
    started = time.perf_counter()
    with urllib.request.urlopen(request) as response:
        response.read()
    return time.perf_counter() - started


def measure(url: str, short: int, long: int) -> bool:
    alone = statistics.median(first_token_seconds(url, random_prompt(short)) for _ in range(9))
    # The last chunk attends to most, and so takes longest.
    prompt = random_prompt(long)
    long_alone = first_token_seconds(url, prompt)
    chunk = statistics.median(first_token_seconds(url, prompt[:-CHUNK] + random_prompt(CHUNK)) for _ in range(3))
    print(f"alone: short {1000 * alone:.0f} ms, long {long_alone:.1f} s, its last chunk {1000 * chunk:.0f} ms")

    waits = []
    with ThreadPoolExecutor(1) as other_client:
        long_request = other_client.submit(first_token_seconds, url, random_prompt(long))
        while not long_request.done():
            time.sleep(random.uniform(0, chunk))
            waits.append(first_token_seconds(url, random_prompt(short)))
    limit = 5 * alone + chunk
    print(f"together: long {long_request.result():.1f} s, beside {len(waits)} short requests")
    print(f"their waits: median {1000 * statistics.median(waits):.0f} ms, longest {1000 * max(waits):.0f} ms")
    print(f"the limit: {1000 * limit:.0f} ms")
    return max(waits) <= limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", default=str(HERE.parent / "build/nanochat"))
    parser.add_argument("--short", type=int, default=40, help="tokens in a short prompt")
    parser.add_argument("--long", type=int, default=8000, help="tokens in the long one")
    args, flags = parser.parse_known_args()
    random.seed(0)

    with subprocess.Popen([args.program, "serve", "--port=0", "--json", *flags], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            is_fair = measure(json.loads(server.stdout.readline())["url"], args.short, args.long)
        finally:
            server.terminate()
    sys.exit(not is_fair)


if __name__ == "__main__":
    main()
