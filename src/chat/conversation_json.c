// Checks a JSON array of messages, and copies it into a Conversation.
#include "chat/conversation_json.h"

static const char *const ROLE_NAMES[] = {
    [ROLE_SYSTEM] = "system", [ROLE_USER] = "user", [ROLE_ASSISTANT] = "assistant"};
static const char *const PART_TYPES[] = {
    [PART_TEXT] = "text", [PART_CALCULATOR_CALL] = "python", [PART_CALCULATOR_OUTPUT] = "python_output"};

static size_t count_system_messages(const json_t *messages) {
    const char *first_role = json_text(json_array_get(messages, 0), "role");
    return strcmp(first_role, ROLE_NAMES[ROLE_SYSTEM]) == 0 ? 1 : 0;
}

// The role that the message at `index` must have.
static ChatRole role_at(size_t index, size_t system_messages) {
    if (index < system_messages) return ROLE_SYSTEM;
    return (index - system_messages) % 2 ? ROLE_ASSISTANT : ROLE_USER;
}

static bool check_message(const json_t *message, ChatRole role) {
    const char *given_role = json_text(message, "role");
    if (strcmp(given_role, ROLE_NAMES[role]) != 0)
        return fail("its role is \"%s\" where \"%s\" must come", given_role, ROLE_NAMES[role]);
    const json_t *content = json_member(message, "content");
    bool has_parts = role == ROLE_ASSISTANT && json_is_array(content);
    if (!json_is_string(content) && !has_parts) return fail("its content is missing or is not text");
    return true;
}

bool check_messages(const json_t *messages) {
    size_t count = json_array_size(messages);
    size_t system_messages = count_system_messages(messages);
    for (size_t i = 0; i < count; i++)
        if (!check_message(json_array_get(messages, i), role_at(i, system_messages)))
            return fail_in("message %zu", i + 1);
    if (!count) return fail("the conversation has no messages");
    if (count == system_messages) return fail("a system message needs a user message after it");
    return true;
}

static bool read_part(const json_t *part, Message *message) {
    const char *type = json_text(part, "type");
    Slice text = json_slice(json_member(part, "text"));
    if (!text.data) return fail("a part has no \"text\"");
    for (int kind = 0; kind < COUNT_OF(PART_TYPES); kind++) {
        if (strcmp(type, PART_TYPES[kind]) != 0) continue;
        message_add_part(message, (PartKind)kind, text);
        return true;
    }
    return fail("a part has the type \"%s\", not text, python or python_output", type);
}

static bool read_first_messages(const json_t *messages, size_t count, Conversation *conversation) {
    size_t system_messages = count_system_messages(messages);
    for (size_t i = 0; i < count; i++) {
        ChatRole role = role_at(i, system_messages);
        const json_t *content = json_member(json_array_get(messages, i), "content");
        if (json_is_string(content)) {
            conversation_add(conversation, role, json_slice(content));
            continue;
        }
        Message *message = conversation_add_empty(conversation, role);
        for (size_t part = 0; part < json_array_size(content); part++)
            if (!read_part(json_array_get(content, part), message)) return fail_in("message %zu", i + 1);
    }
    return true;
}

bool conversation_from_json(const json_t *messages, Conversation *conversation) {
    return check_messages(messages) && read_first_messages(messages, json_array_size(messages), conversation);
}

bool prompt_from_json(const json_t *messages, Conversation *conversation) {
    return check_messages(messages) && read_first_messages(messages, json_array_size(messages) - 1, conversation);
}
