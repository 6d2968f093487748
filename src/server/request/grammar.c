// Builds the grammar of a request's replies, from the format that it asks for and the tools that they may call.
#include "chat/reply_grammar.h"
#include "server/request/members.h"
#include "server/request/parts.h"

// ---- The answer's format. Each reader gives RULE_FAILED and an error, or NO_FORMAT if any text will do ----

enum { NO_FORMAT = RULE_FAILED - 1 };
enum { MAX_LISTED_TEXTS = 10000 }; // each reply under way has its own copy of their rules

static Rule read_schema(Grammar *grammar, const json_t *schema) {
    json_error_t error;
    AUTO_JSON json_t *parsed = json_is_string(schema) ? json_parse(json_slice(schema), JSON_ALLOW_NUL, &error) : NULL;
    if (parsed) schema = parsed;
    if (!json_is_object(schema) && !json_is_boolean(schema)) {
        error_set(ERROR_FAILURE, "it needs a JSON schema");
        return RULE_FAILED;
    }
    Rule rule = grammar_schema(grammar, schema, SCHEMA_STRICT);
    if (rule != RULE_NOTHING) return rule;
    error_set(ERROR_FAILURE, "no JSON fits the schema");
    return RULE_FAILED;
}

// {"type": "json_schema", "json_schema": {"schema": ...}}. In /v1/responses and llama.cpp, "schema" is beside "type".
static Rule read_response_format(Grammar *grammar, const json_t *format) {
    const json_t *type = json_object_get(format, "type");
    const json_t *inner = json_member(format, "json_schema");
    const json_t *schema = json_member(inner ? inner : format, "schema");
    const json_t *strict = json_member(inner ? inner : format, "strict");
    if (json_is_text(type, "text")) return NO_FORMAT;
    if (strict && !json_is_boolean(strict)) {
        error_set(ERROR_FAILURE, "strict must be true or false");
        return RULE_FAILED;
    }
    grammar_keep_to_listed_keys(grammar, !json_is_true(strict));
    if (json_is_text(type, "json_object")) return schema ? read_schema(grammar, schema) : grammar_json_object(grammar);
    if (json_is_text(type, "json_schema")) return read_schema(grammar, schema);
    error_set(ERROR_FAILURE, "its type must be \"text\", \"json_object\" or \"json_schema\"");
    return RULE_FAILED;
}

static Rule read_text_settings(Grammar *grammar, const json_t *text) {
    const json_t *verbosity = json_member(text, "verbosity");
    if (verbosity && !json_is_text(verbosity, "medium")) {
        error_set(ERROR_FAILURE, "verbosity is not supported");
        return RULE_FAILED;
    }
    const json_t *format = json_member(text, "format");
    return format ? read_response_format(grammar, format) : NO_FORMAT;
}

static Rule read_choices(Grammar *grammar, const json_t *choices) {
    if (json_array_size(choices) > MAX_LISTED_TEXTS) {
        error_set(ERROR_FAILURE, "it may have at most %d strings", MAX_LISTED_TEXTS);
        return RULE_FAILED;
    }
    AUTO(ints_free) Ints options = {0};
    for (size_t i = 0; json_is_string(json_array_get(choices, i)); i++)
        PUSH(&options, grammar_literal(grammar, json_slice(json_array_get(choices, i))));
    if (options.count && options.count == json_array_size(choices))
        return grammar_choice(grammar, options.items, options.count);
    error_set(ERROR_FAILURE, "it needs a list of strings");
    return RULE_FAILED;
}

static size_t count_set_members(const json_t *object) {
    size_t count = 0;
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) { count += !json_is_null(value) && !json_is_false(value); }
    return count;
}

static Rule read_structured_outputs(Grammar *grammar, const json_t *outputs) {
    if (count_set_members(outputs) > 1) {
        error_set(ERROR_FAILURE, "it may set just one of json, json_object and choice, and nothing else");
        return RULE_FAILED;
    }
    if (json_member(outputs, "json")) return read_schema(grammar, json_member(outputs, "json"));
    if (json_member(outputs, "choice")) return read_choices(grammar, json_member(outputs, "choice"));
    if (json_is_true(json_member(outputs, "json_object"))) return grammar_json_object(grammar);
    error_set(ERROR_FAILURE, "only json, json_object and choice are supported");
    return RULE_FAILED;
}

static const struct {
    const char *name;
    Rule (*read)(Grammar *grammar, const json_t *value);
} FORMAT_MEMBERS[] = {
    {"response_format", read_response_format},       // OpenAI's
    {"text", read_text_settings},                    // the same, in /v1/responses
    {"json_schema", read_schema},                    // llama.cpp's
    {"structured_outputs", read_structured_outputs}, // vLLM's
    {"guided_json", read_schema},
    {"guided_choice", read_choices},
};

static bool read_format(Request *request, Rule *format) {
    const json_t *text = request_member(request, "text");
    if (request->api == API_RESPONSES && text && !json_is_object(text)) return fail("text must be an object");
    const char *given_by = NULL;
    grammar_keep_to_listed_keys(request->grammar, true); // unless a format is "strict"
    for (int i = 0; i < COUNT_OF(FORMAT_MEMBERS); i++) {
        const char *name = FORMAT_MEMBERS[i].name;
        const json_t *value = request_member(request, name);
        Rule rule = value ? FORMAT_MEMBERS[i].read(request->grammar, value) : NO_FORMAT;
        if (rule == RULE_FAILED) return fail_in("%s", name);
        if (rule == NO_FORMAT) continue;
        if (given_by) return fail("%s and %s both give the reply's format", given_by, name);
        given_by = name;
        *format = rule;
    }
    request->has_format = given_by != NULL;
    request->wrong_member = given_by;
    return true;
}

// ---- The whole reply ----

// Replaces `answer`, which is the format's rule, by one that also has the calls.
static bool add_calls(Request *request, const ToolUse *use, Rule *answer) {
    const ServedModel *served = request->served;
    Grammar *grammar = request->grammar;
    request->wrong_member = "tools";
    request->callable = callable_new(&served->tool_syntax, served->tokenizer, use->callable);
    // Tools that are merely on offer must not fail a chat, whatever their schemas hold.
    Strictness strictness = use->must_call ? SCHEMA_STRICT : SCHEMA_LENIENT;
    CallRules rules;
    if (!rules_for_calls(grammar, &request->callable, use->callable, strictness, use->allows_several, &rules))
        return false;
    if (use->must_call)
        *answer = rules.only_calls;
    else if (request->has_format)
        *answer = grammar_choice(grammar, (Rule[]){rules.only_calls, *answer}, 2);
    else
        *answer = rules.text_then_calls;
    return true;
}

static Rule rule_without_calls(const Request *request) {
    const Text *opening = &request->served->tool_syntax.opening;
    Slice marker = {opening->items, call_marker_size(opening->items)};
    return marker.size ? rule_for_text_without(request->grammar, marker) : NO_FORMAT;
}

// A format holds for the whole reply, so its matcher begins before the prefilled text. Any other begins after it.
static bool matches_prefilled(const Request *request) { return request->has_format && request->prefilled.count > 0; }

Matcher *request_matcher(const Request *request) {
    Matcher *matcher = matcher_new(request->grammar, request->served->vocabulary);
    if (!matches_prefilled(request) || matcher_accept_text(matcher, text_slice(&request->prefilled))) return matcher;
    matcher_free(matcher);
    return fail_null("the last message can't be the start of a reply in the format that was asked for");
}

bool request_read_grammar(Request *request, const ToolUse *use) {
    request->grammar = grammar_new();
    Rule answer = NO_FORMAT;
    if (!read_format(request, &answer)) return false;
    if (use->must_call && request->prefilled.count) {
        request->wrong_member = "tool_choice";
        return fail("tool_choice can't require a call of a reply that has already begun");
    }
    if (use->callable && !matches_prefilled(request) && !add_calls(request, use, &answer)) return false;
    if (use->forbids_calls && answer == NO_FORMAT) answer = rule_without_calls(request);
    if (answer == NO_FORMAT) {
        grammar_free(request->grammar);
        request->grammar = NULL;
        return true;
    }

    ReasoningState start = request->reasoning;
    if (matches_prefilled(request) && model_reasons(request->served->tokenizer)) start = BEFORE_REASONING;
    if (!grammar_set_root(request->grammar, rule_after_reasoning(request->grammar, start, answer))) return false;
    request->wrong_member = "messages";
    AUTO(matcher_release) Matcher *matcher = request_matcher(request);
    return matcher != NULL;
}
