// The endings, the fingerprint and the fields that release 0.1.0 knew.
#include "data/older_reading.h"

#include "chat/exchange.h"
#include "chat/messages.h"
#include "chat/turns.h"
#include "data/files.h"
#include "formats/file_kind.h"

enum { FINGERPRINTED_BYTES = 4096 }; // from the start of each file

// ---- Files ----

static bool has_older_ending(const char *path, const char *const *endings) {
    AUTO_FREE char *name = duplicate(path, strlen(path) - (ends_with(path, ".gz") ? strlen(".gz") : 0));
    while (*endings && !ends_with(name, *endings)) endings++;
    return *endings != NULL;
}

static const char *const RECORD_ENDINGS[] = {".jsonl", ".json", ".ndjson", ".parquet", NULL};
static const char *const TEXT_ENDINGS[] = {".txt", ".text", ".md", ".rst", NULL};

bool older_is_record_file(const char *path) { return has_older_ending(path, RECORD_ENDINGS) || is_parquet_file(path); }

bool older_data_files(const Strings *paths, Strings *files) {
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (!is_folder(path)) {
            if (!check_data_file(path)) return false;
            PUSH(files, format_string("%s", path));
            continue;
        }
        AUTO(strings_free) Strings all = {0};
        if (!list_files_under(path, &all)) return false;
        for (size_t j = 0; j < all.count; j++) {
            const char *file = all.items[j];
            bool is_data = has_older_ending(file, RECORD_ENDINGS) || has_older_ending(file, TEXT_ENDINGS);
            if (is_data && is_file(file) && file_size(file) > 0) PUSH(files, format_string("%s", file));
        }
    }
    return true;
}

Fingerprint older_fingerprint(const Strings *files) {
    AUTO(text_free) Text summary = {0};
    for (size_t i = 0; i < files->count; i++) {
        text_printf(&summary, "%lld:", (long long)file_size(files->items[i]));
        FILE *file = fopen(files->items[i], "rbe");
        if (!file) continue; // reading its data will report why
        char start[FINGERPRINTED_BYTES];
        size_t size = fread(start, 1, sizeof start, file);
        fclose(file);
        text_append(&summary, start, size);
    }
    return fingerprint_of(text_slice(&summary));
}

// ---- Records ----

// Only the first of several names counted, even if its text was empty.
static json_t *first_of(const json_t *record, const char *const *names) {
    while (*names && !json_member(record, *names)) names++;
    return *names ? json_member(record, *names) : NULL;
}

// Problems could have numbers for text.
static json_t *text_of(const json_t *value) {
    if (json_is_number(value)) return json_sprintf("%.15g", json_number_value(value));
    return json_is_string(value) ? json_incref((json_t *)value) : NULL;
}

// Of a turn, it read the role and the content: no weight, no tool calls and no reasoning.
static void add_bare_turns(json_t *messages, const json_t *turns) {
    AUTO_JSON json_t *whole = json_array();
    if (!add_turns(whole, turns, NULL)) return;
    for (size_t i = 0; i < json_array_size(whole); i++) {
        const json_t *turn = json_array_get(whole, i);
        add_message(messages, json_text(turn, "role"), json_incref(json_member(turn, "content")));
    }
}

static void add_exchange(json_t *messages, const json_t *record) {
    AUTO_JSON json_t *question = text_of(first_of(record, QUESTION_KEYS));
    AUTO_JSON json_t *input = text_of(first_of(record, INPUT_KEYS));
    AUTO_JSON json_t *reply = text_of(first_of(record, REPLY_KEYS));
    if (!question || !reply || !add_history(messages, json_member(record, "history"))) return;

    AUTO(text_free) Text prompt = {0};
    text_append(&prompt, json_string_value(question), json_string_length(question));
    if (json_string_length(input)) {
        text_add(&prompt, "\n\n");
        text_append(&prompt, json_string_value(input), json_string_length(input));
    }
    add_message(messages, "user", json_stringn(prompt.items, prompt.count));
    bool is_answer = first_of(record, REPLY_KEYS) == json_member(record, "answer");
    bool is_gsm8k = is_answer && strstr(json_string_value(reply), "#### ");
    add_message(messages, "assistant", is_gsm8k ? gsm8k_parts(slice_of(json_string_value(reply))) : json_incref(reply));
}

json_t *older_record(const json_t *record) {
    json_t *messages = json_array();
    const json_t *turns = json_is_array(record) ? record : first_of(record, TURNS_KEYS);
    if (json_is_array(turns) || (turns && !first_of(record, QUESTION_KEYS)))
        add_bare_turns(messages, turns);
    else
        add_exchange(messages, record);
    json_t *system = first_of(record, SYSTEM_KEYS);
    if (json_string_length(system) && !has_role(json_array_get(messages, 0), "system"))
        json_array_insert_new(messages, 0, json_pack("{s:s, s:O}", "role", "system", "content", system));
    return messages;
}
