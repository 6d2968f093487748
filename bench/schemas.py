"""What a JSON schema costs `nanochat serve`: in decoding speed, and in the wait for the first token.

Flags that it doesn't know go to the server, such as --model and --quant. Each schema's reply is timed by turns with a
free reply of as many tokens to the same prompt. A server's very first schema is timed apart.
"""

import argparse
import http.client
import json
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

from measuring import Figures, by_turns, print_row

Schema = dict[str, Any]
QUESTION = "Describe the astronomer Caroline Herschel and her discoveries at length, in JSON."
TEXT = {"type": "string"}


def record(**properties: Any) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def several(item: Schema) -> Schema:
    """Enough items that a reply runs to the length being timed."""
    return record(items={"type": "array", "items": item, "minItems": 100})


SCHEMAS = {
    "records": several(
        record(
            name=TEXT,
            year={"type": "integer", "minimum": 1700, "maximum": 1900},
            kind={"enum": ["comet", "nebula", "galaxy"]},
            certainty={"type": "number", "minimum": 0, "maximum": 1},
            note={"anyOf": [TEXT, {"type": "null"}]},
        )
    ),
    "any objects": several({"type": "object"}),
    "bounded strings": several(TEXT | {"minLength": 40, "maxLength": 200}),
    "patterns and formats": several(
        record(
            title=TEXT | {"pattern": "^[A-Za-z ]{10,80}$"},
            date=TEXT | {"format": "date"},
            contact=TEXT | {"format": "email", "maxLength": 60},
        )
    ),
}


def ask(port: int, schema: Schema | None, tokens: int) -> Figures:
    body: dict[str, Any] = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": tokens, "seed": 1}
    body |= {"temperature": 1, "stream": True, "stream_options": {"include_usage": True}}
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    with connection.getresponse() as response:
        events = [(time.perf_counter(), json.loads(line[6:])) for line in response if line.startswith(b"data: {")]
    connection.close()
    *pieces, (_, last) = events
    times = [at for at, event in pieces if event["choices"][0]["delta"].get("content")]
    speed = (last["usage"]["completion_tokens"] - 1) / max(times[-1] - times[0], 1e-9)
    return {"first": 1000 * (times[0] - started), "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", default=str(Path(__file__).resolve().parent.parent / "build/nanochat"))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tokens", type=int, default=200, help="in a reply")
    args, flags = parser.parse_known_args()

    with subprocess.Popen([args.program, "serve", "--port=0", "--json", *flags], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            port = int(json.loads(server.stdout.readline())["url"].rsplit(":", 1)[1])
            ask(port, None, args.tokens)  # which puts the prompt in the cache, for every request alike
            very_first = ask(port, SCHEMAS["patterns and formats"], args.tokens)["first"]
            contenders = {"none": None} | SCHEMAS
            results = by_turns(args.rounds, {k: partial(ask, port, v, args.tokens) for k, v in contenders.items()})
        finally:
            server.terminate()

    print_row("schema", "tokens/s", "cost", "first token")
    print_row(*["---"] * 4)
    for name, figures in results.items():
        cost = 1 - figures["speed"] / results["none"]["speed"]
        print_row(name, f"{figures['speed']:.0f}", f"{cost:.1%}", f"{figures['first']:.1f} ms")
    print(f"The first token under the server's first schema took {very_first:.1f} ms.")


if __name__ == "__main__":
    main()
