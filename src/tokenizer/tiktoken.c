// Reads and writes a pickled tiktoken.Encoding. Its state is a dict of these:
//
//     pat_str: the pattern that splits text
//     mergeable_ranks: {bytes: id}
//     special_tokens: {name: id}
#include "tokenizer/tiktoken.h"

#include "formats/pickle.h"
#include "formats/pickle_writer.h"
#include "tokenizer/special_tokens.h"

// Puts a dict's tokens in `tokens` [count], by id. A dict's items are its keys and values by turns.
static bool place_tokens(const Pickle *dict, bool are_special, Token *tokens, size_t count) {
    PickleKind key_kind = are_special ? PICKLE_STRING : PICKLE_BYTES;
    for (size_t i = 0; i < dict->count; i += 2) {
        const Pickle *key = dict->items[i];
        const Pickle *id = dict->items[i + 1];
        if (key->kind != key_kind || id->kind != PICKLE_INTEGER || (uint64_t)id->integer >= count)
            return fail("its token ids are not 0 to %zu", count - 1);
        tokens[id->integer] = (Token){.bytes = key->text, .is_special = are_special};
    }
    return true;
}

bool read_tiktoken_pickle(Slice contents, Tokenizer *tokenizer) {
    static const char *const allowed_classes[] = {"tiktoken.core.Encoding", NULL};
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(contents, allowed_classes, &arena);
    if (!root) return false;
    const Pickle *pattern = pickle_member(root->state, "pat_str");
    const Pickle *ranks = pickle_member(root->state, "mergeable_ranks");
    const Pickle *specials = pickle_member(root->state, "special_tokens");
    if (!pickle_is(pattern, PICKLE_STRING) || !pickle_is(ranks, PICKLE_DICT) || !pickle_is(specials, PICKLE_DICT))
        return fail("not a pickled tiktoken.Encoding with its vocabulary inside");

    size_t count = (ranks->count + specials->count) / 2;
    Token *tokens = ARENA_NEW(&arena, Token, count);
    if (!place_tokens(ranks, false, tokens, count)) return false;
    if (!place_tokens(specials, true, tokens, count)) return false;
    tokenizer_add_pattern(tokenizer, pattern->text.data);
    for (size_t id = 0; id < count; id++)
        if (!tokenizer_add(tokenizer, tokens[id].bytes, tokens[id].is_special)) return false;
    return true;
}

// tiktoken merges in the order of the resulting tokens' ids.
static bool merges_follow_ids(const Tokenizer *tokenizer) {
    for (size_t rank = 1; rank < tokenizer->merged_ids.count; rank++)
        if (tokenizer->merged_ids.items[rank] < tokenizer->merged_ids.items[rank - 1]) return false;
    return true;
}

bool tokenizer_fits_upstream(const Tokenizer *tokenizer) {
    bool has_nanochat_tokens = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) >= 0;
    bool has_one_pattern = tokenizer_is_simple(tokenizer) && tokenizer->pre_tokenizer.patterns.count == 1;
    if (has_one_pattern && merges_follow_ids(tokenizer) && has_nanochat_tokens) return true;
    return fail("upstream cannot use this tokenizer: it needs one pattern, merges in the order of their ids, and "
                "its own special tokens");
}

// Writes a dict of the special tokens, or of the ordinary ones.
static void pickle_tokens(Text *out, const Tokenizer *tokenizer, bool are_special) {
    pickle_opcode(out, PICKLE_NEW_DICT);
    pickle_opcode(out, PICKLE_OPEN);
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token token = tokenizer->tokens.items[id];
        if (token.is_special != are_special) continue;
        if (are_special)
            pickle_string(out, token.bytes.data);
        else
            pickle_bytes(out, token.bytes);
        pickle_integer(out, id);
    }
    pickle_opcode(out, PICKLE_INTO_DICT);
}

bool save_tiktoken_pickle(const Tokenizer *tokenizer, const char *path) {
    enum { PROTOCOL = 3 }; // the first that has bytes
    if (!tokenizer_fits_upstream(tokenizer)) return false;
    AUTO(text_free) Text out = {0};
    pickle_begin(&out, PROTOCOL);
    pickle_global(&out, "tiktoken.core", "Encoding");
    pickle_opcode(&out, PICKLE_NO_ARGUMENTS);
    pickle_opcode(&out, PICKLE_CONSTRUCT);

    pickle_opcode(&out, PICKLE_NEW_DICT);
    pickle_opcode(&out, PICKLE_OPEN);
    pickle_string(&out, "name");
    pickle_string(&out, "rustbpe");
    pickle_string(&out, "pat_str");
    pickle_string(&out, tokenizer->pre_tokenizer.patterns.items[0]);
    pickle_string(&out, "mergeable_ranks");
    pickle_tokens(&out, tokenizer, false);
    pickle_string(&out, "special_tokens");
    pickle_tokens(&out, tokenizer, true);
    pickle_opcode(&out, PICKLE_INTO_DICT);

    pickle_opcode(&out, PICKLE_SET_STATE);
    pickle_end(&out);
    return write_file(path, text_slice(&out));
}
