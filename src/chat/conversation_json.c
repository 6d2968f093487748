// Checks a JSON array of messages, and copies it into a Conversation.
#include "chat/conversation_json.h"

static const char *const PART_TYPES[] = {
    [PART_TEXT] = "text", [PART_CALCULATOR_CALL] = "python", [PART_CALCULATOR_OUTPUT] = "python_output"};

static const char *const FIELD_NAMES[] = {"tool_calls",        "tool_call_id", "name",
                                          "reasoning_content", "reasoning",    "thinking"};

static bool is_empty(const json_t *value) {
    return json_array_size(value) == 0 && json_object_size(value) == 0 && json_string_length(value) == 0;
}

json_t *fields_of_message(const json_t *message) {
    json_t *fields = NULL;
    for (int i = 0; i < COUNT_OF(FIELD_NAMES); i++) {
        json_t *value = json_object_get(message, FIELD_NAMES[i]);
        if (is_empty(value) && !json_is_number(value)) continue;
        if (!fields) fields = json_object();
        json_object_set(fields, FIELD_NAMES[i], value);
    }
    return fields;
}

// ROLE_COUNT if it is none that we know.
static ChatRole role_of(const json_t *message) {
    ChatRole role = 0;
    while (role < ROLE_COUNT && strcmp(json_text(message, "role"), ROLE_NAMES[role]) != 0) role++;
    return role;
}

static bool check_message(const json_t *message) {
    ChatRole role = role_of(message);
    if (role == ROLE_COUNT)
        return fail("its role is \"%s\", not system, user, assistant or tool", json_text(message, "role"));
    const json_t *content = json_member(message, "content");
    bool only_calls_tools = !content && !is_empty(json_object_get(message, "tool_calls"));
    bool is_reply_without_text = role == ROLE_ASSISTANT && (json_is_array(content) || only_calls_tools);
    if (!json_is_string(content) && !is_reply_without_text) return fail("its content is missing or is not text");
    return true;
}

bool check_messages(const json_t *messages) {
    size_t count = json_array_size(messages);
    for (size_t i = 0; i < count; i++)
        if (!check_message(json_array_get(messages, i))) return fail_in("message %zu", i + 1);
    if (!count) return fail("the conversation has no messages");
    if (count == 1 && role_of(json_array_get(messages, 0)) == ROLE_SYSTEM)
        return fail("a system message needs a user message after it");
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
    for (size_t i = 0; i < count; i++) {
        const json_t *given = json_array_get(messages, i);
        const json_t *content = json_member(given, "content");
        Message *message = conversation_add_empty(conversation, role_of(given));
        message->fields = fields_of_message(given);
        message->content_is_null = !content;
        const json_t *weight = json_object_get(given, "weight");
        message->is_context = json_is_number(weight) && json_number_value(weight) == 0;
        if (json_is_string(content))
            text_append(&message->content, json_string_value(content), json_string_length(content));
        for (size_t part = 0; part < json_array_size(content); part++)
            if (!read_part(json_array_get(content, part), message)) return fail_in("message %zu", i + 1);
    }
    return true;
}

bool conversation_from_json(const json_t *messages, Conversation *conversation) {
    return check_messages(messages) && read_first_messages(messages, json_array_size(messages), conversation);
}

bool prompt_from_problem(const json_t *problem, Conversation *conversation) {
    const json_t *messages = json_object_get(problem, "messages");
    if (!check_messages(messages)) return false;
    if (!read_first_messages(messages, json_array_size(messages) - 1, conversation)) return false;
    return conversation_read_settings(problem, conversation);
}

// A new reference to the member, or to the JSON that it spells if it is such a string. NULL if it is absent or "".
static json_t *read_setting(const json_t *object, const char *name) {
    json_t *value = json_member(object, name);
    if (!json_is_string(value)) return json_incref(value);
    if (is_empty(value)) return NULL;
    json_error_t error;
    json_t *parsed = json_parse(json_slice(value), JSON_ALLOW_NUL, &error);
    return parsed ? parsed : json_incref(value);
}

bool conversation_read_settings(const json_t *object, Conversation *conversation) {
    conversation->tools = read_setting(object, "tools");
    conversation->template_arguments = read_setting(object, "chat_template_kwargs");
    if (conversation->template_arguments && !json_is_object(conversation->template_arguments))
        return fail("chat_template_kwargs must be an object");
    return true;
}
