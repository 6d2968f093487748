// A state machine over the held text: text, a head, the arguments, the closing, and then text again.
#include "chat/tool_calls.h"

#include "chat/marks.h"

// Llama 3 writes a call as bare JSON. Its models also use these two, which its template doesn't show.
#define BARE_OPENING "{\"name\": \""
#define TYPED_OPENING "{\"type\": \"function\", \"name\": \""
#define LLAMA_CALL_TOKEN "<|python_tag|>"

// ---- Heads ----

size_t call_marker_size(const char *opening) {
    if (*opening != '<' && *opening != '[') return 0;
    size_t size = strcspn(opening, *opening == '<' ? "> \n{" : "] \n{");
    return opening[size] == '>' || opening[size] == ']' ? size + 1 : 0;
}

// With no marker, only the whole head tells a call from other JSON.
static void add_heads(Callable *callable, const char *opening) {
    for (size_t tool = 0; tool < callable->names.count; tool++) {
        CallHead head = {.tool = tool, .trigger_size = call_marker_size(opening)};
        text_printf(&head.text, "%s%s%s", opening, callable->names.items[tool], callable->syntax->middle.items);
        if (!head.trigger_size) head.trigger_size = head.text.count;
        PUSH(&callable->heads, head);
    }
}

Callable callable_new(const ToolSyntax *syntax, const Tokenizer *tokenizer, const json_t *tools) {
    Callable callable = {.syntax = syntax};
    for (size_t i = 0; i < json_array_size(tools); i++)
        PUSH(&callable.names, format_string("%s", json_text(function_of(json_array_get(tools, i)), "name")));
    add_heads(&callable, syntax->opening.items);
    if (strcmp(syntax->opening.items, BARE_OPENING) != 0) return callable;
    add_heads(&callable, TYPED_OPENING);
    if (tokenizer_added_named(tokenizer, LLAMA_CALL_TOKEN) < 0) return callable;
    add_heads(&callable, LLAMA_CALL_TOKEN BARE_OPENING);
    add_heads(&callable, LLAMA_CALL_TOKEN TYPED_OPENING);
    return callable;
}

void callable_free(Callable *callable) {
    strings_free(&callable->names);
    for (size_t i = 0; i < callable->heads.count; i++) text_free(&callable->heads.items[i].text);
    free(callable->heads.items);
}

// Whether the text starts with any head. `found` gets one that is whole.
static MarkMatch match_heads(const Callable *callable, Slice text, const CallHead **found) {
    MarkMatch best = MARK_ABSENT;
    for (size_t i = 0; i < callable->heads.count && best != MARK_WHOLE; i++) {
        *found = &callable->heads.items[i];
        MarkMatch match = match_mark(text, text_slice(&(*found)->text));
        if (match != MARK_ABSENT) best = match;
    }
    return best;
}

// ---- The states. Each returns true if it has moved on to another, and false to wait for more text ----

static bool take_text(CallParser *parser, Text *content) {
    Slice held = text_slice(&parser->held);
    const CallHead *head = NULL;
    size_t head_at = 0; // at the latest, a head may begin where the text ends
    MarkMatch match = match_heads(parser->callable, held, &head);
    while (match == MARK_ABSENT) {
        head_at++;
        match = match_heads(parser->callable, slice_from(held, head_at), &head);
    }
    Slice words = trim_end((Slice){held.data, head_at});
    if (words.size && parser->only_at_start) {
        parser->state = CALLS_NEVER;
        return true;
    }
    text_append(content, words.data, words.size);
    if (match == MARK_PARTIAL) {
        text_remove_front(&parser->held, words.size);
        return false;
    }
    text_remove_front(&parser->held, head_at + head->text.count);
    PUSH(&parser->calls, (ToolCall){.tool = head->tool});
    parser->arguments = (JsonExtent){0};
    parser->state = CALLS_IN_ARGUMENTS;
    return true;
}

static bool take_arguments(CallParser *parser) {
    Text *arguments = &parser->calls.items[parser->calls.count - 1].arguments;
    Slice held = text_slice(&parser->held);
    if (!arguments->count) held = trim_start(held);
    text_append(arguments, held.data, held.size);
    json_measure(text_slice(arguments), &parser->arguments);

    size_t surplus = parser->arguments.is_whole ? arguments->count - parser->arguments.size : 0;
    arguments->count -= surplus;
    arguments->items[arguments->count] = '\0';
    keep_only(&parser->held, slice_from(held, held.size - surplus));
    if (parser->arguments.is_whole) parser->state = CALLS_IN_CLOSING;
    return parser->arguments.is_whole;
}

// Drops white space, and then the mark if it is there.
static bool skip_mark(CallParser *parser, const Text *with_spaces) {
    keep_only(&parser->held, trim_start(text_slice(&parser->held)));
    Slice mark = trim_start(trim_end(text_slice(with_spaces)));
    MarkMatch match = match_mark(text_slice(&parser->held), mark);
    if (!parser->held.count || match == MARK_PARTIAL) return false;
    if (match == MARK_WHOLE) text_remove_front(&parser->held, mark.size);
    parser->state = parser->state == CALLS_IN_CLOSING ? CALLS_AFTER_CLOSING : CALLS_IN_TEXT;
    return true;
}

static bool take_all(CallParser *parser, Text *content) {
    text_append(content, text_slice(&parser->held).data, parser->held.count);
    text_free(&parser->held);
    return false;
}

static bool step(CallParser *parser, Text *content) {
    switch (parser->state) {
    case CALLS_IN_TEXT: return take_text(parser, content);
    case CALLS_IN_ARGUMENTS: return take_arguments(parser);
    case CALLS_IN_CLOSING: return skip_mark(parser, &parser->callable->syntax->closing);
    case CALLS_AFTER_CLOSING: return skip_mark(parser, &parser->callable->syntax->separator);
    default: return take_all(parser, content);
    }
}

void call_parser_add(CallParser *parser, Slice piece, Text *content) {
    if (!parser->callable->heads.count) parser->state = CALLS_NEVER;
    text_append(&parser->held, piece.data, piece.size);
    while (step(parser, content)) continue;
}

// After a call, what is still held is the start of some more syntax, which the reply's length has cut short.
void call_parser_finish(CallParser *parser, Text *content) {
    if (!parser->calls.count) take_all(parser, content);
    text_free(&parser->held);
}

void call_parser_free(CallParser *parser) {
    text_free(&parser->held);
    for (size_t i = 0; i < parser->calls.count; i++) text_free(&parser->calls.items[i].arguments);
    free(parser->calls.items);
}
