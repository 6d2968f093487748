"""Tiny models whose replies a test can dictate, and what the tests of the HTTP API share."""

import json
import shutil
from contextlib import contextmanager

from conftest import GOLDEN, Nanochat, Server
from seeded_models import seeded_model
from test_porting import CHATML, edit_json
from test_serve import call, client_of, send
from test_templates import PRIMING, add_token, chat_model

MARKS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>"]
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n@<|im_end|>\n{% endfor %}"
CALLS = "{{ m.content or '' }}{% for c in m.tool_calls or [] %}@{% endfor %}"
CALL = '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
TOOLS = "{% if tools %}{% for t in tools %}{{ t.function.name + ':' + t.function.description }};{% endfor %}{% endif %}"
# Each has the habits of a family of templates.
TEMPLATES = {
    "plain": CHATML,
    # Qwen's and Hermes's: tags around each call. It reasons, and fails on a tool that has no description.
    "tagged": TOOLS
    + TURNS.replace(
        "@", "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}" + CALLS
    ).replace("@", "{{ '' if loop.first else '\\n' }}<tool_call>" + CALL + "</tool_call>")
    + PRIMING
    + "{% if add_generation_prompt and enable_thinking is defined %}<think>"
    + "{{ '' if enable_thinking else '</think>' }}{% endif %}",
    # Llama 3's: one call of bare JSON.
    "bare": TOOLS
    + TURNS.replace("@", CALLS).replace(
        "@", "{{ '' if loop.first else raise_exception('one call') }}" + CALL.replace('"arguments"', '"parameters"')
    )
    + PRIMING,
    # SmolLM3's: a variable of its own, and no place for calls.
    "xml": "<tools>{% for t in xml_tools or [] %}{{ t.function.name }};{% endfor %}</tools>"
    + TURNS.replace("@", "{{ m.content }}")
    + PRIMING,
}
ASK = [{"role": "user", "content": "Hi"}]


class Scripted:
    """A server whose model finds every token as likely as the next."""

    def __init__(self, server, ids):
        self.server, self.ids, self.client = server, ids, client_of(server)

    def script(self, *tokens):
        """Settings under which the reply is those tokens, and whatever a mask puts between them."""
        order = [self.ids.get(token) or ord(token) for token in [*tokens, "<|im_end|>"]]
        biases = {str(token): 50 - 0.1 * place for place, token in enumerate(order)}
        return {"logit_bias": biases, "presence_penalty": 2, "temperature": 0}

    def post(self, route, status=200, **body):
        found, reply = call(self.server, f"/v1/{route}", body)
        assert found == status, reply
        return reply if status == 200 else reply["error"]

    def chat(self, status=200, **body):
        return self.post("chat/completions", status, **{"messages": ASK} | body)

    def events(self, route, **body):
        connection = send(self.server, f"/v1/{route}", body | {"stream": True})
        lines = connection.getresponse().read().decode().split("\n")
        connection.close()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    def assert_prompt(self, text, route="chat/completions", **body):
        """The request's prompt is in the cache afterwards, so the same text is then found there."""
        usage = self.post(route, max_tokens=1, **body)["usage"]
        size = usage.get("prompt_tokens") or usage["input_tokens"]
        again = self.post("completions", prompt=text, max_tokens=1)["usage"]
        assert (again["prompt_tokens"], again["prompt_tokens_details"]["cached_tokens"]) == (size, size - 1)


@contextmanager
def scripted(folder, template, *flags):
    model = chat_model(folder / "model", TEMPLATES[template])
    for mark in MARKS if template != "plain" else []:
        add_token(model, mark, special=mark == "<|python_tag|>")
    ids = {
        token["content"]: token["id"] for token in json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    }
    seeded_model(model, "llama-untied", max(ids.values()) + 1, says_only=[-1])
    edit_json(model / "config.json", lambda config: config.update(max_position_embeddings=1024))
    with Server(Nanochat(folder), "--model", model, *flags) as server:
        yield Scripted(server, ids)


@contextmanager
def golden(folder, *flags):
    """The golden model, which has nanochat's own chat format."""
    shutil.copytree(GOLDEN / "home", folder / "home")
    with Server(Nanochat(folder / "home"), "--source=base", *flags) as server:
        yield Scripted(server, {})


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


REPLY_START = "<|im_start|>assistant\n"
