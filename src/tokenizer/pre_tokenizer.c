// Reads the pre-tokenizers Split, Digits and ByteLevel, each of which amounts to splitting by a pattern, and runs the
// splitters one inside another.
#include "tokenizer/pre_tokenizer.h"

#include <ctype.h>

#include "tokenizer/stage_json.h"

enum { MAX_PATTERNS = 32 };

// What ByteLevel splits by, unless its use_regex is false.
static const char GPT2_PATTERN[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static const char *const BEHAVIOR_NAMES[] = {[SPLIT_ISOLATED] = "Isolated",
                                             [SPLIT_REMOVED] = "Removed",
                                             [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
                                             [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
                                             [SPLIT_CONTIGUOUS] = "Contiguous"};

void pre_tokenizer_add(PreTokenizer *pre_tokenizer, const char *pattern, SplitRule rule) {
    PUSH(&pre_tokenizer->patterns, format_string("%s", pattern));
    PUSH(&pre_tokenizer->rules, rule);
}

// Its pattern is a regular expression, or a string to be found as it is.
static bool read_split(PreTokenizer *pre_tokenizer, const json_t *stage) {
    const json_t *given = json_member(stage, "pattern");
    AUTO(text_free) Text pattern = {0};
    text_add(&pattern, json_text(given, "Regex"));
    for (const char *at = json_text(given, "String"); *at; at++) {
        if (ispunct((unsigned char)*at)) text_add(&pattern, "\\");
        text_append(&pattern, at, 1);
    }
    if (!pattern.count) return fail("the pre-tokenizer Split has no pattern");
    const char *behavior = json_text(stage, "behavior");
    for (int i = 0; i < COUNT_OF(BEHAVIOR_NAMES); i++) {
        if (strcmp(behavior, BEHAVIOR_NAMES[i]) != 0) continue;
        pre_tokenizer_add(pre_tokenizer, pattern.items, (SplitRule){(SplitBehavior)i, is_set(stage, "invert")});
        return true;
    }
    return fail("the behavior \"%s\" of the pre-tokenizer Split is not supported", behavior);
}

bool pre_tokenizer_read(PreTokenizer *pre_tokenizer, const json_t *stage, bool *is_byte_level) {
    if (!stage) return true;
    if (*is_byte_level) return fail("a pre-tokenizer after ByteLevel is not supported");
    SplitRule isolate = {.behavior = SPLIT_ISOLATED};
    if (has_type(stage, "Split")) return read_split(pre_tokenizer, stage);
    if (has_type(stage, "Digits")) {
        pre_tokenizer_add(pre_tokenizer, is_set(stage, "individual_digits") ? "\\p{N}" : "\\p{N}+", isolate);
        return true;
    }
    if (has_type(stage, "ByteLevel")) {
        if (!json_is_false(json_member(stage, "use_regex"))) pre_tokenizer_add(pre_tokenizer, GPT2_PATTERN, isolate);
        *is_byte_level = true;
        return check_not_set(stage, "add_prefix_space");
    }
    if (!has_type(stage, "Sequence"))
        return fail("the pre-tokenizer \"%s\" is not supported", json_text(stage, "type"));
    const json_t *stages = json_member(stage, "pretokenizers");
    for (size_t i = 0; i < json_array_size(stages); i++)
        if (!pre_tokenizer_read(pre_tokenizer, json_array_get(stages, i), is_byte_level)) return false;
    return true;
}

bool pre_tokenizer_compile(PreTokenizer *pre_tokenizer) {
    const Strings *patterns = &pre_tokenizer->patterns;
    if (patterns->count > MAX_PATTERNS) return fail("it has more than the limit of %d patterns", MAX_PATTERNS);
    for (size_t i = 0; i < patterns->count; i++) {
        Splitter *splitter = splitter_new(patterns->items[i]);
        if (!splitter) return false;
        PUSH(&pre_tokenizer->splitters, splitter);
    }
    return true;
}

void pre_tokenizer_free(PreTokenizer *pre_tokenizer) {
    for (size_t i = 0; i < pre_tokenizer->splitters.count; i++) splitter_free(pre_tokenizer->splitters.items[i]);
    free(pre_tokenizer->splitters.items);
    free(pre_tokenizer->rules.items);
    strings_free(&pre_tokenizer->patterns);
}

// The splitters that a piece has still to pass through, and who gets the pieces after the last.
typedef struct {
    const PreTokenizer *pre_tokenizer;
    size_t next;
    PieceVisitor visit;
    void *context;
} Stages;

static bool run_stages(void *context, Slice text) {
    const Stages *stages = context;
    const PreTokenizer *pre_tokenizer = stages->pre_tokenizer;
    if (stages->next == pre_tokenizer->splitters.count) return stages->visit(stages->context, text);
    Stages later = *stages;
    later.next++;
    SplitRule rule = pre_tokenizer->rules.items[stages->next];
    return splitter_run_by(pre_tokenizer->splitters.items[stages->next], rule, text, run_stages, &later);
}

bool pre_tokenizer_run(const PreTokenizer *pre_tokenizer, Slice text, PieceVisitor visit, void *context) {
    Stages stages = {.pre_tokenizer = pre_tokenizer, .visit = visit, .context = context};
    return run_stages(&stages, text);
}
