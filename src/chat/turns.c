// Data sets have several names for a turn's speaker, for what it says, and for each role.
#include "chat/turns.h"

#include <strings.h>

#include "chat/conversation_json.h"
#include "chat/record_fields.h"

static const char *const SPEAKER_KEYS[] = {"role", "from", NULL};
static const char *const CONTENT_KEYS[] = {"content", "value", NULL};

static const struct {
    const char *speaker, *role;
} ROLES[] = {
    {"system", "system"},       {"developer", "system"}, {"user", "user"},         {"human", "user"},
    {"assistant", "assistant"}, {"gpt", "assistant"},    {"chatgpt", "assistant"}, {"model", "assistant"},
    {"tool", "tool"},           {"ipython", "tool"},     {"function", "tool"},     {"observation", "tool"},
};

static json_t *first_member(const json_t *object, const char *const *keys) {
    for (; *keys; keys++) {
        json_t *found = json_member(object, *keys);
        if (found) return found;
    }
    return NULL;
}

void add_message(json_t *messages, const char *role, json_t *content) {
    json_array_append_new(messages, json_pack("{s:s, s:o?}", "role", role, "content", content));
}

bool has_role(const json_t *message, const char *role) { return !strcmp(json_text(message, "role"), role); }

void mark_as_context(json_t *messages, size_t count) {
    for (size_t i = 0; i < count; i++) {
        json_t *message = json_array_get(messages, i);
        if (has_role(message, "assistant")) json_object_set_new(message, "weight", json_integer(0));
    }
}

bool is_turn(const json_t *value) {
    bool says_something = first_member(value, CONTENT_KEYS) || json_member(value, "tool_calls");
    return json_is_string(first_member(value, SPEAKER_KEYS)) && says_something;
}

bool has_turns(const json_t *value) { return is_turn(value) || is_turn(json_array_get(value, 0)); }

json_t *parse_turns(const json_t *text) {
    if (!json_is_string(text) || json_string_value(text)[0] != '[') return NULL;
    json_error_t error;
    AUTO_JSON json_t *parsed = json_parse(json_slice(text), JSON_ALLOW_NUL, &error);
    return has_turns(parsed) ? json_incref(parsed) : NULL;
}

// Letter case and spaces around the name don't matter. An unknown speaker comes back as it is, for the error to name.
static const char *role_of(const char *speaker) {
    const char *name = speaker + strspn(speaker, " ");
    size_t size = strlen(name);
    while (size && name[size - 1] == ' ') size--;
    for (int i = 0; i < COUNT_OF(ROLES); i++)
        if (size == strlen(ROLES[i].speaker) && !strncasecmp(name, ROLES[i].speaker, size)) return ROLES[i].role;
    return speaker;
}

// OpenAI's format lets any role's content be a list of text parts. NULL if a part is something else.
static json_t *join_text_parts(const json_t *parts) {
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        Slice piece = json_slice(json_member(part, "text"));
        if (strcasecmp(json_text(part, "type"), "text") != 0 || !piece.data) return NULL;
        text_append(&text, piece.data, piece.size);
    }
    return json_stringn(text_slice(&text).data, text.count);
}

// An assistant's parts stay as they are, since they may be calculator calls. A tool's result may be any JSON.
static json_t *content_for(const char *role, json_t *content) {
    if (!content || json_is_string(content)) return json_incref(content);
    if (!strcmp(role, "assistant")) return json_incref(content);
    json_t *joined = json_is_array(content) ? join_text_parts(content) : NULL;
    if (joined || strcmp(role, "tool") != 0) return joined;
    AUTO_FREE char *written = json_dumps(content, JSON_ENCODE_ANY);
    return json_string(written);
}

static void add_turn(json_t *messages, const json_t *turn, json_t *unused) {
    const char *speaker = json_string_value(first_member(turn, SPEAKER_KEYS));
    const char *role = role_of(speaker ? speaker : "");
    add_message(messages, role, content_for(role, first_member(turn, CONTENT_KEYS)));
    json_t *message = last_message(messages);

    AUTO(record_fields_free) RecordFields fields = record_fields(turn);
    take_first_field(&fields, SPEAKER_KEYS);
    if (!is_empty_value(first_member(turn, CONTENT_KEYS))) take_first_field(&fields, CONTENT_KEYS);
    if (take_zero_weight(&fields) && !strcmp(role, "assistant"))
        json_object_set_new(message, "weight", json_integer(0));
    AUTO_JSON json_t *for_template = fields_of_message(turn);
    const char *name;
    json_t *value;
    json_object_foreach(for_template, name, value) {
        json_object_set(message, name, value);
        take_field(&fields, name);
    }
    if (unused) report_fields_left(&fields, unused);
}

// The `datasets` library stores a Sequence of structs by column: a list of speakers beside a list of contents.
static bool add_turns_by_column(json_t *messages, const json_t *columns, json_t *unused) {
    const json_t *speakers = first_member(columns, SPEAKER_KEYS);
    if (!json_is_array(speakers)) return fail("its conversation is not a list of messages");
    size_t count = MAX(json_array_size(speakers), json_array_size(first_member(columns, CONTENT_KEYS)));
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_t *turn = json_object();
        const char *name;
        const json_t *column;
        json_object_foreach((json_t *)columns, name, column) {
            json_t *value = json_array_get(column, i);
            if (value) json_object_set(turn, name, value);
        }
        add_turn(messages, turn, unused);
    }
    return true;
}

bool add_turns(json_t *messages, const json_t *turns, json_t *unused) {
    AUTO_JSON json_t *parsed = parse_turns(turns);
    const json_t *list = parsed ? parsed : turns;
    if (is_turn(list)) {
        add_turn(messages, list, unused);
        return true;
    }
    if (!json_is_array(list)) return add_turns_by_column(messages, list, unused);
    for (size_t i = 0; i < json_array_size(list); i++) add_turn(messages, json_array_get(list, i), unused);
    return true;
}
