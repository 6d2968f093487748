// Brings a record to one list of {"role", "content"}. The record has either a list of turns (OpenAI's shape, ShareGPT),
// or one exchange, a question with its reply (Alpaca, GSM8K).
#include "chat/messages.h"

#include <strings.h>

#include "chat/conversation_json.h"

const char *const CONVERSATION_COLUMNS[] = {"messages",
                                            "conversations",
                                            "conversation",
                                            "system",
                                            "system_prompt",
                                            "history",
                                            "instruction",
                                            "input",
                                            "context",
                                            "output",
                                            "prompt",
                                            "response",
                                            "completion",
                                            "question",
                                            "answer",
                                            "tools",
                                            "chat_template_kwargs",
                                            NULL};

// The names that data sets give to each thing, in order of preference.
static const char *const TURNS_KEYS[] = {"messages", "conversations", "conversation", NULL};
static const char *const SPEAKER_KEYS[] = {"role", "from", NULL};
static const char *const CONTENT_KEYS[] = {"content", "value", NULL};
static const char *const SYSTEM_KEYS[] = {"system", "system_prompt", NULL};
static const char *const QUESTION_KEYS[] = {"instruction", "prompt", "question", NULL};
static const char *const INPUT_KEYS[] = {"input", "context", NULL};
static const char *const REPLY_KEYS[] = {"output", "response", "completion", NULL};

static const struct {
    const char *speaker, *role;
} ROLES[] = {
    {"system", "system"},       {"developer", "system"}, {"user", "user"},         {"human", "user"},
    {"assistant", "assistant"}, {"gpt", "assistant"},    {"chatgpt", "assistant"}, {"model", "assistant"},
    {"tool", "tool"},           {"ipython", "tool"},
};

static json_t *first_member(const json_t *object, const char *const *keys) {
    for (; *keys; keys++) {
        json_t *found = json_member(object, *keys);
        if (found) return found;
    }
    return NULL;
}

// Takes over `content`. If that is NULL, the message gets a null, which is refused later with the message's number.
static void add_message(json_t *messages, const char *role, json_t *content) {
    json_array_append_new(messages, json_pack("{s:s, s:o?}", "role", role, "content", content));
}

// ---- A list of turns ----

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

static void add_turn(json_t *messages, const json_t *speaker, json_t *content) {
    const char *role = role_of(json_is_string(speaker) ? json_string_value(speaker) : "");
    if (json_is_array(content) && strcmp(role, "assistant") != 0)
        add_message(messages, role, join_text_parts(content));
    else
        add_message(messages, role, json_incref(content)); // an assistant's parts may be calculator calls
}

static bool add_turns(json_t *messages, const json_t *turns) {
    if (json_is_array(turns)) {
        for (size_t i = 0; i < json_array_size(turns); i++) {
            const json_t *turn = json_array_get(turns, i);
            add_turn(messages, first_member(turn, SPEAKER_KEYS), first_member(turn, CONTENT_KEYS));
            AUTO_JSON json_t *fields = fields_of_message(turn);
            if (fields) json_object_update(json_array_get(messages, i), fields);
        }
        return true;
    }
    // The `datasets` library stores a Sequence of structs by column: a list of speakers beside a list of contents.
    const json_t *speakers = first_member(turns, SPEAKER_KEYS);
    const json_t *contents = first_member(turns, CONTENT_KEYS);
    if (!json_is_array(speakers)) return fail("its conversation is not a list of messages");
    size_t count = MAX(json_array_size(speakers), json_array_size(contents));
    for (size_t i = 0; i < count; i++) add_turn(messages, json_array_get(speakers, i), json_array_get(contents, i));
    return true;
}

// ---- One exchange ----

// The first `word` between `begin` and `end`, or NULL. Unlike strstr, it goes on past a NUL.
static const char *find(const char *begin, const char *end, const char *word) {
    return memmem(begin, (size_t)(end - begin), word, strlen(word));
}

static void add_part(json_t *parts, const char *type, const char *begin, const char *end) {
    json_array_append_new(parts, json_pack("{s:s, s:s%}", "type", type, "text", begin, (size_t)(end - begin)));
}

// GSM8K's answers end with "#### 18", and write each use of the calculator as <<expression=output>>.
static bool is_gsm8k_answer(Slice answer) { return find(answer.data, answer.data + answer.size, "#### ") != NULL; }

static json_t *gsm8k_parts(Slice answer) {
    json_t *parts = json_array();
    const char *rest = answer.data;
    const char *end = answer.data + answer.size;
    for (;;) {
        const char *open = find(rest, end, "<<");
        const char *close = open ? find(open, end, ">>") : NULL;
        if (!close) break;
        const char *equals = memrchr(open, '=', (size_t)(close - open));
        add_part(parts, "text", rest, open);
        add_part(parts, "python", open + strlen("<<"), equals ? equals : close);
        add_part(parts, "python_output", equals ? equals + 1 : close, close);
        rest = close + strlen(">>");
    }
    add_part(parts, "text", rest, end);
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

static json_t *join_paragraphs(Slice first, Slice second) {
    AUTO(text_free) Text text = {0};
    text_append(&text, first.data, first.size);
    if (second.size) {
        text_add(&text, "\n\n");
        text_append(&text, second.data, second.size);
    }
    return json_stringn(text.items, text.count);
}

static bool add_exchange(json_t *messages, const json_t *record) {
    const json_t *question = first_member(record, QUESTION_KEYS);
    const json_t *input = first_member(record, INPUT_KEYS);
    json_t *reply = first_member(record, REPLY_KEYS);
    bool may_be_gsm8k = !reply;
    if (!reply) reply = json_member(record, "answer");

    if (!question && !reply)
        return fail(
            "the record has no list of \"messages\" or \"conversations\", and no \"instruction\" with an \"output\"");
    if (!json_is_string(question))
        return fail("its \"instruction\", \"prompt\" or \"question\" is missing or is not text");
    if (input && !json_is_string(input)) return fail("its \"input\" or \"context\" is not text");
    if (!json_is_string(reply))
        return fail("its \"output\", \"response\", \"completion\" or \"answer\" is missing or is not text");

    if (!add_history(messages, json_member(record, "history"))) return false;
    add_message(messages, "user", join_paragraphs(json_slice(question), json_slice(input)));
    if (may_be_gsm8k && is_gsm8k_answer(json_slice(reply)))
        add_message(messages, "assistant", gsm8k_parts(json_slice(reply)));
    else
        add_message(messages, "assistant", json_incref(reply));
    return true;
}

json_t *messages_of_record(const json_t *record) {
    const json_t *turns = json_is_array(record) ? record : first_member(record, TURNS_KEYS);
    // Beside a question, a "conversation" that is not a list is only some other column.
    bool has_turns = json_is_array(turns) || (turns && !first_member(record, QUESTION_KEYS));
    AUTO_JSON json_t *messages = json_array();
    bool ok = has_turns ? add_turns(messages, turns) : add_exchange(messages, record);
    if (!ok) return NULL;

    // Some data sets give the system message both beside the turns and as the first of them.
    json_t *system = first_member(record, SYSTEM_KEYS);
    bool starts_with_system = !strcmp(json_text(json_array_get(messages, 0), "role"), "system");
    if (json_string_length(system) && !starts_with_system)
        json_array_insert_new(messages, 0, json_pack("{s:s, s:O}", "role", "system", "content", system));
    return json_incref(messages);
}
