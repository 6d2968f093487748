// A tokenizer's fingerprint. Stored checkpoints hold this hash, so the bytes that go into it must never change.
#include "tokenizer/tokenizer.h"

static void hash_token(Text *hashed, Slice bytes, bool is_special) {
    uint32_t size_and_kind = (uint32_t)bytes.size * 2 + (is_special ? 1 : 0);
    text_append(hashed, &size_and_kind, sizeof size_and_kind);
    text_append(hashed, bytes.data, bytes.size);
}

// The tokens as the tokenizer's own file has them. What the settings beside it add is left out.
static void hash_tokens(Text *hashed, const Tokenizer *tokenizer) {
    size_t next_added = 0;
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        const AddedToken *added = NULL;
        if (token.is_added) {
            added = &tokenizer->added.items[next_added];
            next_added++;
        }
        if (added && !added->is_from_settings)
            hash_token(hashed, added->name, added->is_special);
        else if (token.key.size)
            hash_token(hashed, token.key, false);
    }
}

// What a simple tokenizer does not have.
static void hash_other_stages(Text *hashed, const Tokenizer *tokenizer) {
    for (size_t i = 0; i < tokenizer->normalizer.count; i++) {
        NormalizerStep step = tokenizer->normalizer.items[i];
        text_printf(hashed, "normalizer %d %s %s\n", (int)step.kind, step.pattern ? step.pattern : "",
                    step.content ? step.content : "");
    }
    for (size_t i = 0; i < tokenizer->pre_tokenizer.rules.count; i++) {
        SplitRule rule = tokenizer->pre_tokenizer.rules.items[i];
        text_printf(hashed, "split %d %d\n", (int)rule.behavior, rule.invert);
    }
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        AddedToken token = tokenizer->added.items[i];
        if (token.is_special || token.is_from_settings) continue;
        text_printf(hashed, "added %d %d %d %d %d\n", token.id, token.lstrip, token.rstrip, token.single_word,
                    token.normalized);
    }
    text_printf(hashed, "bpe %d %d %d %d %d\n", tokenizer->is_on_characters, tokenizer->has_byte_fallback,
                tokenizer->unknown, tokenizer->fuses_unknown, tokenizer->ignore_merges);
}

Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer) {
    AUTO(text_free) Text hashed = {0};
    const Strings *patterns = &tokenizer->pre_tokenizer.patterns;
    for (size_t i = 0; i < patterns->count; i++) text_add(&hashed, patterns->items[i]);
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++)
        text_append(&hashed, tokenizer_merge_at(tokenizer, rank), 2 * sizeof(int32_t));
    hash_tokens(&hashed, tokenizer);
    if (!tokenizer_is_simple(tokenizer)) hash_other_stages(&hashed, tokenizer);
    return fingerprint_of(text_slice(&hashed));
}
