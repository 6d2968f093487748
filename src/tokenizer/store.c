#include "tokenizer/store.h"

#include "formats/json.h"
#include "formats/pickle.h"
#include "formats/pickle_writer.h"
#include "net/hub.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/transformers.h"

static const char FORMAT[] = "nanochat.c tokenizer";
static const char HEX_DIGITS[] = "0123456789abcdef";
enum { FORMAT_VERSION = 1 };

char *tokenizer_file_in(const char *folder) {
    const char *names[] = {TOKENIZER_FILE, UPSTREAM_TOKENIZER_FILE, TRANSFORMERS_TOKENIZER_FILE};
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *path = path_join(folder, names[i]);
        if (is_file(path)) return path;
        free(path);
    }
    return NULL;
}

// An ordinary token is its bytes in hex, and a special one is {"special": name}.
static bool add_json_token(Tokenizer *tokenizer, const json_t *token, Text *bytes) {
    if (json_is_object(token)) return tokenizer_add(tokenizer, slice_of(json_text(token, "special")), true);
    Slice hex = json_slice(token);
    if (!hex.data || hex.size % 2 || strspn(hex.data, HEX_DIGITS) != hex.size)
        return fail("token %d is not in hex", tokenizer_size(tokenizer));
    bytes->count = 0;
    for (const char *at = hex.data; *at; at += 2)
        PUSH(bytes, (char)((strchr(HEX_DIGITS, at[0]) - HEX_DIGITS) * 16 + (strchr(HEX_DIGITS, at[1]) - HEX_DIGITS)));
    return tokenizer_add(tokenizer, text_slice(bytes), false);
}

static bool read_merges(const json_t *root, Tokenizer *tokenizer) {
    const json_t *merges = json_object_get(root, "merges");
    tokenizer->has_merges = merges;
    tokenizer->ignore_merges = !json_is_false(json_object_get(root, "keeps_whole_pieces"));
    for (size_t i = 0; i < json_array_size(merges); i += 2)
        if (!tokenizer_add_merge(tokenizer, json_integer_value(json_array_get(merges, i)),
                                 json_integer_value(json_array_get(merges, i + 1))))
            return fail_in("merge %zu", i / 2);
    return true;
}

static bool read_json(const json_t *root, const char *path, Tokenizer **tokenizer) {
    AUTO_FREE char *folder = path_folder(path);
    if (json_object_get(root, "model")) return read_transformers_tokenizer(root, folder, tokenizer);
    if (!json_check_format(root, FORMAT, FORMAT_VERSION)) return false;
    *tokenizer = tokenizer_new();
    const json_t *patterns = json_object_get(root, "patterns");
    for (size_t i = 0; json_is_string(json_array_get(patterns, i)); i++)
        tokenizer_add_pattern(*tokenizer, json_string_value(json_array_get(patterns, i)));
    if (*json_text(root, "chat_template"))
        (*tokenizer)->chat_template = format_string("%s", json_text(root, "chat_template"));
    const json_t *tokens = json_object_get(root, "tokens");
    AUTO(text_free) Text bytes = {0};
    for (size_t id = 0; id < json_array_size(tokens); id++)
        if (!add_json_token(*tokenizer, json_array_get(tokens, id), &bytes)) return false;
    return read_merges(root, *tokenizer);
}

static bool place_tokens(const Pickle *dict, PickleKind key_kind, Token *tokens, size_t count) {
    for (size_t i = 0; i < dict->count; i += 2) {
        const Pickle *key = dict->items[i], *id = dict->items[i + 1];
        if (key->kind != key_kind || id->kind != PICKLE_INTEGER || (uint64_t)id->integer >= count)
            return fail("its token ids are not 0 to %zu", count - 1);
        tokens[id->integer] = (Token){key->text, key_kind == PICKLE_STRING};
    }
    return true;
}

static bool read_pickle(Slice contents, Tokenizer **tokenizer) {
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(contents, (const char *[]){"tiktoken.core.Encoding", NULL}, &arena);
    if (!root) return false;
    const Pickle *pattern = pickle_member(root->state, "pat_str");
    const Pickle *ranks = pickle_member(root->state, "mergeable_ranks");
    const Pickle *specials = pickle_member(root->state, "special_tokens");
    if (!pickle_is(pattern, PICKLE_STRING) || !pickle_is(ranks, PICKLE_DICT) || !pickle_is(specials, PICKLE_DICT))
        return fail("not a pickled tiktoken.Encoding with its vocabulary inside");
    size_t count = (ranks->count + specials->count) / 2;
    Token *tokens = ARENA_NEW(&arena, Token, count);
    if (!place_tokens(ranks, PICKLE_BYTES, tokens, count) || !place_tokens(specials, PICKLE_STRING, tokens, count))
        return false;
    *tokenizer = tokenizer_new();
    tokenizer_add_pattern(*tokenizer, pattern->text.data);
    for (size_t id = 0; id < count; id++)
        if (!tokenizer_add(*tokenizer, tokens[id].bytes, tokens[id].is_special)) return false;
    return true;
}

static Tokenizer *load_file(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return NULL;
    bool is_pickle = (unsigned char)contents.data[0] == 0x80 || ends_with(path, ".pkl");
    AUTO_JSON json_t *root = is_pickle ? NULL : json_read_object(path);
    if (!is_pickle && !root) return NULL;
    Tokenizer *tokenizer = NULL;
    if ((is_pickle ? read_pickle(contents, &tokenizer) : read_json(root, path, &tokenizer)) &&
        tokenizer_finish(tokenizer))
        return tokenizer;
    tokenizer_free(tokenizer);
    fail_in("%s", path);
    return NULL;
}

Tokenizer *tokenizer_load(const char *path) {
    if (path && !is_folder(path)) return load_file(path);
    AUTO_FREE char *folder = path ? format_string("%s", path) : base_dir_path("tokenizer");
    AUTO_FREE char *file = tokenizer_file_in(folder);
    return file ? load_file(file)
                : fail_null("%s has no tokenizer: train one with `nanochat tok-train`, or pass --tokenizer", folder);
}

Tokenizer *tokenizer_fetch(const char *name) {
    if (!is_hub_name(name) || file_size(name) >= 0) return tokenizer_load(name);
    static const char *const files[] = {TOKENIZER_FILE, UPSTREAM_TOKENIZER_FILE, TRANSFORMERS_TOKENIZER_FILE};
    AUTO(hub_close) HubModel model = {0};
    bool ok = hub_open(&model, name);
    for (int i = 0; i < COUNT_OF(files) && ok; i++) ok = hub_fetch(&model, files[i]);
    // A newer snapshot with no weights must not displace the one that the model is run from offline.
    AUTO_FREE char *reference = path_join(model.cache, "refs/main");
    if (ok && (is_file(reference) || hub_finish(&model))) return tokenizer_load(model.folder);
    fail_in("%s is no path here, and on Hugging Face", name);
    return NULL;
}

void tokenizer_write(const Tokenizer *tokenizer, NewFile *file) {
    json_t *tokens = json_array();
    AUTO(text_free) Text hex = {0};
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        hex.count = 0;
        for (size_t i = 0; i < token.bytes.size; i++) text_printf(&hex, "%02x", (unsigned char)token.bytes.data[i]);
        json_array_append_new(tokens, token.is_special ? json_pack("{s:s}", "special", token.bytes.data)
                                                       : json_string(hex.items));
    }
    json_t *patterns = json_array(), *merges = tokenizer->has_merges ? json_array() : NULL;
    for (size_t i = 0; i < tokenizer->pre_tokenizer.patterns.count; i++)
        json_array_append_new(patterns, json_string(tokenizer->pre_tokenizer.patterns.items[i]));
    for (size_t i = 0; i < 2 * tokenizer->merged_ids.count; i++)
        json_array_append_new(merges, json_integer(tokenizer_merge_at(tokenizer, i / 2)[i % 2]));
    AUTO_JSON json_t *root =
        json_pack("{s:s, s:i, s:o, s:s*, s:b, s:o, s:o*}", "format", FORMAT, "version", FORMAT_VERSION, "patterns",
                  patterns, "chat_template", tokenizer->chat_template, "keeps_whole_pieces", tokenizer->ignore_merges,
                  "tokens", tokens, "merges", merges);
    json_write(file, root);
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *path) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    tokenizer_write(tokenizer, &file);
    return new_file_commit(&file);
}

static void pickle_tokens(Text *out, const Tokenizer *tokenizer, const char *key, bool special) {
    pickle_string(out, key);
    pickle_opcode(out, PICKLE_NEW_DICT);
    pickle_opcode(out, PICKLE_OPEN);
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token token = tokenizer->tokens.items[id];
        if (token.is_special != special) continue;
        if (special)
            pickle_string(out, token.bytes.data);
        else
            pickle_bytes(out, token.bytes);
        pickle_integer(out, id);
    }
    pickle_opcode(out, PICKLE_INTO_DICT);
}

// tiktoken merges in the order of the resulting tokens' ids.
static bool merges_follow_ids(const Tokenizer *tokenizer) {
    for (size_t rank = 1; rank < tokenizer->merged_ids.count; rank++)
        if (tokenizer->merged_ids.items[rank] < tokenizer->merged_ids.items[rank - 1]) return false;
    return true;
}

bool tokenizer_save_pickle(const Tokenizer *tokenizer, const char *path) {
    if (tokenizer->pre_tokenizer.patterns.count != 1 || !merges_follow_ids(tokenizer) ||
        tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) < 0)
        return fail("upstream cannot use this tokenizer: it needs one pattern, merges in the order of their ids, and "
                    "its own special tokens");
    AUTO(text_free) Text out = {0};
    pickle_begin(&out, 3);
    pickle_global(&out, "tiktoken.core", "Encoding");
    pickle_opcode(&out, PICKLE_NO_ARGUMENTS);
    pickle_opcode(&out, PICKLE_CONSTRUCT);
    pickle_opcode(&out, PICKLE_NEW_DICT);
    pickle_opcode(&out, PICKLE_OPEN);
    const char *strings[] = {"name", "rustbpe", "pat_str", tokenizer->pre_tokenizer.patterns.items[0]};
    for (int i = 0; i < COUNT_OF(strings); i++) pickle_string(&out, strings[i]);
    pickle_tokens(&out, tokenizer, "mergeable_ranks", false);
    pickle_tokens(&out, tokenizer, "special_tokens", true);
    pickle_opcode(&out, PICKLE_INTO_DICT);
    pickle_opcode(&out, PICKLE_SET_STATE);
    pickle_end(&out);
    return write_file(path, text_slice(&out));
}
