// Builds and frees conversations.
#include "chat/conversation.h"

const char *const ROLE_NAMES[ROLE_COUNT] = {
    [ROLE_SYSTEM] = "system", [ROLE_USER] = "user", [ROLE_ASSISTANT] = "assistant", [ROLE_TOOL] = "tool"};

Message *conversation_add_empty(Conversation *conversation, ChatRole role) {
    PUSH(&conversation->messages, (Message){.role = role});
    return &conversation->messages.items[conversation->messages.count - 1];
}

Message *conversation_add(Conversation *conversation, ChatRole role, Slice content) {
    Message *message = conversation_add_empty(conversation, role);
    text_append(&message->content, content.data, content.size);
    return message;
}

void message_add_part(Message *message, PartKind kind, Slice text) {
    MessagePart part = {.kind = kind};
    text_append(&part.text, text.data, text.size);
    PUSH(&message->parts, part);
}

static void message_free(Message *message) {
    text_free(&message->content);
    for (size_t i = 0; i < message->parts.count; i++) text_free(&message->parts.items[i].text);
    free(message->parts.items);
    ints_free(&message->ids);
    json_decref(message->fields);
}

void conversation_remove(Conversation *conversation, size_t first, size_t count) {
    if (!count) return;
    Message *removed = conversation->messages.items + first;
    for (size_t i = 0; i < count; i++) message_free(&removed[i]);
    size_t later = conversation->messages.count - first - count;
    memmove(removed, removed + count, later * sizeof *removed);
    conversation->messages.count -= count;
}

void conversation_free(Conversation *conversation) {
    conversation_remove(conversation, 0, conversation->messages.count);
    free(conversation->messages.items);
    json_decref(conversation->tools);
    json_decref(conversation->template_arguments);
    *conversation = (Conversation){0};
}

size_t conversation_first_turn(const Conversation *conversation) {
    bool has_system = conversation->messages.count && conversation->messages.items[0].role == ROLE_SYSTEM;
    return has_system ? 1 : 0;
}

void conversation_set_system(Conversation *conversation, Slice text) {
    conversation_remove(conversation, 0, conversation_first_turn(conversation));
    if (!text.data) return;
    Message system = *conversation_add(conversation, ROLE_SYSTEM, text);
    Message *messages = conversation->messages.items;
    memmove(messages + 1, messages, (conversation->messages.count - 1) * sizeof *messages);
    messages[0] = system;
}

bool conversation_alternates(const Conversation *conversation, size_t *misplaced) {
    ChatRole expected = ROLE_USER;
    for (size_t i = conversation_first_turn(conversation); i < conversation->messages.count; i++) {
        if (conversation->messages.items[i].role != expected) {
            *misplaced = i;
            return false;
        }
        expected = expected == ROLE_USER ? ROLE_ASSISTANT : ROLE_USER;
    }
    return true;
}
