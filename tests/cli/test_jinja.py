"""The template engine, against jinja2 as Transformers sets it up.

CHAT_TEMPLATES=folder also checks each .jinja file there, and JINJA_ROUNDS=100 makes the random tests that much longer.
"""

import copy
import datetime
import json
import math
import os
import random
import struct
import subprocess
import unicodedata
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import pytest
from conftest import PROGRAM, TESTS
from jinja_cases import VARIABLES, chat_contexts, random_expression, random_statements, random_whitespace

NOW = datetime.datetime(2025, 3, 9, 14, 5, 7)  # as in render_jinja.c
ROUNDS = int(os.environ.get("JINJA_ROUNDS", 1))
REAL_TEMPLATES = sorted(Path(os.environ["CHAT_TEMPLATES"]).glob("*.jinja")) if "CHAT_TEMPLATES" in os.environ else []
# The families that we load, as their templates' file names spell them. Another template may be refused.
FAMILIES = ("qwen2", "qwen3", "llama-3", "llama3", "smollm", "gemma-3", "gemma3")


class Raised(Exception):
    pass


class Generation(jinja2.ext.Extension):
    """Notes the size of each {% generation %} block, and how much was written before it."""

    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("note"), [], [], body).set_lineno(1)

    def note(self, caller):
        text = caller()
        start = len(self.result["text"].encode())
        self.result["generation"].append([start, start + len(text.encode())])
        return text


def raise_exception(message):
    raise Raised(message)


def tojson(x, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = tojson
JINJA.globals |= {"raise_exception": raise_exception, "strftime_now": lambda format: NOW.strftime(format)}


def theirs(source, contexts):
    try:
        template = JINJA.from_string(source)
    except Exception as error:
        return [{"failure": "invalid", "message": repr(error)}] * len(contexts)
    results = []
    for context in contexts:
        result = JINJA.extensions[Generation.identifier].result = {"text": "", "generation": []}
        try:
            for piece in template.generate(copy.deepcopy(context)):  # `indent` changes a list that it is given
                result["text"] += piece
        except Raised as error:
            result = {"failure": "raised", "message": str(error)}
        except Exception as error:
            result = {"failure": "invalid", "message": repr(error)}
        results.append(result)
    return results


def ours(templates, contexts=(VARIABLES,), **options):
    request = json.dumps({"templates": templates, "contexts": contexts} | options).encode()
    run = subprocess.run([Path(PROGRAM).parent / "tests/render_jinja"], input=request, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    return [json.loads(line) for line in run.stdout.splitlines()]


def compare(templates, contexts=(VARIABLES,)):
    """Checks that nothing renders differently. Returns what rendered, and the errors that jinja2 does not share."""
    rendered, refused = [], []
    results = iter(ours(templates, contexts))
    for source in templates:
        for context, expected in zip(contexts, theirs(source, contexts), strict=True):
            result = next(results)
            where = source if len(contexts) == 1 else json.dumps(context)
            if "text" in result:
                assert {"text": result["text"], "generation": result["generation"]} == expected, where
                rendered.append(result)
            elif result["failure"] == "raised":
                assert result["message"] == expected.get("message", "")[:400], where
            elif expected.get("failure") != "invalid":
                refused.append((source[:300], result["failure"], result["message"]))
    return rendered, refused


def marked(result):
    """The text, with « » around what is untrusted."""
    data, text, end = result["text"].encode(), "", 0
    for start, stop in [*result["trusted"], (len(data), len(data))]:
        text += f"«{data[end:start].decode()}»" * (start > end) + data[start:stop].decode()
        end = stop
    return text


FAILS = r"""
{{ missing.a }}
{{ missing + 1 }}
{{ s + 1 }}
{{ nil[1:] }}
{{ nil | length }}
{{ ns | select | length }}
{{ missing | tojson }}
{{ ns.append(1) }}
{{ 1 / 0 }}
{{ s.split('') }}
{{ [] in d }}
{{ '\x4' }}
{{ 1 +}}
{{ f(a=1, 2) }}
{% if i %}
{% endif %}
{% set a, b = ns %}
{% set d.a = 1 %}
{% for x in i %}{% endfor %}
{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}
{% macro m(a, a) %}{% endmacro %}
{# note
"""


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_templates_render_as_in_jinja2():
    templates = (TESTS / "jinja/one_liners.txt").read_text().splitlines()  # a template on each line
    templates += ["", "\n", "a\n\n", "a\0{{ 'b\0\\\nc\r\nd' }}"]
    rendered, refused = compare(templates)
    assert not refused
    assert len(rendered) == len(templates)


def test_what_fails_in_jinja2_fails():
    templates = FAILS.strip().split("\n")
    assert compare(templates) == ([], [])
    for result in ours(["\n{{ 'a\n' }}\n" + template for template in templates]):
        assert result["failure"] == "invalid" and result["message"].startswith("line 4: "), result


def test_chats_render_as_in_jinja2():
    contexts = chat_contexts()
    rendered, refused = compare([(TESTS / "jinja/chat.jinja").read_text()], contexts)
    assert not refused
    assert len(rendered) == len(contexts) - 6  # one chat has its system message out of place


def test_what_is_outside_the_subset_is_named_with_its_line():
    constructs = {
        "{% include 'a' %}": "the tag {% include %}",
        "{% call m() %}{% endcall %}": "the tag {% call %}",
        "{% for x in ns recursive %}{% endfor %}": "a recursive loop",
        "{% for x in ns %}{{ loop.cycle(1, 2) }}{% endfor %}": "loop.cycle",
        "{% macro m() %}{{ varargs }}{% endmacro %}": "the variable 'varargs'",
        "{% set a %}{% generation %}{% endgeneration %}{% endset %}": "{% generation %} inside",
        "{{ s | wordwrap }}": "the filter 'wordwrap'",
        "{{ s | wordwrap if true }}": "the filter 'wordwrap'",
        "{{ s is lower }}": "the test 'lower'",
        "{{ s.zfill(3) }}": "the method 'zfill' of a string",
        "{{ s.__class__ }}": "the attribute '__class__'",
        "{{ '%5d' % 1 }}": "the format '%5'",
        "{{ strftime_now('%f') }}": "the format '%f'",
        "{{ 'ß' | upper }}": "changing the case of U+00DF",
        "{{ 2 ** 3 }}": "the operator '**'",
        "{{ 9223372036854775807 + 1 }}": "an integer of more than 64 bits",
        "{{ ns | select }}": "printing an iterator",
        "{{ lipsum() }}": "the function 'lipsum'",
    }
    for name, result in zip(constructs.values(), ours(["a\n{# b\n#}" + source for source in constructs]), strict=True):
        assert result["failure"] == "unsupported"
        assert result["message"].startswith(f"line 3: {name}") and result["message"].endswith(" is not supported")


def test_a_raised_message_comes_back_as_it_is():
    assert ours(["a\n{{ raise_exception('No ' ~ ss[0]) }}"]) == [{"failure": "raised", "message": "No ж"}]


def test_each_byte_keeps_its_origin():
    context = {"bos": "<s>", "n": 5, "u": " x,<s> ", "messages": [{"role": "user", "content": "user"}]}
    expected = {
        "{{ bos + u ~ '!' }}": "<s>« x,<s> »!",
        "{{ ('a,b' + u).split(',') | join('+') | trim }}": "a+b« x»+«<s>»",
        "{{ u.replace('x', bos).strip()[1:-1] }}{{ '<a>'.replace('a', u[1]) }}": "s>«,<s»<«x»>",
        "{{ ('ab' + u[1]) | upper | reverse }}": "«X»BA",
        "{{ '<%s>' % u[1] }}{{ '<{}>'.format(u[1]) }}": "<«x»><«x»>",
        "{{ {'k\n': u[1]} | tojson }}{{ ['a', u[1]] }}": "«{\"»k\\n«\": \"x\"}['»a«', 'x']»",
        "<{{ 1 + 2 }}><{{ n + 2 }}><{{ u | length }}>": "<3><«7»><«7»>",
        "{% macro m(a) %}<{{ a }}>{% endmacro %}{% set b %}{{ m(u[1]) }}{% endset %}{{ b * 2 }}": "<«x»><«x»>",
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ m | first }}{% endfor %}": "<|user|>«userrole»",
        "{{ strftime_now('%Y' + u[1]) }}": "2025«x»",
    }
    results = ours(list(expected), [context], trusted=["bos", "messages.role"])
    assert list(map(marked, results)) == list(expected.values())


def test_limits():
    grow = "{% set n = namespace(a='x') %}{% for _ in range(999) %}{% set n.a = NEXT %}{% endfor %}{{ n.a }}"
    limits = {
        "{% for a in 'x' * 999 %}{% for b in 'x' * 999 %}{% endfor %}{% endfor %}": "500000 steps",
        "{{ 'x' * 1001 }}": "1000 bytes of output",
        grow.replace("NEXT", "n.a + n.a"): "4000000 bytes of memory",
        grow.replace("NEXT", "[n.a]"): "512 levels of nesting",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "512 levels of nesting",
        "{{" + "(" * 9999 + ")" * 9999 + "}}": "512 levels of nesting",
        "{{ 1" + " + 1" * 9999 + "}}": "512 levels of nesting",
        "{% if 1 %}" * 9999: "512 levels of nesting",
        "x" * (2**20 + 1): "1048576 bytes of source",
    }
    results = ours(list(limits), limits={"steps": 500_000, "output_bytes": 1000, "memory_bytes": 4_000_000})
    for limit, result in zip(limits.values(), results, strict=True):
        assert result["failure"] == "limit" and f"passed the limit of {limit}" in result["message"]
    assert ours(["{{ range(100001) }}"])[0]["message"].endswith("100000 items in a range")


def test_adding_to_a_string_takes_linear_memory():
    source = "{% set n = namespace(a='') %}{% for _ in range(9999) %}{% set n.a = n.a + s %}{% endfor %}{{ n.a }}"
    assert ours([source], limits={"memory_bytes": 4_000_000})[0]["text"] == VARIABLES["s"] * 9999


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_expressions():
    generator = random.Random(1)
    templates = ["{{ " + random_expression(generator) + " }}" for _ in range(600 * ROUNDS)]
    rendered, refused = compare(templates)
    assert len(rendered) > 0.5 * len(templates) and len(refused) < 0.07 * len(templates), refused
    for result in rendered:
        data = result["text"].encode()
        trusted = b"".join(data[start:end] for start, end in result["trusted"]).decode().lower()
        assert "ж" not in trusted and trusted.count("é") == result["text"].lower().count("é"), marked(result)


@pytest.mark.parametrize("generate, count", [(random_whitespace, 300), (random_statements, 100)])
def test_random_templates(generate, count):
    generator = random.Random(2)
    templates = [generate(generator) for _ in range(count * ROUNDS)]
    rendered, refused = compare(templates)
    assert not refused
    assert len(rendered) == len(templates)


def test_floats_print_as_in_python():
    generator = random.Random(3)
    floats = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(300 * ROUNDS)]
    floats += [2.0**power for power in range(-1074, 1024)] + [10.0**power for power in range(-30, 30)]
    assert compare(["{{ x }}"], [{"x": list(filter(math.isfinite, floats))}])[1] == []


def test_characters_change_case_and_print_as_in_python():
    characters = map(chr, range(0x3001 if ROUNDS == 1 else 0x110000))
    # Python and utf8proc may know different versions of Unicode, so this keeps to an old one's characters.
    characters = [c for c in characters if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")]
    letters = [c for c in characters if c.upper() != c or c.lower() != c]
    rendered, refused = compare(
        ["{{ c | upper }}", "{{ c | lower }}", "{{ c | capitalize }}"], [{"c": c} for c in letters]
    )
    assert len(refused) < 0.1 * len(rendered)
    assert compare(["{{ [s.split(), s.splitlines()] }}"], [{"s": "".join(characters)}])[1] == []


@pytest.mark.skipif(not REAL_TEMPLATES, reason="CHAT_TEMPLATES names no folder of templates")
def test_real_templates():
    contexts = chat_contexts()
    refusals = {}
    for path in REAL_TEMPLATES:
        print(path.name, end=": ")
        rendered, refused = compare([path.read_bytes().decode()], contexts)
        print(f"{len(rendered)} of {len(contexts)} rendered, {len(refused)} refused")
        if refused:
            refusals[path.name] = refused[0][1:]
    assert not [name for name in refusals if any(family in name.lower() for family in FAMILIES)], refusals
    assert all(failure == "unsupported" for failure, _ in refusals.values()), refusals
    assert len(refusals) <= 0.1 * len(REAL_TEMPLATES), refusals
