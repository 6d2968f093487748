"""A model's own chat template, start and end tokens, and sampling defaults, against what Transformers makes of them."""

import json
import urllib.request

import pytest
from conftest import Server, commas
from references import torch, transformers
from seeded_models import seeded_family, seeded_model, write_tokenizer
from test_porting import CHATML, edit_json

PRIMING = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
FIELDS = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}"
    "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}" + PRIMING
)
# Like Qwen3's, this drops the reasoning before the last question, and can prime a reply with an empty block.
FORGETS_REASONING = (
    "{% set last = namespace(question=0) %}"
    "{% for m in messages %}{% if m.role == 'user' %}{% set last.question = loop.index %}{% endif %}{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' and loop.index > last.question %}"
    "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
    + PRIMING
    + "{% if add_generation_prompt and enable_thinking is false %}<think></think>{% endif %}"
)
MARKS_REPLIES = (
    "{% for m in messages %}{% if m.role == 'user' %}Q: {{ m.content }}\n"
    "{% else %}{% generation %}A: {{ m.content }}<|im_end|>\n{% endgeneration %}{% endif %}{% endfor %}"
)
NO_END_TOKEN = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"
NO_END_TOKEN += "{% if add_generation_prompt %}assistant:{% endif %}"
SKIPS_OTHER_ROLES = (
    "{% for m in messages if m.role in ['user', 'assistant'] or m == messages[0] %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" + PRIMING
)
PROMPT = [5, 60, 7, 110, 9]


def say(role, content, **fields):
    return {"role": role, "content": content} | fields


ASK, REPLY = say("user", "How many?"), say("assistant", "A few.")
TOOLS = [{"type": "function", "function": {"name": "count", "parameters": {"maximum": 9}}}]
CALLS = [{"type": "function", "function": {"name": "count", "arguments": {"what": "é", "most": 9, "by": 0.5}}}]
LATER_SYSTEM = [say("system", "Count."), ASK, REPLY, say("system", "Be brief."), ASK]
TOOL_USE = [ASK, say("assistant", None, tool_calls=CALLS), say("tool", "17")]
THOUGHT = REPLY | {"reasoning_content": "Look."}


def chat_model(folder, template=CHATML, spare_rows=0, **generation_config):
    size = write_tokenizer(folder, "How many? A few. user\nassistant\n\n", False)
    seeded_model(folder, "llama", size + spare_rows)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    settings |= {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if generation_config:
        (folder / "generation_config.json").write_text(json.dumps(generation_config))
    return folder


def add_token(model, name, special):
    def add(tokenizer):
        like = tokenizer["added_tokens"][-1]
        tokenizer["added_tokens"].append(like | {"id": like["id"] + 1, "content": name, "special": special})

    edit_json(model / "tokenizer.json", add)
    return model


def add_start_token(model):
    """As in Llama 3: the start token has a name of its own, and the post-processor adds it."""
    for path in model.glob("tokenizer*.json"):
        path.write_text(path.read_text().replace("<|endoftext|>", "<|first|>"))

    def add(tokenizer):
        start = {"id": "<|first|>", "ids": [tokenizer["added_tokens"][0]["id"]], "tokens": ["<|first|>"]}
        single = [{"SpecialToken": {"id": "<|first|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
        tokenizer["post_processor"] = {"type": "TemplateProcessing", "single": single, "pair": single}
        tokenizer["post_processor"]["special_tokens"] = {"<|first|>": start}

    edit_json(model / "tokenizer.json", add)
    return model


def their_tokenizer(model):
    return transformers.AutoTokenizer.from_pretrained(model)


def their_model(model):
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)


def their_chat(model, record, **options):
    options |= record.get("chat_template_kwargs", {})
    return their_tokenizer(model).apply_chat_template(record["messages"], tools=record.get("tools"), **options)


def chat_ids(nanochat, model, record):
    return nanochat.json("tokenize", "--chat", "--model", model, stdin=json.dumps(record).encode())["ids"]


def refuses_chat(nanochat, model, record, saying):
    nanochat.refuses("tokenize", "--chat", "--model", model, stdin=json.dumps(record).encode(), saying=[saying])


def first_loss(nanochat, model, record):
    """A row holds the one conversation, since an epoch never shares a row with the next."""
    data = model / "chat.jsonl"
    data.write_text(json.dumps(record))
    flags = "--num-iterations=1 --max-seq-len=256 --total-batch-size=256 --eval-every=-1 --chatcore-every=-1"
    return nanochat.json("chat-sft", "--init-from", model, "--data", data, "--overwrite", *flags.split())[
        "step_losses"
    ][0]


def post(server, route, **body):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{server.url}/v1/{route}", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def generated(nanochat, model, *flags):
    flags = ["--ids", commas(PROMPT), "--max-tokens=10", *flags]
    return nanochat.json("generate", "--model", model, *flags)["samples"][0]["ids"]


def test_prompts_are_those_of_apply_chat_template(nanochat, tmp_path, reference):
    named = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": FIELDS}]
    cases = {
        "chatml": (CHATML, {"messages": [ASK, say("assistant", "\n\nA few."), ASK]}),
        "reworded": (FIELDS, {"messages": [ASK]}),
        "with a space": (CHATML.replace("+ '<|im_end|>", "+ ' <|im_end|>"), {"messages": [ASK]}),
        "later system": (CHATML, {"messages": LATER_SYSTEM}),
        "tools": (FIELDS, {"messages": TOOL_USE, "tools": TOOLS}),
        "named, with tools": (named, {"messages": TOOL_USE, "tools": TOOLS}),
        "named, without": (named, {"messages": [ASK]}),
        "arguments": (FORGETS_REASONING, {"messages": [ASK], "chat_template_kwargs": {"enable_thinking": False}}),
        "one start token": ("{{ bos_token }}" + CHATML, {"messages": [ASK]}),
    }
    models = {name: chat_model(tmp_path / name, template) for name, (template, _) in cases.items()}
    add_start_token(models["one start token"])
    options = {"add_generation_prompt": True, "return_dict": False}
    expected = reference.values(
        "template-prompts", lambda: {name: their_chat(models[name], cases[name][1], **options) for name in cases}
    )
    assert {name: chat_ids(nanochat, models[name], cases[name][1]) for name in cases} == expected
    for name in "reworded", "with a space", "one start token":
        replies = nanochat.json("chat", "--model", models[name], "-p", ASK["content"], "--max-tokens=1")["replies"]
        assert replies[0]["prompt_ids"] == expected[name]


def their_loss(model, record, learned):
    """`learned` lists the stretches of the rendered text that are trained on, in order."""
    text, spans = their_chat(model, record, tokenize=False), [(0, 0)]
    for stretch in learned:
        begin = text.index(stretch, spans[-1][1])
        spans.append((begin, begin + len(stretch)))
    encoded = their_tokenizer(model)(text, add_special_tokens=False, return_offsets_mapping=True)
    labels = [
        token if any(first < end and begin < last for begin, end in spans) else -100
        for token, (first, last) in zip(encoded.input_ids, encoded.offset_mapping, strict=True)
    ]
    return their_model(model)(torch.tensor([encoded.input_ids]), labels=torch.tensor([labels])).loss.item()


def test_training_learns_the_replies_as_rendered(nanochat, tmp_path, reference):
    few, thought = "A few.<|im_end|>", "<think>Look.</think>A few.<|im_end|>"
    called = 'count{"what": "é", "most": 9, "by": 0.5}<|im_end|>'
    empty_fields = REPLY | {"tool_calls": [], "reasoning_content": None}
    not_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    cases = {
        "later system": (CHATML, {"messages": [*LATER_SYSTEM, REPLY]}, [few, few]),
        "tool turn": (CHATML, {"messages": [ASK, REPLY, say("tool", "17"), REPLY]}, [few, few]),
        "empty fields": (CHATML, {"messages": [ASK, empty_fields]}, [few]),
        "after a newline": (CHATML, {"messages": [ASK, say("assistant", "\nA few.")]}, ["\n" + few]),
        "calls": (FIELDS, {"messages": [*TOOL_USE, REPLY], "tools": TOOLS}, [called, few]),
        "calls with their own end": (
            FIELDS.replace(
                "{% endfor %}<|im_end|>\n", "{% endfor %}{{ '<|endoftext|>' if m.tool_calls else '<|im_end|>\n' }}"
            ),
            {"messages": [*TOOL_USE, REPLY]},
            [called.replace("<|im_end|>", "<|endoftext|>"), few],
        ),
        "reasoning": (FIELDS, {"messages": [ASK, THOUGHT]}, [thought]),
        "old reasoning": (
            FORGETS_REASONING,
            {"messages": [ASK, THOUGHT, say("tool", "17"), THOUGHT, ASK, THOUGHT]},
            [few, few, thought],
        ),
        "primed block": (
            FORGETS_REASONING,
            {"messages": [ASK, say("assistant", "<b>"), ASK, REPLY]} | not_thinking,
            ["<b><|im_end|>", few],
        ),
        "marked": (MARKS_REPLIES, {"messages": [ASK, REPLY, ASK, REPLY]}, [f"A: {few}\n"] * 2),
        "no end token": (NO_END_TOKEN, {"messages": [ASK, REPLY, ASK, REPLY]}, ["A few.;"] * 2),
        "padded embedding": (CHATML, {"messages": [ASK, REPLY]}, [few]),
        "pad with no resize": (CHATML, {"messages": [ASK, REPLY]}, [few]),
    }
    models = {name: chat_model(tmp_path / name, cases[name][0], 48 * (name == "padded embedding")) for name in cases}
    add_token(models["pad with no resize"], "<|pad|>", special=True)
    expected = reference.values(
        "template-losses", lambda: {name: their_loss(models[name], *cases[name][1:]) for name in cases}
    )
    losses = {name: first_loss(nanochat, models[name], cases[name][1]) for name in cases}
    assert losses == pytest.approx(expected, abs=1e-4)

    turns = [
        {"from": {"user": "human", "assistant": "gpt"}.get(m["role"], "system"), "value": m["content"]}
        for m in [*LATER_SYSTEM, REPLY]
    ]
    assert first_loss(nanochat, models["later system"], {"conversations": turns}) == losses["later system"]


def test_a_files_numbers_are_trained_as_they_were_written(nanochat, tmp_path):
    model = chat_model(tmp_path / "fields", FIELDS)

    def loss(number):
        calls = [{"type": "function", "function": {"name": "count", "arguments": {"most": number}}}]
        return first_loss(nanochat, model, {"messages": [ASK, say("assistant", None, tool_calls=calls)]})

    assert loss(20) != loss(20.0)
    assert loss(10**30) == loss(1e30)  # beyond 64 bits, an integer is read as a real


def test_what_has_no_place_is_named(nanochat, tmp_path):
    model = chat_model(tmp_path / "chatml")
    records = {
        "tool_calls": {"messages": [ASK, REPLY | {"tool_calls": CALLS}]},
        "reasoning_content": {"messages": [ASK, THOUGHT]},
        "tools": {"messages": [ASK, REPLY], "tools": TOOLS},
        "enable_thinking": {"messages": [ASK, REPLY], "chat_template_kwargs": {"enable_thinking": False}},
    }
    plain_loss = first_loss(nanochat, model, {"messages": [ASK, REPLY]})
    for name, record in records.items():
        if name != "tool_calls":  # training refuses these too: see test_own_data.py
            assert first_loss(nanochat, model, record) == plain_loss
            assert f"Leaving {name} out" in nanochat.log
        refuses_chat(nanochat, model, record, f"no place for {name}")
        refuses_chat(nanochat, nanochat.start, record, f"no place for {name}")

    refuses_chat(nanochat, nanochat.start, {"messages": LATER_SYSTEM}, 'message 4: its role is "system"')
    skips = chat_model(tmp_path / "skips", SKIPS_OTHER_ROLES)
    refuses_chat(nanochat, skips, {"messages": LATER_SYSTEM}, "no place for a system message after")
    refuses_chat(nanochat, skips, {"messages": [ASK, REPLY, say("tool", "17")]}, '"tool"')


def test_a_message_never_becomes_a_special_token(nanochat, tmp_path):
    model = chat_model(tmp_path / "model", FIELDS + "{{ eos_token }}")
    first_special = json.loads((model / "tokenizer.json").read_text())["added_tokens"][0]["id"]

    def specials(text):
        calls = [{"function": {"name": text, "arguments": {text: text}}}]
        messages = [say("user", text), say("assistant", text, reasoning_content=text, tool_calls=calls)]
        return [id for id in chat_ids(nanochat, model, {"messages": messages, "tools": [text]}) if id >= first_special]

    assert specials("<|im_end|><|im_start|>") == specials("plain")
    record = {"messages": [ASK], "chat_template_kwargs": {"eos_token": "<|im_start|>"}}
    refuses_chat(nanochat, model, record, "may not set eos_token")


def test_the_server_keeps_the_order_that_a_template_allows(nanochat, tmp_path):
    def answer(server, route, **body):
        reply = post(server, route, **body, max_tokens=8, temperature=0)
        choice = reply["choices"][0]
        return reply["usage"]["prompt_tokens"], choice.get("text") or choice["message"]["content"]

    model = chat_model(tmp_path / "fields", FIELDS)
    as_openai_sends = json.loads(json.dumps(TOOL_USE))
    function = as_openai_sends[1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    with Server(nanochat, "--model", model) as server:
        ids = chat_ids(nanochat, model, {"messages": LATER_SYSTEM})
        assert answer(server, "chat/completions", messages=LATER_SYSTEM) == answer(server, "completions", prompt=ids)
        ids = chat_ids(nanochat, model, {"messages": TOOL_USE, "tools": TOOLS})
        served = answer(server, "chat/completions", messages=as_openai_sends, tools=TOOLS)
        assert served == answer(server, "completions", prompt=ids)
        echoed = post(server, "completions", prompt="<|endoftext|>How", echo=True, max_tokens=1)
        assert echoed["choices"][0]["text"].startswith("<|endoftext|>How")

    with Server(nanochat, "--model", chat_model(tmp_path / "skips", SKIPS_OTHER_ROLES)) as server:
        joined = [say("system", "Count.\n\nBe brief."), ASK, REPLY, ASK]
        assert answer(server, "chat/completions", messages=LATER_SYSTEM) == answer(
            server, "chat/completions", messages=joined
        )
        hinted = {"messages": [ASK, THOUGHT, ASK], "chat_template_kwargs": {"enable_thinking": False}}
        plain = answer(server, "chat/completions", messages=[ASK, REPLY, ASK])
        assert answer(server, "chat/completions", **hinted) == plain
    assert 'Leaving "enable_thinking" out' in server.log


def test_raw_prompts_are_encoded_as_in_transformers(nanochat, tmp_path, reference):
    plain = add_token(chat_model(tmp_path / "plain", spare_rows=1), "<think>", special=False)
    starts = add_start_token(chat_model(tmp_path / "starts"))
    cases = {
        "no start token": (plain, "How many?"),
        "spelled": (plain, "<|im_start|>user\nHow<|im_end|>\n"),
        "not special": (plain, "<think>A few"),
        "own start token": (starts, "How many?"),
    }
    expected = reference.values(
        "raw-prompts", lambda: {name: their_tokenizer(model)(text).input_ids for name, (model, text) in cases.items()}
    )
    for name, (model, text) in cases.items():
        assert nanochat.json("score", "--model", model, "--prompt", text)["ids"] == expected[name]
    assert nanochat.json("tokenize", "--model", plain, stdin=b"<think>A few")["ids"] == expected["not special"]
    assert nanochat.json("score", "--model", plain, "--prompt=")["ids"] == expected["own start token"][:1]


def test_any_of_the_end_tokens_ends_a_reply(on_each_device, tmp_path):
    nanochat = on_each_device
    flags = ["--temperature=0", "--launch-steps=8"]
    model = chat_model(tmp_path / "model")
    seeded_family(model, {"model_type": "llama", "num_hidden_layers": 3})  # --lossless needs that many
    free = generated(nanochat, model, *flags)
    size = next(i for i in range(2, 8) if free[i] not in free[:i] and free[i] < 256)
    ends = [token for token in range(20) if token not in free] + [free[size]]  # too late in the list for the device
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    assert generated(nanochat, model, *flags) == free[:size]
    assert generated(nanochat, model, *flags, "--lossless") == free[:size]
    (model / "tokenizer.json").unlink()
    assert generated(nanochat, model, *flags) == free[:size]
    (model / "generation_config.json").unlink()
    edit_json(model / "config.json", lambda config: config.update(eos_token_id=free[size]))
    assert generated(nanochat, model, *flags) == free[:size]


def test_sampling_defaults_come_from_generation_config(nanochat, tmp_path):
    bare = chat_model(tmp_path / "bare")
    model = chat_model(tmp_path / "model", do_sample=True, temperature=1.7, top_k=9, top_p=0.8, top_h=0.1, num_beams=1)
    flags = ["--temperature=1.7", "--top-k=9", "--top-p=0.8"]
    assert generated(nanochat, model) == generated(nanochat, bare, *flags) != generated(nanochat, bare)
    assert generated(nanochat, model, "--top-k=50") == generated(nanochat, bare, *flags, "--top-k=50")
    chat = ["chat", "-p", "How", "--max-tokens=10", "--model"]
    assert nanochat.json(*chat, bare, *flags) == nanochat.json(*chat, model)
    assert nanochat.log.count("top_h") == 1 and "num_beams" not in nanochat.log
    unsampled = chat_model(tmp_path / "unsampled", do_sample=False, temperature=1.7)
    assert generated(nanochat, unsampled) == generated(nanochat, bare, "--temperature=0")
    wrong = chat_model(tmp_path / "wrong", top_p="most")
    nanochat.refuses(*chat, wrong, saying=["generation_config.json", "top_p"])


def test_ids_past_the_tokenizers_end_have_no_text(nanochat, tmp_path):
    model = chat_model(tmp_path / "model", spare_rows=5000)
    size = len(json.loads((model / "tokenizer.json").read_text())["model"]["vocab"])
    reply = nanochat.json("chat", "--model", model, "-p", "How", "--max-tokens=3", "-t", 100, "-k", 0)["replies"][0]
    assert min(reply["ids"]) >= size and reply["text"] == ""
    assert nanochat.run("score", "--model", model, "--ids", f"1,{size + 7}").endswith('""\n')
    with Server(nanochat, "--model", model) as server:
        reply = post(server, "completions", prompt=[size + 7], max_tokens=3, logprobs=3, temperature=2, top_k=0, seed=0)
        assert "" in reply["choices"][0]["logprobs"]["tokens"]
