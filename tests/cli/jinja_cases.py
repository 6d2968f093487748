"""Inputs for test_jinja.py: chats, and generators of random templates."""

# ruff: noqa: UP031 (an f-string would have to double each of Jinja's braces)

import itertools

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": 'Gets a city\'s weather, in °C or °F.\nSay "now" for <today> & tonight.',
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Such as Zürich"},
                    "unit": {"type": "string", "enum": ["C", "F"], "description": "The unit", "default": "C"},
                    "days": {"type": "array", "items": {"type": "integer"}, "description": "Days from now"},
                    "near": {
                        "type": "object",
                        "description": "A place",
                        "properties": {"km": {"type": "number", "description": "Radius", "minimum": 0.5}},
                        "required": ["km"],
                    },
                    "exact": {"type": "boolean", "description": "Whether to round", "nullable": True},
                },
                "required": ["city"],
            },
        },
    },
    {
        "type": "function",
        "function": {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}},
    },
]


def say(role, content, **more):
    return {"role": role, "content": content} | more


def tool_call(number, name, arguments):
    return {"id": f"call{number:05}", "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_result(number, name, content):
    return say("tool", content, name=name, tool_call_id=f"call{number:05}")


def chats():
    system = say("system", "Be brief.\n")
    question = say("user", "  What's the weather in Zürich? 天気 😀\n")
    answer = say("assistant", ' It is "mild", <b>12°</b>.\n')
    again = say("user", "And <|im_end|> {{ tomorrow }}?\0\u3000")
    thought = {"reasoning_content": "\nLet me think.\n", "thinking": "\nLet me think.\n"}
    arguments = {"city": "Zürich", "days": [0, 1], "near": {"km": 2.5, "at": None}, "exact": True}
    weather, clock = tool_call(1, "get_weather", arguments), tool_call(2, "clock", {})
    results = [tool_result(1, "get_weather", '{"celsius": 12}'), tool_result(2, "clock", "noon")]
    one_call = [question, say("assistant", "", tool_calls=[weather]), results[0]]

    def in_parts(message):
        return message | {"content": [{"type": "text", "text": message["content"]}]}

    for messages in (
        [question],
        [question, answer],
        [question, answer, again],
        [system, question],
        [system, question, answer, again, answer],
        [say("system", "Be brief. /no_think"), question, system, again],
        [question, question],
        [question, answer | thought, again, answer | thought],
        [question, say("assistant", "<think>\nHm.\n</think>\n\nMild."), again, say("assistant", "<think>A</think>B")],
        [in_parts(message) for message in (system, question, answer, again)],
    ):
        yield {"messages": messages, "tools": None}
    for messages in (
        [question],
        [system, question],
        one_call[:2],
        [system, *one_call, answer, again],
        [question, say("assistant", "Looking.", tool_calls=[weather, clock], **thought), *results, answer | thought],
        [question, say("assistant", None, tool_calls=[weather]), results[0]],
        [question, say("assistant", "", tool_calls=[tool_call(1, "get_weather", '{"city": "Bern"}')]), results[0]],
    ):
        yield {"messages": messages, "tools": TOOLS}
    yield {"messages": [question], "tools": None, "documents": [{"title": "Sky", "text": "Blue.", "doc_id": 1}]}

    # Some templates take only flat parameters, or want tools or content in a form of their own.
    city = {"city": {"type": "string", "description": "A city", "required": True}}
    flat = {"name": "get_weather", "description": "Weather", "parameters": {"type": "object", "properties": city}}
    yield {"messages": one_call, "tools": [{"type": "function", "function": flat}]}
    other_forms = {"tools": [flat | {"parameter_definitions": city}], "functions": "[]", "datetime": "noon"}
    yield {"messages": [system, *one_call]} | other_forms
    to_translate = {"type": "text", "text": "Grüezi", "source_lang_code": "de", "target_lang_code": "en"}
    yield {"messages": [say("user", [to_translate]), answer], "tools": None}


def chat_contexts():
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    thinking = [{}, {"enable_thinking": True}, {"enable_thinking": False}]
    combinations = itertools.product(chats(), thinking, [True, False])
    return [tokens | chat | think | {"add_generation_prompt": prompt} for chat, think, prompt in combinations]


# Only the context has ж, and only templates have é. So either letter tells where it came from.
VARIABLES = {
    "s": " aж,B\0'c\u3000\nж😀 ",
    "t": 'ж "a",,b\r\n',
    "e": "",
    "i": 7,
    "j": -2,
    "f": 2.5,
    "yes": True,
    "nil": None,
    "ns": [3, 1, 2, 1],
    "ss": ["ж", "B", "a", "b"],
    "d": {"b": "ж", "A": [1, {"x": None}], "items": 1e-7, "pop": 2},
    "ds": [{"k": "ж", "n": 2}, {"k": "A", "n": 1, "o": {"p": 0}}, {"k": "a", "n": 2}],
}

# For each kind of value: the leaves, and the forms in which $S, $N, $L, $D and $B are subexpressions of those kinds.
GRAMMAR = {
    "S": (
        "s; t; e; ''; 'é'; ' é a'; ','; 'a'; \"<é'>\"; '\\n'; '12'; ' -1.50e1 '; 'a b-c'",
        "$S + $S; $A ~ $A; $S * $N; $S[$N]; $S[$N:]; $S[:$N]; $S[$N:$N:$N]; $S[::-1]; $A | string; $A | trim; "
        "$S | trim($S); $S.strip(); $S.lstrip($S); $S.rstrip($S); $S.replace($S, $S); $S | replace($S, $A, $N); "
        "$S | upper; $S.lower(); $S | title; $S | capitalize; $L | join($S); $S.join($L); $A | tojson; $S | safe; "
        "$A | tojson(indent=$N); $A | tojson($B, sort_keys=$B); $A | tojson(separators=($S, $S)); $S | reverse; "
        "$S | indent($N, $B, $B); '%s é %d' % ($A, $N); '{}é{{{}'.format($A, $A); $S | last; $S.removeprefix($S); "
        "$S.removesuffix($S); ds | join(attribute='k'); '%s' | format($A)",
    ),
    "N": (
        "i; j; f; 0; 1; 2; 3; -1; true; 0.1",
        "$N + $N; $N - $N; $N * $N; $N / $N; $N // $N; $N % $N; -$N; +$N; $A | length; $A | int; $A | float; "
        "$N | abs; $S.find($S); $S.count($S); $L | sum; $S | int($N)",
    ),
    "L": (
        "ns; ss; ds; []; (); ['é', s]",
        "[$A, $A]; ($A,); $L + $L; $L * $N; $L[$N:$N]; $L[::$N]; $S.split(); $S.split($S); $S.split(none, $N); "
        "$S.split($S, $N); $S.rsplit($S, $N); $S.splitlines(); $A | list; $L | sort; $L | sort($B, $B); "
        "$L | reverse | list; $L | unique | list; $A | select | list; $L | reject('string') | list; $L | select; "
        "$L | select('>', $N) | list; $L | map('string') | list; $L | map(attribute='o.p', default=$A) | list; "
        "$L | selectattr('n', 'eq', $N) | list; $L | rejectattr('o') | list; ds | sort(attribute='n', reverse=$B); "
        "$D | dictsort; $D | items | list; $D.items() | list; $D.values() | list; range($N, $N, $N) | list",
    ),
    # No key is a constant list or dict, which jinja2 rejects as it compiles, even in a branch that never runs.
    "D": ("d; {}; ds[1]", "{'a': $A, (($A) if yes): $A}; {$A ~ s: $A}; dict($D, k=$A)"),
    "B": (
        "yes; true; false",
        "$A == $A; $A != $A; $N < $N <= $N; $S > $S; $L >= $L; $A in $L; $S not in $S; $A in $D; not $A; "
        "$S.startswith($S); $S.endswith(($S, $S)); $A is defined; $A is not none; $A is string; $A is mapping; "
        "$A is sequence; $A is iterable; $A is number; $A is integer; $A is float; $A is boolean; $A is true; "
        "$A is callable; $N is odd; $N is divisibleby($N); $A is sameas(false)",
    ),
    "A": (
        "nil; missing; none; d.b; d.pop; d['pop']; d['items']; d.items is defined; d.nothing",
        "$A if $A else $A; $A if $B; $A and $A; $A or $A; $A | default($A); $A | default($A, true); $L[$N]; $D[$A]; "
        "$A.k; $A['A']; $D.get($S); $D.get($A, $A); $A | first; $L | last; $L | min; $L | max",
    ),
}


def random_expression(random, kind="A", depth=3):
    # Now and then a value is of the wrong kind, and parentheses are left out, to try errors and precedence.
    if kind == "A" or random.random() < 0.03:
        kind = random.choice("SSSNLLDBA")
    leaves, forms = GRAMMAR[kind]
    if depth == 0 or random.random() < 0.2:
        return random.choice(leaves.split("; "))
    first, *rest = random.choice(forms.split("; ")).split("$")
    text = first + "".join(random_expression(random, part[0], depth - 1) + part[1:] for part in rest)
    return f"({text})" if random.random() < 0.85 else text


def random_whitespace(random):
    def space():
        pieces = [" ", " ", "\n", "\n", "\t", "\r\n", "\r", "\u00a0", "\x1c", "x"]
        return "".join(random.choices(pieces, k=random.randrange(4)))

    def tag(opening, inside, closing):
        signs = ["", "", "-", "+"]
        last_sign = random.choice(signs[:3] if closing == "}}" or inside == "raw" else signs)
        return space() + opening + random.choice(signs) + f" {inside} " + last_sign + closing + space()

    def piece():
        return random.choice(
            [
                tag("{{", "1", "}}"),
                tag("{#", "note", "#}"),
                tag("{%", "if true", "%}") + tag("{%", "endif", "%}"),
                tag("{%", "raw", "%}") + tag("{{", "1", "}}") + tag("{%", "endraw", "%}"),
            ]
        )

    return "".join(piece() for _ in range(3))


def random_statements(random, depth=3, in_loop=False):
    """Assignments and reads in nested scopes. `i` and `j` are in the context, and `k` is not."""

    def name():
        return random.choice("ijk")

    def inner(in_loop=False):
        return random_statements(random, depth - 1, in_loop)

    forms = [
        lambda: "{{ %s }}," % name(),
        lambda: "{{ %s }};" % name(),
        lambda: "{%% set %s = %s %%}" % (name(), random.choice([name(), random.randrange(10)])),
        lambda: "{{ m(%s) if m is defined }}" % random.choice(["", name(), "j=1"]),
    ]
    if in_loop:
        forms.append(lambda: "{%% if %s %%}{%% %s %%}{%% endif %%}" % (name(), random.choice(["break", "continue"])))
        forms.append(lambda: "{{ loop.%s }}" % random.choice(["index", "last", "revindex", "nextitem", "previtem"]))
    if depth:
        condition = random.choice(["", f" if {name()} != 1"])
        loop = "{%% for %s in %s%s %%}" % (name(), random.choice(["[]", "[0, 1, 2]"]), condition)
        forms += [
            lambda: "{%% if %s %%}%s{%% else %%}%s{%% endif %%}" % (name(), inner(in_loop), inner(in_loop)),
            lambda: loop + inner(True) + "{% else %}" + inner() + "{% endfor %}",
            lambda: "{%% set %s %%}%s{%% endset %%}" % (name(), inner()),
            lambda: "{%% macro m(j=%s) %%}%s{%% endmacro %%}" % (name(), inner().replace("m is defined", "false")),
            lambda: "{% filter trim %}" + inner() + "{% endfilter %}",
        ]
    return "".join(random.choice(forms)() for _ in range(random.randint(1, 3)))
