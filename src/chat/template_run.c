// Turns a conversation into a template's variables, and the template's output into tokens.
#include "chat/template_run.h"

#include <ctype.h>

#include "chat/template_cache.h"

#define TEMPLATE_SUBJECT "the tokenizer's chat_template" // what its errors start with

const char *template_source(const ChatFormat *format, const Conversation *conversation) {
    const json_t *for_tools = json_object_get(format->tokenizer->chat_templates, "tool_use");
    if (conversation->tools && json_is_string(for_tools)) return json_string_value(for_tools);
    return format->tokenizer->chat_template ? format->tokenizer->chat_template : format->jinja_template;
}

static bool is_word_byte(char byte) { return isalnum((unsigned char)byte) || byte == '_'; }

bool template_mentions(const char *source, const char *name) {
    if (!*name) return false;
    for (const char *found = strstr(source, name); found; found = strstr(found + 1, name)) {
        bool starts_word = found == source || !is_word_byte(found[-1]);
        if (starts_word && !is_word_byte(found[strlen(name)])) return true;
    }
    return false;
}

// ---- The variables ----

// A template has no tokens for the calculator, so a call and its output are the text <<call=output>>.
static void append_part(const MessagePart *part, Text *out) {
    if (part->kind == PART_CALCULATOR_CALL) text_add(out, "<<");
    if (part->kind == PART_CALCULATOR_OUTPUT) text_add(out, "=");
    text_append(out, text_slice(&part->text).data, part->text.count);
    if (part->kind == PART_CALCULATOR_OUTPUT) text_add(out, ">>");
}

static json_t *content_to_json(const Message *message, const Tokenizer *tokenizer) {
    AUTO(text_free) Text text = {0};
    text_append(&text, text_slice(&message->content).data, message->content.count);
    for (size_t i = 0; i < message->parts.count; i++) append_part(&message->parts.items[i], &text);
    if (message->ids.count) tokenizer_decode(tokenizer, message->ids.items, message->ids.count, &text);
    size_t valid = utf8_valid_prefix(text_slice(&text));
    if (valid < text.count) return fail_null("the text is not valid UTF-8 at byte %zu", valid);
    return json_stringn_nocheck(text_slice(&text).data, text.count);
}

static bool add_message(TemplateRun *run, const char *source, const Message *message) {
    // A template that knows nothing of tool calls expects every message to have text.
    bool is_null = message->content_is_null && template_mentions(source, "tool_calls");
    json_t *content = is_null ? json_null() : content_to_json(message, run->tokenizer);
    if (!content) return false;
    json_t *object = json_pack("{s:s, s:o}", "role", ROLE_NAMES[message->role], "content", content);
    if (message->fields) json_object_update(object, message->fields);
    json_array_append_new(run->messages, object);
    return true;
}

static void add_named_tokens(TemplateRun *run) {
    const char *name;
    json_t *token;
    json_object_foreach(run->tokenizer->named_tokens, name, token) {
        json_object_set(run->variables, name, token);
        PUSH(&run->trusted, name);
    }
}

// An argument must not replace a variable that is set already, as it would take over that variable's trust.
static bool add_arguments(TemplateRun *run, json_t *arguments) {
    const char *name;
    json_t *value;
    json_object_foreach(arguments, name, value) {
        if (json_object_get(run->variables, name)) return fail("chat_template_kwargs may not set %s", name);
        json_object_set(run->variables, name, value);
    }
    return true;
}

bool template_run_open(TemplateRun *run, const ChatFormat *format, const Conversation *conversation) {
    *run = (TemplateRun){.tokenizer = format->tokenizer, .messages = json_array()};
    time_t now = time(NULL);
    localtime_r(&now, &run->now);
    const char *source = template_source(format, conversation);
    run->template = template_acquire(source);
    if (!run->template) return fail_in(TEMPLATE_SUBJECT);

    if (conversation->tools && !json_is_array(conversation->tools) && template_mentions(source, "tools"))
        return fail("tools must be a list");
    run->variables = json_pack("{s:n, s:O?, s:n}", "messages", "tools", conversation->tools, "add_generation_prompt");
    add_named_tokens(run);
    PUSH(&run->trusted, "messages.role"); // a role is one of ROLE_NAMES, and some templates build a token from it
    PUSH(&run->trusted, NULL);
    if (!add_arguments(run, conversation->template_arguments)) return false;
    if (!json_object_get(run->variables, "documents")) json_object_set_new(run->variables, "documents", json_null());

    for (size_t i = 0; i < conversation->messages.count; i++)
        if (!add_message(run, source, &conversation->messages.items[i])) return false;
    return true;
}

void template_run_close(TemplateRun *run) {
    if (run->template) template_release(run->template);
    json_decref(run->variables);
    json_decref(run->messages);
    free(run->trusted.items);
}

// ---- Rendering ----

bool template_run_render(TemplateRun *run, size_t count, bool add_generation_prompt, JinjaOutput *output) {
    json_t *messages = json_array();
    for (size_t i = 0; i < count; i++) json_array_append(messages, json_array_get(run->messages, i));
    json_object_set_new(run->variables, "messages", messages);
    json_object_set_new(run->variables, "add_generation_prompt", json_boolean(add_generation_prompt));
    JinjaOptions options = {.trusted = run->trusted.items, .now = &run->now};
    if (!jinja_render(run->template, run->variables, &options, output)) return fail_in(TEMPLATE_SUBJECT);
    return true;
}

bool template_run_locate(TemplateRun *run, size_t index, bool add_generation_prompt, size_t *offset) {
    json_t *message = json_array_get(run->messages, index);
    json_t *content = json_incref(json_object_get(message, "content"));
    json_object_set_new(message, "content", json_string(CONTENT_MARKER));
    AUTO(jinja_output_free) JinjaOutput output = {0};
    bool ok = template_run_render(run, json_array_size(run->messages), add_generation_prompt, &output);
    json_object_set_new(message, "content", content);

    Slice text = text_slice(&output.text);
    const char *found = memmem(text.data, text.size, CONTENT_MARKER, strlen(CONTENT_MARKER));
    *offset = found ? (size_t)(found - text.data) : NOT_RENDERED;
    return ok;
}

// ---- Tokens ----

bool rendered_chat_encode(RenderedChat *chat, const Tokenizer *tokenizer) {
    AUTO(byte_ranges_free) ByteRanges trusted = {0};
    for (size_t i = 0; i < chat->output.trusted.count; i++) {
        JinjaSpan span = chat->output.trusted.items[i];
        PUSH(&trusted, (ByteRange){span.start, span.end});
    }
    return tokenizer_encode_rendered(tokenizer, text_slice(&chat->output.text), &trusted, &chat->ids, &chat->ranges);
}

size_t rendered_chat_token_at(const RenderedChat *chat, size_t offset) {
    size_t low = 0;
    size_t high = chat->ranges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (chat->ranges.items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void rendered_chat_free(RenderedChat *chat) {
    jinja_output_free(&chat->output);
    ints_free(&chat->ids);
    byte_ranges_free(&chat->ranges);
}
