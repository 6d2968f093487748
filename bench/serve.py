"""Loads `nanochat serve` with one client, then with a crowd in which some hang up and some send rubbish.

Flags that it doesn't know go to the server, such as --model. Every reply is greedy, and is compared with the same
request's reply alone.
"""

import argparse
import http.client
import json
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOPICS = "rain bread Rome tides chess owls glass sleep".split()
QUESTIONS = [f"{verb} {topic}." for verb in ["Explain", "Write a story about"] for topic in TOPICS]
FIELDS = {"topic": {"type": "string", "maxLength": 20}, "stars": {"type": "integer", "minimum": 1, "maximum": 5}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
TOOL = {"type": "function", "function": {"name": "rate", "description": "Rates a topic", "parameters": SCHEMA}}
KINDS: dict[str, dict[str, object]] = {
    "text": {},
    "schema": {"response_format": {"type": "json_schema", "json_schema": {"name": "rating", "schema": SCHEMA}}},
    "tool": {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False},
}
Request = tuple[str, str]  # a question, and one of KINDS


def fits_schema(text: str) -> bool:
    try:
        rating = json.loads(text)
    except ValueError:
        return False
    return list(rating) == list(FIELDS) and len(rating["topic"]) <= 20 and rating["stars"] in range(1, 6)


def ask(port: int, request: Request, tokens: int, hangs_up: bool = False) -> tuple[str, int]:
    """Returns the streamed text, or the call's arguments, and its length in tokens."""
    question, kind = request
    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": tokens} | KINDS[kind]
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(
        "POST", "/v1/chat/completions", json.dumps(body | {"stream": True, "stream_options": {"include_usage": True}})
    )
    with connection.getresponse() as response:
        lines = response.readline() if hangs_up else response.read()
    connection.close()
    if hangs_up:
        return "", 0
    *events, last = [json.loads(line[6:]) for line in lines.split(b"\n") if line.startswith(b"data: {")]
    deltas = [event["choices"][0]["delta"] for event in events]
    text = "".join(delta["content"] for delta in deltas)
    text += "".join(call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", []))
    if kind != "text" and events[-1]["choices"][0]["finish_reason"] != "length" and not fits_schema(text):
        raise ValueError(f"this reply doesn't fit the schema: {text}")
    return text, last["usage"]["completion_tokens"]


def send_rubbish(port: int, draw: random.Random) -> None:
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(draw.choice([b"", head % 300, head % 9000, head % 10**12]) + draw.randbytes(300))


def client(port: int, seed: int, until: float, tokens: int, expected: dict[Request, str]) -> Counter[str]:
    draw, counts = random.Random(seed), Counter[str]()
    while time.monotonic() < until:
        request, mood = draw.choice(list(expected)), draw.random()
        if mood < 0.1:
            send_rubbish(port, draw)
            counts["rubbish"] += 1
        elif mood < 0.2:
            ask(port, request, tokens, hangs_up=True)
            counts["hang-ups"] += 1
        else:
            text, count = ask(port, request, tokens)
            counts.update({"replies": 1, "tokens": count, "wrong replies": text != expected[request]})
    return counts


def footprint(pid: int) -> str:
    time.sleep(1)  # for the connections' threads to end
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return f"{int(status['VmRSS'].split()[0]) / 1000:.0f} MB, {int(status['Threads'])} threads, {files} open files"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", default=str(HERE.parent / "build/nanochat"))
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--tokens", type=int, default=48, help="most in a reply")
    parser.add_argument(
        "--mixed", action="store_true", help="a third of the requests have a schema, and a third a tool"
    )
    args, flags = parser.parse_known_args()

    with subprocess.Popen([args.program, "serve", "--port=0", "--json", *flags], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            port = int(json.loads(server.stdout.readline())["url"].rsplit(":", 1)[1])
            started = time.monotonic()
            requests = [(question, kind) for question in QUESTIONS for kind in (KINDS if args.mixed else ["text"])]
            alone = {request: ask(port, request, args.tokens) for request in requests}
            single = sum(count for _, count in alone.values()) / (time.monotonic() - started)
            print(f"1 client: {single:.0f} tokens/s; the server then has {footprint(server.pid)}")
            expected = {request: text for request, (text, _) in alone.items()}
            started = time.monotonic()
            with ThreadPoolExecutor(args.clients) as crowd:
                jobs = [
                    crowd.submit(client, port, i, started + args.seconds, args.tokens, expected)
                    for i in range(args.clients)
                ]
            seconds = time.monotonic() - started
            counts = sum((job.result() for job in jobs), Counter[str]())
            speed = counts["tokens"] / seconds
            print(f"{args.clients} clients: {speed:.0f} tokens/s, {speed / single:.1f}x; then {footprint(server.pid)}")
            print(", ".join(f"{counts[name]} {name}" for name in ["replies", "wrong replies", "hang-ups", "rubbish"]))
        finally:
            server.terminate()
    sys.exit(server.returncode or counts["wrong replies"] > 0)


if __name__ == "__main__":
    main()
