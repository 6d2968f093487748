// A record has a prompt, which is a list of turns or is text, and then perhaps a reply, which is either too.
#include "chat/messages.h"

#include "chat/exchange.h"
#include "chat/preference.h"
#include "chat/turns.h"
#include "formats/excerpt.h"

const char *const CONVERSATION_COLUMNS[] = {"messages",
                                            "conversations",
                                            "conversation",
                                            "system",
                                            "system_prompt",
                                            "history",
                                            "instruction",
                                            "prompt",
                                            "question",
                                            "input",
                                            "context",
                                            "choices",
                                            "options",
                                            "output",
                                            "response",
                                            "completion",
                                            "answer",
                                            "chosen",
                                            "rejected",
                                            "label",
                                            "weight",
                                            "loss",
                                            "train",
                                            "split",
                                            "tools",
                                            "chat_template_kwargs",
                                            NULL};

// In order of preference.
const char *const TURNS_KEYS[] = {"messages", "conversations", "conversation", NULL};
const char *const SYSTEM_KEYS[] = {"system", "system_prompt", NULL};
const char *const REPLY_KEYS[] = {"output", "response", "completion", "answer", NULL};

RecordReading record_reading(const json_t *record) {
    return (RecordReading){.record = record, .fields = record_fields(record)};
}

void record_reading_free(RecordReading *reading) { record_fields_free(&reading->fields); }

// Whether the record has the key, be its value empty or not.
static const char *key_among(const json_t *record, const char *const *names) {
    for (void *at = json_object_iter((json_t *)record); at; at = json_object_iter_next((json_t *)record, at))
        if (is_among(json_object_iter_key(at), names)) return json_object_iter_key(at);
    return NULL;
}

// `what` is "prompt" or "reply". `names` are the fields that it was looked for in, unless `column` was given.
static bool fail_to_find(const RecordReading *reading, const char *what, const char *column, const char *const *names) {
    const char *empty = key_among(reading->record, column ? (const char *const[]){column, NULL} : names);
    if (empty) return fail("it has no %s: its \"%s\" is empty", what, empty);
    AUTO(text_free) Text keys = {0};
    add_key_list(&keys, reading->record);
    if (!keys.count) return fail("it has no %s", what);
    if (column) return fail("it has no \"%s\"; its keys are %s", column, keys.items);
    if (names == REPLY_KEYS)
        return fail(
            "it has no reply under a known name, such as \"answer\". Its keys are %s: name one with --reply-column",
            keys.items);
    return fail("it has no \"messages\", and no %s under a known name. Its keys are %s: name two with --prompt-column "
                "and --reply-column",
                what, keys.items);
}

// ---- The prompt ----

// Adds a field that holds turns, or else the text of one message.
static bool add_field(RecordReading *reading, const char *name, const json_t *value, const char *role,
                      json_t *messages) {
    if (has_turns(value)) return add_turns(messages, value, reading->unused);
    json_t *text = value_as_text(value);
    if (!text) return fail("its \"%s\" is neither text nor a list of messages", name);
    add_message(messages, role, text);
    return true;
}

static bool add_prompt_field(RecordReading *reading, const char *name, json_t *messages) {
    const json_t *value = take_field(&reading->fields, name);
    AUTO_JSON json_t *parsed = parse_turns(value);
    return add_field(reading, name, parsed ? parsed : value, "user", messages);
}

// An "input" with no question is the prompt, unless some field of an unknown name could be the question.
static bool has_prompt_text(const RecordFields *fields) {
    if (first_field_name(fields, QUESTION_KEYS)) return true;
    for (void *at = json_object_iter(fields->left); at; at = json_object_iter_next(fields->left, at)) {
        const char *name = json_object_iter_key(at);
        if (!is_among(name, CONVERSATION_COLUMNS) && !is_harmless_field(name)) return false;
    }
    return first_field_name(fields, INPUT_KEYS) != NULL;
}

typedef enum {
    PROMPT_ABSENT,
    PROMPT_CONVERSATION, // a list that may end with its reply
    PROMPT_LIST,         // TRL's: a list in which no reply is trained on
    PROMPT_TEXT,
} PromptShape;

static PromptShape prompt_shape(const RecordReading *reading, const char **name) {
    const RecordFields *fields = &reading->fields;
    const char *question = first_field_name(fields, QUESTION_KEYS);
    const char *turns_key = first_field_name(fields, TURNS_KEYS);
    *name = reading->prompt_column ? reading->prompt_column : turns_key ? turns_key : question;
    if (reading->prompt_column && !json_member(fields->left, *name)) return PROMPT_ABSENT;

    const json_t *value = *name ? json_member(fields->left, *name) : NULL;
    AUTO_JSON json_t *parsed = parse_turns(value);
    bool is_list = parsed || has_turns(value);
    if (reading->prompt_column) return is_list ? PROMPT_CONVERSATION : PROMPT_TEXT;
    // Beside a question, a "conversation" that is not a list is only some other column.
    if (turns_key && (is_list || json_is_array(value) || !question)) return PROMPT_CONVERSATION;
    if (is_list) return PROMPT_LIST;
    return has_prompt_text(fields) ? PROMPT_TEXT : PROMPT_ABSENT;
}

static bool add_prompt(RecordReading *reading, json_t *messages, PromptShape *shape) {
    const json_t *record = reading->record;
    if (json_is_array(record)) {
        *shape = PROMPT_CONVERSATION;
        return add_turns(messages, record, reading->unused);
    }
    if (json_is_string(record) && reading->reply_is_optional) {
        *shape = PROMPT_TEXT;
        add_message(messages, "user", json_incref((json_t *)record));
        return true;
    }
    if (!json_is_object(record)) return fail("it is neither an object nor a list of messages");

    const char *name;
    *shape = prompt_shape(reading, &name);
    if (*shape == PROMPT_ABSENT) return true;
    if (*shape != PROMPT_TEXT) return add_turns(messages, take_field(&reading->fields, name), reading->unused);
    if (!add_history(messages, take_field(&reading->fields, "history"))) return false;
    if (reading->prompt_column) return add_prompt_field(reading, name, messages);
    json_t *text;
    if (!take_prompt_text(&reading->fields, &text)) return false;
    add_message(messages, "user", text);
    return true;
}

static bool fail_for_no_prompt(const RecordReading *reading) {
    if (!reading->prompt_column && key_among(reading->record, TURNS_KEYS))
        return fail("the conversation has no messages");
    return fail_to_find(reading, "prompt", reading->prompt_column, QUESTION_KEYS);
}

// ---- What is said twice ----

static bool has_content(const json_t *messages, const json_t *text) {
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (json_equal(json_object_get(json_array_get(messages, i), "content"), text)) return true;
    return false;
}

// Many data sets repeat a message, such as the first prompt, in a field of its own.
static void take_repeats(RecordFields *fields, const json_t *messages) {
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(fields->left, next, name, value) {
        if (has_content(messages, value)) json_object_del(fields->left, name);
    }
}

// A list that starts with a system message keeps that one.
static void add_system_message(RecordReading *reading, json_t *messages) {
    const char *name = first_field_name(&reading->fields, SYSTEM_KEYS);
    json_t *system = name ? json_member(reading->fields.left, name) : NULL;
    if (!json_is_string(system) || has_role(json_array_get(messages, 0), "system")) return;
    json_array_insert_new(messages, 0, json_pack("{s:s, s:O}", "role", "system", "content", system));
}

// ---- The reply ----

// A "chosen" that is a number or a truth value only points at some other field.
static bool has_chosen(const RecordReading *reading) {
    const json_t *chosen = json_member(reading->fields.left, "chosen");
    return chosen && !json_is_number(chosen) && !json_is_boolean(chosen);
}

// `messages` is the prompt. It becomes the conversation that ends with the reply in the field `name`.
static bool add_preferred(RecordReading *reading, const char *name, const json_t *value, json_t *messages) {
    AUTO_JSON json_t *turns = json_array();
    AUTO_JSON json_t *parsed = parse_turns(value);
    if (!parsed) parsed = parse_transcript(value);
    if (!add_field(reading, name, parsed ? parsed : value, "assistant", turns)) return false;

    // TRL's "implicit prompt": the field is the whole conversation.
    const json_t *first = json_array_get(turns, 0);
    bool is_whole = has_role(first, "user") || has_role(first, "system");
    if (!is_whole && !json_array_size(messages)) return fail_for_no_prompt(reading);
    if (is_whole && !starts_like(turns, messages))
        return fail("its \"%s\" is a whole conversation, which does not start with its prompt", name);
    if (is_whole) json_array_clear(messages);
    size_t prompt_size = is_whole ? json_array_size(turns) - 1 : json_array_size(messages);
    json_array_extend(messages, turns);
    mark_as_context(messages, prompt_size);
    return true;
}

static bool add_reply(RecordReading *reading, const json_t *reply, json_t *messages) {
    bool is_answer = !reading->reply_column && !strcmp(reading->reply_key, "answer");
    if (is_answer && json_is_string(reply) && is_gsm8k_answer(json_slice(reply))) {
        add_message(messages, "assistant", gsm8k_parts(json_slice(reply)));
        return true;
    }
    // A table's cell holds a list as JSON. Only beside another list is that not simply the reply's text.
    AUTO_JSON json_t *parsed = reading->prompt_column ? NULL : parse_turns(reply);
    bool is_list =
        parsed && has_role(json_array_get(parsed, 0), "assistant") && !strcmp(reading->reply_key, "completion");
    return add_field(reading, reading->reply_key, is_list ? parsed : reply, "assistant", messages);
}

// Two texts with no prompt beside them share it as their start.
static bool split_implicit_prompt(RecordReading *reading, json_t *messages, json_t **chosen, json_t **rejected) {
    AUTO_JSON json_t *transcript = parse_transcript(*chosen);
    AUTO_JSON json_t *list = parse_turns(*chosen);
    if (json_array_size(messages) || !json_is_string(*chosen) || !json_is_string(*rejected) || transcript || list)
        return true;
    AUTO_JSON json_t *unused = json_object();
    report_fields_left(&reading->fields, unused);
    size_t size = shared_start(json_slice(*chosen), json_slice(*rejected));
    bool has_empty_prompt = key_among(reading->record, QUESTION_KEYS) != NULL;
    if (!size || json_object_size(unused) || has_empty_prompt || reading->prompt_column)
        return fail_for_no_prompt(reading);
    add_message(messages, "user", json_stringn(json_string_value(*chosen), size));
    drop_start(chosen, size);
    drop_start(rejected, size);
    return true;
}

static bool add_chosen(RecordReading *reading, json_t *messages) {
    reading->reply_key = "chosen";
    AUTO_JSON json_t *chosen = json_incref(take_field(&reading->fields, "chosen"));
    AUTO_JSON json_t *rejected = json_incref(take_field(&reading->fields, "rejected"));
    if (!split_implicit_prompt(reading, messages, &chosen, &rejected)) return false;
    if (rejected && reading->unused) json_object_set_new(reading->unused, "rejected", json_true());
    return add_preferred(reading, "chosen", chosen, messages);
}

static bool add_any_reply(RecordReading *reading, const json_t *named_reply, PromptShape shape, json_t *messages) {
    bool is_complete = shape == PROMPT_CONVERSATION && has_role(last_message(messages), "assistant");
    const json_t *reply = named_reply;
    reading->reply_key = reading->reply_column;
    if (!reading->reply_column && !is_complete) {
        reading->reply_key = first_field_name(&reading->fields, REPLY_KEYS);
        reply = take_first_field(&reading->fields, REPLY_KEYS);
    }
    if (!reply && !reading->reply_column && has_chosen(reading)) return add_chosen(reading, messages);
    if (shape == PROMPT_ABSENT) return fail_for_no_prompt(reading);
    if (!reply) {
        reading->reply_key = NULL;
        bool may_lack_it = reading->reply_is_optional || (shape == PROMPT_CONVERSATION && !reading->reply_column);
        return may_lack_it || fail_to_find(reading, "reply", reading->reply_column, REPLY_KEYS);
    }
    if (shape != PROMPT_TEXT) mark_as_context(messages, json_array_size(messages));
    return add_reply(reading, reply, messages);
}

json_t *read_conversation(RecordReading *reading) {
    // This comes first, as the column may have a name that would otherwise make it part of the prompt.
    const json_t *named_reply = reading->reply_column ? take_field(&reading->fields, reading->reply_column) : NULL;
    AUTO_JSON json_t *messages = json_array();
    PromptShape shape;
    if (!add_prompt(reading, messages, &shape)) return NULL;
    if (!add_any_reply(reading, named_reply, shape, messages)) return NULL;
    add_system_message(reading, messages);
    take_repeats(&reading->fields, messages);
    return json_incref(messages);
}

bool read_pair(RecordReading *reading, json_t **chosen, json_t **rejected) {
    const char *chosen_key = reading->reply_column ? reading->reply_column : "chosen";
    AUTO_JSON json_t *better = json_incref(take_field(&reading->fields, chosen_key));
    AUTO_JSON json_t *worse = json_incref(take_field(&reading->fields, "rejected"));
    if (!better) return fail_to_find(reading, "chosen reply", chosen_key, NULL);
    if (!worse) return fail_to_find(reading, "rejected reply", "rejected", NULL);
    AUTO_JSON json_t *with_better = json_array();
    PromptShape shape;
    if (!add_prompt(reading, with_better, &shape)) return false;
    if (!split_implicit_prompt(reading, with_better, &better, &worse)) return false;

    AUTO_JSON json_t *with_worse = json_deep_copy(with_better);
    if (!add_preferred(reading, chosen_key, better, with_better)) return false;
    if (!add_preferred(reading, "rejected", worse, with_worse)) return false;
    add_system_message(reading, with_better);
    add_system_message(reading, with_worse);
    take_repeats(&reading->fields, with_better);
    if (!check_pair(with_better, with_worse)) return false;
    *chosen = json_incref(with_better);
    *rejected = json_incref(with_worse);
    return true;
}

json_t *messages_of_record(const json_t *record) {
    AUTO(record_reading_free) RecordReading reading = record_reading(record);
    return read_conversation(&reading);
}
