#include "chat/messages.h"

#include <strings.h>

const char *const CONVERSATION_COLUMNS[] = {
    "messages", "conversations", "conversation", "system",   "system_prompt", "history",  "instruction", "input",
    "context",  "output",        "prompt",       "response", "completion",    "question", "answer",      NULL};

static json_t *first_member(const json_t *object, const char *a, const char *b, const char *c) {
    json_t *found = json_member(object, a);
    if (!found && b) found = json_member(object, b);
    return !found && c ? json_member(object, c) : found;
}

static const char *standard_role(const char *role) {
    static const char *const names[][2] = {{"system", "system"},     {"developer", "system"},    {"user", "user"},
                                           {"human", "user"},        {"assistant", "assistant"}, {"gpt", "assistant"},
                                           {"chatgpt", "assistant"}, {"model", "assistant"}};
    const char *word = role + strspn(role, " ");
    size_t size = strcspn(word, " ");
    for (int i = 0; i < COUNT_OF(names) && !word[size + strspn(word + size, " ")]; i++)
        if (size == strlen(names[i][0]) && !strncasecmp(word, names[i][0], size)) return names[i][1];
    return role;
}

// OpenAI's format lets any role's content be a list of text parts.
static json_t *joined_text(const json_t *parts) {
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        Slice piece = json_slice(json_member(part, "text"));
        if (strcasecmp(json_text(part, "type"), "text") != 0 || !piece.data) return NULL;
        text_append(&text, piece.data, piece.size);
    }
    return json_stringn(text_slice(&text).data, text.count);
}

static void add_message(json_t *messages, const char *role, json_t *content) { // takes over `content`
    json_array_append_new(messages, json_pack("{s:s, s:o?}", "role", role, "content", content));
}

static void add_turn(json_t *messages, const json_t *speaker, json_t *content) {
    const char *role = standard_role(json_is_string(speaker) ? json_string_value(speaker) : "");
    bool is_joined = json_is_array(content) && strcmp(role, "assistant") != 0;
    add_message(messages, role, is_joined ? joined_text(content) : json_incref(content));
}

static json_t *speaker_of(const json_t *turn) { return first_member(turn, "role", "from", NULL); }

static json_t *content_of(const json_t *turn) { return first_member(turn, "content", "value", NULL); }

// A list of turns, or a list of speakers beside one of contents, which is how `datasets` stores a Sequence of structs.
static bool add_turns(json_t *messages, const json_t *turns) {
    for (size_t i = 0; i < json_array_size(turns); i++)
        add_turn(messages, speaker_of(json_array_get(turns, i)), content_of(json_array_get(turns, i)));
    const json_t *speakers = speaker_of(turns), *contents = content_of(turns);
    for (size_t i = 0; i < MAX(json_array_size(speakers), json_array_size(contents)); i++)
        add_turn(messages, json_array_get(speakers, i), json_array_get(contents, i));
    return json_is_array(turns) || json_is_array(speakers) || fail("its conversation is not a list of messages");
}

static void add_part(json_t *parts, const char *type, const char *begin, const char *end) {
    json_array_append_new(parts, json_pack("{s:s, s:s%}", "type", type, "text", begin, (size_t)(end - begin)));
}

// GSM8K writes each use of the calculator as <<expression=result>>.
static json_t *gsm8k_parts(Slice text) {
    json_t *parts = json_array();
    const char *answer = text.data, *end = text.data + text.size;
    for (const char *open, *close;
         (open = memmem(answer, end - answer, "<<", 2)) && (close = memmem(open, end - open, ">>", 2));
         answer = close + 2) {
        const char *equals = memrchr(open, '=', close - open);
        add_part(parts, "text", answer, open);
        add_part(parts, "python", open + 2, equals ? equals : close);
        add_part(parts, "python_output", equals ? equals + 1 : close, close);
    }
    add_part(parts, "text", answer, end);
    return parts;
}

// Earlier exchanges, as [question, reply] pairs.
static bool add_history(json_t *messages, const json_t *history) {
    if (history && !json_is_array(history)) return fail("its \"history\" is not a list");
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *pair = json_array_get(history, i);
        if (json_array_size(pair) != 2) return fail("its \"history\" must hold [question, reply] pairs");
        add_message(messages, "user", json_incref(json_array_get(pair, 0)));
        add_message(messages, "assistant", json_incref(json_array_get(pair, 1)));
    }
    return true;
}

static json_t *joined_paragraphs(const json_t *first, const json_t *second) {
    AUTO(text_free) Text text = {0};
    text_append(&text, json_string_value(first), json_string_length(first));
    if (json_string_length(second)) text_add(&text, "\n\n");
    text_append(&text, json_string_value(second), json_string_length(second));
    return json_stringn(text.items, text.count);
}

static bool add_exchange(json_t *messages, const json_t *record) {
    json_t *question = first_member(record, "instruction", "prompt", "question");
    json_t *reply = first_member(record, "output", "response", "completion"), *answer = json_member(record, "answer");
    const json_t *input = first_member(record, "input", "context", NULL);
    if (!question && !reply && !answer)
        return fail(
            "the record has no list of \"messages\" or \"conversations\", and no \"instruction\" with an \"output\"");
    if (!json_is_string(question))
        return fail("its \"instruction\", \"prompt\" or \"question\" is missing or is not text");
    if (input && !json_is_string(input)) return fail("its \"input\" or \"context\" is not text");
    if (!json_is_string(reply ? reply : answer))
        return fail("its \"output\", \"response\", \"completion\" or \"answer\" is missing or is not text");
    if (!add_history(messages, json_member(record, "history"))) return false;
    add_message(messages, "user", joined_paragraphs(question, input));
    bool is_gsm8k = !reply && memmem(json_string_value(answer), json_string_length(answer), "#### ", 5);
    add_message(messages, "assistant",
                is_gsm8k ? gsm8k_parts(json_slice(answer)) : json_incref(reply ? reply : answer));
    return true;
}

json_t *messages_of_record(const json_t *record) {
    AUTO_JSON json_t *messages = json_array();
    const json_t *turns =
        json_is_array(record) ? record : first_member(record, "messages", "conversations", "conversation");
    bool has_exchange = !json_is_array(turns) && first_member(record, "instruction", "prompt", "question");
    if (!(turns && !has_exchange ? add_turns(messages, turns) : add_exchange(messages, record))) return NULL;
    // Some data sets give the system message both beside the turns and as the first of them.
    json_t *system = first_member(record, "system", "system_prompt", NULL);
    if (json_string_length(system) && strcmp(json_text(json_array_get(messages, 0), "role"), "system") != 0)
        json_array_insert_new(messages, 0, json_pack("{s:s, s:O}", "role", "system", "content", system));
    return json_incref(messages);
}
