// Renders short conversations whose names and arguments are easy to find, and reads the syntax off the output.
#include "chat/tool_syntax.h"

#include "chat/marks.h"
#include "chat/template_run.h"

#define TOOL_NAME "nanochat7tool"
#define ARGUMENT_NAME "nanochat7argument"
#define CALL_ID "call00000" // some templates insist on nine characters

static json_t *probe_tools(void) {
    json_t *parameters = json_pack("{s:s, s:{s:{s:s, s:s}}, s:[s]}", "type", "object", "properties", ARGUMENT_NAME,
                                   "type", "integer", "description", "a", "required", ARGUMENT_NAME);
    return json_pack("[{s:s, s:{s:s, s:s, s:o}}]", "type", "function", "function", "name", TOOL_NAME, "description",
                     "a", "parameters", parameters);
}

// A user's message, with one tool on offer in that variable.
static Conversation probe_question(const char *variable) {
    Conversation probe = {0};
    conversation_add(&probe, ROLE_USER, slice_of("a"));
    if (variable && strcmp(variable, "tools") == 0)
        probe.tools = probe_tools();
    else if (variable)
        probe.template_arguments = json_pack("{s:o}", variable, probe_tools());
    return probe;
}

static void add_probe_calls(Conversation *probe, int count, bool content_is_null) {
    json_t *calls = json_array();
    for (int i = 0; i < count; i++) {
        json_t *function = json_pack("{s:s, s:{s:i}}", "name", TOOL_NAME, "arguments", ARGUMENT_NAME, 1);
        json_array_append_new(calls,
                              json_pack("{s:s, s:s, s:o}", "id", CALL_ID, "type", "function", "function", function));
    }
    Message *reply = conversation_add_empty(probe, ROLE_ASSISTANT);
    reply->fields = json_pack("{s:o}", "tool_calls", calls);
    reply->content_is_null = content_is_null;
}

// The text is empty if the template fails.
static Text render_probe(const ChatFormat *format, const Conversation *probe) {
    AUTO(template_run_close) TemplateRun run = {0};
    AUTO(jinja_output_free) JinjaOutput output = {0};
    bool ok =
        template_run_open(&run, format, probe) && template_run_render(&run, probe->messages.count, false, &output);
    Text text = {0};
    text_add(&text, ok ? text_slice(&output.text).data : "");
    return text;
}

static Text render_calls(const ChatFormat *format, const ToolSyntax *syntax, int count) {
    AUTO(conversation_free) Conversation probe = probe_question(syntax->tools_variable);
    add_probe_calls(&probe, count, !syntax->fails_without_content);
    return render_probe(format, &probe);
}

// ---- What the template has a place for ----

static const char *find_tools_variable(const ChatFormat *format) {
    static const char *const variables[] = {"tools", "xml_tools"};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        AUTO(conversation_free) Conversation probe = probe_question(variables[i]);
        AUTO(text_free) Text text = render_probe(format, &probe);
        if (strstr(text.items, TOOL_NAME)) return variables[i];
    }
    return NULL;
}

static bool shows_results(const ChatFormat *format, const ToolSyntax *syntax) {
    AUTO(conversation_free) Conversation probe = probe_question(syntax->tools_variable);
    add_probe_calls(&probe, 1, !syntax->fails_without_content);
    Message *result = conversation_add(&probe, ROLE_TOOL, slice_of(CONTENT_MARKER));
    result->fields = json_pack("{s:s, s:s}", "tool_call_id", CALL_ID, "name", TOOL_NAME);
    AUTO(text_free) Text text = render_probe(format, &probe);
    return strstr(text.items, CONTENT_MARKER) != NULL;
}

// ---- How it writes a call ----

// Where the parts of one call lie in a rendering.
typedef struct {
    const char *name, *after_name, *arguments, *after_arguments;
} CallPlaces;

// False if the text has no call whose arguments are JSON, and come after its name.
static bool find_call(const char *text, CallPlaces *call) {
    call->name = strstr(text, TOOL_NAME);
    if (!call->name) return false;
    call->after_name = call->name + strlen(TOOL_NAME);
    const char *key = strstr(call->after_name, "\"" ARGUMENT_NAME "\"");
    if (!key) return false;
    call->arguments = memrchr(call->after_name, '{', (size_t)(key - call->after_name));
    const char *brace = strchr(key, '}');
    if (!call->arguments || !brace) return false;
    call->after_arguments = brace + 1;
    AUTO_JSON json_t *parsed = json_loadb(call->arguments, (size_t)(call->after_arguments - call->arguments), 0, NULL);
    return json_is_integer(json_object_get(parsed, ARGUMENT_NAME));
}

static Slice between(const char *begin, const char *end) { return (Slice){begin, (size_t)(end - begin)}; }

static void set_text(Text *text, Slice value) {
    text->count = 0;
    text_append(text, value.data, value.size);
}

static const char *end_at_token(const char *begin, const char *end, const Tokenizer *tokenizer, int32_t token) {
    Slice name = token < 0 ? slice_of("") : tokenizer_bytes(tokenizer, token);
    const char *found = name.size ? memmem(begin, (size_t)(end - begin), name.data, name.size) : NULL;
    return found ? found : end;
}

// What follows the arguments, less what ends the turn. `turn_end` is what follows a reply of plain text.
static Slice find_closing(const ChatFormat *format, const char *rest, const char *turn_end) {
    const Tokenizer *tokenizer = format->tokenizer;
    const char *end = rest + strlen(rest);
    if (ends_with(rest, turn_end)) end -= strlen(turn_end);
    end = end_at_token(rest, end, tokenizer, format->reply_end);
    for (size_t i = 0; i < tokenizer->end_tokens.count; i++)
        end = end_at_token(rest, end, tokenizer, tokenizer->end_tokens.items[i]);
    return trim_end(between(rest, end));
}

// Two calls must be the same as one written twice, with something between. A template may also refuse two.
static void learn_separator(const ChatFormat *format, size_t reply_start, ToolSyntax *syntax) {
    AUTO(text_free) Text text = render_calls(format, syntax, 2);
    CallPlaces first, second;
    if (text.count < reply_start || !find_call(text.items + reply_start, &first)) return;
    if (!find_call(first.after_arguments, &second)) return;
    Slice gap = between(first.after_arguments, second.name);
    if (gap.size < syntax->closing.count + syntax->opening.count) return;
    if (match_mark(gap, text_slice(&syntax->closing)) != MARK_WHOLE) return;
    const char *second_start = second.name - syntax->opening.count;
    if (!starts_with(second_start, syntax->opening.items)) return;
    set_text(&syntax->separator, between(gap.data + syntax->closing.count, second_start));
    syntax->takes_several = true;
}

// A reply with a call begins where it first differs from a reply of plain text.
static bool learn_calls(const ChatFormat *format, ToolSyntax *syntax) {
    AUTO(conversation_free) Conversation probe = probe_question(syntax->tools_variable);
    conversation_add(&probe, ROLE_ASSISTANT, slice_of(CONTENT_MARKER));
    AUTO(text_free) Text with_text = render_probe(format, &probe);
    AUTO(text_free) Text with_call = render_calls(format, syntax, 1);
    const char *marker = strstr(with_text.items, CONTENT_MARKER);
    if (!marker) return false;
    size_t reply_start = 0;
    while (with_text.items + reply_start < marker && with_text.items[reply_start] == with_call.items[reply_start])
        reply_start++;

    CallPlaces call;
    if (!find_call(with_call.items + reply_start, &call)) return false;
    Slice opening = trim_start(between(with_call.items + reply_start, call.name));
    if (!opening.size || call.arguments == call.after_name) return false; // it could not be told from plain text
    set_text(&syntax->opening, opening);
    set_text(&syntax->middle, between(call.after_name, call.arguments));
    set_text(&syntax->closing, find_closing(format, call.after_arguments, marker + strlen(CONTENT_MARKER)));
    learn_separator(format, reply_start, syntax);
    return true;
}

// ---- Where nothing can be learned ----

// Hermes's syntax is the most common. SmolLM3's template asks for it, but never writes a call.
static void use_common_syntax(ToolSyntax *syntax) {
    text_add(&syntax->opening, "<tool_call>\n{\"name\": \"");
    text_add(&syntax->middle, "\", \"arguments\": ");
    text_add(&syntax->closing, "}\n</tool_call>");
    syntax->takes_several = true;
}

static void use_plain_words(ToolSyntax *syntax) {
    text_add(&syntax->opening, "I call the tool ");
    text_add(&syntax->middle, " with ");
}

ToolSyntax tool_syntax_of(const ChatFormat *format) {
    ToolSyntax syntax = {0};
    text_add(&syntax.separator, "\n");
    if (format->runs_template) {
        syntax.tools_variable = find_tools_variable(format);
        AUTO(text_free) Text with_null = render_calls(format, &syntax, 1);
        syntax.fails_without_content = with_null.count == 0;
        syntax.shows_results = shows_results(format, &syntax);
    }
    if (!syntax.tools_variable)
        use_plain_words(&syntax);
    else if (!learn_calls(format, &syntax))
        use_common_syntax(&syntax);
    return syntax;
}

void tool_syntax_free(ToolSyntax *syntax) {
    text_free(&syntax->opening);
    text_free(&syntax->middle);
    text_free(&syntax->closing);
    text_free(&syntax->separator);
}
