"""Small inputs that the parsers take, for the fuzzers to start from. `python seeds.py FOLDER` writes them there."""

import gzip
import io
import json
import pickle
import struct
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

GOLDEN = Path(__file__).parent.parent / "golden"
SPECIALS = ["bos"] + [f"{a}_{b}" for a in ("user", "assistant", "python", "output") for b in ("start", "end")]
TEXT = "ab a  b's 12345\n\n é 😀 abab"


def parts(*values):
    """Text and bytes stay as they are, and anything else becomes JSON."""
    texts = [v if isinstance(v, str | bytes) else json.dumps(v, separators=(",", ":")) for v in values]
    return b"\n#part\n".join(t.encode() if isinstance(t, str) else t for t in texts)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files, method=zipfile.ZIP_STORED, zip64=False):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, contents in files.items():
            info = zipfile.ZipInfo(name)
            info.compress_type = method
            with archive.open(info, "w", force_zip64=zip64) as entry:
                entry.write(contents)
    return out.getvalue()


def opcodes(value, protocol=2):
    """What pushes a value, with no memo."""
    out = io.BytesIO()
    pickler = pickle.Pickler(out, protocol)
    pickler.fast = True
    pickler.dump(value)
    return out.getvalue()[2:-1]


def pickled_tensor(kind="Float", offset=0, shape=(2, 3), strides=(3, 1)):
    storage = b"(" + opcodes("storage") + f"ctorch\n{kind}Storage\n".encode() + opcodes("0") + b"NK\x06tQ"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"".join(map(opcodes, (offset, shape, strides))) + b"tR"


def state_dict(**values):
    items = b"".join(opcodes(name) + value for name, value in values.items())
    return b"\x80\x02ccollections\nOrderedDict\nq\x00)Rq\x01(" + items + b"u}b."


def torch():
    for kind in "Float BFloat16 Half Double Int Long Byte Bool".split():
        yield state_dict(w=pickled_tensor(kind), t=pickled_tensor(kind, 1, (3, 2), (1, 3)))
    yield state_dict(p=b"ctorch._utils\n_rebuild_parameter\n" + pickled_tensor(shape=(), strides=()) + b"\x88\x86R")
    for protocol in 2, 4, 5:
        shared = [1.5, None, True, "x"]
        yield pickle.dumps({"state": {0: {"step": 1 << 40}, 1: {"n": -70000}}, "a": shared, "b": shared}, protocol)
    for zip64 in False, True:
        files = {"a/data.pkl": state_dict(w=pickled_tensor()), "a/byteorder": b"little", "a/data/0": bytes(24)}
        yield zipped(files, zip64=zip64)
    yield (GOLDEN / "home/tokenizer/token_bytes.pt").read_bytes()


def safetensors():
    for dtype, size in dict(F32=4, BF16=2, F16=2, F64=8, I32=4, I64=8, U8=1, BOOL=1).items():
        header = {
            "__metadata__": {"format": "pt"},
            "w": {"dtype": dtype, "shape": [2, 1, 3], "data_offsets": [0, 6 * size]},
            "none": {"dtype": dtype, "shape": [0, 2], "data_offsets": [0, 0]},
            "one": {"dtype": dtype, "shape": [], "data_offsets": [6 * size, 7 * size]},
        }
        yield parts(header, bytes(range(200, 200 + 7 * size)))
    yield struct.pack("<Q", len(parts(header))) + parts(header) + bytes(7)


def parquet_bytes(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, store_schema=False, write_statistics=False, **options)
    return out.getvalue()


def parquet():
    words = ["apple", "apply", None, "", "é", "apple"] * 2
    turns = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": None}], [], None]
    for version in "1.0", "2.0":
        for codec in "none", "snappy", "gzip", "zstd":
            yield parquet_bytes({"text": words}, compression=codec, data_page_version=version, row_group_size=8)
        plain = dict(compression="none", data_page_version=version, use_dictionary=False)
        for encoding in "PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY":
            yield parquet_bytes({"text": words}, column_encoding=encoding, **plain)
        numbers = {"a": pa.array([1, None, 70000, 3], pa.uint32()), "b": pa.array([5, 2**63, 0, 9], pa.uint64())}
        for encoding in "PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT":
            yield parquet_bytes(numbers, column_encoding=encoding, **plain)
        yield parquet_bytes({"a": [0.5, None], "b": pa.array([1, 2], pa.float32()), "c": [True, False]}, **plain)
        yield parquet_bytes({"messages": turns, "a": [[[1], [], None], None, [[2, None]]]}, **plain)
    pairs = pa.array([[("k", 1), ("l", None)], None], pa.map_(pa.string(), pa.int32()))
    yield parquet_bytes({"a": pairs, "b": pa.array(['{"x":[1]}', None], pa.json_())}, compression="none")
    yield parquet_bytes({"text": words}, compression="none", write_page_checksum=True)


def text():
    user, reply = {"role": "user", "content": "the aa"}, {"role": "assistant", "content": "Hello"}
    tool = [{"type": kind, "text": "1+2"} for kind in ("text", "python", "python_output")]
    chats = [
        {"messages": [{"role": "system", "content": tool[:1]}, user, {"role": "assistant", "content": tool}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": " GPT", "value": "Yo"}], "system": "Be"},
        {"instruction": "Add", "input": "1", "output": "3", "history": [["a", "b"]], "system_prompt": "S"},
        {"messages": {"role": ["user", "assistant"], "content": ["Hi", "Hello"]}},
        {"question": "Q", "context": "C", "answer": "So <<1+2=3>>3\n#### 1,003.5"},
        [user, reply],
    ]
    for chat in chats:
        yield parts("c", lines(chat, chat))
    yield parts("c", [user, reply])
    yield parts("j", lines([{'a"]': "\\", "b": [1, {}]}], 7))
    yield parts("c", json.dumps(chats[1:3], indent=1))
    yield parts("p", lines(chats[4], {"prompt": "P", "answer": 42}, {"prompt": "P", "completion": "It is -4."}))
    yield parts("c", lines({"prompt": [user], "completion": [reply | {"weight": 1}], "label": True, "choices": ["a"]}))
    worse = reply | {"content": "No"}
    yield parts("d", lines({"chosen": [user, reply], "rejected": [user, worse]}, {"chosen": "a b", "rejected": "a c"}))
    yield parts("d", lines({key: f"\n\nHuman: Hi\n\nAssistant: {key}" for key in ("chosen", "rejected")}))
    yield parts("m", lines({"question": "Q", "choices": list("abcd"), "answer": 2}))
    yield parts("a", lines({"question": "Q", "choices": {"label": ["A", "B"], "text": ["x", "y"]}, "answerKey": "B"}))
    code = {"prompt": "import os\ndef f():", "canonical_solution": "```python\n1\n```", "test": "t", "entry_point": "f"}
    yield parts("h", lines(code))
    for kind, body in ("t", TEXT * 3), ("r", lines({"Text": TEXT}, {"text": None}, "bare", {}) + '\ufeff"x"'):
        for encoded in body.encode("utf-8-sig"), body.replace("\n", "\r\n").encode("utf-16"):
            yield parts(kind, encoded)
        yield parts(kind, gzip.compress(body.encode(), mtime=0))
    yield parts(",", 'a, b ,"c"\n\n1,"x ""y""\nz",3,4\n,,\n5')


def table():
    yield parts(",", '\ufeffA title,\r\n\r\nAsk,Say\r\n"Why, ""so""?","One\r\ntwo"\r\na 5" nail,é\r\n,\r\nHow?,So.')
    yield parts(",", "sep=;\n;prompt;chosen;rejected;label\n0;a, b;c;d;TRUE\n1;e;f;g;\n")
    yield parts("t", 'Why?\t"So" it is\nHow?\t"Thus"\n'.encode("utf-16"))
    yield parts(",", gzip.compress(b"text\nOne, two\nThree\n", mtime=0))
    yield parts(",", 'messages|id\n"[{""role"": ""user"", ""content"": ""Hi""}]"|1\n')


def tokenizer():
    names = [f"<|{name}|>" for name in SPECIALS]
    pattern = r"'(?i:[sd])|[^\s\p{L}]?+\p{L}+|\p{N}{1,2}|\s+(?!\S)|\s+"
    ours = {"format": "nanochat.c tokenizer", "version": 1, "patterns": [pattern]}
    tokens = ["61", "62", "20", "6162", "61626162"] + [{"special": name} for name in names]
    yield parts(ours | {"tokens": tokens, "merges": [0, 1, 3, 3], "keeps_whole_pieces": False}, "ab abab ba")
    yield parts(ours | {"tokens": [f"{byte:02x}" for byte in range(256)] + tokens[3:]}, TEXT)
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256}
    state = {"pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": {"<|bos|>": 257}}
    yield parts(b"\x80\x03ctiktoken.core\nEncoding\n)\x81" + opcodes(state, 3) + b"b.", TEXT)
    template = (
        "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
        "{{ '<|im_start|>system\nHelp<|im_end|>\n' }}{% endif %}"
        "{{'<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + '\\n'}}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
    )
    stages = [
        {"type": "Digits", "individual_digits": True},
        {"type": "Split", "pattern": {"Regex": r"\s*b"}, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
    ]
    added = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    vocab = {token: i for i, token in enumerate(["a", "b", "Ġ", "ab", "Ġab"])}
    theirs = {
        "added_tokens": [{"id": 5 + i, "content": name, "special": True} for i, name in enumerate(added)],
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages},
        "model": {"type": "BPE", "ignore_merges": False, "vocab": vocab, "merges": ["a b", ["Ġ", "ab"]]},
    }
    yield parts(theirs | {"pre_tokenizer": stages[2]}, "ab ab")
    yield parts(theirs, "ab  ab", {"chat_template": template})
    yield parts(theirs, TEXT, {}, template)
    yield from tokenizers_on_characters()


def tokenizers_on_characters():
    """Gemma's kind, with every stage that version 1 lacks: as Transformers stores it, and as our version 2."""
    names = ["<s>", "<unk>", "a", "b", "▁", "ab", "▁ab", "<0xC3>", "<0xA9>"]
    marking = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    unmarking = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    model = {"type": "BPE", "byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    outline = {
        "added_tokens": [
            {"id": 0, "content": "<s>", "special": True},
            {"id": 9, "content": "ba", "lstrip": True, "rstrip": True, "single_word": True, "normalized": True},
        ],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "NFC"}, {"type": "Prepend", "prepend": "▁"}, marking],
        },
        "pre_tokenizer": {"type": "Split", "pattern": {"String": "1"}, "behavior": "MergedWithNext", "invert": False},
        "post_processor": {"type": "TemplateProcessing", "single": single, "special_tokens": {"<s>": {"ids": [0]}}},
        "decoder": {"type": "Sequence", "decoders": [unmarking, {"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": model | {"vocab": {"<s>": 0}, "merges": [["a", "b"]]},
    }
    whole = model | {"vocab": {name: i for i, name in enumerate(names)}, "merges": [["a", "b"], ["▁", "ab"]]}
    settings = {"bos_token": "<s>", "eos_token": "<s>"}
    yield parts(outline | {"model": whole}, "<s> ba " + TEXT, settings)
    ours = {"format": "nanochat.c tokenizer", "version": 2, "outline": outline, "vocab": names, "merges": "2 3 4 5"}
    yield parts(ours | {"transformers_settings": {"tokenizer_config.json": settings}}, TEXT)


def calculator():
    yield from map(
        parts, ["1,234.5 * (2 - -3) / .5", "7//2+-1.//0.1", "9" * 330 + "/" + "7" * 300, "1/3000000", "-(0)*10"]
    )
    yield from map(parts, ["'strawberry'.count('r')", '"a b".count("")', "9" * 200 + ".0*" + "9" * 200])


def request():
    options = {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "max_tokens": 8, "n": 2, "seed": 1, "stream": True}
    turns = [{"role": role, "content": "the aa"} for role in ("system", "user", "assistant", "user", "assistant")]
    turns.append({"role": "user", "content": [{"type": "text", "text": "é😀"}]})
    yield parts({"messages": turns, "stop": ["Alice:", "\n"], "logprobs": True, "top_logprobs": 2} | options)
    yield parts({"messages": turns * 4, "truncation": "auto", "max_completion_tokens": 30})
    yield parts({"prompt": "the", "echo": True, "stop": "e", "stream_options": {"include_usage": True}} | options)
    yield parts({"prompt": [[1, 2], "a"], "logprobs": 3, "best_of": 1, "response_format": {"type": "text"}})
    yield parts({"prompt": [1, 2], "tools": [], "logit_bias": {}, "presence_penalty": 0, "suffix": ""})
    penalties = {"min_p": 0.1, "repeat_penalty": 1.1, "frequency_penalty": -1, "logit_bias": {"7": -100}, "mirostat": 0}
    yield parts({"prompt": [[1, 2]], "echo": True, "logprobs": 1, "max_tokens": 0, "seed": -1} | penalties)

    schema = {"type": "object", "properties": {"a": {"enum": [1, "x"]}}, "required": ["a"]}
    function = {"name": "f", "description": "d", "parameters": schema, "strict": True}
    tools = [{"type": "function", "function": function}, {"name": "g"}]
    calls = [{"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}}]
    used = [turns[1], {"role": "assistant", "content": None, "tool_calls": calls, "reasoning_content": "r"}]
    used.append({"role": "tool", "tool_call_id": "c", "content": "1"})
    yield parts({"messages": used, "tools": tools, "tool_choice": "required", "stream": True})
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[1:]}}
    yield parts({"messages": used, "tools": tools, "tool_choice": allowed, "parallel_tool_calls": False})
    begun = [turns[1], {"role": "assistant", "content": '{"a":'}]
    yield parts({"messages": begun, "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})
    yield parts(
        {"messages": used[:1], "guided_choice": ["a", "b"], "reasoning_effort": "high", "logit_bias": [[1, False]]}
    )

    items = [{"role": "user", "content": [{"type": "input_text", "text": "a"}]}]
    items.append({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "r"}]})
    items.append({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"})
    items.append({"type": "function_call_output", "call_id": "c", "output": "1"})
    named = {"tools": [{"type": "function"} | function], "tool_choice": {"type": "function", "name": "f"}}
    yield parts({"input": items, "instructions": "s", "stream": True, "top_logprobs": 1} | named)
    yield parts(
        {"input": "a", "text": {"format": {"type": "json_object"}}, "max_output_tokens": 9, "metadata": {"k": "v"}}
    )


def model():
    def header(**shapes):
        return {n: {"dtype": "U8", "shape": [1, size], "data_offsets": [0, size]} for n, size in shapes.items()}

    sizes = {"sequence_len": 64, "vocab_size": 70, "n_layer": 2, "n_head": 2, "n_kv_head": 1, "n_embd": 32}
    newest = header(**{"resid_lambdas": 2, "_orig_mod.h.ve_gate.weight": 12, "smear_gate.weight": 24})
    yield parts({"model_config": sizes | {"window_pattern": "SL"}, "val_bpb": float("nan")}, newest)
    yield parts({"model_config": sizes}, header(**{"transformer.wte.weight": 32}))
    ours = sizes | dict(architecture="nanochat", window_pattern="SL", head_dim=16, mlp_width=128, short_window=16)
    ours |= dict(long_window=64, norm_epsilon=1e-6, rope_base=1e4, qk_gain=1.2, logit_cap=15, value_gate_width=12)
    ours |= dict(value_gate_gain=3, smear_width=24, has_lambdas=True, has_backout=True, has_tied_head=False)
    ours |= dict(rounds_rotary=False, has_exit=True)
    yield parts({"format": "nanochat.c checkpoint", "version": 1, "model_config": ours}, newest)
    quantized = {"format": "nanochat.c quantized model", "version": 1, "quant": "int4"}
    packed = header(**{"lm_head.weight.packed": 8, "transformer.h.0.mlp.c_proj.weight.packed": 8})
    yield parts(quantized | {"model_config": ours | {"n_embd": 64}}, packed)
    gpt2 = dict(model_type="gpt2", vocab_size=70, n_layer=1, n_embd=8, n_head=2, n_positions=16, n_inner=None)
    yield parts(gpt2, header(**{"wte.weight": 8, "lm_head.weight": 8, "h.0.attn.bias": 1}))
    for kind in "llama", "nanochat":
        config = dict(model_type=kind, vocab_size=70, num_hidden_layers=1, hidden_size=8, num_attention_heads=2)
        config |= dict(max_position_embeddings=16, intermediate_size=8, num_key_value_heads=1, head_dim=4)
        config |= dict(rms_norm_eps=1e-5, rope_parameters={"rope_type": "default", "rope_theta": 1e4})
        shards = {"weight_map": {"a": "model_1.safetensors", "b": "model_1.safetensors"}}
        yield parts(config, header(**{"model.layers.0.mlp.fc1.weight": 8}), shards)


def bundle():
    kinds = {
        "multiple_choice": {"query": "Q", "choices": ["a", "the"], "gold": 1},
        "schema": {"context_options": ["a", "b"], "continuation": "the", "gold": 0},
        "language_modeling": {"context": " the\u3000", "continuation": "aa"},
    }
    for kind, item in kinds.items():
        task = f"- label: t\n  dataset_uri: items.jsonl\n  num_fewshot: [2]\n  icl_task_type: {kind}\n"
        listing = f'icl_tasks:\n{task}  continuation_delimiter: &d "\\nA: "\n  x: *d\n'
        yield parts(listing, "Eval Task,Random baseline\nt,25%\n", lines(item, item, item))


def archive():
    files = {"eval_bundle/core.yaml": b"a" * 40, "eval_bundle/d/": b"", "eval_bundle/d/.a/b.": b"", "other": b"x"}
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        yield zipped(files, method, zip64=method == zipfile.ZIP_STORED)


def dump():
    hlo = """%p (a: bf16[8,4]) -> bf16[8,8] {
  %a = bf16[8,4]{1,0} parameter(0)
  ROOT %d = bf16[8,8]{1,0} dot(%a, %a), lhs_contracting_dims={1}
}
%b (s: f32[]) -> f32[] {
  %f = (f32[8], f32[]) fusion(%s), calls=%p, backend_config={"exec_time_us":1.5}
  ROOT %c = f32[8]{0} copy(%f#0)
}
ENTRY %main (q: bf16[1,8,2,8]) -> f32[] {
  %q = bf16[1,8,2,8]{3,2,1,0} parameter(0)
  %k = (bf16[1,2,8,8]) custom-call(%q), custom_call_target="fmha", backend_config={"sliding_window_length":3}
  %g = f32[64]{0} all-gather(%q)
  %w = (f32[]) while(%q), body=%b, frontend_attributes={rounds="4"}
  %i = (f32[]) conditional(%q), branch_computations={%b, %p}
}
"""
    yield parts(hlo, "000: kCommandBuffer [a]\n    001: kCustomKernel [b]\n002: kWhile [c]\n    003: kCopy")


def jinja():
    call = {"name": "add", "arguments": {"a": 1.5, "b": [-2, None, True]}}
    messages = [{"role": "user", "content": " Ж a,b\n'c' 😀\0"}, {"role": "assistant", "content": "", "calls": [call]}]
    templates = [
        "{{ bos }}\n {% for m in messages if m.role != 'x' -%}\n<{{ m['role'] }}>{{ m.content | trim }}"
        "{% if loop.last and not loop.first %}{{ loop.previtem }}{% break %}{% elif 0 %}{% continue %}{% endif %}"
        "{% else %}{{ raise_exception('none') }}{%+ endfor +%}{# note -#} {% raw %}{{{% endraw %}",
        "{% set ns = namespace(n=0) %}{% macro f(x, y=2) %}{% set ns.n = ns.n + y %}{{ f(x - 1) if x > 0 else ns.n }}"
        "{% endmacro %}{% generation %}{{ f(3) }}{% endgeneration %}{% set a, (b, c) = 1, 'xy' %}"
        "{% set t %}{% filter indent(2, true) %}a\nb{% endfilter %}{% endset %}{{ t ~ a * 7 // 2 % 4 / 3e2 }}",
        "{{ messages | tojson(indent=1, sort_keys=true, ensure_ascii=true) }}{{ dict(a=(1,), b={2: none}) }}"
        "{{ messages | selectattr('calls', 'defined') | map(attribute='calls.0.name', default=1) | join(',') }}"
        "{{ messages[0] | dictsort | reverse | first }}{{ messages[1].items() | list | last | length }}",
        "{% set s = messages.0.content %}{{ s.split(',', 1)[-1].strip(' ').replace('', '\\u00e9')[5:0:-2] | upper }}"
        "{{ s.rsplit('a') + s.split() + s.splitlines() }}"
        "{{ s.find('b') < s.count('a') <= 1 or s.endswith(('a', 'b')) }}"
        "{{ '%s%%%d' % (s, 1) + '{} {k}'.format(1, k=s) | title | safe }}{{ strftime_now('%-d %b %Y') }}",
        "{{ range(9, 0, -2) | reject('divisibleby', 3) | unique | sort(reverse=true) | sum }}{{ [1, 2] | max is odd }}"
        "{{ ' 12 ' | int + '-1.5e3' | float | abs }}{{ x | default('a') not in messages[0].get('role') }}"
        "{% for k, v in messages[0] | items %}{{ loop.revindex is sameas none }}{{ k.capitalize() * 2 }}{% endfor %}",
    ]
    for template in templates:
        yield parts(template, {"bos": "<s>", "messages": messages})


def markdown():
    yield "# Ж <<2*3=6>>\n\n*a* **<<1+1=2>>** ~~b~~ `<<2*3=6>>` 2*3 &amp; \\* www.a.test <b@c.test>\0  \nd".encode()
    yield b"> 1. [x] a\n>    - [b][r] ![c](d&lt; 'e')\n\n[r]: <f\\>>\n\n---\n\n    g\n~~~c x\n\th\n"
    yield b"www.a.test*b* www.a.test~~c~~\n\n- *www.a.test*>\n  - d\n"
    yield b"| a | b |\n| :-- | --: |\n| <<7*8=56>> | `\\|` | c |\n| d\n"


def schema():
    yield from map(parts, json.loads((GOLDEN.parent / "schema/schemas.json").read_text()).values())


TARGETS = {
    f.__name__: f
    for f in (
        torch,
        safetensors,
        parquet,
        text,
        table,
        tokenizer,
        calculator,
        request,
        model,
        bundle,
        archive,
        dump,
        jinja,
        markdown,
        schema,
    )
}


def write(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(TARGETS[target]()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths


if __name__ == "__main__":
    for name in TARGETS:
        write(name, Path(sys.argv[1]) / name)
