// Builds a tokenizer's vocabulary and merges, and looks tokens up in them.
#include "tokenizer/tokenizer.h"

#include "tokenizer/special_tokens.h"

static int32_t index_find(const TokenIndex *index, Slice bytes) {
    int32_t entry = string_table_find(&index->bytes, bytes);
    return entry < 0 ? -1 : index->ids.items[entry];
}

// Returns the entry for these bytes. One that is already there keeps its id.
static size_t index_add(TokenIndex *index, Slice bytes, int32_t id) {
    size_t entry = string_table_add(&index->bytes, bytes);
    if (entry == index->ids.count) PUSH(&index->ids, id);
    return entry;
}

static void index_free(TokenIndex *index) {
    string_table_free(&index->bytes);
    ints_free(&index->ids);
}

int32_t tokenizer_find(const Tokenizer *tokenizer, Slice key) {
    int32_t id = index_find(&tokenizer->by_key, key);
    if (id >= 0 && tokenizer->has_special_keys && tokenizer->tokens.items[id].is_special) return -1;
    return id;
}

int32_t tokenizer_added_named(const Tokenizer *tokenizer, const char *name) {
    return index_find(&tokenizer->added_by_name, slice_of(name));
}

int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name) {
    int32_t id = tokenizer_added_named(tokenizer, name);
    return id >= 0 && tokenizer->tokens.items[id].is_special ? id : -1;
}

Tokenizer *tokenizer_new(void) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    tokenizer->ignore_merges = true;
    tokenizer->bos = -1;
    tokenizer->unknown = -1;
    return tokenizer;
}

void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern) {
    pre_tokenizer_add(&tokenizer->pre_tokenizer, pattern, (SplitRule){.behavior = SPLIT_ISOLATED});
}

static Slice keep(Tokenizer *tokenizer, Slice bytes) {
    return (Slice){arena_duplicate(&tokenizer->arena, bytes.data, bytes.size), bytes.size};
}

static bool list_as_added(Tokenizer *tokenizer, AddedToken added, int32_t id) {
    Slice name = added.name;
    if (utf8_valid_prefix(name) < name.size || memchr(name.data, 0, name.size))
        return fail("the name of special token %d is not UTF-8 text", id);
    size_t entry = index_add(&tokenizer->added_by_name, name, id);
    added.id = id;
    added.name = tokenizer->added_by_name.bytes.keys.items[entry];
    PUSH(&tokenizer->added, added);
    return true;
}

bool tokenizer_add_token(Tokenizer *tokenizer, Slice bytes, Slice key, const AddedToken *added) {
    int32_t id = tokenizer_size(tokenizer);
    if (added ? !added->name.size : !key.size) return fail("token %d is empty", id);
    if (id == MAX_VOCAB_SIZE) return fail("it has more than the limit of %d tokens", MAX_VOCAB_SIZE);
    tokenizer->vocab_bytes += MAX(bytes.size, key.size);
    if (tokenizer->vocab_bytes > MAX_VOCAB_BYTES)
        return fail("its tokens together are longer than the limit of %d bytes", MAX_VOCAB_BYTES);
    if (added && !list_as_added(tokenizer, *added, id)) return false;

    Token token = {.key = {"", 0}, .is_added = added != NULL, .is_special = added && added->is_special};
    if (key.size) {
        TokenIndex *index = &tokenizer->by_key;
        size_t entry = index_add(index, key, id);
        if (index->ids.items[entry] != id) return fail("tokens %d and %d are the same", index->ids.items[entry], id);
        token.key = index->bytes.keys.items[entry];
        if (token.is_special) tokenizer->has_special_keys = true;
    }
    token.bytes = slice_equal(bytes, key) ? token.key : keep(tokenizer, bytes);
    PUSH(&tokenizer->tokens, token);
    return true;
}

bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special) {
    if (!is_special) return tokenizer_add_token(tokenizer, bytes, bytes, NULL);
    return tokenizer_add_token(tokenizer, bytes, slice_of(""), &(AddedToken){.name = bytes, .is_special = true});
}

bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right) {
    int32_t size = tokenizer_size(tokenizer);
    if (left < 0 || left >= size || right < 0 || right >= size) return fail("it joins unknown tokens");
    int32_t pair[] = {(int32_t)left, (int32_t)right};
    Slice key = {(const char *)pair, sizeof pair};
    if (string_table_find(&tokenizer->merges, key) >= 0) return true; // a merge listed twice keeps its first rank

    AUTO(text_free) Text joined = {0};
    for (int side = 0; side < 2; side++) {
        Token token = tokenizer->tokens.items[pair[side]];
        Slice half = token.key.size ? token.key : token.bytes;
        text_append(&joined, half.data, half.size);
    }
    int32_t merged = index_find(&tokenizer->by_key, text_slice(&joined));
    if (merged < 0) return fail("its result is not a token");
    string_table_add(&tokenizer->merges, key);
    PUSH(&tokenizer->merged_ids, merged);
    return true;
}

static int32_t find_byte_id(const Tokenizer *tokenizer, int byte) {
    char name[sizeof "<0xFF>"] = {(char)byte};
    if (!tokenizer->is_on_characters) return tokenizer_find(tokenizer, (Slice){name, 1});
    if (!tokenizer->has_byte_fallback) return -1;
    snprintf(name, sizeof name, "<0x%02X>", (unsigned char)byte);
    return tokenizer_find(tokenizer, slice_of(name));
}

// tiktoken needs a token for every byte. A vocabulary from Transformers may lack some.
static bool find_byte_ids(Tokenizer *tokenizer) {
    for (int byte = 0; byte < 256; byte++) {
        tokenizer->byte_ids[byte] = find_byte_id(tokenizer, byte);
        if (tokenizer->byte_ids[byte] < 0 && !tokenizer->has_merges)
            return fail("it has no token for the byte 0x%02x", byte);
    }
    return true;
}

static bool build_tries(Tokenizer *tokenizer) {
    AUTO(normalized_free) Normalized normalized = {0};
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        AddedToken token = tokenizer->added.items[i];
        if (!token.normalized) {
            if (!trie_add(&tokenizer->raw_trie, token.name, token)) return false;
            continue;
        }
        if (!normalize(&tokenizer->normalizer, token.name, &normalized)) return false;
        if (!trie_add(&tokenizer->normalized_trie, text_slice(&normalized.text), token)) return false;
    }
    return true;
}

bool tokenizer_is_simple(const Tokenizer *tokenizer) {
    const PreTokenizer *pre_tokenizer = &tokenizer->pre_tokenizer;
    if (tokenizer->normalizer.count || tokenizer->is_on_characters || tokenizer->unknown >= 0) return false;
    for (size_t i = 0; i < pre_tokenizer->rules.count; i++) {
        SplitRule rule = pre_tokenizer->rules.items[i];
        if (rule.behavior != SPLIT_ISOLATED || rule.invert) return false;
    }
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        const AddedToken *token = &tokenizer->added.items[i];
        if (!token->is_special && !token->is_from_settings) return false;
    }
    return pre_tokenizer->rules.count > 0;
}

// A simple tokenizer begins documents with upstream's token or GPT-2's, whatever its settings say: stored runs were
// trained so, and CORE is measured so.
static bool choose_bos(Tokenizer *tokenizer) {
    int32_t by_name = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_BOS]);
    if (by_name < 0) by_name = tokenizer_special_named(tokenizer, "<|endoftext|>");
    if (by_name >= 0 && (tokenizer->bos < 0 || tokenizer_is_simple(tokenizer))) tokenizer->bos = by_name;
    if (tokenizer->bos < 0)
        return fail("it has neither <|bos|> nor <|endoftext|>, and no bos_token or eos_token is set beside it");
    return true;
}

// nanochat's own tokenizer is known by its tokens too, so that it behaves the same after an export to Transformers.
static bool is_nanochats(const Tokenizer *tokenizer) {
    if (!tokenizer_is_from_transformers(tokenizer)) return true;
    return tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_BOS]) >= 0 &&
           tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) >= 0;
}

bool tokenizer_finish(Tokenizer *tokenizer) {
    if (!find_byte_ids(tokenizer)) return false;
    if (!choose_bos(tokenizer)) return false;
    if (!build_tries(tokenizer)) return false;
    if (is_nanochats(tokenizer)) {
        tokenizer->prompts_spell_special = false;
        if (!tokenizer->post_processor.before.count) PUSH(&tokenizer->post_processor.before, tokenizer->bos);
    }
    if (!tokenizer->outline && !tokenizer->pre_tokenizer.patterns.count)
        return fail("it has no pattern to split text by");
    return pre_tokenizer_compile(&tokenizer->pre_tokenizer);
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer) return;
    free(tokenizer->tokens.items);
    index_free(&tokenizer->by_key);
    free(tokenizer->added.items);
    index_free(&tokenizer->added_by_name);
    trie_free(&tokenizer->raw_trie);
    trie_free(&tokenizer->normalized_trie);
    free(tokenizer->normalizer.items);
    pre_tokenizer_free(&tokenizer->pre_tokenizer);
    post_processor_free(&tokenizer->post_processor);
    string_table_free(&tokenizer->merges);
    ints_free(&tokenizer->merged_ids);
    json_decref(tokenizer->outline);
    json_decref(tokenizer->transformers_settings);
    free(tokenizer->source_folder);
    json_decref(tokenizer->named_tokens);
    ints_free(&tokenizer->end_tokens);
    free(tokenizer->chat_template);
    json_decref(tokenizer->chat_templates);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

// ---- A model with more or fewer tokens ----

bool tokenizer_check_ids(const Tokenizer *tokenizer, const int32_t *ids, size_t count) {
    int32_t limit = tokenizer->model_vocab_size ? tokenizer->model_vocab_size : tokenizer_size(tokenizer);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < limit) continue;
        if (ids[i] >= tokenizer_size(tokenizer))
            return fail("a token id must be below %d, and %d is not", limit, ids[i]);
        return fail("the token \"%s\" has the id %d, and the model has only %d tokens: its embedding was not resized "
                    "when that token was added",
                    tokenizer_bytes(tokenizer, ids[i]).data, ids[i], limit);
    }
    return true;
}

bool tokenizer_fit_to_model(Tokenizer *tokenizer, int32_t vocab_size) {
    tokenizer->model_vocab_size = vocab_size;
    // Any id of the model can then index `tokens`, though its count stays the tokenizer's own.
    RESERVE(&tokenizer->tokens, (size_t)vocab_size);
    for (int32_t id = tokenizer_size(tokenizer); id < vocab_size; id++)
        tokenizer->tokens.items[id] = tokenizer_token(tokenizer, id);

    const PostProcessor *around = &tokenizer->post_processor;
    if (!tokenizer_check_ids(tokenizer, around->before.items, around->before.count)) return false;
    if (!tokenizer_check_ids(tokenizer, around->after.items, around->after.count)) return false;
    return tokenizer_check_ids(tokenizer, &tokenizer->bos, 1);
}
