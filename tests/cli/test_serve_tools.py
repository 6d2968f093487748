"""Structured output, tools and reasoning, in /v1/chat/completions and /v1/responses."""

import json
from typing import Literal

import pydantic
import pytest
from serving import ASK, REPLY_START, TEMPLATES, golden, scripted, turn
from test_serve import call as send_body


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    age: int = pydantic.Field(ge=1, le=20, description="in years")


class Home(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=4)
    pets: list[Pet] = pydantic.Field(max_length=2)
    best: Pet | None


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "description": "d", "parameters": parameters}}


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}


SIZE = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
TOOLS = [tool("size", SIZE), tool("now", {"type": "object", "properties": {}})]
UNENFORCEABLE = {"type": "object", "properties": {"a": {"$dynamicRef": "#x"}}}
SIZE_CALL = {"id": "c1", "type": "function", "function": {"name": "size", "arguments": '{"n":2}'}}
HISTORY = [
    *ASK,
    {"role": "assistant", "content": None, "tool_calls": [SIZE_CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "17"},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    with (
        scripted(tmp_path_factory.mktemp("plain"), "plain") as plain,
        scripted(tmp_path_factory.mktemp("tagged"), "tagged") as tagged,
        scripted(tmp_path_factory.mktemp("bare"), "bare") as bare,
        scripted(tmp_path_factory.mktemp("xml"), "xml") as xml,
        golden(tmp_path_factory.mktemp("golden")) as own,
    ):
        yield {"plain": plain, "tagged": tagged, "bare": bare, "xml": xml, "nanochat": own}


def message_of(reply):
    return reply["choices"][0]["message"]


def calls_of(reply):
    calls = message_of(reply).get("tool_calls", [])
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls]


def fits(call):
    return call in [("size", {"n": 1}), ("size", {"n": 2}), ("now", {})]


def test_parse_gives_objects_whole_and_streamed(models):
    client = models["plain"].client
    options = {"model": "m", "messages": ASK, "response_format": Home, "n": 6, "temperature": 1, "seed": 1}
    homes = [choice.message.parsed for choice in client.chat.completions.parse(**options).choices]
    assert len({home.model_dump_json() for home in homes}) == 6
    with client.chat.completions.stream(**options) as stream:
        assert [choice.message.parsed for choice in stream.get_final_completion().choices] == homes
    assert isinstance(client.responses.parse(model="m", input="Hi", text_format=Home).output_parsed, Home)


def test_the_ways_to_ask_for_a_format(models):
    model = models["plain"]
    script = model.script("}")
    for ask in [
        {"response_format": schema_format(SIZE)},  # loose, as `llm` sends it
        {"response_format": {"type": "json_object", "schema": SIZE}},
        {"json_schema": SIZE},
        {"guided_json": json.dumps(SIZE)},
        {"structured_outputs": {"json": SIZE}},
    ]:
        assert json.loads(message_of(model.chat(**ask, **script))["content"]) == {"n": 1}
    assert json.loads(message_of(model.chat(response_format={"type": "json_object"}, **script))["content"]) == {}
    assert model.post("completions", prompt="a", guided_choice=["yes", "no"])["choices"][0]["text"] in ["yes", "no"]

    begun = [*ASK, {"role": "assistant", "content": '{"n": 2'}]
    assert message_of(model.chat(messages=begun, json_schema=SIZE, **script))["content"] == "}"
    assert model.chat(400, messages=begun, json_schema={"type": "array"})["param"] == "messages"
    error = model.chat(400, response_format=schema_format(UNENFORCEABLE))
    assert error["param"] == "response_format" and "$dynamicRef" in error["message"]
    assert "both" in model.chat(400, response_format={"type": "json_object"}, json_schema=SIZE)["message"]


def test_a_loose_schema_gets_only_its_listed_keys(models):
    def keys(schema, **settings):
        wanted = {"type": "json_schema", "json_schema": {"schema": {"items": schema, "type": "array"}} | settings}
        begun = [*ASK, {"role": "assistant", "content": '[{"n": 1, "other"'}]
        body = {"messages": begun, "response_format": wanted, "max_tokens": 1}
        return {200: "any", 400: "listed"}[send_body(models["plain"].server, "/v1/chat/completions", body)[0]]

    assert keys(SIZE) == keys({"allOf": [SIZE, {"required": ["n"]}]}) == "listed"
    assert keys(SIZE, strict=True) == keys(SIZE | {"additionalProperties": True}) == keys({"type": "object"}) == "any"


def test_reasoning_is_set_apart(models):
    model = models["tagged"]
    script = model.script("<think>", "a", "</think>", "\n", "b")
    reply = model.chat(**script, stop="a")
    assert message_of(reply) == {"role": "assistant", "content": "b", "reasoning_content": "a"}
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 2
    deltas = [event["choices"][0]["delta"] for event in model.events("chat/completions", messages=ASK, **script)]
    assert ["".join(delta.get(key, "") for delta in deltas) for key in ["reasoning_content", "content"]] == ["a", "b"]
    assert message_of(model.chat(**script, reasoning_format="none"))["content"] == "<think>a</think>\nb"

    opened = message_of(model.chat(**model.script("a", "</think>", "b"), reasoning_effort="high"))
    assert (opened["reasoning_content"], opened["content"]) == ("a", "b")
    model.assert_prompt(turn("user", "Hi") + REPLY_START + "<think></think>", messages=ASK, reasoning_effort="none")
    greedy = {"max_tokens": 3, "temperature": 0}
    assert message_of(models["plain"].chat(reasoning_effort="high", **greedy)) == message_of(
        models["plain"].chat(**greedy)
    )

    # The model would end at once, but may do so only after its reasoning and then the whole document.
    script = model.script("<think>", "a", "</think>", "}")
    script["logit_bias"][str(model.ids["<|im_end|>"])] = 99
    message = message_of(model.chat(response_format=schema_format(SIZE), **script))
    assert (message["reasoning_content"], json.loads(message["content"])) == ("a", {"n": 1})


@pytest.mark.parametrize("name", [*TEMPLATES, "nanochat"])
def test_tool_choice_is_enforced(models, name):
    model = models[name]
    options = {"tools": TOOLS, "temperature": 1, "parallel_tool_calls": False, "reasoning_format": "none"}
    for seed in range(4):
        reply = model.chat(tool_choice="required", seed=seed, **options)
        assert reply["choices"][0]["finish_reason"] == "tool_calls" and message_of(reply)["content"] is None
        assert [fits(call) for call in calls_of(reply)] == [True]
    named = {"type": "function", "function": {"name": "now"}}
    assert calls_of(model.chat(tool_choice=named, messages=HISTORY, **options)) == [("now", {})]
    assert not calls_of(model.chat(tool_choice="none", max_tokens=9, **options))
    assert model.chat(400, tool_choice="required")["param"] == "tool_choice"
    assert model.chat(400, tool_choice=named, tools=TOOLS[:1])["param"] == "tool_choice"

    # Tools that are only on offer never fail a chat.
    odd = [tool("a", UNENFORCEABLE), tool("b", {"$ref": "#/nowhere"}), tool("c", 7), {"function": {"name": "d"}}]
    assert model.chat(tools=odd, max_tokens=2)["choices"]
    error = model.chat(400, tools=odd[:1], tool_choice="required")
    assert error["param"] == "tools" and "$dynamicRef" in error["message"]


def test_a_model_decides_to_call(models):
    for name, marker in [("tagged", "<tool_call>"), ("xml", "<tool_call>"), ("bare", "<|python_tag|>")]:
        model = models[name]
        reply = model.chat(tools=TOOLS, **model.script("A", marker, "s"))
        assert (message_of(reply)["content"], calls_of(reply)) == ("A", [("size", {"n": 1})])
        assert message_of(model.chat(tools=TOOLS, **model.script("A", "B"))) == {"role": "assistant", "content": "AB"}

    model = models["tagged"]
    forbidden = model.chat(tools=TOOLS, tool_choice="none", **model.script("A", "<tool_call>", "B"))
    assert message_of(forbidden) == {"role": "assistant", "content": "AB"}
    either = {"tools": TOOLS, "response_format": schema_format(SIZE)}
    assert calls_of(model.chat(**either, **model.script("<tool_call>", "s"))) == [("size", {"n": 1})]
    assert json.loads(message_of(model.chat(**either, **model.script("{", "}")))["content"]) == {"n": 1}


def test_several_calls_whole_and_streamed(models):
    model = models["tagged"]
    options = {"messages": ASK, "tools": TOOLS, "tool_choice": "required", "temperature": 1, "seed": 3, "n": 8}
    options |= {"reasoning_effort": "none"}
    whole = model.chat(**options)["choices"]
    assert max(len(choice["message"]["tool_calls"]) for choice in whole) > 1
    ids = [call["id"] for choice in whole for call in choice["message"]["tool_calls"]]
    assert len(set(ids)) == len(ids)

    streamed = [[] for _ in whole]
    for event in model.events("chat/completions", **options):
        calls = streamed[event["choices"][0]["index"]]
        for delta in event["choices"][0]["delta"].get("tool_calls", []):
            if delta["index"] == len(calls):  # Vercel's client throws unless the first has all of these
                assert delta["id"] and delta["type"] == "function"
                calls.append({"name": delta["function"].pop("name"), "arguments": ""})
            assert list(delta["function"]) == ["arguments"]
            calls[delta["index"]]["arguments"] += delta["function"]["arguments"]
    assert streamed == [[call["function"] for call in choice["message"]["tool_calls"]] for choice in whole]
    assert all(fits((call["name"], json.loads(call["arguments"]))) for calls in streamed for call in calls)


def test_calls_and_results_reach_the_prompt(models):
    call = '{"name": "size", "arguments": {"n": 2}}'
    bare = call.replace("arguments", "parameters")
    ask, result = turn("user", "Hi"), turn("tool", "17") + REPLY_START
    in_words = (
        ask
        + turn("assistant", 'I call the tool size with {"n": 2}')
        + turn("user", "The tool returned: 17\nNow tell me the answer.")
    )
    expected = {
        "tagged": "size:d;now:d;" + ask + turn("assistant", f"<tool_call>{call}</tool_call>") + result,
        "bare": "size:d;now:d;" + ask + turn("assistant", bare) + result,
        "xml": "<tools>size;now;</tools>" + ask + turn("assistant", f"<tool_call>\n{call}\n</tool_call>") + result,
        "plain": in_words + REPLY_START,
    }
    system = {"role": "system", "content": "S"}
    for name, text in expected.items():
        if name == "plain":
            models[name].assert_prompt(turn("system", "S") + text, messages=[system, *HISTORY], tools=TOOLS)
        else:
            models[name].assert_prompt(text, messages=HISTORY, tools=TOOLS)
    twice = [*ASK, HISTORY[1] | {"tool_calls": [SIZE_CALL] * 2}, HISTORY[2]]
    models["bare"].assert_prompt(ask + turn("assistant", f"{bare}\n{bare}") + result, messages=twice)
    assert "results must follow" in models["plain"].chat(400, messages=HISTORY[:2])["message"]


def test_a_last_reply_is_continued(models):
    begun = [*ASK, {"role": "assistant", "content": "A few "}]
    model = models["tagged"]
    model.assert_prompt(turn("user", "Hi") + REPLY_START + "A few ", messages=begun, truncation="auto")
    closed = turn("user", "Hi") + turn("assistant", "A few ") + REPLY_START
    model.assert_prompt(closed, messages=begun, add_generation_prompt=True)
    assert message_of(model.chat(messages=begun, **model.script("b")))["content"] == "b"
    assert message_of(model.chat(messages=begun, echo=True, **model.script("b")))["content"] == "A few b"
    thinking = [*ASK, {"role": "assistant", "content": "<think>So"}]
    message = message_of(model.chat(messages=thinking, **model.script("a", "</think>", "b")))
    assert (message["reasoning_content"], message["content"]) == ("a", "b")

    def prompt_size(messages):
        return models["nanochat"].chat(messages=messages, max_tokens=0)["usage"]["prompt_tokens"]

    assert prompt_size([*ASK, {"role": "assistant", "content": "1"}]) == prompt_size(ASK) + 1


FLAT_TOOLS = [{"type": "function"} | tool["function"] for tool in TOOLS]


def test_responses_whole_and_streamed(models):
    model = models["tagged"]
    script = model.script("<think>", "a", "</think>", "B", "<tool_call>", "s")
    options = {"model": "m", "input": "Hi", "tools": FLAT_TOOLS, "extra_body": script}
    whole = model.client.responses.create(**options)
    reasoning, message, call = whole.output
    assert (whole.status, whole.output_text, reasoning.content[0].text) == ("completed", "B", "a")
    assert (call.type, call.name, json.loads(call.arguments)) == ("function_call", "size", {"n": 1})
    assert whole.tools[0].name == "size" and whole.usage.output_tokens_details.reasoning_tokens == 2

    with model.client.responses.stream(**options) as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == "B"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(e.delta for e in events if e.type == "response.function_call_arguments.delta") == call.arguments
    types = [event.type.removeprefix("response.") for event in events]
    text = "output_item.added content_part.added {0}.delta {0}.done content_part.done output_item.done"
    expected = f"created in_progress {text.format('reasoning_text')} {text.format('output_text')} output_item.added "
    expected += "function_call_arguments.delta function_call_arguments.done output_item.done completed"
    assert [kind for i, kind in enumerate(types) if kind != types[i - 1]] == expected.split()

    # The output goes back in as it came.
    items = [*ASK, *(item.model_dump() for item in [reasoning, message, call])]
    items.append({"type": "function_call_output", "call_id": call.call_id, "output": "17"})
    reply = '<think>a</think>B<tool_call>{"name": "size", "arguments": {"n": 1}}</tool_call>'
    text = turn("system", "S") + turn("user", "Hi") + turn("assistant", reply) + turn("tool", "17") + REPLY_START
    model.assert_prompt("size:d;now:d;" + text, "responses", instructions="S", input=items, tools=FLAT_TOOLS)

    last = model.events("responses", input="Hi", max_output_tokens=1, **model.script("a", "b"))[-1]
    assert (last["type"], last["response"]["incomplete_details"]) == (
        "response.incomplete",
        {"reason": "max_output_tokens"},
    )


def test_responses_refuses_what_needs_a_store(models):
    wrong = {
        "previous_response_id": ["resp_1"],
        "conversation": ["c"],
        "background": [True],
        "n": [2],
        "tools": [[{"type": "web_search"}]],
        "text": [{"format": {"type": "grammar"}}],
        "input": [
            None,
            [{"type": "item_reference", "id": "msg_1"}],
            [{"role": "user", "content": [{"type": "input_image"}]}],
            [{"role": "nobody", "content": "a"}],
        ],
    }
    for member, values in wrong.items():
        for value in values:
            assert models["plain"].post("responses", 400, **{"input": "Hi", member: value})["param"] == member


def test_the_bodies_of_open_webui_and_vercel(models):
    model = models["plain"]
    script = model.script("a")
    huge = [tool(f"builtin_{i}", {"properties": {"q": {"description": "word " * 99}}}) for i in range(40)]
    webui = {"model": "m", "tools": huge, "min_p": 0.05, "frequency_penalty": 0.1, "metadata": {"chat_id": "1"}}
    own_call = {"role": "assistant", "content": "", "tool_calls": [SIZE_CALL | {"index": 0}]}
    events = model.events("chat/completions", messages=[*ASK, own_call, HISTORY[2]], **webui, **script)
    assert "".join(event["choices"][0]["delta"]["content"] for event in events) == "a"

    parts = [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]
    parts += [{"role": "assistant", "content": [{"type": "output_text", "text": "Yo"}], "id": "msg_1"}, parts[0]]
    vercel = {"model": "m", "input": parts, "store": False, "include": ["reasoning.encrypted_content"], "user": "u"}
    assert model.post("responses", **vercel, **script)["output"][0]["content"][0]["text"] == "a"
    forced = model.post("responses", **vercel, tools=FLAT_TOOLS, tool_choice={"type": "function", "name": "now"})
    assert [(item["name"], json.loads(item["arguments"])) for item in forced["output"]] == [("now", {})]
