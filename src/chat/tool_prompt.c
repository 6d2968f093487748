// Rewrites a conversation, so that rendering it loses nothing about tools.
#include "chat/tool_prompt.h"

#include "chat/template_run.h"

enum { SHORT_REAL_DIGITS = 15 }; // so that 0.1 is written as 0.1

static void append_text(Text *out, const Text *text) { text_append(out, text_slice(text).data, text->count); }

static void append_value(Text *out, const json_t *value) {
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(SHORT_REAL_DIGITS));
    text_add(out, text ? text : "{}");
}

static json_t *calls_of(const Message *message) { return json_object_get(message->fields, "tool_calls"); }

bool conversation_has_calls(const Conversation *conversation) {
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (calls_of(&conversation->messages.items[i])) return true;
    return false;
}

// ---- Definitions ----

// Some templates take a schema apart, and fail on one that lacks what they expect.
static bool give_to_template(Conversation *conversation, const ChatFormat *format, const char *variable,
                             json_t *tools) {
    AUTO(conversation_free) Conversation probe = {0};
    conversation_add(&probe, ROLE_USER, slice_of("a"));
    const json_t *arguments = conversation->template_arguments;
    probe.template_arguments = arguments ? json_deep_copy(arguments) : json_object();
    if (strcmp(variable, "tools") == 0)
        probe.tools = json_incref(tools);
    else
        json_object_set(probe.template_arguments, variable, tools);

    AUTO(template_run_close) TemplateRun run = {0};
    AUTO(jinja_output_free) JinjaOutput output = {0};
    if (!template_run_open(&run, format, &probe) || !template_run_render(&run, 1, true, &output)) return false;
    conversation->tools = json_incref(probe.tools);
    json_decref(conversation->template_arguments);
    conversation->template_arguments = json_incref(probe.template_arguments);
    return true;
}

static Message *system_message(Conversation *conversation) {
    if (conversation_first_turn(conversation) == 0) {
        Message added = *conversation_add_empty(conversation, ROLE_SYSTEM);
        Message *messages = conversation->messages.items;
        memmove(messages + 1, messages, (conversation->messages.count - 1) * sizeof *messages);
        messages[0] = added;
    }
    return &conversation->messages.items[0];
}

static void describe_in_words(Conversation *conversation, const ToolSyntax *syntax, const json_t *tools) {
    Text *text = &system_message(conversation)->content;
    if (text->count) text_add(text, "\n\n");
    text_add(text, "Tools:\n");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = function_of(json_array_get(tools, i));
        text_printf(text, "- %s: %s ", json_text(function, "name"), json_text(function, "description"));
        append_value(text, json_member(function, "parameters"));
        text_add(text, "\n");
    }
    text_printf(text, "To use one, say: %sNAME%sJSON%s", syntax->opening.items, syntax->middle.items,
                text_slice(&syntax->closing).data);
}

// ---- Calls and results ----

static void write_calls_in_content(Message *message, const ToolSyntax *syntax) {
    const json_t *calls = calls_of(message);
    Text *text = &message->content;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = function_of(json_array_get(calls, i));
        if (text->count) text_add(text, "\n");
        text_printf(text, "%s%s%s", syntax->opening.items, json_text(function, "name"), syntax->middle.items);
        append_value(text, json_member(function, "arguments"));
        append_text(text, &syntax->closing);
    }
    message->content_is_null = false;
    json_object_del(message->fields, "tool_calls");
}

// Unless it is asked for the answer, a small model only repeats its call.
static void make_result_the_users(Message *message, bool is_last_result) {
    Text text = {0};
    text_add(&text, "The tool returned: ");
    append_text(&text, &message->content);
    if (is_last_result) text_add(&text, "\nNow tell me the answer.");
    text_free(&message->content);
    json_decref(message->fields);
    *message = (Message){.role = ROLE_USER, .content = text};
}

void conversation_place_tools(Conversation *conversation, const ChatFormat *format, const ToolSyntax *syntax,
                              json_t *tools) {
    bool is_given =
        tools && syntax->tools_variable && give_to_template(conversation, format, syntax->tools_variable, tools);
    if (tools && !is_given) describe_in_words(conversation, syntax, tools);

    // A model may have a template for use with tools, and a plainer one for use without.
    bool writes_calls = format->runs_template && template_mentions(template_source(format, conversation), "tool_calls");
    // A template may write any role that it is given. That does not mean that the model has seen this one.
    bool knows_results = writes_calls || is_given || !conversation_has_calls(conversation);
    for (size_t i = 0; i < conversation->messages.count; i++) {
        Message *message = &conversation->messages.items[i];
        if (syntax->fails_without_content) message->content_is_null = false;
        bool has_too_many = json_array_size(calls_of(message)) > 1 && syntax->tools_variable && !syntax->takes_several;
        if (calls_of(message) && (!writes_calls || has_too_many)) write_calls_in_content(message, syntax);
        if (message->role != ROLE_TOOL || (syntax->shows_results && knows_results)) continue;
        bool is_last_result = i + 1 == conversation->messages.count || message[1].role != ROLE_TOOL;
        make_result_the_users(message, is_last_result);
    }
}
