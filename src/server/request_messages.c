// Turns a chat request's "messages" into a prompt.
//
// A chat template gets the messages in the order that they came. But clients send roles in any order, and many formats
// need strict turns. For those, all system messages are joined into one, and so are neighbours with the same role.
#include <stdatomic.h>

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "chat/reply.h"
#include "os/progress.h"
#include "server/request.h"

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

static Message *last_message(const Conversation *conversation) {
    return &conversation->messages.items[conversation->messages.count - 1];
}

// ---- The messages as they came ----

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
        json_t *parsed = json_parse(json_slice(arguments), JSON_ALLOW_NUL, &error);
        if (parsed) json_object_set_new(function, "arguments", parsed);
    }
}

static bool read_message(const json_t *given, Conversation *conversation) {
    ChatRole role;
    if (!read_role(json_text(given, "role"), &role)) return false;
    Message *message = conversation_add_empty(conversation, role);
    message->fields = fields_of_message(given);
    const json_t *calls = json_object_get(message->fields, "tool_calls");
    parse_arguments(calls);
    const json_t *content = json_member(given, "content");
    message->content_is_null = calls && !content;
    return message->content_is_null || append_content(content, &message->content);
}

static bool read_messages(const json_t *messages, Conversation *conversation) {
    if (!json_array_size(messages)) return fail("messages must be a list of at least one message");
    ChatRole last_speaker = ROLE_SYSTEM;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!read_message(json_array_get(messages, i), conversation)) return fail_in("messages[%zu]", i);
        if (last_message(conversation)->role != ROLE_SYSTEM) last_speaker = last_message(conversation)->role;
    }
    if (last_speaker != ROLE_USER && last_speaker != ROLE_TOOL)
        return fail("the conversation must end with a message from the user, or with a tool's result");
    return true;
}

// The model sees the tools, and a call that it makes comes back as part of the reply's text.
static bool read_tools(Request *request, const ServedModel *served, Conversation *conversation) {
    json_t *arguments = request_member(request, "chat_template_kwargs");
    if (arguments && !json_is_object(arguments)) return fail("chat_template_kwargs must be an object");
    conversation->template_arguments = json_incref(arguments);

    json_t *tools = request_member(request, "tools");
    if (tools && !json_is_array(tools)) return fail("tools must be a list");
    if (json_array_size(tools) == 0) return true;
    conversation->tools = json_incref(tools);
    if (!chat_takes_tools(&served->format, conversation)) return fail("the model's chat format has no place for tools");
    const json_t *choice = request_member(request, "tool_choice");
    if (choice && !slice_equal(json_slice(choice), slice_of("auto"))) return fail("the only tool_choice is \"auto\"");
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

// ---- The messages as strict turns ----

static void join_into(Message *joined, const Message *message) {
    if (joined->content.count) text_add(&joined->content, "\n\n");
    text_append(&joined->content, text_slice(&message->content).data, message->content.count);
    if (!message->fields) return;
    if (!joined->fields) joined->fields = json_object();
    json_object_update(joined->fields, message->fields);
}

static void join_turns(const Conversation *given, Conversation *joined) {
    for (size_t i = 0; i < given->messages.count; i++) {
        if (given->messages.items[i].role != ROLE_SYSTEM) continue;
        if (!joined->messages.count) conversation_add_empty(joined, ROLE_SYSTEM);
        join_into(last_message(joined), &given->messages.items[i]);
    }
    conversation_add_empty(joined, ROLE_USER); // an assistant that speaks first is taken to answer an empty question
    for (size_t i = 0; i < given->messages.count; i++) {
        const Message *message = &given->messages.items[i];
        if (message->role == ROLE_SYSTEM) continue;
        // Each call of a tool, and each result, stays a message of its own.
        bool is_tool_use = message->role == ROLE_TOOL || json_object_get(last_message(joined)->fields, "tool_calls");
        if (last_message(joined)->role != message->role || is_tool_use)
            conversation_add_empty(joined, message->role)->content_is_null = message->content_is_null;
        join_into(last_message(joined), message);
    }
}

// Also turns the calculator calls that replies show back into calls.
static void make_strict_turns(Conversation *conversation, const Tokenizer *tokenizer) {
    AUTO(conversation_free) Conversation joined = {0};
    join_turns(conversation, &joined);
    conversation_remove(conversation, 0, conversation->messages.count);
    for (size_t i = 0; i < joined.messages.count; i++) {
        const Message *message = &joined.messages.items[i];
        if (message->role == ROLE_ASSISTANT)
            conversation_add_shown_reply(conversation, tokenizer, text_slice(&message->content));
        else
            conversation_add(conversation, message->role, text_slice(&message->content));
        last_message(conversation)->fields = json_incref(message->fields);
        last_message(conversation)->content_is_null = message->content_is_null;
    }
}

// The only way to learn whether a template takes an order of roles is to run it.
static bool takes_order(const ChatFormat *format, const Conversation *conversation) {
    if (!format->runs_template) return false;
    size_t misplaced;
    if (conversation_alternates(conversation, &misplaced)) return true;
    AUTO(ints_free) Ints ids = {0};
    return chat_render(format, conversation, (RenderOptions){.add_generation_prompt = true}, &ids, NULL);
}

// ---- The prompt ----

// "truncation": "auto" lets the oldest turns be dropped from a chat that is too long.
static bool read_truncation(Request *request, bool *may_drop_turns) {
    const json_t *truncation = request_member(request, "truncation");
    *may_drop_turns = slice_equal(json_slice(truncation), slice_of("auto"));
    bool is_disabled = !truncation || slice_equal(json_slice(truncation), slice_of("disabled"));
    if (!*may_drop_turns && !is_disabled) return fail("truncation must be \"auto\" or \"disabled\"");
    return true;
}

static bool render_latest_turns(Request *request, const ServedModel *served, Conversation *conversation, Ints *prompt) {
    int64_t context = served->context;
    int64_t reserve = reply_reserve(context, request->job_template.max_tokens);
    if (conversation_fit(conversation, &served->format, context, reserve, prompt, &request->forgotten_turns))
        return true;
    if ((int64_t)prompt->count < context) return false; // it failed for a reason other than length
    return request_refuse_length(request, "the last message has", prompt, context);
}

static bool render_all_turns(Request *request, const ServedModel *served, const Conversation *conversation,
                             Ints *prompt) {
    RenderOptions options = {.add_generation_prompt = true};
    if (!chat_render(&served->format, conversation, options, prompt, NULL)) return false;
    if ((int64_t)prompt->count > served->context)
        return request_refuse_length(request, "the messages have", prompt, served->context);
    return true;
}

bool request_read_messages(Request *request, const ServedModel *served) {
    bool may_drop_turns;
    if (!read_truncation(request, &may_drop_turns)) return false;
    AUTO(conversation_free) Conversation conversation = {0};
    if (!read_tools(request, served, &conversation)) return false;
    if (!read_messages(request_member(request, "messages"), &conversation)) return false;
    drop_hints(&served->format, &conversation);
    if (!takes_order(&served->format, &conversation)) make_strict_turns(&conversation, served->tokenizer);

    PUSH(&request->prompts, (Ints){0});
    Ints *prompt = &request->prompts.items[0];
    if (may_drop_turns) return render_latest_turns(request, served, &conversation, prompt);
    return render_all_turns(request, served, &conversation, prompt);
}
