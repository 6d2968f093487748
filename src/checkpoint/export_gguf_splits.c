// Recognises a tokenizer's split patterns. A near match would give the model other tokens, so it is refused; except
// for tok-train's, whose one difference we know and tell.
#include "checkpoint/export_gguf_splits.h"

#include "os/progress.h"

// As the models' tokenizer.json files spell them.
#define GPT2_SPLIT "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define GPT4_STYLE_SPLIT(digits)                                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                                               \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

typedef struct {
    const char *name;
    const char *patterns[3]; // ended by NULL
    bool ignore_merges;      // llama.cpp takes this from the name too
} KnownSplit;

static const KnownSplit KNOWN_SPLITS[] = {
    {"gpt-2", {GPT2_SPLIT}, false},
    {"smollm", {"\\p{N}", GPT2_SPLIT}, false},
    {"qwen2", {GPT4_STYLE_SPLIT("\\p{N}")}, false},
    {"llama-bpe", {GPT4_STYLE_SPLIT("\\p{N}{1,3}")}, true},
    {"dbrx", {GPT4_STYLE_SPLIT("\\p{N}{1,3}")}, false},
};

static bool has_patterns(const Tokenizer *tokenizer, const char *const *patterns) {
    const Strings *own = &tokenizer->pre_tokenizer.patterns;
    for (size_t i = 0; i < own->count; i++) {
        SplitRule rule = tokenizer->pre_tokenizer.rules.items[i];
        if (rule.behavior != SPLIT_ISOLATED) return false;
        if (!patterns[i] || strcmp(own->items[i], patterns[i]) != 0) return false;
    }
    return !patterns[own->count];
}

const char *gguf_pre_tokenizer(const Tokenizer *tokenizer) {
    for (int i = 0; i < COUNT_OF(KNOWN_SPLITS); i++) {
        const KnownSplit *known = &KNOWN_SPLITS[i];
        if (has_patterns(tokenizer, known->patterns) && tokenizer->ignore_merges == known->ignore_merges)
            return known->name;
    }
    const char *const nanochat_patterns[] = {NANOCHAT_SPLIT_PATTERN, NULL};
    if (has_patterns(tokenizer, nanochat_patterns)) {
        note("This tokenizer splits numbers into pairs of digits, and llama.cpp's nearest into threes: there, a number "
             "of "
             "3 digits or more gets other tokens than the model was trained on");
        return "llama-bpe";
    }
    return fail_null("none of the pre-tokenizers that we know llama.cpp to have splits text as this tokenizer does. To "
                     "accept other tokens for some texts, pass the nearest with --pre-tokenizer " GGUF_PRE_TOKENIZERS);
}

// Gemma's pre-tokenizer splits at spaces, which does nothing, as its normalizer has replaced them all.
static bool never_splits(const PreTokenizer *pre_tokenizer) {
    for (size_t i = 0; i < pre_tokenizer->patterns.count; i++)
        if (strcmp(pre_tokenizer->patterns.items[i], " ") != 0 || pre_tokenizer->rules.items[i].invert) return false;
    return true;
}

static bool marks_spaces(const NormalizerStep *step) {
    return step->kind == NORMALIZE_REPLACE && !strcmp(step->pattern, " ") && !strcmp(step->content, SPACE_MARK);
}

bool gguf_check_sentencepiece(const Tokenizer *tokenizer, bool *adds_space) {
    const NormalizerStep *steps = tokenizer->normalizer.items;
    size_t count = tokenizer->normalizer.count;
    *adds_space = count == 2 && steps[0].kind == NORMALIZE_PREPEND && !strcmp(steps[0].content, SPACE_MARK);
    if ((count != 1 && !*adds_space) || !marks_spaces(&steps[count - 1]))
        return fail("llama.cpp has nothing like this tokenizer's normalizer");
    if (!never_splits(&tokenizer->pre_tokenizer) || tokenizer->ignore_merges)
        return fail("llama.cpp has no pre-tokenizer, and no ignore_merges, for a tokenizer that is not byte-level");
    for (int byte = 0; byte < COUNT_OF(tokenizer->byte_ids); byte++)
        if (!tokenizer->has_byte_fallback || tokenizer->byte_ids[byte] < 0)
            return fail("llama.cpp needs byte_fallback, with a token for each byte, and this tokenizer lacks that");
    return true;
}
