#include "tokenizer/transformers.h"

static const char GPT2_PATTERN[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

enum { ALPHABET_END = 324 };

// The format spells each byte as a visible character: itself if it is one, and otherwise the next from U+0100.
static void make_alphabet(int characters[256]) {
    for (int byte = 0, next = 256; byte < 256; byte++)
        characters[byte] = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173) ? byte : next++;
}

static bool unspell(const char *spelled, const int *bytes_of, Text *out) {
    out->count = 0;
    for (const unsigned char *at = (const unsigned char *)spelled; *at;) {
        int character = *at < 0x80 ? *at : *at < 0xE0 ? (at[0] & 31) << 6 | (at[1] & 63) : ALPHABET_END;
        if (character >= ALPHABET_END || bytes_of[character] < 0)
            return fail("the token \"%s\" is not byte-level", spelled);
        PUSH(out, (char)bytes_of[character]);
        at += *at < 0x80 ? 1 : 2;
    }
    return true;
}

static bool is_type(const json_t *part, const char *type) { return !strcmp(json_text(part, "type"), type); }

static bool is_set(const json_t *object, const char *name) {
    const json_t *value = json_member(object, name);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value);
}

static bool refuse_if_set(const json_t *object, const char *const *names) {
    for (; *names; names++)
        if (is_set(object, *names)) return fail("the tokenizer's option %s is not supported", *names);
    return true;
}
#define REFUSE_IF_SET(object, ...) refuse_if_set(object, (const char *const[]){__VA_ARGS__, NULL})

static bool add_stages(Tokenizer *tokenizer, const json_t *stage, bool *is_byte_level) {
    const char *regex = json_text(json_member(stage, "pattern"), "Regex");
    if (*is_byte_level) return fail("a pre-tokenizer after ByteLevel is not supported");
    if (is_type(stage, "Sequence")) {
        const json_t *stages = json_member(stage, "pretokenizers");
        for (size_t i = 0; i < json_array_size(stages); i++)
            if (!add_stages(tokenizer, json_array_get(stages, i), is_byte_level)) return false;
    } else if (is_type(stage, "Digits")) {
        tokenizer_add_pattern(tokenizer, is_set(stage, "individual_digits") ? "\\p{N}" : "\\p{N}+");
    } else if (is_type(stage, "Split") && *regex && !strcmp(json_text(stage, "behavior"), "Isolated")) {
        tokenizer_add_pattern(tokenizer, regex);
    } else if (is_type(stage, "ByteLevel")) {
        if (!json_is_false(json_member(stage, "use_regex"))) tokenizer_add_pattern(tokenizer, GPT2_PATTERN);
        *is_byte_level = true;
    } else {
        return fail("the pre-tokenizer \"%s\" is not supported as it is set here", json_text(stage, "type"));
    }
    return REFUSE_IF_SET(stage, "add_prefix_space", "invert");
}

// The post-processor only adds special tokens, which we add ourselves.
static bool check_features(const json_t *root, const json_t *model) {
    if (*json_text(model, "type") && !is_type(model, "BPE"))
        return fail("the tokenizer model %s is not supported", json_text(model, "type"));
    if (json_member(root, "normalizer"))
        return fail("the normalizer %s is not supported", json_text(json_member(root, "normalizer"), "type"));
    return REFUSE_IF_SET(model, "byte_fallback", "dropout", "unk_token", "continuing_subword_prefix",
                         "end_of_word_suffix");
}

static bool place(const char **names, size_t count, const json_t *id, const char *name) {
    if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= count)
        return fail("the token \"%s\" has an impossible id", name);
    names[json_integer_value(id)] = name;
    return true;
}

static bool add_tokens(Tokenizer *tokenizer, json_t *vocab, const json_t *added) {
    size_t room = json_object_size(vocab) + json_array_size(added);
    AUTO_FREE const char **spelled = NEW(const char *, room);
    AUTO_FREE const char **special = NEW(const char *, room);
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at))
        if (!place(spelled, room, json_object_iter_value(at), json_object_iter_key(at))) return false;
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (!is_set(token, "special"))
            return fail("the added token \"%s\" is not special, which is not supported", json_text(token, "content"));
        if (!place(special, room, json_member(token, "id"), json_text(token, "content"))) return false;
    }
    while (room && !spelled[room - 1] && !special[room - 1]) room--;
    int characters[256], bytes_of[ALPHABET_END];
    make_alphabet(characters);
    memset(bytes_of, -1, sizeof bytes_of);
    for (int byte = 0; byte < 256; byte++) bytes_of[characters[byte]] = byte;
    AUTO(text_free) Text bytes = {0};
    for (size_t id = 0; id < room; id++) {
        if (!special[id] && !unspell(spelled[id] ? spelled[id] : "", bytes_of, &bytes)) return false;
        if (!tokenizer_add(tokenizer, special[id] ? slice_of(special[id]) : text_slice(&bytes), special[id]))
            return false;
    }
    return true;
}

// A merge is "left right", or a list of the two.
static bool add_merge(Tokenizer *tokenizer, const json_t *vocab, const json_t *merge) {
    const char *joined = json_string_value(merge), *space = joined ? strchr(joined, ' ') : NULL;
    AUTO_FREE char *before_space = space ? duplicate(joined, space - joined) : NULL;
    const char *sides[] = {space ? before_space : json_string_value(json_array_get(merge, 0)),
                           space ? space + 1 : json_string_value(json_array_get(merge, 1))};
    const json_t *left = sides[0] ? json_object_get(vocab, sides[0]) : NULL,
                 *right = sides[1] ? json_object_get(vocab, sides[1]) : NULL;
    return tokenizer_add_merge(tokenizer, left ? json_integer_value(left) : -1, right ? json_integer_value(right) : -1);
}

static bool read_chat_template(Tokenizer *tokenizer, const char *folder) {
    AUTO_FREE char *own_file = path_join(folder, "chat_template.jinja");
    AUTO_FREE char *settings_path = path_join(folder, "tokenizer_config.json");
    AUTO(file_unmap) Slice contents = {0};
    AUTO_JSON json_t *settings = is_file(settings_path) ? json_read_object(settings_path) : json_object();
    if (!settings || (is_file(own_file) && !file_map(own_file, &contents))) return false;
    const json_t *listed = json_member(settings, "chat_template");
    if (!contents.data && listed)
        tokenizer->chat_template = format_string("%s", json_is_string(listed) ? json_string_value(listed) : "several");
    if (contents.size > MAX_TEMPLATE_BYTES)
        return fail("%s is longer than the limit of %d bytes", own_file, MAX_TEMPLATE_BYTES);
    if (contents.data && utf8_valid_prefix(contents) < contents.size) return fail("%s is not UTF-8", own_file);
    if (contents.data) tokenizer->chat_template = duplicate(contents.data, contents.size);
    return true;
}

bool read_transformers_tokenizer(const json_t *root, const char *folder, Tokenizer **tokenizer) {
    const json_t *model = json_member(root, "model"), *merges = json_member(model, "merges");
    bool is_byte_level = false;
    *tokenizer = tokenizer_new();
    if (!check_features(root, model) || !add_stages(*tokenizer, json_member(root, "pre_tokenizer"), &is_byte_level))
        return false;
    if (!is_byte_level) return fail("only byte-level tokenizers are supported");
    if (!add_tokens(*tokenizer, json_member(model, "vocab"), json_member(root, "added_tokens"))) return false;
    (*tokenizer)->has_merges = true;
    (*tokenizer)->ignore_merges = is_set(model, "ignore_merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!add_merge(*tokenizer, json_member(model, "vocab"), json_array_get(merges, i)))
            return fail_in("merge %zu", i);
    return read_chat_template(*tokenizer, folder);
}

static json_t *spell(Slice bytes, const int *characters) {
    AUTO(text_free) Text out = {0};
    for (size_t i = 0; i < bytes.size; i++) {
        int character = characters[(unsigned char)bytes.data[i]];
        if (character >= 0x80) PUSH(&out, (char)(0xC0 | character >> 6));
        PUSH(&out, (char)(character < 0x80 ? character : 0x80 | (character & 63)));
    }
    return json_stringn(out.items, out.count);
}

// Without a list of merges, any two tokens that join into a third merge at that one's rank.
static json_t *merges_of(const Tokenizer *tokenizer, const int *characters) {
    json_t *merges = json_array();
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++) {
        const int32_t *pair = tokenizer_merge_at(tokenizer, rank);
        json_array_append_new(merges, json_pack("[oo]", spell(tokenizer->tokens.items[pair[0]].bytes, characters),
                                                spell(tokenizer->tokens.items[pair[1]].bytes, characters)));
    }
    for (size_t i = 0; !tokenizer->has_merges && i < tokenizer->ordinary.bytes.keys.count; i++) {
        Slice whole = tokenizer->ordinary.bytes.keys.items[i];
        for (size_t cut = 1; cut < whole.size; cut++) {
            Slice left = {whole.data, cut}, right = {whole.data + cut, whole.size - cut};
            if (tokenizer_find(tokenizer, left) >= 0 && tokenizer_find(tokenizer, right) >= 0)
                json_array_append_new(merges, json_pack("[oo]", spell(left, characters), spell(right, characters)));
        }
    }
    return merges;
}

static json_t *tokenizer_document(const Tokenizer *tokenizer) {
    int characters[256];
    make_alphabet(characters);
    json_t *vocab = json_object(), *added = json_array(), *stages = json_array();
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token token = tokenizer->tokens.items[id];
        AUTO_JSON json_t *name = token.is_special ? json_string(token.bytes.data) : spell(token.bytes, characters);
        json_object_set_new(vocab, json_string_value(name), json_integer(id));
        if (token.is_special)
            json_array_append_new(added,
                                  json_pack("{s:i, s:O, s:b, s:b, s:b, s:b, s:b}", "id", id, "content", name, "special",
                                            1, "single_word", 0, "lstrip", 0, "rstrip", 0, "normalized", 0));
    }
    for (size_t i = 0; i < tokenizer->pre_tokenizer.patterns.count; i++)
        json_array_append_new(stages, json_pack("{s:s, s:{s:s}, s:s, s:b}", "type", "Split", "pattern", "Regex",
                                                tokenizer->pre_tokenizer.patterns.items[i], "behavior", "Isolated",
                                                "invert", 0));
    json_t *bytes = json_pack("{s:s, s:b, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", 0, "trim_offsets", 1,
                              "use_regex", 0);
    json_array_append(stages, bytes);
    return json_pack("{s:s, s:o, s:{s:s, s:o}, s:o, s:{s:s, s:b, s:o, s:o}}", "version", "1.0", "added_tokens", added,
                     "pre_tokenizer", "type", "Sequence", "pretokenizers", stages, "decoder", bytes, "model", "type",
                     "BPE", "ignore_merges", tokenizer->ignore_merges, "vocab", vocab, "merges",
                     merges_of(tokenizer, characters));
}

bool save_transformers_tokenizer(const Tokenizer *tokenizer, const json_t *settings, const char *folder) {
    AUTO_FREE char *path = path_join(folder, TRANSFORMERS_TOKENIZER_FILE);
    AUTO_FREE char *settings_path = path_join(folder, "tokenizer_config.json");
    AUTO_JSON json_t *document = tokenizer_document(tokenizer);
    return json_save(path, document) && json_save(settings_path, settings);
}
