// Reads and writes tokenizer.bpe.json. Version 1 lists patterns and the tokens' bytes. Version 2 is for the tokenizers
// from Transformers that version 1 cannot hold, and has the outline of their tokenizer.json (transformers.h).
#include "tokenizer/our_format.h"

#include "tokenizer/special_tokens.h"
#include "tokenizer/transformers.h"

static const char FORMAT[] = "nanochat.c tokenizer";
enum { NEWEST_VERSION = 2 };

// ---- Reading ----

static const char HEX_DIGITS[] = "0123456789abcdef";

static int hex_value(char digit) { return (int)(strchr(HEX_DIGITS, digit) - HEX_DIGITS); }

// An ordinary token is its bytes in hex, and a special one is {"special": name}.
static bool read_tokens(const json_t *tokens, Tokenizer *tokenizer) {
    AUTO(text_free) Text bytes = {0};
    for (size_t id = 0; id < json_array_size(tokens); id++) {
        const json_t *token = json_array_get(tokens, id);
        if (json_is_object(token)) {
            if (!tokenizer_add(tokenizer, slice_of(json_text(token, "special")), true)) return false;
            continue;
        }
        Slice hex = json_slice(token);
        if (!hex.data || hex.size % 2 || strspn(hex.data, HEX_DIGITS) != hex.size)
            return fail("token %zu is not in hex", id);
        bytes.count = 0;
        for (size_t i = 0; i < hex.size; i += 2)
            PUSH(&bytes, (char)(hex_value(hex.data[i]) * 16 + hex_value(hex.data[i + 1])));
        if (!tokenizer_add(tokenizer, text_slice(&bytes), false)) return false;
    }
    return true;
}

// A flat list: the left and right ids of each merge, by rank.
static bool read_merges(const json_t *merges, Tokenizer *tokenizer) {
    tokenizer->has_merges = merges != NULL;
    for (size_t i = 0; i < json_array_size(merges); i += 2) {
        int64_t left = json_integer_value(json_array_get(merges, i));
        int64_t right = json_integer_value(json_array_get(merges, i + 1));
        if (!tokenizer_add_merge(tokenizer, left, right)) return fail_in("merge %zu", i / 2);
    }
    return true;
}

static bool read_version_1(const json_t *root, Tokenizer *tokenizer) {
    const json_t *patterns = json_object_get(root, "patterns");
    for (size_t i = 0; json_is_string(json_array_get(patterns, i)); i++)
        tokenizer_add_pattern(tokenizer, json_string_value(json_array_get(patterns, i)));
    tokenizer->ignore_merges = !json_is_false(json_object_get(root, "keeps_whole_pieces"));
    if (!read_tokens(json_object_get(root, "tokens"), tokenizer)) return false;
    // Here the outline has no part in encoding. It is kept for an export.
    json_t *outline = json_object_get(root, "outline");
    if (json_is_object(json_object_get(outline, "model"))) tokenizer->outline = json_incref(outline);
    return read_merges(json_object_get(root, "merges"), tokenizer);
}

// One string of ids with spaces between them. Half a million merges would be slow to parse as JSON numbers.
static bool read_merges_text(const char *text, Tokenizer *tokenizer) {
    for (size_t rank = 0; *text; rank++) {
        char *middle, *end;
        int64_t left = strtoll(text, &middle, 10);
        int64_t right = strtoll(middle, &end, 10);
        if (end == middle) return fail("merge %zu is not two ids", rank);
        if (!tokenizer_add_merge(tokenizer, left, right)) return fail_in("merge %zu", rank);
        text = end;
    }
    return true;
}

static bool read_version_2(const json_t *root, Tokenizer *tokenizer) {
    const json_t *vocab = json_object_get(root, "vocab");
    const char *merges = json_string_value(json_object_get(root, "merges"));
    json_t *outline = json_object_get(root, "outline");
    if (!json_is_array(vocab) || !merges || !json_is_object(outline))
        return fail("it lacks its outline, vocab or merges");
    size_t count = json_array_size(vocab);
    AUTO_FREE const char **names = NEW(const char *, count);
    for (size_t id = 0; id < count; id++) names[id] = json_string_value(json_array_get(vocab, id));
    return read_transformers_outline(outline, names, count, tokenizer) && read_merges_text(merges, tokenizer);
}

bool read_our_tokenizer(const json_t *root, Tokenizer *tokenizer) {
    if (!json_check_format(root, FORMAT, NEWEST_VERSION)) return false;
    const char *chat_template = json_text(root, "chat_template");
    if (!strcmp(chat_template, "several")) chat_template = NO_DEFAULT_TEMPLATE; // release 0.1.0's word for a list
    if (*chat_template) tokenizer->chat_template = format_string("%s", chat_template);
    json_t *settings = json_object_get(root, "transformers_settings");
    if (json_is_object(settings)) tokenizer->transformers_settings = json_incref(settings);
    if (json_integer_value(json_object_get(root, "version")) == 1) return read_version_1(root, tokenizer);
    return read_version_2(root, tokenizer);
}

// ---- Writing ----

static json_t *patterns_to_json(const Strings *patterns) {
    json_t *array = json_array();
    for (size_t i = 0; i < patterns->count; i++) json_array_append_new(array, json_string(patterns->items[i]));
    return array;
}

static json_t *tokens_to_json(const Tokenizer *tokenizer) {
    json_t *array = json_array();
    AUTO(text_free) Text hex = {0};
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        if (token.is_special) {
            json_array_append_new(array, json_pack("{s:s}", "special", token.bytes.data));
            continue;
        }
        hex.count = 0;
        for (size_t i = 0; i < token.bytes.size; i++) text_printf(&hex, "%02x", (unsigned char)token.bytes.data[i]);
        json_array_append_new(array, json_string(hex.items));
    }
    return array;
}

static json_t *merges_to_json(const Tokenizer *tokenizer) {
    json_t *array = json_array();
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++) {
        const int32_t *pair = tokenizer_merge_at(tokenizer, rank);
        json_array_append_new(array, json_integer(pair[0]));
        json_array_append_new(array, json_integer(pair[1]));
    }
    return array;
}

static json_t *merges_to_text(const Tokenizer *tokenizer) {
    AUTO(text_free) Text text = {0};
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++) {
        const int32_t *pair = tokenizer_merge_at(tokenizer, rank);
        text_printf(&text, rank ? " %d %d" : "%d %d", pair[0], pair[1]);
    }
    return json_string(text_slice(&text).data);
}

// Whether patterns, bytes and merges say all that decides its ids, and its BOS can be told by name.
static bool fits_version_1(const Tokenizer *tokenizer) {
    if (!tokenizer->outline) return true;
    const PostProcessor *around = &tokenizer->post_processor;
    if (!tokenizer_is_simple(tokenizer) || around->before.count || around->after.count) return false;
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        AddedToken token = tokenizer->added.items[i];
        if (token.lstrip || token.rstrip || token.single_word || token.is_from_settings) return false;
    }
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++)
        if (tokenizer->tokens.items[tokenizer->merged_ids.items[rank]].is_special) return false;
    return tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_BOS]) >= 0 ||
           tokenizer_special_named(tokenizer, "<|endoftext|>") >= 0;
}

json_t *our_tokenizer_json(const Tokenizer *tokenizer) {
    int version = fits_version_1(tokenizer) ? 1 : 2;
    json_t *root = json_pack("{s:s, s:i}", "format", FORMAT, "version", version);
    if (version == 1) json_object_set_new(root, "patterns", patterns_to_json(&tokenizer->pre_tokenizer.patterns));
    if (tokenizer->chat_template) json_object_set_new(root, "chat_template", json_string(tokenizer->chat_template));
    // Copies, as a checkpoint is saved on a thread of its own.
    if (tokenizer->transformers_settings)
        json_object_set_new(root, "transformers_settings", json_deep_copy(tokenizer->transformers_settings));
    if (tokenizer->outline) json_object_set_new(root, "outline", json_deep_copy(tokenizer->outline));
    if (version == 2) {
        json_object_set_new(root, "vocab", vocabulary_names(tokenizer));
        json_object_set_new(root, "merges", merges_to_text(tokenizer));
        return root;
    }
    json_object_set_new(root, "keeps_whole_pieces", json_boolean(tokenizer->ignore_merges));
    json_object_set_new(root, "tokens", tokens_to_json(tokenizer));
    if (tokenizer->has_merges) json_object_set_new(root, "merges", merges_to_json(tokenizer));
    return root;
}
