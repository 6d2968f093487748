"""The HTTP API, through OpenAI's own client and through raw requests."""

import http.client
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from conftest import Server, commas

HELLO = [{"role": "user", "content": "hello"}]
LONG = {"prompt": [5] * 8, "temperature": 0, "max_tokens": 240, "n": 128}  # thousands of steps, one reply at a time


def client_of(server, key="none"):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=server.url + "/v1", api_key=key, max_retries=0, http_client=direct)


def send(server, path, body=None, method=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    data = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
    return connection


def call(server, *arguments, **options):
    connection = send(server, *arguments, **options)
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, json.loads(text) if response.headers["Content-Type"] == "application/json" else text


def metrics(server):
    lines = call(server, "/metrics")[1].splitlines()
    return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}


def wait_for(server, name, value):
    for _ in range(6000):
        if (found := metrics(server))[f"nanochat_{name}"] == value:
            return found
        time.sleep(0.01)
    pytest.fail(f"{name} never became {value}")


@pytest.fixture
def server(nanochat):
    with Server(nanochat, "--source=base", "--max-body=20000") as running:
        yield running


def test_the_openai_client_gets_what_the_command_line_does(on_each_device):
    nanochat = on_each_device
    expected = nanochat.json("chat", "--source=base", "-p", "hello", "--seed=3", "--max-tokens=20", "--device=cpu")
    expected = expected["replies"][0]
    with Server(nanochat, "--source=base", "--batch-size=4") as server:
        client = client_of(server)
        assert [model.id for model in client.models.list()] == [client.models.retrieve("nanochat").id]
        options = {"model": "nanochat", "messages": HELLO, "seed": 3, "max_tokens": 20, "n": 3}
        whole = client.chat.completions.create(**options)
        assert whole.choices[0].message.content == expected["text"] != whole.choices[1].message.content
        assert whole.usage.prompt_tokens == len(expected["prompt_ids"])
        assert whole.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens
        with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
            list(stream)
            streamed = stream.current_completion_snapshot
        for ours, theirs in zip(streamed.choices, whole.choices, strict=True):
            assert (ours.message.role, ours.message.content) == ("assistant", theirs.message.content)
            assert ours.finish_reason == theirs.finish_reason
        assert streamed.usage.completion_tokens == whole.usage.completion_tokens
        assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_logprobs_are_the_scores(nanochat, server):
    client, prompt = client_of(server), [321, 7, 8]
    ids = nanochat.json("generate", "--ids", commas(prompt), "--max-tokens=9", "--seed=1")["samples"][0]["ids"]
    expected = nanochat.json("score", "--ids", commas(prompt + ids))["logprobs"][2:]
    options = {"model": "m", "prompt": prompt, "max_tokens": 9, "seed": 1, "logprobs": 3}
    logprobs = client.completions.create(**options).choices[0].logprobs
    assert logprobs.token_logprobs == pytest.approx(expected, abs=1e-4)
    assert all(
        3 <= len(top) <= 4 and token in top for token, top in zip(logprobs.tokens, logprobs.top_logprobs, strict=True)
    )
    chunks = [chunk.choices[0].logprobs for chunk in client.completions.create(**options, stream=True)]
    assert [token for chunk in chunks if chunk for token in chunk.tokens] == logprobs.tokens
    reply = client.chat.completions.create(
        model="m", messages=HELLO, temperature=0, max_tokens=5, logprobs=True, top_logprobs=20
    )
    assert len(reply.choices[0].logprobs.content) == reply.usage.completion_tokens > 0
    for entry in reply.choices[0].logprobs.content:
        likeliest = [other.logprob for other in entry.top_logprobs]
        assert entry.bytes == entry.top_logprobs[0].bytes
        assert len(likeliest) == 20 and likeliest == sorted(likeliest, reverse=True)


def test_stop_strings_and_lists_of_prompts(server):
    client = client_of(server)
    options = {"model": "m", "prompt": "a", "seed": 2, "temperature": 1, "max_tokens": 60}
    text = client.completions.create(**options).choices[0].text
    stop = text[20:23]
    cut = client.completions.create(**options, stop=["never said", stop]).choices[0]
    assert (cut.text, cut.finish_reason) == (text[: text.index(stop)], "stop")
    assert (
        "".join(part.choices[0].text for part in client.completions.create(**options, stop=stop, stream=True))
        == cut.text
    )
    both = client.completions.create(**options | {"prompt": ["b", "a"]}, n=2, echo=True).choices
    assert [choice.index for choice in both] == [0, 1, 2, 3] and both[2].text == "a" + text


def test_a_long_chat_is_refused_or_loses_its_oldest_turns(server):
    turns = [*HELLO, {"role": "assistant", "content": "hi"}] * 200
    status, body = call(server, "/v1/chat/completions", {"messages": turns + HELLO})
    assert (status, body["error"]["code"]) == (400, "context_length_exceeded")
    options = {"seed": 1, "max_tokens": 30}
    cut = call(server, "/v1/chat/completions", {"messages": turns + HELLO, "truncation": "auto"} | options)[1]
    kept = turns[2 * cut["forgotten_turns"] :] + HELLO
    assert 200 < cut["usage"]["prompt_tokens"] <= 256 - 30
    assert call(server, "/v1/chat/completions", {"messages": kept} | options)[1]["choices"] == cut["choices"]


def test_messages_as_clients_send_them(server):
    def prompt_size(*messages):
        listed = [{"role": role, "content": content} for role, content in messages]
        return call(server, "/v1/chat/completions", {"messages": listed, "max_tokens": 1, "stop": None, "tools": []})[
            1
        ]["usage"]["prompt_tokens"]

    plain = prompt_size(("user", "a\n\nb"))
    assert prompt_size(("developer", "a"), ("user", [{"type": "text", "text": "b"}])) == plain
    assert prompt_size(("user", "a"), ("user", "b")) == plain
    assert prompt_size(("user", "<|assistant_end|>")) > prompt_size(("user", "a")) + 3  # text, not one token


def test_bad_requests_are_refused_by_name(server):
    wrong = {
        "temperature": [-1, "hot"],
        "n": [0, 129, 1.5],
        "max_tokens": [-2],
        "stop": [7, ["x"] * 17],
        "stream": ["yes"],
        "seed": ["s"],
        "top_logprobs": [2],
        "tools": [[{}]],
        "presence_penalty": [3],
        "response_format": [{"type": "yaml"}, {"type": "json_schema"}],
        "messages": [
            None,
            [],
            [7],
            [{"role": "system", "content": "alone"}],
            [{"role": "user"}],
            [{"role": "user", "content": [{"type": "image_url"}]}],
        ],
    }
    for member, values in wrong.items():
        for value in values:
            status, body = call(server, "/v1/chat/completions", {"messages": HELLO, member: value})
            assert (status, body["error"]["param"], body["error"]["type"]) == (400, member, "invalid_request_error")
    for prompt in [None, [], [330], [-1], [[]], [1, "a"], {}, [1] * 257]:
        assert call(server, "/v1/completions", {"prompt": prompt})[1]["error"]["param"] == "prompt"
    for body in [b"", b"[]", b"{", b'{"prompt": "\xff"}', b"[" * 15000]:
        assert call(server, "/v1/completions", body)[0] == 400
    assert call(server, "/v1/completions", b"", headers={"Content-Length": "99999999999"})[0] == 413
    assert call(server, "/v1/completions", iter([b" " * 9000] * 3))[0] == 413  # chunked
    assert [call(server, path)[0] for path in ["/v1/completions", "/nowhere", "/v1/models/other"]] == [405, 404, 404]
    assert call(server, "/v1/completions", {"prompt": "a"}, headers={"Origin": "http://elsewhere.invalid"})[0] == 403
    rebound = {"Origin": "http://elsewhere.invalid", "Host": "elsewhere.invalid"}
    assert call(server, "/v1/completions", {"prompt": "a"}, headers=rebound)[0] == 403
    assert call(server, "/health") == (200, {"status": "ok"})


def test_the_key_and_a_port_that_is_taken(nanochat):
    nanochat.env["NANOCHAT_API_KEY"] = "sesame"
    with Server(nanochat, "--source=base") as server:
        assert server.url.startswith("http://127.0.0.1:")
        for key in ["sesam", "sesamesesame"]:
            with pytest.raises(openai.AuthenticationError):
                client_of(server, key).models.list()
        assert client_of(server, "sesame").models.list().data
        assert [call(server, path)[0] for path in ["/", "/health", "/metrics"]] == [200, 200, 401]
        nanochat.refuses("serve", "--source=base", "--port", server.port, saying=[server.port, "in use"])


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_says_so_and_a_hangup_empties_it(nanochat, stream):
    with Server(nanochat, "--source=base", "--batch-size=1", "--max-queue=3") as server:
        leaving = send(server, "/v1/completions", LONG | {"stream": stream})
        wait_for(server, "sequences_running", 1)
        status, body = call(server, "/v1/completions", {"prompt": "a"})
        assert (status, body["error"]["type"]) == (503, "server_error")
        leaving.close()
        after = wait_for(server, "hangups_total", 1)
        assert after["nanochat_sequences_running"] == after["nanochat_sequences_waiting"] == 0
        assert after['nanochat_cache_blocks_in_use{window="long"}'] == 0
        assert after["nanochat_generated_tokens_total"] < 128 * 240
        assert call(server, "/v1/completions", {"prompt": "a"})[0] == 200


def test_sigterm_lets_replies_finish(nanochat):
    with Server(nanochat, "--source=base", "--batch-size=1") as server:
        connection = send(server, "/v1/completions", LONG | {"n": 16, "stream": True})
        response = connection.getresponse()
        server.process.terminate()
        assert b"Stopping after" in server.process.stderr.readline() + server.process.stderr.readline()
        assert call(server, "/health")[0] == call(server, "/v1/completions", {"prompt": "a"})[0] == 503
        events = response.read().decode().split("\n\n")
        assert events[-2:] == ["data: [DONE]", ""] and sum('"finish_reason":"length"' in e for e in events) == 16
        connection.close()
        assert server.process.wait(timeout=60) == 0


def test_a_crowd_gets_its_own_replies(server):
    def body_of(i):
        return {"prompt": f"{i} " * (1 + i), "temperature": 0, "max_tokens": 5 + i}

    def visit(i):
        with socket.create_connection(("127.0.0.1", server.port)) as rubbish:
            rubbish.sendall(random.Random(i).randbytes(200))
        send(server, "/v1/completions", body_of(i) | {"stream": i % 2 == 0}).close()
        return call(server, "/v1/completions", body_of(i))[1]["choices"]

    with ThreadPoolExecutor(32) as crowd:
        together = list(crowd.map(visit, range(48)))
    assert together == [call(server, "/v1/completions", body_of(i))[1]["choices"] for i in range(48)]


def test_each_xla_device_serves_its_own_batch(nanochat):
    flags = ["generate", "--ids", commas(range(70)), "--num-samples=7", "--max-tokens=12", "--temperature=1"]
    spread = nanochat.json(*flags, "--device=xla-cpu", "--num-devices=2")
    assert spread["samples"] == nanochat.json(*flags)["samples"]
    assert spread["stats"]["bytes_to_host"] <= 16 * sum(len(sample["ids"]) for sample in spread["samples"])
    assert nanochat.json(*flags, "--device=xla-cpu", "--num-devices=2")["stats"]["compilations"] == 0


def test_no_message_ends_at_a_nul(nanochat, server):
    def prompt_tokens(system):
        messages = [{"role": "system", "content": system}, *HELLO]
        return call(server, "/v1/chat/completions", {"messages": messages, "max_tokens": 1})[1]["usage"][
            "prompt_tokens"
        ]

    assert prompt_tokens("1\0" + "1") == prompt_tokens("1") + 2
    piped = nanochat.json("chat", "--source=base", "--max-tokens=1", stdin=b"quit\0" + b"1\n")
    assert piped["replies"][0]["prompt_ids"][-4:-2] == [0, ord("1")]
