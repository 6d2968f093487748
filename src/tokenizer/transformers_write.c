// Writes any of our tokenizers as Transformers' tokenizer.json.
#include "tokenizer/byte_level.h"
#include "tokenizer/transformers.h"

static json_t *spelled_json(const ByteAlphabet *alphabet, Slice bytes) {
    AUTO(text_free) Text spelled = {0};
    byte_level_spell(alphabet, bytes, &spelled);
    return json_stringn(spelled.items, spelled.count);
}

static void add_merge(json_t *merges, const ByteAlphabet *alphabet, Slice left, Slice right) {
    json_array_append_new(merges, json_pack("[oo]", spelled_json(alphabet, left), spelled_json(alphabet, right)));
}

static json_t *listed_merges(const Tokenizer *tokenizer, const ByteAlphabet *alphabet) {
    json_t *merges = json_array();
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++) {
        const int32_t *pair = tokenizer_merge_at(tokenizer, rank);
        add_merge(merges, alphabet, tokenizer_bytes(tokenizer, pair[0]), tokenizer_bytes(tokenizer, pair[1]));
    }
    return merges;
}

// The list that tiktoken's rule amounts to: for each token in order of id, every way to cut it into two tokens.
static json_t *implied_merges(const Tokenizer *tokenizer, const ByteAlphabet *alphabet) {
    json_t *merges = json_array();
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        if (tokenizer->tokens.items[id].is_special) continue;
        Slice whole = tokenizer_bytes(tokenizer, id);
        for (size_t cut = 1; cut < whole.size; cut++) {
            Slice left = {whole.data, cut};
            Slice right = {whole.data + cut, whole.size - cut};
            if (tokenizer_find(tokenizer, left) >= 0 && tokenizer_find(tokenizer, right) >= 0)
                add_merge(merges, alphabet, left, right);
        }
    }
    return merges;
}

static json_t *bpe_model(const Tokenizer *tokenizer) {
    ByteAlphabet alphabet = byte_alphabet();
    json_t *vocab = json_object();
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token token = tokenizer->tokens.items[id];
        AUTO_JSON json_t *name =
            token.is_special ? json_string(token.bytes.data) : spelled_json(&alphabet, token.bytes);
        json_object_set_new(vocab, json_string_value(name), json_integer(id));
    }
    json_t *merges = tokenizer->has_merges ? listed_merges(tokenizer, &alphabet) : implied_merges(tokenizer, &alphabet);
    return json_pack("{s:s, s:b, s:o, s:o}", "type", "BPE", "ignore_merges", tokenizer->ignore_merges, "vocab", vocab,
                     "merges", merges);
}

static json_t *added_tokens(const Tokenizer *tokenizer) {
    static const char *const options_off[] = {"single_word", "lstrip", "rstrip", "normalized"};
    json_t *added = json_array();
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        if (!tokenizer->tokens.items[id].is_special) continue;
        const char *name = tokenizer_bytes(tokenizer, id).data;
        json_t *token = json_pack("{s:i, s:s, s:b}", "id", id, "content", name, "special", true);
        for (int i = 0; i < COUNT_OF(options_off); i++) json_object_set_new(token, options_off[i], json_false());
        json_array_append_new(added, token);
    }
    return added;
}

// It only maps bytes to the alphabet and back. The splitting is left to the stages before it.
static json_t *byte_level_stage(void) {
    return json_pack("{s:s, s:b, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", false, "trim_offsets", true,
                     "use_regex", false);
}

static json_t *pre_tokenizer_sequence(const Strings *patterns) {
    json_t *stages = json_array();
    for (size_t i = 0; i < patterns->count; i++)
        json_array_append_new(stages, json_pack("{s:s, s:{s:s}, s:s, s:b}", "type", "Split", "pattern", "Regex",
                                                patterns->items[i], "behavior", "Isolated", "invert", false));
    json_array_append_new(stages, byte_level_stage());
    return json_pack("{s:s, s:o}", "type", "Sequence", "pretokenizers", stages);
}

// ---- One that came from a tokenizer.json ----

json_t *vocabulary_names(const Tokenizer *tokenizer) {
    ByteAlphabet alphabet = byte_alphabet();
    json_t *names = json_array();
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        if (token.is_added)
            json_array_append_new(names, json_null());
        else if (tokenizer->is_on_characters)
            json_array_append_new(names, json_stringn(token.key.data, token.key.size));
        else
            json_array_append_new(names, spelled_json(&alphabet, token.key));
    }
    json_t *added_vocab = json_object_get(json_object_get(tokenizer->outline, "model"), "vocab");
    const char *name;
    const json_t *id;
    json_object_foreach(added_vocab, name, id) {
        json_array_set_new(names, (size_t)json_integer_value(id), json_string(name));
    }
    return names;
}

static json_t *original_merges(const Tokenizer *tokenizer, const json_t *names, bool as_text) {
    json_t *merges = json_array();
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++) {
        const int32_t *pair = tokenizer_merge_at(tokenizer, rank);
        json_t *left = json_array_get(names, (size_t)pair[0]);
        json_t *right = json_array_get(names, (size_t)pair[1]);
        if (as_text)
            json_array_append_new(merges, json_pack("s++", json_string_value(left), " ", json_string_value(right)));
        else
            json_array_append_new(merges, json_pack("[OO]", left, right));
    }
    return merges;
}

static json_t *original_document(const Tokenizer *tokenizer) {
    json_t *root = json_deep_copy(tokenizer->outline);
    json_t *model = json_object_get(root, "model");
    AUTO_JSON json_t *names = vocabulary_names(tokenizer);
    json_t *vocab = json_object();
    for (size_t id = 0; id < json_array_size(names); id++) {
        const char *name = json_string_value(json_array_get(names, id));
        if (name) json_object_set_new(vocab, name, json_integer((json_int_t)id));
    }
    bool as_text = json_is_string(json_array_get(json_object_get(model, "merges"), 0));
    json_object_set_new(model, "vocab", vocab);
    json_object_set_new(model, "merges", original_merges(tokenizer, names, as_text));
    return root;
}

json_t *tokenizer_to_transformers(const Tokenizer *tokenizer) {
    if (tokenizer->outline) return original_document(tokenizer);
    json_t *root = json_pack("{s:s}", "version", "1.0");
    json_object_set_new(root, "added_tokens", added_tokens(tokenizer));
    json_object_set_new(root, "pre_tokenizer", pre_tokenizer_sequence(&tokenizer->pre_tokenizer.patterns));
    json_object_set_new(root, "decoder", byte_level_stage());
    json_object_set_new(root, "model", bpe_model(tokenizer));
    return root;
}
