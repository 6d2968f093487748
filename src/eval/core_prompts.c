#include "eval/core_prompts.h"

#include "base/python_random.h"
#include "formats/records.h"
#include "os/memory_info.h"

enum { SHUFFLE_SEED = 1337, FIRST_SHOT_SEED = 1234, MAX_OPTIONS = 1024 };

static const char *const COLUMNS[] = {"query", "context", "context_options", "choices", "continuation", "gold", NULL};

static const char *options_key(CoreKind kind) { return kind == CORE_SCHEMA ? "context_options" : "choices"; }

static size_t gold_of(const json_t *item) { return (size_t)json_number_value(json_member(item, "gold")); }

static bool has_text(const json_t *item, const char *key) {
    return json_is_string(json_member(item, key)) || fail("the record needs a string \"%s\"", key);
}

static bool check_item(CoreKind kind, const json_t *item) {
    if (!has_text(item, kind == CORE_MULTIPLE_CHOICE ? "query" : "continuation")) return false;
    if (kind == CORE_LANGUAGE_MODELING)
        return has_text(item, "context") && (*json_text(item, "continuation") || fail("its continuation is empty"));
    const json_t *options = json_member(item, options_key(kind)), *gold = json_member(item, "gold");
    size_t count = json_array_size(options), strings = 0;
    while (json_is_string(json_array_get(options, strings))) strings++;
    if (!count || strings < count) return fail("the record needs a list of strings \"%s\"", options_key(kind));
    if (count > MAX_OPTIONS) return fail("the record has more than the limit of %d options", MAX_OPTIONS);
    double index = json_is_number(gold) ? json_number_value(gold) : -1;
    return (index >= 0 && index < (double)count && index == (double)gold_of(item)) ||
           fail("its \"gold\" must be a whole number from 0 to %zu", count - 1);
}

static bool read_all(const CoreTask *task, json_t *items) {
    Records *records = records_open(task->path, COLUMNS);
    MemoryBudget memory = {.what = "holding the items so far"};
    bool ok = records;
    for (json_t *item; ok && (ok = records_next(records, &item)) && item; json_array_append(items, item))
        ok = (check_item(task->kind, item) && budget_take(&memory, json_footprint(item))) || records_blame(records);
    records_close(records);
    return ok && (json_array_size(items) || fail("%s holds no records", task->path));
}

json_t *core_items_read(const CoreTask *task, int64_t max) {
    AUTO_JSON json_t *all = json_array();
    if (!read_all(task, all)) return NULL;
    size_t count = json_array_size(all);
    AUTO_FREE int32_t *order = NEW(int32_t, count);
    for (size_t i = 0; i < count; i++) order[i] = (int32_t)i;
    PythonRandom random = python_random(SHUFFLE_SEED);
    python_shuffle(&random, order, count);
    json_t *items = json_array();
    for (size_t i = 0; i < count && (max <= 0 || (int64_t)i < max); i++)
        json_array_append(items, json_array_get(all, order[i]));
    return items;
}

// Python's Random.sample(range(count), wanted). It draws from a shrinking list if that is smaller than a set would be.
static void python_sample(PythonRandom *random, size_t count, size_t wanted, Ints *picks) {
    size_t set_size = wanted > 5;
    while (set_size && set_size < 3 * wanted) set_size *= 4;
    if (count <= 21 + set_size) {
        AUTO_FREE int32_t *left = NEW(int32_t, count + 1);
        for (size_t i = 0; i < count; i++) left[i] = (int32_t)i;
        while (picks->count < wanted) {
            uint32_t at = python_below(random, (uint32_t)count);
            PUSH(picks, left[at]);
            left[at] = left[--count];
        }
    }
    while (picks->count < wanted) {
        int32_t pick = (int32_t)python_below(random, (uint32_t)count);
        size_t at = 0;
        while (at < picks->count && picks->items[at] != pick) at++;
        if (at == picks->count) PUSH(picks, pick);
    }
}

// The size of the character at `at` if Python's str.strip would take it, or else 0.
static size_t space_size(const char *at, const char *end) {
    static const char *const wide[] = {"\xC2\x85", "\xC2\xA0", "\u1680", "\u2028",
                                       "\u2029",   "\u202F",   "\u205F", "\u3000"};
    if ((*at >= '\t' && *at <= '\r') || (*at >= 0x1C && *at <= ' ')) return 1;
    if (end - at >= 3 && !memcmp(at, "\u2000", 2) && (unsigned char)at[2] <= 0x8A) return 3;
    for (int i = 0; i < COUNT_OF(wide); i++)
        if ((size_t)(end - at) >= strlen(wide[i]) && !memcmp(at, wide[i], strlen(wide[i]))) return strlen(wide[i]);
    return 0;
}

static Slice without_last_spaces(Slice text) {
    for (size_t last = text.size; last--;) {
        if (utf8_is_continuation(text.data[last])) continue;
        if (!space_size(text.data + last, text.data + text.size)) break;
        text.size = last;
    }
    return text;
}

static Slice trimmed(Slice text) {
    for (size_t size; text.size && (size = space_size(text.data, text.data + text.size)); text.size -= size)
        text.data += size;
    return without_last_spaces(text);
}

// Adds the context, the delimiter and the answer of one option. Returns where the answer starts.
static size_t add_example(const CoreTask *task, const json_t *item, size_t option, Text *text) {
    Slice chosen = json_slice(json_array_get(json_member(item, options_key(task->kind)), option));
    Slice context = task->kind == CORE_SCHEMA            ? chosen
                    : task->kind == CORE_MULTIPLE_CHOICE ? json_slice(json_member(item, "query"))
                                                         : trimmed(json_slice(json_member(item, "context")));
    Slice answer = task->kind == CORE_MULTIPLE_CHOICE ? chosen : json_slice(json_member(item, "continuation"));
    text_append(text, context.data, context.size);
    text_add(text, task->delimiter);
    text_append(text, answer.data, answer.size);
    return text->count - answer.size;
}

// A task with too few items gives each the others that it has.
static void add_shots(const CoreTask *task, const json_t *items, size_t index, Text *text) {
    size_t others = json_array_size(items) - 1;
    AUTO(ints_free) Ints picks = {0};
    PythonRandom random = python_random(FIRST_SHOT_SEED + index);
    python_sample(&random, others, MIN((size_t)task->shots, others), &picks);
    for (size_t i = 0; i < picks.count; i++) {
        const json_t *shot = json_array_get(items, picks.items[i] + ((size_t)picks.items[i] >= index));
        add_example(task, shot, task->kind == CORE_LANGUAGE_MODELING ? 0 : gold_of(shot), text);
        text_add(text, "\n\n");
    }
}

static bool encode_prompt(const Tokenizer *tokenizer, Slice text, Ints *tokens) {
    PUSH(tokens, tokenizer->bos);
    return tokenizer_encode(tokenizer, text, tokens);
}

static size_t common_size(const Ints *a, const Ints *b, bool at_end) {
    size_t size = 0;
    while (size < MIN(a->count, b->count) &&
           a->items[at_end ? a->count - 1 - size : size] == b->items[at_end ? b->count - 1 - size : size])
        size++;
    return size;
}

static void cut_to_fit(CorePrompt *prompt, size_t context) {
    Ints *tokens = &prompt->tokens;
    size_t excess = tokens->count - MIN(tokens->count, context);
    tokens->count -= excess;
    memmove(tokens->items, tokens->items + excess, tokens->count * sizeof *tokens->items);
    prompt->first = MAX(prompt->first, excess + 1) - excess;
}

bool core_question(const CoreTask *task, const json_t *items, size_t index, const Tokenizer *tokenizer, size_t context,
                   CoreQuestion *question) {
    const json_t *item = json_array_get(items, index);
    bool has_options = task->kind != CORE_LANGUAGE_MODELING, at_end = task->kind == CORE_SCHEMA;
    size_t count = has_options ? json_array_size(json_member(item, options_key(task->kind))) : 1;
    question->gold = has_options ? gold_of(item) : 0;
    AUTO(text_free) Text text = {0};
    add_shots(task, items, index, &text);
    size_t shots_size = text.count, common = SIZE_MAX;
    for (size_t option = 0; option < count; option++) {
        text.count = shots_size;
        size_t answer_at = add_example(task, item, option, &text);
        PUSH(&question->options, (CorePrompt){0});
        Ints *tokens = &question->options.items[option].tokens;
        AUTO(ints_free) Ints unanswered = {0};
        if (!encode_prompt(tokenizer, text_slice(&text), tokens) ||
            (!has_options &&
             !encode_prompt(tokenizer, without_last_spaces((Slice){text_slice(&text).data, answer_at}), &unanswered)))
            return false;
        size_t shared = common_size(tokens, has_options ? &question->options.items[0].tokens : &unanswered, at_end);
        common = MIN(common, shared);
    }
    for (CorePrompt *prompt = question->options.items; prompt < question->options.items + count; prompt++) {
        prompt->first = at_end ? prompt->tokens.count - common : common;
        cut_to_fit(prompt, context);
    }
    return true;
}

void core_question_free(CoreQuestion *question) {
    for (size_t i = 0; i < question->options.count; i++) ints_free(&question->options.items[i].tokens);
    free(question->options.items);
}
