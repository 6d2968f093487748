// Tries the messages as they are, and joins them if the format refuses that.
#include "server/request/turns.h"

#include "chat/reply.h"

static Message *last_message(const Conversation *conversation) {
    return &conversation->messages.items[conversation->messages.count - 1];
}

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

void arrange_turns(Conversation *conversation, const ChatFormat *format) {
    if (!takes_order(format, conversation)) make_strict_turns(conversation, format->tokenizer);
}
