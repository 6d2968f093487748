// Reasoning and tool calls in a reply's text, and the syntax of calls as templates give it.
#include "support/support.h"

#include "base/random.h"
#include "chat/reasoning.h"
#include "chat/tool_calls.h"

#define TURNS(calls)                                                                                                   \
    "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content or '' }}"                                   \
    "{% for c in m.tool_calls or [] %}" calls "{% endfor %}<|assistant_end|>\n{% endfor %}"
#define NAME "{{ c.function.name }}"
#define ARGUMENTS "{{ c.function.arguments | tojson }}"

static const char TAGGED[] =
    TURNS("{{ '\\n<tool_call>\\n' }}{\"name\": \"" NAME "\", \"arguments\": " ARGUMENTS "}{{ '\\n</tool_call>' }}");
static const char BARE[] = TURNS("{% if not loop.first %}{{ raise_exception('one only') }}{% endif %}"
                                 "{\"name\": \"" NAME "\", \"parameters\": " ARGUMENTS "}");
static const char NOT_JSON[] = TURNS("<" NAME ">{% for key in c.function.arguments %}{{ key }}={% endfor %}");
static const char XML_TOOLS[] = "<tools>{{ xml_tools }}</tools>{% for m in messages %}{{ m.content }}{% endfor %}";
static const char NO_TOOLS[] = "{% for m in messages %}{{ m.content }}{% endfor %}";

static ToolSyntax syntax_of(const char *template) {
    Tokenizer *tokenizer = golden_tokenizer();
    ChatFormat format = chat_format_of(tokenizer);
    format.jinja_template = template;
    format.runs_template = true;
    ToolSyntax syntax = tool_syntax_of(&format);
    tokenizer_free(tokenizer);
    return syntax;
}

static void check_syntax(const char *template, const char *variable, const char *call, bool takes_several) {
    AUTO(tool_syntax_free) ToolSyntax syntax = syntax_of(template);
    AUTO_FREE char *written =
        format_string("%sF%s{}%s", syntax.opening.items, syntax.middle.items, text_slice(&syntax.closing).data);
    assert_string_equal(written, call);
    assert_string_equal(syntax.tools_variable ? syntax.tools_variable : "", variable);
    assert_int_equal(syntax.takes_several, takes_several);
}

TEST(the_syntax_is_learned_from_the_template) {
    const char *tagged = "<tool_call>\n{\"name\": \"F\", \"arguments\": {}}\n</tool_call>";
    check_syntax(TAGGED, "tools", tagged, true);
    check_syntax(BARE, "tools", "{\"name\": \"F\", \"parameters\": {}}", false);
    check_syntax(TURNS("[CALL]" NAME "(" ARGUMENTS ");"), "tools", "[CALL]F({});", true);
    check_syntax(NOT_JSON, "tools", tagged, true);
    check_syntax(XML_TOOLS, "xml_tools", tagged, true);
    check_syntax(NO_TOOLS, "", "I call the tool F with {}", false);
    check_syntax("{% broken", "", "I call the tool F with {}", false);
}

static Callable two_tools(const ToolSyntax *syntax) {
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO_JSON json_t *tools = json_pack("[{s:s}, {s:{s:s}}]", "name", "get", "function", "name", "get_all");
    Callable callable = callable_new(syntax, tokenizer, tools);
    tokenizer_free(tokenizer);
    return callable;
}

// Gives "reasoning|content|name:arguments|...". With no `random`, the text comes in one piece.
static char *parse(const Callable *callable, Slice text, bool only_at_start, Random *random) {
    ReasoningSplitter splitter = {.state = BEFORE_REASONING};
    AUTO(call_parser_free) CallParser parser = {.callable = callable, .only_at_start = only_at_start};
    Text reasoning = {0};
    AUTO(text_free) Text content = {0};
    size_t at = 0;
    for (bool has_ended = false; !has_ended;) {
        size_t wanted = random ? random_below(random, 6) : text.size;
        size_t size = MIN(wanted, text.size - at);
        AUTO(text_free) Text answer = {0};
        reasoning_add(&splitter, (Slice){text.data + at, size}, &reasoning, &answer);
        at += size;
        has_ended = at == text.size;
        if (has_ended) reasoning_finish(&splitter, &reasoning, &answer);
        call_parser_add(&parser, text_slice(&answer), &content);
    }
    call_parser_finish(&parser, &content);
    text_printf(&reasoning, "|%s", text_slice(&content).data);
    for (size_t i = 0; i < parser.calls.count; i++) {
        const ToolCall *call = &parser.calls.items[i];
        text_printf(&reasoning, "|%s:%s", callable->names.items[call->tool], text_slice(&call->arguments).data);
    }
    return reasoning.items;
}

static void check_parse(const char *template, const char *text, bool only_at_start, const char *expected) {
    AUTO(tool_syntax_free) ToolSyntax syntax = syntax_of(template);
    AUTO(callable_free) Callable callable = two_tools(&syntax);
    AUTO_FREE char *parsed = parse(&callable, slice_of(text), only_at_start, NULL);
    assert_string_equal(parsed, expected);
}

#define HEAD(name) "<tool_call>\n{\"name\": \"" name "\", \"arguments\": "
#define TAIL "}\n</tool_call>"

TEST(a_reply_comes_apart) {
    check_parse(TAGGED, "\n<think>\na\n\nb\n</think>\n\n c \n", false, "a\n\nb|c \n");
    check_parse(TAGGED, " a <think>b</think>", false, "| a <think>b</think>");
    check_parse(TAGGED, "<think>cut </thi", false, "cut </thi|");
    check_parse(TAGGED, "<thin", false, "|<thin");
    check_parse(TAGGED, "<think>" HEAD("get") "{}" TAIL "</think>", false, HEAD("get") "{}" TAIL "|");
    check_parse(TAGGED, "So:\n" HEAD("get_all") "{\"a\": \"\\\"}</tool_call>\"}" TAIL "\n" HEAD("get") "{}" TAIL, false,
                "|So:|get_all:{\"a\": \"\\\"}</tool_call>\"}|get:{}");
    check_parse(TAGGED, HEAD("get") "{\"a\": [1", false, "||get:{\"a\": [1");
    check_parse(BARE, "{\"name\": \"Ann\", \"parameters\": {}}", false, "|{\"name\": \"Ann\", \"parameters\": {}}");
    check_parse(BARE, "{\"type\": \"function\", \"name\": \"get\", \"parameters\": {}}", true, "||get:{}");
    check_parse(BARE, "[{\"name\": \"get\", \"parameters\": {}}]", true, "|[{\"name\": \"get\", \"parameters\": {}}]");
    check_parse(NO_TOOLS, "I call the tool get with {\"a\": 1}", false, "||get:{\"a\": 1}");
}

// The texts are made of marks, the starts of marks, and JSON's punctuation.
static void add_random_text(const Callable *callable, Random *random, Text *text) {
    const char *words[] = {"<think>", "</think>", " ", "\n", "a", "{", "}", "{}", "\"", "\\", "[1]", TAIL, "é"};
    if (random_below(random, 2)) text_add(text, words[0]);
    for (uint64_t left = random_below(random, 14); left > 0; left--) {
        const char *word = words[random_below(random, COUNT_OF(words))];
        if (random_below(random, 4) == 0) word = callable->heads.items[random_below(random, 2)].text.items;
        bool is_cut = random_below(random, 5) == 0;
        text_append(text, word, is_cut ? random_below(random, strlen(word)) : strlen(word));
    }
}

TEST(any_cut_into_pieces_gives_the_same_result) {
    const char *templates[] = {TAGGED, BARE, NO_TOOLS};
    for (int kind = 0; kind < COUNT_OF(templates); kind++) {
        AUTO(tool_syntax_free) ToolSyntax syntax = syntax_of(templates[kind]);
        AUTO(callable_free) Callable callable = two_tools(&syntax);
        Random random = random_stream(18, (uint64_t)kind);
        int with_calls = 0;
        for (int round = 0; round < 5000; round++) {
            AUTO(text_free) Text text = {0};
            add_random_text(&callable, &random, &text);
            bool only_at_start = round % 4 == 0;
            AUTO_FREE char *whole = parse(&callable, text_slice(&text), only_at_start, NULL);
            AUTO_FREE char *in_pieces = parse(&callable, text_slice(&text), only_at_start, &random);
            assert_string_equal(in_pieces, whole);
            with_calls += strstr(whole, "|get") != NULL;
        }
        assert_in_range(with_calls, 500, 4500);
    }
}

RUN_TESTS(ONCE(the_syntax_is_learned_from_the_template), ONCE(a_reply_comes_apart),
          ONCE(any_cut_into_pieces_gives_the_same_result))
