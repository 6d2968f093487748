// Reads Transformers' tokenizer.json.
#include "tokenizer/transformers.h"

#include "tokenizer/byte_level.h"

// What the ByteLevel pre-tokenizer splits by, unless its use_regex is false.
static const char GPT2_PATTERN[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static bool has_type(const json_t *object, const char *type) { return !strcmp(json_text(object, "type"), type); }

// Whether the member is true, a number other than 0, or text that is not empty.
static bool is_set(const json_t *object, const char *name) {
    const json_t *value = json_member(object, name);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value);
}

static bool check_not_set(const json_t *object, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (is_set(object, names[i])) return fail("the tokenizer's option %s is not supported", names[i]);
    return true;
}

// The post-processor is not looked at. It only adds special tokens, which we add ourselves.
static bool check_features(const json_t *root) {
    static const char *const unsupported[] = {"byte_fallback", "dropout", "unk_token", "continuing_subword_prefix",
                                              "end_of_word_suffix"};
    const json_t *model = json_member(root, "model");
    if (*json_text(model, "type") && !has_type(model, "BPE"))
        return fail("the tokenizer model %s is not supported", json_text(model, "type"));
    const json_t *normalizer = json_member(root, "normalizer");
    if (normalizer) return fail("the normalizer %s is not supported", json_text(normalizer, "type"));
    return check_not_set(model, unsupported, COUNT_OF(unsupported));
}

// Each pre-tokenizer that we support amounts to splitting by a pattern. ByteLevel must be the last.
static bool read_pre_tokenizer(const json_t *stage, Tokenizer *tokenizer, bool *is_byte_level) {
    static const char *const unsupported[] = {"add_prefix_space", "invert"};
    if (*is_byte_level) return fail("a pre-tokenizer after ByteLevel is not supported");
    const char *regex = json_text(json_member(stage, "pattern"), "Regex");
    if (has_type(stage, "Sequence")) {
        const json_t *stages = json_member(stage, "pretokenizers");
        for (size_t i = 0; i < json_array_size(stages); i++)
            if (!read_pre_tokenizer(json_array_get(stages, i), tokenizer, is_byte_level)) return false;
    } else if (has_type(stage, "Digits")) {
        tokenizer_add_pattern(tokenizer, is_set(stage, "individual_digits") ? "\\p{N}" : "\\p{N}+");
    } else if (has_type(stage, "Split") && *regex && !strcmp(json_text(stage, "behavior"), "Isolated")) {
        tokenizer_add_pattern(tokenizer, regex);
    } else if (has_type(stage, "ByteLevel")) {
        if (!json_is_false(json_member(stage, "use_regex"))) tokenizer_add_pattern(tokenizer, GPT2_PATTERN);
        *is_byte_level = true;
    } else {
        return fail("the pre-tokenizer \"%s\" is not supported as it is set here", json_text(stage, "type"));
    }
    return check_not_set(stage, unsupported, COUNT_OF(unsupported));
}

// What the file calls one id. An added token may also be in the vocabulary, and is then special all the same.
typedef struct {
    const char *spelled; // in the byte-level alphabet
    const char *special_name;
} TokenName;

static bool check_id(const json_t *id, size_t count, const char *name) {
    if (json_is_integer(id) && (uint64_t)json_integer_value(id) < count) return true;
    return fail("the token \"%s\" has an impossible id", name);
}

// The file lists tokens in any order. This puts them in `names` [count], by id.
static bool sort_by_id(json_t *vocab, const json_t *added, TokenName *names, size_t count) {
    const char *spelled;
    const json_t *vocab_id;
    json_object_foreach(vocab, spelled, vocab_id) {
        if (!check_id(vocab_id, count, spelled)) return false;
        names[json_integer_value(vocab_id)].spelled = spelled;
    }
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const json_t *id = json_member(token, "id");
        const char *name = json_text(token, "content");
        if (!is_set(token, "special"))
            return fail("the added token \"%s\" is not special, which is not supported", name);
        if (!check_id(id, count, name)) return false;
        names[json_integer_value(id)].special_name = name;
    }
    return true;
}

static bool read_tokens(json_t *vocab, const json_t *added, Tokenizer *tokenizer) {
    size_t count = json_object_size(vocab) + json_array_size(added); // too many, if some tokens are in both
    AUTO_FREE TokenName *names = NEW(TokenName, count);
    if (!sort_by_id(vocab, added, names, count)) return false;
    while (count && !names[count - 1].spelled && !names[count - 1].special_name) count--;

    ByteAlphabet alphabet = byte_alphabet();
    AUTO(text_free) Text bytes = {0};
    for (size_t id = 0; id < count; id++) {
        if (names[id].special_name) {
            if (!tokenizer_add(tokenizer, slice_of(names[id].special_name), true)) return false;
            continue;
        }
        const char *spelled = names[id].spelled ? names[id].spelled : ""; // a gap is refused as an empty token
        if (!byte_level_unspell(&alphabet, spelled, &bytes)) return false;
        if (!tokenizer_add(tokenizer, text_slice(&bytes), false)) return false;
    }
    return true;
}

static int64_t id_in(const json_t *vocab, const char *spelled) {
    const json_t *id = spelled ? json_object_get(vocab, spelled) : NULL;
    return id ? json_integer_value(id) : -1;
}

// A merge is "left right", or in newer files a list of the two.
static bool read_merge(const json_t *merge, const json_t *vocab, Tokenizer *tokenizer) {
    const char *joined = json_string_value(merge);
    const char *space = joined ? strchr(joined, ' ') : NULL;
    if (space) {
        AUTO_FREE char *left = duplicate(joined, (size_t)(space - joined));
        return tokenizer_add_merge(tokenizer, id_in(vocab, left), id_in(vocab, space + 1));
    }
    const char *left = json_string_value(json_array_get(merge, 0));
    const char *right = json_string_value(json_array_get(merge, 1));
    return tokenizer_add_merge(tokenizer, id_in(vocab, left), id_in(vocab, right));
}

bool read_transformers_tokenizer(const json_t *root, const char *folder, Tokenizer *tokenizer) {
    if (!check_features(root)) return false;
    bool is_byte_level = false;
    if (!read_pre_tokenizer(json_member(root, "pre_tokenizer"), tokenizer, &is_byte_level)) return false;
    if (!is_byte_level) return fail("only byte-level tokenizers are supported");

    const json_t *model = json_member(root, "model");
    json_t *vocab = json_member(model, "vocab");
    if (!read_tokens(vocab, json_member(root, "added_tokens"), tokenizer)) return false;

    tokenizer->has_merges = true;
    tokenizer->ignore_merges = is_set(model, "ignore_merges");
    const json_t *merges = json_member(model, "merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!read_merge(json_array_get(merges, i), vocab, tokenizer)) return fail_in("merge %zu", i);
    return read_transformers_settings(folder, tokenizer);
}
