// Recognises a tokenizer's split patterns. A near match is refused, since the model would quietly get other tokens.
#include "checkpoint/export_gguf_splits.h"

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
    for (size_t i = 0; i < own->count; i++)
        if (!patterns[i] || strcmp(own->items[i], patterns[i]) != 0) return false;
    return !patterns[own->count];
}

const char *gguf_pre_tokenizer(const Tokenizer *tokenizer) {
    for (int i = 0; i < COUNT_OF(KNOWN_SPLITS); i++) {
        const KnownSplit *known = &KNOWN_SPLITS[i];
        if (has_patterns(tokenizer, known->patterns) && tokenizer->ignore_merges == known->ignore_merges)
            return known->name;
    }
    const char *const nanochat_patterns[] = {NANOCHAT_SPLIT_PATTERN, NULL};
    if (has_patterns(tokenizer, nanochat_patterns))
        return fail_null("this tokenizer splits numbers into pairs of digits, and none of llama.cpp's pre-tokenizers "
                         "does. Pass --pre-tokenizer llama-bpe to accept other tokens for numbers of 3 digits or more");
    return fail_null("none of the pre-tokenizers that we know llama.cpp to have splits text as this tokenizer does. To "
                     "accept other tokens for some texts, pass the nearest with --pre-tokenizer " GGUF_PRE_TOKENIZERS);
}
