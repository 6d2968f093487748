"""The server's sampling settings and scores, and who may reach it."""

import resource
import socket
import time
from contextlib import ExitStack

import pytest
from conftest import Server, commas
from serving import ASK, golden, scripted
from test_serve import LONG, call, send, wait_for


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    flags = ["--allow-origin=https://App.example:443/", "--allow-host=chat.example"]
    with golden(tmp_path_factory.mktemp("golden"), *flags) as running:
        yield running


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    with scripted(tmp_path_factory.mktemp("flat"), "plain") as running:
        yield running


def test_biases_and_penalties(flat):
    def text(**body):
        body = {"prompt": "b", "max_tokens": 5, "temperature": 0, "logit_bias": {"97": 9, "98": 8.3}} | body
        return flat.post("completions", **body)["choices"][0]["text"]

    assert text() == text(logit_bias=[[97, 9], [98, 8]]) == "aaaaa"
    assert text(presence_penalty=1) == "abaaa"
    assert text(frequency_penalty=0.5) == "aabab"
    for name in "repetition_penalty", "repeat_penalty":
        assert text(logit_bias={"97": 8, "98": 9}, **{name: 1.2}) == "abbbb"  # the prompt has a "b"
    assert text(logit_bias=[[97, 9], [97, False], [98, 8]]) == "bbbbb"
    assert set(text(temperature=1, top_k=0, min_p=0.4, max_tokens=60, seed=1)) == {"a", "b"}
    assert text(temperature=1, top_k=0, min_p=0.6, max_tokens=60, seed=1) == "a" * 60
    for biases in [{"a": 1}, {"9999": 1}, {"1": 101}, [1], 7]:
        assert flat.chat(400, logit_bias=biases)["param"] == "logit_bias"


def test_lengths_and_seeds(flat):
    endless = {"logit_bias": {"97": 100}}
    for limit in [{}, {"max_tokens": -1}, {"n_predict": -1}]:
        assert flat.chat(**endless, **limit)["usage"]["total_tokens"] >= 1024
    assert flat.post("completions", prompt="a", **endless)["usage"]["completion_tokens"] == 256
    empty = flat.chat(max_tokens=0)["choices"][0]
    assert (empty["message"]["content"], empty["finish_reason"]) == ("", "length")

    def replies(seed):
        return {str(flat.chat(seed=seed, temperature=1, max_tokens=20)["choices"]) for _ in range(3)}

    assert (len(replies(-1)), len(replies(-2))) == (3, 1)


def test_scoring_as_lm_eval_does(nanochat, model, flat):
    greedy = nanochat.json("generate", "--ids=321,7", "--max-tokens=3", "-t", 0)["samples"][0]["ids"]
    prompts = [[321, 7, *greedy], [5, 6, 7, 8]]
    body = {"prompt": prompts, "echo": True, "logprobs": 1, "temperature": 0, "seed": 1234}
    for new in 0, 1:
        choices = model.post("completions", **body, max_tokens=new)["choices"]
        for prompt, choice in zip(prompts, choices, strict=True):
            numbers, tops = choice["logprobs"]["token_logprobs"], choice["logprobs"]["top_logprobs"]
            assert len(numbers) == len(tops) == len(prompt) + new and numbers[0] is tops[0] is None
            expected = nanochat.json("score", "--ids", commas(prompt))["logprobs"]
            assert numbers[1 : len(prompt)] == pytest.approx(expected, abs=1e-4)
    first = choices[0]["logprobs"]
    assert first["token_logprobs"][2:] == [max(top.values()) for top in first["top_logprobs"][2:]]
    as_in_a_chat = body | {"logprobs": None, "top_logprobs": 1, "max_tokens": 1}
    assert model.post("completions", **as_in_a_chat)["choices"] == choices

    # The new token has its entry even if it ends the text.
    ended = flat.post("completions", prompt="é!", echo=True, logprobs=0, max_tokens=1, **flat.script())["choices"][0]
    assert (ended["text"], ended["logprobs"]["tokens"][-2:]) == ("é!", ["!", "<|im_end|>"])
    assert ended["logprobs"]["text_offset"][-2:] == [1, 2]


def test_a_known_field_is_honoured_or_refused(model):
    fields = {
        "grammar": ("", 'root ::= "a"'),
        "mirostat": (0, 2),
        "typical_p": (1.0, 0.9),
        "dry_multiplier": (0.0, 0.8),
        "top_n_sigma": (-1, 1),
        "min_tokens": (0, 5),
        "ignore_eos": (False, True),
        "stop_token_ids": ([], [5]),
        "guided_regex": (None, "a+"),
        "include_reasoning": (True, False),
        "modalities": (["text"], ["text", "audio"]),
        "functions": ([], [{"name": "f"}]),
        "best_of": (1, 2),
        "repeat_last_n": (-1, 64),
    }
    neutral = {name: values[0] for name, values in fields.items()} | {"max_tokens": 1, "repeat_penalty": 1.1}
    assert model.chat(**neutral, mirostat_tau=5, user="u", store=True)["choices"]
    for name, (_, value) in fields.items():
        error = model.chat(400, **neutral | {name: value})
        assert error["param"] == name and name in error["message"]
    assert "embeddings are not supported" in model.post("embeddings", 400, input="a")["message"]


def answer(server, path="/v1/models", method=None, **headers):
    connection = send(server, path, method=method, headers={name.replace("_", "-"): v for name, v in headers.items()})
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, response.headers, text


def test_hosts_and_origins(nanochat, model):
    server = model.server
    for host in ["localhost", "LOCALHOST.:80", "127.0.0.1:1", "[::1]:8000", "app.localhost", "Chat.example:8443"]:
        assert answer(server, Host=host)[0] == 200
    for host in ["other.example", "localhost.example", "127.0.0.1.example", "chat.example.org", "["]:
        status, _, text = answer(server, Host=host)
        assert status == 403 and "--allow-host" in text
    assert answer(server, "/health", Host="other.example")[0] == 200

    named = {"Origin": "https://app.example"}
    status, headers, _ = answer(server, "/v1/responses", "OPTIONS", Access_Control_Request_Headers="x-a, x-b", **named)
    assert (status, headers["Access-Control-Allow-Headers"]) == (204, "x-a, x-b")
    for path, expected in [("/v1/models", 200), ("/v1/models/other", 404)]:
        status, headers, _ = answer(server, path, **named)
        assert (status, headers["Access-Control-Allow-Origin"], headers["Vary"]) == (
            expected,
            named["Origin"],
            "Origin",
        )
    for method in "OPTIONS", "GET":
        status, headers, text = answer(server, method=method, Origin="https://app.example.org")
        assert status == 403 and "--allow-origin" in text and "Access-Control-Allow-Origin" not in headers

    with Server(nanochat, "--source=base", "--api-key=k", "--allow-origin=*") as keyed:
        assert [answer(keyed, method=method, **named)[0] for method in ["OPTIONS", "GET"]] == [204, 401]
        assert answer(keyed, Host="other.example", Authorization="Bearer k")[0] == 200
    for flag in "--allow-origin=app.example", "--allow-origin=http://a/b", "--allow-host=http://a":
        nanochat.refuses("serve", flag, saying=[flag.split("=")[0]], status=2)


def test_idle_connections_give_way(nanochat):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2048)), hard))
    with Server(nanochat, "--source=base", "--request-timeout=3600") as server, ExitStack() as sockets:
        idle = [sockets.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)) for _ in range(1000)]
        assert call(server, "/health")[0] == 200
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert b" 200 " in idle[-1].recv(99)


def test_a_request_has_a_deadline_but_its_reply_has_none(nanochat):
    with Server(nanochat, "--source=base", "--request-timeout=1", "--batch-size=2") as server:
        unread = send(server, "/v1/completions", LONG | {"n": 8, "logprobs": 20, "stream": True})
        head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
        with ExitStack() as sockets:
            slow = [sockets.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(2)]
            slow[0].sendall(head + b"X-Slow: ")
            slow[1].sendall(head + b"Content-Length: 9999\r\n\r\n")
            for _ in range(600):
                time.sleep(0.1)
                slow = [connection for connection in slow if takes_a_byte(connection)]
                if not slow:
                    break
            assert not slow
        wait_for(server, "sequences_running", 0)
        assert call(server, "/v1/chat/completions", {"messages": ASK, "max_tokens": 1})[0] == 200
        assert unread.getresponse().read().endswith(b"data: [DONE]\n\n")
        unread.close()


def takes_a_byte(connection):
    try:
        return connection.send(b"a") == 1
    except OSError:
        return False
