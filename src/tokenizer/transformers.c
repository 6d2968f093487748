// Reads Transformers' tokenizer.json. Each stage reads its own part, and this file reads the tokens and merges.
#include "tokenizer/transformers.h"

#include "tokenizer/decoder.h"
#include "tokenizer/stage_json.h"

static bool read_stages(const json_t *outline, Tokenizer *tokenizer) {
    static const char *const unsupported[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    const json_t *model = json_member(outline, "model");
    for (int i = 0; i < COUNT_OF(unsupported); i++)
        if (!check_not_set(model, unsupported[i])) return false;
    if (!normalizer_read(&tokenizer->normalizer, json_member(outline, "normalizer"))) return false;
    bool is_byte_level = false;
    if (!pre_tokenizer_read(&tokenizer->pre_tokenizer, json_member(outline, "pre_tokenizer"), &is_byte_level))
        return false;
    tokenizer->has_merges = true;
    tokenizer->ignore_merges = is_set(model, "ignore_merges");
    tokenizer->is_on_characters = !is_byte_level;
    tokenizer->has_byte_fallback = is_set(model, "byte_fallback");
    tokenizer->fuses_unknown = is_set(model, "fuse_unk");
    if (is_byte_level && tokenizer->has_byte_fallback) return fail("byte_fallback is not supported with ByteLevel");
    return true;
}

// ---- Tokens ----

// What the files say of one id. A token may be in the vocabulary, or added, or both.
typedef struct {
    const char *name; // in the vocabulary
    const json_t *added;
    bool is_from_settings;
} Entry;

typedef struct {
    ARRAY(Entry) entries; // by id
    StringTable added_names;
} Listing;

static void listing_free(Listing *listing) {
    free(listing->entries.items);
    string_table_free(&listing->added_names);
}

static bool check_id(const json_t *id, size_t count, const char *name) {
    if (json_is_integer(id) && (uint64_t)json_integer_value(id) < count) return true;
    return fail("the token \"%s\" has an impossible id", name);
}

static void trim_listing(Listing *listing) {
    while (listing->entries.count) {
        const Entry *last = &listing->entries.items[listing->entries.count - 1];
        if (last->name || last->added) return;
        listing->entries.count--;
    }
}

static bool list_tokens(Listing *listing, const char *const *names, size_t count, const json_t *added) {
    for (size_t id = 0; id < count + json_array_size(added); id++)
        PUSH(&listing->entries, (Entry){.name = id < count ? names[id] : NULL});
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const json_t *id = json_member(token, "id");
        if (!check_id(id, listing->entries.count, json_text(token, "content"))) return false;
        listing->entries.items[json_integer_value(id)].added = token;
        string_table_add(&listing->added_names, slice_of(json_text(token, "content")));
    }
    trim_listing(listing);
    return true;
}

// As Transformers does, adds the tokens that the settings name and tokenizer.json has not added. One that is in the
// vocabulary keeps its id, and any other goes at the end.
static void list_tokens_of_settings(Listing *listing, const json_t *tokens) {
    AUTO_JSON json_t *unplaced = json_object();
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        json_t *token = json_array_get(tokens, i);
        const char *name = json_text(token, "content");
        bool is_new = string_table_find(&listing->added_names, slice_of(name)) < 0 && !json_object_get(unplaced, name);
        if (*name && is_new) json_object_set(unplaced, name, token);
    }
    for (size_t id = 0; json_object_size(unplaced) && id < listing->entries.count; id++) {
        Entry *entry = &listing->entries.items[id];
        const json_t *token = entry->name && !entry->added ? json_object_get(unplaced, entry->name) : NULL;
        if (!token) continue;
        entry->added = token;
        entry->is_from_settings = true;
        json_object_del(unplaced, entry->name);
    }
    const char *name;
    const json_t *token;
    json_object_foreach(unplaced, name, token) {
        if (!is_set(token, "only_if_known")) PUSH(&listing->entries, (Entry){.added = token, .is_from_settings = true});
    }
}

static AddedToken added_token_of(const Entry *entry) {
    const json_t *token = entry->added;
    return (AddedToken){.name = slice_of(json_text(token, "content")),
                        .is_special = is_set(token, "special"),
                        .lstrip = is_set(token, "lstrip"),
                        .rstrip = is_set(token, "rstrip"),
                        .single_word = is_set(token, "single_word"),
                        .normalized = is_set(token, "normalized"),
                        .is_from_settings = entry->is_from_settings};
}

static bool add_ordinary(Tokenizer *tokenizer, const Decoder *decoder, const char *name, Text *bytes) {
    if (!decoder_run(decoder, name, bytes)) return false;
    Slice key = decoder->is_byte_level ? text_slice(bytes) : slice_of(name);
    return tokenizer_add_token(tokenizer, text_slice(bytes), key, NULL);
}

static bool add_added(Tokenizer *tokenizer, const Decoder *decoder, const Entry *entry, Text *scratch) {
    AddedToken added = added_token_of(entry);
    Slice bytes = added.name;
    Slice key = {"", 0};
    if (decoder->is_byte_level) {
        // An added token's name need not be in the byte-level alphabet. If it is not, no merge can make it.
        if (entry->name && decoder_run(decoder, entry->name, scratch)) key = text_slice(scratch);
    } else {
        if (entry->name) key = slice_of(entry->name);
        if (!decoder_run(decoder, added.name.data, scratch)) return false;
        if (!added.is_special) bytes = text_slice(scratch);
    }
    return tokenizer_add_token(tokenizer, bytes, key, &added);
}

static bool add_tokens(Tokenizer *tokenizer, const Listing *listing) {
    const json_t *stage = json_member(tokenizer->outline, "decoder");
    AUTO(decoder_free) Decoder decoder = {0};
    if (!decoder_read(&decoder, stage, !tokenizer->is_on_characters)) return false;
    const char *unknown = json_text(json_member(tokenizer->outline, "model"), "unk_token");
    AUTO(text_free) Text scratch = {0};
    for (size_t id = 0; id < listing->entries.count; id++) {
        const Entry *entry = &listing->entries.items[id];
        const char *name = entry->name ? entry->name : ""; // a gap is refused as an empty token
        bool ok = entry->added ? add_added(tokenizer, &decoder, entry, &scratch)
                               : add_ordinary(tokenizer, &decoder, name, &scratch);
        if (!ok) return false;
        if (*unknown && !strcmp(name, unknown)) tokenizer->unknown = (int32_t)id;
    }
    if (*unknown && tokenizer->unknown < 0) return fail("its unk_token \"%s\" is not in the vocabulary", unknown);
    return true;
}

// Notes in the outline which added tokens are in the vocabulary too.
static bool keep_added_vocabulary(Tokenizer *tokenizer, const Listing *listing) {
    json_t *vocab = json_object();
    for (size_t id = 0; id < listing->entries.count; id++) {
        const Entry *entry = &listing->entries.items[id];
        if (entry->added && entry->name) json_object_set_new(vocab, entry->name, json_integer((json_int_t)id));
    }
    if (json_object_set_new(json_object_get(tokenizer->outline, "model"), "vocab", vocab) != 0)
        return fail("its model is not an object");
    return true;
}

bool read_transformers_outline(json_t *outline, const char *const *names, size_t count, Tokenizer *tokenizer) {
    tokenizer->outline = json_incref(outline);
    if (!read_stages(outline, tokenizer)) return false;
    AUTO(listing_free) Listing listing = {0};
    if (!list_tokens(&listing, names, count, json_member(outline, "added_tokens"))) return false;
    AUTO_JSON json_t *of_settings = added_tokens_of_settings(tokenizer);
    list_tokens_of_settings(&listing, of_settings);
    if (!add_tokens(tokenizer, &listing)) return false;
    if (!keep_added_vocabulary(tokenizer, &listing)) return false;
    const json_t *post_processor = json_member(outline, "post_processor");
    return post_processor_read(&tokenizer->post_processor, post_processor, tokenizer_size(tokenizer));
}

// ---- The whole file ----

static int64_t id_in(const json_t *vocab, const char *name) {
    const json_t *id = name ? json_object_get(vocab, name) : NULL;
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

// A deep copy, so that none of the file's memory stays in use.
static json_t *outline_of(json_t *root, json_t *model) {
    json_t *small_model = json_copy(model);
    json_object_set_new(small_model, "vocab", json_object());
    json_object_set_new(small_model, "merges", json_pack("[O*]", json_array_get(json_member(model, "merges"), 0)));
    AUTO_JSON json_t *outline = json_copy(root);
    json_object_set_new(outline, "model", small_model);
    return json_deep_copy(outline);
}

bool read_transformers_tokenizer(json_t *root, Tokenizer *tokenizer) {
    json_t *model = json_member(root, "model");
    if (*json_text(model, "type") && !has_type(model, "BPE"))
        return fail("the tokenizer model %s is not supported", json_text(model, "type"));
    json_t *vocab = json_member(model, "vocab");
    if (!json_is_object(vocab)) return fail("its model has no vocab of tokens and their ids");

    size_t count = json_object_size(vocab) + json_array_size(json_member(root, "added_tokens")); // at most
    AUTO_FREE const char **names = NEW(const char *, count);
    const char *name;
    const json_t *id;
    json_object_foreach(vocab, name, id) {
        if (!check_id(id, count, name)) return false;
        names[json_integer_value(id)] = name;
    }
    AUTO_JSON json_t *outline = outline_of(root, model);
    if (!can_be_stored(outline)) return fail("it is too large apart from its vocabulary, or nests too deeply");
    if (!read_transformers_outline(outline, names, count, tokenizer)) return false;

    const json_t *merges = json_member(model, "merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!read_merge(json_array_get(merges, i), vocab, tokenizer)) return fail_in("merge %zu", i);
    return true;
}
