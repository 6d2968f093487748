// Turns a chat request's "messages" into a prompt.
#include <stdatomic.h>

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "chat/prefill.h"
#include "chat/template_run.h"
#include "chat/tool_prompt.h"
#include "os/progress.h"
#include "server/request/members.h"
#include "server/request/parts.h"
#include "server/request/turns.h"

// ---- The messages as they came ----

// "content" is a string, or a list of parts such as {"type": "text", "text": "Hi"}.
static bool append_content(const json_t *content, Text *text) {
    if (json_is_string(content)) {
        text_append(text, json_string_value(content), json_string_length(content));
        return true;
    }
    if (!json_is_array(content)) return fail("its content must be a string or a list of parts");
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        Slice words = json_slice(json_object_get(part, "text"));
        if (strcmp(json_text(part, "type"), "text") != 0 || !words.data)
            return fail("only parts of the type \"text\" are supported");
        text_append(text, words.data, words.size);
    }
    return true;
}

static bool read_role(const char *name, ChatRole *role) {
    if (strcmp(name, "developer") == 0) name = ROLE_NAMES[ROLE_SYSTEM];
    for (ChatRole known = 0; known < ROLE_COUNT; known++) {
        if (strcmp(name, ROLE_NAMES[known]) != 0) continue;
        *role = known;
        return true;
    }
    return fail("its role must be system, developer, user, assistant or tool");
}

// OpenAI's API writes a call's arguments as a string of JSON, and templates expect the object itself.
static void parse_arguments(const json_t *calls) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        const json_t *arguments = json_object_get(function, "arguments");
        if (!json_is_string(arguments)) continue;
        json_error_t error;
        bool is_empty = json_string_length(arguments) == 0; // as some servers write a call with no arguments
        json_t *parsed = is_empty ? json_object() : json_parse(json_slice(arguments), JSON_ALLOW_NUL, &error);
        if (parsed) json_object_set_new(function, "arguments", parsed);
    }
}

static bool read_message(const json_t *given, Conversation *conversation) {
    ChatRole role;
    if (!read_role(json_text(given, "role"), &role)) return false;
    Message *message = conversation_add_empty(conversation, role);
    message->fields = fields_of_message(given);
    const json_t *calls = json_object_get(message->fields, "tool_calls");
    if (calls && (role != ROLE_ASSISTANT || !json_is_array(calls)))
        return fail("tool_calls must be a list, in a message of the assistant's");
    parse_arguments(calls);
    const json_t *content = json_member(given, "content");
    message->content_is_null = calls && !content;
    return message->content_is_null || append_content(content, &message->content);
}

static bool read_messages(const json_t *messages, Conversation *conversation) {
    if (!json_array_size(messages)) return fail("messages must be a list of at least one message");
    bool has_turn = false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!read_message(json_array_get(messages, i), conversation)) return fail_in("messages[%zu]", i);
        if (conversation->messages.items[i].role != ROLE_SYSTEM) has_turn = true;
    }
    return has_turn || fail("the conversation needs a message from the user");
}

// A last message of the assistant's is continued, unless vLLM's two members say otherwise.
static bool read_prefill(Request *request, const Conversation *conversation, bool *is_prefilled) {
    const Message *last = &conversation->messages.items[conversation->messages.count - 1];
    bool ends_with_reply = last->role == ROLE_ASSISTANT;
    if (ends_with_reply && json_object_get(last->fields, "tool_calls"))
        return fail("the last message has tool_calls, so their results must follow it");

    bool begins_reply = !ends_with_reply;
    if (!request_bool(request, "add_generation_prompt", &begins_reply)) return false;
    if (!begins_reply && !ends_with_reply) return fail("add_generation_prompt must be true after a user's message");
    *is_prefilled = !begins_reply;
    if (!request_bool(request, "continue_final_message", is_prefilled)) return false;
    if (*is_prefilled && !ends_with_reply) return fail("continue_final_message needs the assistant's message last");
    if (*is_prefilled) text_append(&request->prefilled, text_slice(&last->content).data, last->content.count);
    return true;
}

// ---- The template's arguments ----

// Clients send an effort to every model alike, so it is no reason to refuse them.
static void note_fixed_reasoning(void) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_said))
        note("A request's reasoning effort has no effect: this model's reasoning can't be turned on or off");
}

// A model can at most turn its reasoning on or off, unless its template takes the effort itself.
static bool read_reasoning_effort(Request *request, json_t *arguments) {
    const json_t *settings = request_member(request, "reasoning");
    if (request->api == API_RESPONSES && settings && !json_is_object(settings))
        return fail("reasoning must be an object, such as {\"effort\": \"none\"}");
    json_t *effort = json_member(settings, "effort");
    if (!effort) effort = request_member(request, "reasoning_effort");
    if (!effort) return true;
    if (!json_is_string(effort)) return fail("the reasoning effort must be a word, such as \"none\" or \"medium\"");
    const Tokenizer *tokenizer = request->served->tokenizer;
    const char *template = tokenizer->chat_template ? tokenizer->chat_template : "";
    bool wants_reasoning = !json_is_text(effort, "none") && !json_is_text(effort, "minimal");

    if (template_mentions(template, "reasoning_effort"))
        json_object_set(arguments, "reasoning_effort", effort);
    else if (template_mentions(template, "enable_thinking"))
        json_object_set_new(arguments, "enable_thinking", json_boolean(wants_reasoning));
    else if (wants_reasoning != model_reasons(tokenizer) && !json_is_text(effort, "medium")) // OpenAI's default
        note_fixed_reasoning();
    return true;
}

static bool read_template_arguments(Request *request, Conversation *conversation) {
    conversation->template_arguments = json_object();
    if (!read_reasoning_effort(request, conversation->template_arguments)) return false;
    json_t *arguments = request_member(request, "chat_template_kwargs");
    if (arguments && !json_is_object(arguments)) return fail("chat_template_kwargs must be an object");
    json_object_update(conversation->template_arguments, arguments);
    return true;
}

// Clients send reasoning back, and such arguments as enable_thinking, whatever the model. So these are no error if it
// has no place for them. The log says so once, as a client could otherwise fill it.
static void drop_hints(const ChatFormat *format, Conversation *conversation) {
    static atomic_bool has_noted;
    AUTO_JSON json_t *left_out = json_object();
    chat_drop_hints(format, conversation, left_out);
    if (!json_object_size(left_out) || atomic_exchange(&has_noted, true)) return;
    AUTO_JSON json_t *name = json_string(json_object_iter_key(json_object_iter(left_out)));
    AUTO_FREE char *quoted = json_dumps(name, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    note("Leaving %.80s out of requests, like any reasoning or template argument that the chat format has no place for",
         quoted);
}

// ---- The prompt ----

// "truncation": "auto" lets the oldest turns be dropped from a chat that is too long.
static bool read_truncation(Request *request, bool *may_drop_turns) {
    const json_t *truncation = request_member(request, "truncation");
    *may_drop_turns = json_is_text(truncation, "auto");
    bool is_disabled = !truncation || json_is_text(truncation, "disabled");
    if (!*may_drop_turns && !is_disabled) return fail("truncation must be \"auto\" or \"disabled\"");
    return true;
}

static bool render_latest_turns(Request *request, Conversation *conversation, Ints *prompt) {
    int64_t context = request->served->context;
    int64_t reserve = reply_reserve(context, request->job_template.max_tokens);
    if (conversation_fit(conversation, &request->served->format, context, reserve, prompt, &request->forgotten_turns))
        return true;
    if ((int64_t)prompt->count < context) return false; // it failed for a reason other than length
    return request_refuse_length(request, "the last message has", prompt);
}

static bool render_prompt(Request *request, Conversation *conversation, bool may_drop_turns, bool is_prefilled,
                          Ints *prompt) {
    const ChatFormat *format = &request->served->format;
    if (may_drop_turns && !render_latest_turns(request, conversation, prompt)) return false;
    if (is_prefilled) {
        prompt->count = 0;
        if (!chat_render_prefilled(format, conversation, prompt)) return false;
    } else if (!may_drop_turns) {
        if (!chat_render(format, conversation, (RenderOptions){.add_generation_prompt = true}, prompt, NULL))
            return false;
    }
    if ((int64_t)prompt->count > request->served->context)
        return request_refuse_length(request, "the messages have", prompt);
    return true;
}

// With llama.cpp's "reasoning_format": "none", reasoning stays in the text.
static bool read_reasoning_format(Request *request, const Ints *prompt) {
    const json_t *format = request_member(request, "reasoning_format");
    if (json_is_text(format, "none")) return true;
    if (format && !json_is_text(format, "auto") && !json_is_text(format, "deepseek"))
        return fail("reasoning_format must be \"auto\" or \"none\"");
    request->reasoning =
        reasoning_splitter_for(request->served->tokenizer, prompt, text_slice(&request->prefilled)).state;
    return true;
}

bool request_read_messages(Request *request, const ToolUse *use) {
    const ServedModel *served = request->served;
    bool may_drop_turns;
    bool is_prefilled;
    AUTO(conversation_free) Conversation conversation = {0};
    if (!read_truncation(request, &may_drop_turns)) return false;
    if (!read_template_arguments(request, &conversation)) return false;
    if (!read_messages(request_member(request, "messages"), &conversation)) return false;
    if (!read_prefill(request, &conversation, &is_prefilled)) return false;

    request->wrong_member = "messages";
    conversation_place_tools(&conversation, &served->format, &served->tool_syntax, use->shown);
    drop_hints(&served->format, &conversation);
    arrange_turns(&conversation, &served->format);
    PUSH(&request->prompts, (Ints){0});
    Ints *prompt = &request->prompts.items[0];
    if (!render_prompt(request, &conversation, may_drop_turns, is_prefilled, prompt)) return false;
    return read_reasoning_format(request, prompt);
}
