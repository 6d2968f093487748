#include "data/messages.h"

#include <strings.h>

const char *const CONVERSATION_COLUMNS[] = {
    "messages", "conversations", "conversation", "system",   "instruction", "input", "output",
    "prompt",   "response",      "completion",   "question", "answer",      NULL};

static json_t *first_member(const json_t *object, const char *a, const char *b, const char *c) {
    json_t *found = json_member(object, a);
    if (!found && b) found = json_member(object, b);
    return !found && c ? json_member(object, c) : found;
}

static const char *standard_role(const char *role) {
    static const char *const names[][2] = {{"system", "system"},       {"user", "user"},     {"human", "user"},
                                           {"assistant", "assistant"}, {"gpt", "assistant"}, {"model", "assistant"}};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strcasecmp(role, names[i][0])) return names[i][1];
    return role;
}

// OpenAI's format lets any role's content be a list of text parts.
static json_t *joined_text(const json_t *parts) {
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (strcmp(json_text(part, "type"), "text") != 0) return NULL;
        text_add(&text, json_text(part, "text"));
    }
    return json_string(text_slice(&text).data);
}

static void add_message(json_t *messages, const char *role, json_t *content) { // takes over `content`
    json_array_append_new(messages, json_pack("{s:s, s:o?}", "role", role, "content", content));
}

static void add_turns(json_t *messages, const json_t *turns) {
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i);
        const char *role = standard_role(json_text(turn, json_member(turn, "role") ? "role" : "from"));
        json_t *content = first_member(turn, "content", "value", NULL);
        bool is_joined = json_is_array(content) && strcmp(role, "assistant") != 0;
        add_message(messages, role, is_joined ? joined_text(content) : json_incref(content));
    }
}

static void add_part(json_t *parts, const char *type, const char *begin, const char *end) {
    json_array_append_new(parts, json_pack("{s:s, s:s%}", "type", type, "text", begin, (size_t)(end - begin)));
}

// GSM8K writes each use of the calculator as <<expression=result>>.
static json_t *gsm8k_parts(const char *answer) {
    json_t *parts = json_array();
    for (const char *open, *close; (open = strstr(answer, "<<")) && (close = strstr(open, ">>")); answer = close + 2) {
        const char *equals = memrchr(open, '=', close - open);
        add_part(parts, "text", answer, open);
        add_part(parts, "python", open + 2, equals ? equals : close);
        add_part(parts, "python_output", equals ? equals + 1 : close, close);
    }
    add_part(parts, "text", answer, answer + strlen(answer));
    return parts;
}

static bool add_exchange(json_t *messages, const json_t *record) {
    json_t *question = first_member(record, "instruction", "prompt", "question");
    json_t *reply = first_member(record, "output", "response", "completion"), *answer = json_member(record, "answer");
    if (!json_is_string(question) || !json_is_string(reply ? reply : answer)) return false;
    const char *input = json_text(record, "input");
    add_message(messages, "user", json_sprintf("%s%s%s", json_string_value(question), *input ? "\n\n" : "", input));
    bool is_gsm8k = !reply && strstr(json_string_value(answer), "#### ");
    add_message(messages, "assistant",
                is_gsm8k ? gsm8k_parts(json_string_value(answer)) : json_incref(reply ? reply : answer));
    return true;
}

json_t *messages_of_record(const json_t *record) {
    json_t *messages = json_array();
    if (*json_text(record, "system")) add_message(messages, "system", json_incref(json_member(record, "system")));
    const json_t *turns =
        json_is_array(record) ? record : first_member(record, "messages", "conversations", "conversation");
    add_turns(messages, turns);
    if (json_is_array(turns) || add_exchange(messages, record)) return messages;
    json_decref(messages);
    return fail_null(
        "the record has no list of \"messages\" or \"conversations\", and no \"instruction\" with an \"output\"");
}
