// Reads a CORE task's items and builds their prompts. Scores are comparable with upstream's only if the prompts are the
// same to the token, so this file also imitates two of Python's functions.
#include "eval/core_prompts.h"

#include "base/python_random.h"
#include "formats/records.h"
#include "os/memory_info.h"

// Upstream's seeds.
enum {
    SHUFFLE_SEED = 1337,
    FIRST_SHOT_SEED = 1234, // plus an item's index, for that item's shots
};

enum { MAX_OPTIONS = 1024 };

static const char *const COLUMNS[] = {"query", "context", "context_options", "choices", "continuation", "gold", NULL};

static const char *options_key(CoreKind kind) { return kind == CORE_SCHEMA ? "context_options" : "choices"; }

static const json_t *options_of(CoreKind kind, const json_t *item) { return json_member(item, options_key(kind)); }

static size_t gold_of(const json_t *item) { return (size_t)json_number_value(json_member(item, "gold")); }

// ---- Reading items ----

static bool check_text(const json_t *item, const char *key) {
    if (!json_is_string(json_member(item, key))) return fail("the record needs a string \"%s\"", key);
    return true;
}

static bool is_list_of_strings(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    return json_array_size(list) > 0;
}

static bool check_options(CoreKind kind, const json_t *item) {
    const json_t *options = options_of(kind, item);
    if (!is_list_of_strings(options)) return fail("the record needs a list of strings \"%s\"", options_key(kind));
    size_t count = json_array_size(options);
    if (count > MAX_OPTIONS) return fail("the record has more than the limit of %d options", MAX_OPTIONS);

    const json_t *gold = json_member(item, "gold");
    double number = json_is_number(gold) ? json_number_value(gold) : -1;
    bool is_index = number >= 0 && number < (double)count && number == (double)gold_of(item);
    if (!is_index) return fail("its \"gold\" must be a whole number from 0 to %zu", count - 1);
    return true;
}

static bool check_item(CoreKind kind, const json_t *item) {
    if (kind == CORE_MULTIPLE_CHOICE) return check_text(item, "query") && check_options(kind, item);
    if (kind == CORE_SCHEMA) return check_text(item, "continuation") && check_options(kind, item);
    if (!check_text(item, "continuation") || !check_text(item, "context")) return false;
    if (!*json_text(item, "continuation")) return fail("its continuation is empty");
    return true;
}

static bool read_records(const CoreTask *task, Records *records, json_t *items) {
    MemoryBudget memory = {.what = "holding the items so far"};
    json_t *item;
    if (!records_next(records, &item)) return false;
    if (!item) return fail("%s holds no records", task->path);
    while (item) {
        if (!check_item(task->kind, item)) return records_blame(records);
        if (!budget_take(&memory, json_footprint(item))) return records_blame(records);
        json_array_append(items, item);
        if (!records_next(records, &item)) return false;
    }
    return true;
}

json_t *core_items_read(const CoreTask *task, int64_t max) {
    Records *records = records_open(task->path, COLUMNS);
    if (!records) return NULL;
    AUTO_JSON json_t *all = json_array();
    bool ok = read_records(task, records, all);
    records_close(records);
    if (!ok) return NULL;

    size_t count = json_array_size(all);
    AUTO_FREE int32_t *order = NEW(int32_t, count);
    for (size_t i = 0; i < count; i++) order[i] = (int32_t)i;
    PythonRandom random = python_random(SHUFFLE_SEED);
    python_shuffle(&random, order, count);
    size_t kept = max > 0 ? MIN(count, (size_t)max) : count;
    json_t *items = json_array();
    for (size_t i = 0; i < kept; i++) json_array_append(items, json_array_get(all, order[i]));
    return items;
}

// ---- Python's random.sample, draw for draw ----

// Draws from a list of the numbers not yet picked.
static void sample_from_list(PythonRandom *random, size_t count, size_t wanted, Ints *picks) {
    AUTO_FREE int32_t *unpicked = NEW(int32_t, count + 1);
    for (size_t i = 0; i < count; i++) unpicked[i] = (int32_t)i;
    size_t unpicked_count = count;
    while (picks->count < wanted) {
        uint32_t at = python_below(random, (uint32_t)unpicked_count);
        PUSH(picks, unpicked[at]);
        unpicked_count--;
        unpicked[at] = unpicked[unpicked_count];
    }
}

static bool contains(const Ints *numbers, int32_t number) {
    for (size_t i = 0; i < numbers->count; i++)
        if (numbers->items[i] == number) return true;
    return false;
}

// Draws from all the numbers, and again after a repeat.
static void sample_by_rejection(PythonRandom *random, size_t count, size_t wanted, Ints *picks) {
    while (picks->count < wanted) {
        int32_t pick = (int32_t)python_below(random, (uint32_t)count);
        if (!contains(picks, pick)) PUSH(picks, pick);
    }
}

// random.sample(range(count), wanted). Python uses the list if that takes no more memory than a set of the picks would,
// and these numbers are its estimate of the set's size.
static void python_sample(PythonRandom *random, size_t count, size_t wanted, Ints *picks) {
    size_t set_size = 21;
    if (wanted > 5) {
        size_t table_size = 1;
        while (table_size < 3 * wanted) table_size *= 4;
        set_size += table_size;
    }
    if (count <= set_size)
        sample_from_list(random, count, wanted, picks);
    else
        sample_by_rejection(random, count, wanted, picks);
}

// ---- Python's str.strip, which also strips Unicode's spaces ----

// The size in bytes of the text's first character if that is a space to Python, or else 0. The text is not empty.
static size_t leading_space_size(Slice text) {
    static const char *const other_spaces[] = {"\xC2\x85", "\xC2\xA0", "\u1680", "\u2028",
                                               "\u2029",   "\u202F",   "\u205F", "\u3000"};
    char first = text.data[0];
    bool is_ascii_space = (first >= '\t' && first <= '\r') || (first >= 0x1C && first <= ' ');
    if (is_ascii_space) return 1;
    // U+2000 to U+200A differ only in the last of their three bytes.
    if (text.size >= 3 && !memcmp(text.data, "\u2000", 2) && (unsigned char)text.data[2] <= 0x8A) return 3;
    for (int i = 0; i < COUNT_OF(other_spaces); i++) {
        size_t size = strlen(other_spaces[i]);
        if (text.size >= size && !memcmp(text.data, other_spaces[i], size)) return size;
    }
    return 0;
}

static Slice strip_start(Slice text) {
    while (text.size) {
        size_t size = leading_space_size(text);
        if (!size) break;
        text = (Slice){text.data + size, text.size - size};
    }
    return text;
}

static Slice strip_end(Slice text) {
    while (text.size) {
        size_t last = text.size - 1; // where the last character starts
        while (last > 0 && utf8_is_continuation(text.data[last])) last--;
        if (!leading_space_size((Slice){text.data + last, text.size - last})) break;
        text.size = last;
    }
    return text;
}

// ---- A prompt's text ----

// An item with one of its options filled in.
typedef struct {
    Slice context;
    Slice answer;
} Example;

static Slice text_member(const json_t *item, const char *key) { return json_slice(json_member(item, key)); }

static Example example_of(CoreKind kind, const json_t *item, size_t option) {
    if (kind == CORE_LANGUAGE_MODELING) {
        Slice context = strip_end(strip_start(text_member(item, "context")));
        return (Example){.context = context, .answer = text_member(item, "continuation")};
    }
    Slice chosen = json_slice(json_array_get(options_of(kind, item), option));
    if (kind == CORE_SCHEMA) return (Example){.context = chosen, .answer = text_member(item, "continuation")};
    return (Example){.context = text_member(item, "query"), .answer = chosen};
}

static size_t right_option(CoreKind kind, const json_t *item) {
    return kind == CORE_LANGUAGE_MODELING ? 0 : gold_of(item);
}

static void append_example(Text *text, Example example, const char *delimiter) {
    text_append(text, example.context.data, example.context.size);
    text_add(text, delimiter);
    text_append(text, example.answer.data, example.answer.size);
}

// The shots for items[index] are drawn from the other items. If there are too few of those, it gets them all.
static void append_shots(Text *text, const CoreTask *task, const json_t *items, size_t index) {
    size_t others = json_array_size(items) - 1;
    AUTO(ints_free) Ints picks = {0};
    PythonRandom random = python_random(FIRST_SHOT_SEED + index);
    python_sample(&random, others, MIN((size_t)task->shots, others), &picks);
    for (size_t i = 0; i < picks.count; i++) {
        size_t pick = (size_t)picks.items[i];
        if (pick >= index) pick++; // step over the item itself
        const json_t *shot = json_array_get(items, pick);
        append_example(text, example_of(task->kind, shot, right_option(task->kind, shot)), task->delimiter);
        text_add(text, "\n\n");
    }
}

// ---- A prompt's tokens ----
//
// A token can span the boundary between a context and its answer. So whole prompts are tokenized, and the scored tokens
// are found by comparing them.

static bool encode_prompt(const Tokenizer *tokenizer, Slice text, Ints *tokens) {
    PUSH(tokens, tokenizer->bos);
    return tokenizer_encode(tokenizer, text, tokens);
}

static bool add_prompt(CoreQuestion *question, const Tokenizer *tokenizer, Slice text) {
    PUSH(&question->options, (CorePrompt){0});
    return encode_prompt(tokenizer, text, &question->options.items[question->options.count - 1].tokens);
}

static size_t common_prefix_size(const Ints *a, const Ints *b) {
    size_t size = 0;
    while (size < MIN(a->count, b->count) && a->items[size] == b->items[size]) size++;
    return size;
}

static size_t common_suffix_size(const Ints *a, const Ints *b) {
    size_t size = 0;
    while (size < MIN(a->count, b->count) && a->items[a->count - 1 - size] == b->items[b->count - 1 - size]) size++;
    return size;
}

// Multiple choice: the prompts begin alike, and what follows their common prefix is scored.
static void score_after_common_prefix(CoreQuestion *question) {
    CorePrompt *prompts = question->options.items;
    size_t common = SIZE_MAX;
    for (size_t i = 0; i < question->options.count; i++) {
        size_t size = common_prefix_size(&prompts[i].tokens, &prompts[0].tokens);
        common = MIN(common, size);
    }
    for (size_t i = 0; i < question->options.count; i++) prompts[i].first = common;
}

// Schema: the prompts end alike, and their common suffix is scored.
static void score_common_suffix(CoreQuestion *question) {
    CorePrompt *prompts = question->options.items;
    size_t common = SIZE_MAX;
    for (size_t i = 0; i < question->options.count; i++) {
        size_t size = common_suffix_size(&prompts[i].tokens, &prompts[0].tokens);
        common = MIN(common, size);
    }
    for (size_t i = 0; i < question->options.count; i++) prompts[i].first = prompts[i].tokens.count - common;
}

// In these two, `text` comes with the shots in it.
static bool add_option_prompts(CoreQuestion *question, const CoreTask *task, const json_t *item,
                               const Tokenizer *tokenizer, Text *text) {
    size_t shots_size = text->count;
    for (size_t option = 0; option < json_array_size(options_of(task->kind, item)); option++) {
        text->count = shots_size;
        append_example(text, example_of(task->kind, item, option), task->delimiter);
        if (!add_prompt(question, tokenizer, text_slice(text))) return false;
    }
    if (task->kind == CORE_SCHEMA)
        score_common_suffix(question);
    else
        score_after_common_prefix(question);
    return true;
}

static bool add_language_modeling_prompt(CoreQuestion *question, const CoreTask *task, const json_t *item,
                                         const Tokenizer *tokenizer, Text *text) {
    Example example = example_of(task->kind, item, 0);
    append_example(text, example, task->delimiter);
    Slice answered = text_slice(text);
    if (!add_prompt(question, tokenizer, answered)) return false;

    // The scored tokens are those that the answer adds. A space before the answer belongs to its first token.
    Slice unanswered = strip_end((Slice){answered.data, answered.size - example.answer.size});
    AUTO(ints_free) Ints unanswered_tokens = {0};
    if (!encode_prompt(tokenizer, unanswered, &unanswered_tokens)) return false;
    CorePrompt *prompt = &question->options.items[0];
    prompt->first = common_prefix_size(&prompt->tokens, &unanswered_tokens);
    return true;
}

// Keeps the last `context` tokens. The first that is kept is never scored, since nothing is left to predict it from.
static void cut_to_fit(CorePrompt *prompt, size_t context) {
    Ints *tokens = &prompt->tokens;
    size_t excess = tokens->count > context ? tokens->count - context : 0;
    tokens->count -= excess;
    memmove(tokens->items, tokens->items + excess, tokens->count * sizeof *tokens->items);
    prompt->first = prompt->first > excess ? prompt->first - excess : 1;
}

bool core_question(const CoreTask *task, const json_t *items, size_t index, const Tokenizer *tokenizer, size_t context,
                   CoreQuestion *question) {
    const json_t *item = json_array_get(items, index);
    question->gold = right_option(task->kind, item);
    AUTO(text_free) Text text = {0};
    append_shots(&text, task, items, index);
    if (task->kind == CORE_LANGUAGE_MODELING) {
        if (!add_language_modeling_prompt(question, task, item, tokenizer, &text)) return false;
    } else {
        if (!add_option_prompts(question, task, item, tokenizer, &text)) return false;
    }
    for (size_t i = 0; i < question->options.count; i++) cut_to_fit(&question->options.items[i], context);
    return true;
}

void core_question_free(CoreQuestion *question) {
    for (size_t i = 0; i < question->options.count; i++) ints_free(&question->options.items[i].tokens);
    free(question->options.items);
}
