// Turns a chat request's "messages" into a prompt.
//
// Clients send roles in any order, and a Conversation has strict turns. So all system messages are joined into one, and
// so are neighbours with the same role.
#include "chat/fit.h"
#include "chat/reply.h"
#include "server/request.h"

// "content" is a string, or a list of parts such as {"type": "text", "text": "Hi"}.
static bool append_content(const json_t *content, Text *text) {
    if (text->count) text_add(text, "\n\n");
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

// `joined` starts with a system message, which may stay empty.
static bool join_message(const json_t *message, Conversation *joined) {
    const char *role_name = json_text(message, "role");
    const json_t *content = json_object_get(message, "content");
    if (strcmp(role_name, "system") == 0 || strcmp(role_name, "developer") == 0)
        return append_content(content, &joined->messages.items[0].content);
    if (strcmp(role_name, "user") != 0 && strcmp(role_name, "assistant") != 0)
        return fail("its role must be system, developer, user or assistant");
    ChatRole role = strcmp(role_name, "user") == 0 ? ROLE_USER : ROLE_ASSISTANT;
    // An assistant that speaks first is taken to answer an empty question.
    if (last_message(joined)->role == ROLE_SYSTEM) conversation_add_empty(joined, ROLE_USER);
    if (last_message(joined)->role != role) conversation_add_empty(joined, role);
    return append_content(content, &last_message(joined)->content);
}

static bool read_conversation(const json_t *messages, const Tokenizer *tokenizer, Conversation *conversation) {
    if (!json_array_size(messages)) return fail("messages must be a list of at least one message");
    AUTO(conversation_free) Conversation joined = {0};
    conversation_add_empty(&joined, ROLE_SYSTEM);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!join_message(json_array_get(messages, i), &joined)) return fail_in("messages[%zu]", i);
    if (last_message(&joined)->role != ROLE_USER) return fail("the conversation must end with a message from the user");

    bool has_system = joined.messages.items[0].content.items != NULL; // even if it is ""
    for (size_t i = has_system ? 0 : 1; i < joined.messages.count; i++) {
        const Message *message = &joined.messages.items[i];
        if (message->role == ROLE_ASSISTANT)
            conversation_add_shown_reply(conversation, tokenizer, text_slice(&message->content));
        else
            conversation_add(conversation, message->role, text_slice(&message->content));
    }
    return true;
}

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
    if (!read_conversation(request_member(request, "messages"), served->tokenizer, &conversation)) return false;

    PUSH(&request->prompts, (Ints){0});
    Ints *prompt = &request->prompts.items[0];
    if (may_drop_turns) return render_latest_turns(request, served, &conversation, prompt);
    return render_all_turns(request, served, &conversation, prompt);
}
