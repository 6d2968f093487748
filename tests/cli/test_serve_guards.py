"""Requests that could mislead a client or hold up the server, and what it counts."""

import json

import pytest
from serving import ASK, golden, scripted
from test_serve import metrics, send, wait_for


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with golden(tmp_path_factory.mktemp("golden")) as running:
        yield running


def test_a_document_that_a_stop_string_cuts_is_not_called_whole(model):
    body = {"messages": ASK, "json_schema": {"const": "a;b"}}
    for stop, expected in [(";", ('"a', "length")), ("?", ('"a;b"', "stop"))]:
        whole = model.chat(**body, stop=stop)["choices"][0]
        assert (whole["message"]["content"], whole["finish_reason"]) == expected
        streamed = [event["choices"][0] for event in model.events("chat/completions", **body, stop=stop)]
        assert ("".join(choice["delta"]["content"] for choice in streamed), streamed[-1]["finish_reason"]) == expected


def test_blank_members_ask_for_nothing(model):
    def reply(**body):
        return model.chat(max_tokens=4, temperature=0, **body)["choices"]

    names = ["tools", "tool_choice", "functions", "logit_bias", "presence_penalty", "reasoning_effort", "guided_choice"]
    for blank in "", [], {}, False:
        assert reply(**dict.fromkeys(names, blank), response_format=blank) == reply()
    for blank in "", [], False:
        assert reply(json_schema=blank, guided_json=blank) == reply()
    assert reply(repetition_penalty=0, n_predict=-2) == reply()


def test_a_setting_within_a_member_is_not_ignored(model):
    tools = [{"name": "f"}]
    allowed = {"type": "allowed_tools", "tools": tools}
    for member, value in [
        ("structured_outputs", {"json": {}, "disable_any_whitespace": True}),
        ("response_format", {"type": "json_schema", "json_schema": {"schema": {}, "strict": "true"}}),
        ("tool_choice", allowed | {"mode": "require"}),
        ("tool_choice", allowed | {"tools": "f"}),
    ]:
        assert model.chat(400, tools=tools, **{member: value})["param"] == member
    assert model.chat(structured_outputs={"json": {}, "regex": None, "disable_fallback": False}, max_tokens=1)
    for member, value in ("text", "json"), ("reasoning", "high"):
        assert model.post("responses", 400, input="a", **{member: value})["param"] == member


def test_limits_on_what_multiplies(model):
    assert "10000" in model.chat(400, guided_choice=["a"] * 10001)["message"]
    tools = [{"name": "f"}]
    assert "512" in model.chat(400, tools=tools, tool_choice={"type": "allowed_tools", "tools": tools * 513})["message"]


def test_the_pages_own_calls_are_not_counted(model):
    def responses():
        return metrics(model.server)['nanochat_responses_total{status="200"}']

    model.chat(max_tokens=1)
    before = responses()
    for path, body in ("/page/markdown", {"a": 1}), ("/page/app.js", None):
        connection = send(model.server, path, body)
        assert connection.getresponse().status == 200
        connection.close()
    assert responses() == before + 1  # the first call of /metrics


def test_echoed_logprobs_have_a_limit(tmp_path):
    with scripted(tmp_path, "plain") as model:
        body = {"prompt": [1] * 1000, "echo": True, "logprobs": 20, "max_tokens": 0}
        assert model.post("completions", 400, **body, n=50)["param"] == "logprobs"


def test_a_stream_that_nobody_reads_ends_with_an_error(tmp_path):
    """Every event has the model's name, so a long one fills the stream with few tokens."""
    with scripted(tmp_path, "plain", "--request-timeout=600", "--name", "m" * 20000) as model:
        body = {"messages": ASK, "stream": True, "n": 8, "logit_bias": {str(ord("a")): 100}}
        unread = send(model.server, "/v1/chat/completions", body)
        response = unread.getresponse()
        wait_for(model.server, "first_token_seconds_count", 1)
        wait_for(model.server, "sequences_running", 0)
        assert b"64 MiB of the stream are unread" in response.read()[-1000:]
        unread.close()
        assert model.chat(max_tokens=1)


def test_a_message_shows_control_characters_as_text(nanochat, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": "a"}]}))
    output = tmp_path / "\x1b[31m\x9bé.jsonl"
    flags = ["--data", tmp_path / "in.jsonl", "--output", output, "--max-tokens=1"]
    log = nanochat.spawn("generate", *flags).communicate()[1].decode()
    assert r"\x1b[31m\x9bé.jsonl" in log and "\x1b" not in log
