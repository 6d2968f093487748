// Lists the tokens, spelled as in tokenizer.json, and says how they merge. llama.cpp has two kinds of BPE:
// - "gpt2" is byte-level, with a list of merges;
// - "llama" is SentencePiece's. It works on characters, writes a space as ▁, falls back on tokens such as <0x0A> for
//   bytes, and always merges the pair that makes the token with the highest score.
#include "checkpoint/export_gguf_tokenizer.h"

#include "chat/chat.h"
#include "checkpoint/export_gguf_splits.h"
#include "model/gguf_format.h"
#include "os/progress.h"
#include "tokenizer/transformers.h"

#define KEY(name) "tokenizer.ggml." name

// The values are the file format's.
typedef enum {
    GGUF_TOKEN_NORMAL = 1,
    GGUF_TOKEN_CONTROL = 3,      // a special token
    GGUF_TOKEN_USER_DEFINED = 4, // an added token that is not special, such as <think>
    GGUF_TOKEN_UNUSED = 5,
    GGUF_TOKEN_BYTE = 6,
} GgufTokenType;

// ---- The tokens ----

// Arrays by id. llama.cpp wants exactly one token for each row of the embedding table.
typedef struct {
    json_t *names, *types;
} Vocabulary;

// Takes over `name`. A token that has no row is left out.
static void set_token(Vocabulary vocabulary, size_t id, json_t *name, GgufTokenType type) {
    if (id < json_array_size(vocabulary.names)) {
        json_array_set(vocabulary.names, id, name);
        json_array_set_new(vocabulary.types, id, json_integer(type));
    }
    json_decref(name);
}

static GgufTokenType added_token_type(const Tokenizer *tokenizer, const AddedToken *token) {
    if (token->is_special) return GGUF_TOKEN_CONTROL;
    // Gemma's runs of spaces are added tokens, though merges make them. As user-defined, they would print their marks.
    if (tokenizer->is_on_characters && starts_with(token->name.data, SPACE_MARK)) return GGUF_TOKEN_NORMAL;
    return GGUF_TOKEN_USER_DEFINED;
}

static void list_tokens(const Tokenizer *tokenizer, int64_t rows, Vocabulary vocabulary) {
    for (int64_t id = 0; id < rows; id++) {
        json_array_append_new(vocabulary.names, json_sprintf("[PAD%lld]", (long long)id));
        json_array_append_new(vocabulary.types, json_integer(GGUF_TOKEN_UNUSED));
    }
    AUTO_JSON json_t *names = vocabulary_names(tokenizer);
    for (size_t id = 0; id < json_array_size(names); id++) {
        json_t *name = json_array_get(names, id);
        if (json_is_string(name)) set_token(vocabulary, id, json_incref(name), GGUF_TOKEN_NORMAL);
    }
    for (int byte = 0; tokenizer->is_on_characters && byte < COUNT_OF(tokenizer->byte_ids); byte++)
        set_token(vocabulary, tokenizer->byte_ids[byte], json_sprintf("<0x%02X>", byte), GGUF_TOKEN_BYTE);
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        const AddedToken *token = &tokenizer->added.items[i];
        json_t *name = json_stringn(token->name.data, token->name.size);
        set_token(vocabulary, token->id, name, added_token_type(tokenizer, token));
    }
}

// llama.cpp aborts on a file in which two tokens have one name.
static bool check_names_differ(const json_t *names) {
    AUTO(string_table_free) StringTable seen = {0};
    for (size_t id = 0; id < json_array_size(names); id++) {
        Slice name = json_slice(json_array_get(names, id));
        if (string_table_add(&seen, name) != (int32_t)id)
            return fail("the tokenizer has two tokens named \"%.60s\", which llama.cpp does not allow", name.data);
    }
    return true;
}

// ---- How they merge ----

// Each as one string, with a space between its two tokens. Older tokenizer.json files have them so already.
static json_t *merges_as_strings(const Tokenizer *tokenizer) {
    AUTO_JSON json_t *document = tokenizer_to_transformers(tokenizer);
    json_t *merges = json_object_get(json_object_get(document, "model"), "merges");
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        const json_t *pair = json_array_get(merges, rank);
        if (json_is_string(pair)) continue;
        const char *left = json_string_value(json_array_get(pair, 0));
        const char *right = json_string_value(json_array_get(pair, 1));
        json_array_set_new(merges, rank, json_sprintf("%s %s", left, right));
    }
    return json_incref(merges);
}

// A token's score is minus the rank of the first merge that makes it, so that llama.cpp merges in the same order.
static json_t *scores_from_merges(const Tokenizer *tokenizer, int64_t rows) {
    int64_t merges = (int64_t)tokenizer->merged_ids.count;
    json_t *scores = json_array();
    for (int64_t id = 0; id < rows; id++) json_array_append_new(scores, json_real((double)-merges));
    for (int64_t rank = merges - 1; rank >= 0; rank--) {
        int32_t id = tokenizer->merged_ids.items[rank];
        if (id < rows) json_real_set(json_array_get(scores, id), (double)-rank);
    }
    return scores;
}

static bool add_byte_level_keys(const Tokenizer *tokenizer, const char *pre_tokenizer, json_t *metadata) {
    if (!pre_tokenizer) pre_tokenizer = gguf_pre_tokenizer(tokenizer);
    if (!pre_tokenizer) return false;
    for (size_t i = 0; i < tokenizer->normalizer.count; i++) {
        if (tokenizer->normalizer.items[i].kind != NORMALIZE_NFC)
            return fail("llama.cpp has nothing like this tokenizer's normalizer");
        json_object_set_new(metadata, KEY("normalizer.nfc"), json_true());
    }
    json_object_set_new(metadata, KEY("model"), json_string("gpt2"));
    json_object_set_new(metadata, KEY("pre"), json_string(pre_tokenizer));
    json_object_set_new(metadata, KEY("merges"), merges_as_strings(tokenizer));
    return true;
}

static bool add_sentencepiece_keys(const Tokenizer *tokenizer, int64_t rows, json_t *metadata) {
    bool adds_space;
    if (!gguf_check_sentencepiece(tokenizer, &adds_space)) return false;
    json_object_set_new(metadata, KEY("model"), json_string("llama"));
    json_object_set_new(metadata, KEY("pre"), json_string("default"));
    json_object_set_new(metadata, KEY("scores"), scores_from_merges(tokenizer, rows));
    json_object_set_new(metadata, KEY("add_space_prefix"), json_boolean(adds_space));
    return true;
}

// ---- Start and end tokens, and the template ----

static int32_t named_token(const Tokenizer *tokenizer, const char *role) {
    return tokenizer_added_named(tokenizer, json_text(tokenizer->named_tokens, role));
}

static void set_token_id(Export job, json_t *metadata, const char *key, int32_t id) {
    if (id >= 0 && id < job.checkpoint->config.vocab_size) set_integer_key(metadata, key, id);
}

// llama.cpp starts a raw prompt with BOS if we do, and adds no other token.
static bool add_start_token(Export job, json_t *metadata) {
    AUTO(ints_free) Ints empty_prompt = {0};
    if (!tokenizer_encode_prompt(job.tokenizer, slice_of(""), &empty_prompt)) return false;
    bool adds_bos = empty_prompt.count > 0;
    if (empty_prompt.count > 1 || job.tokenizer->post_processor.after.count)
        return fail("the tokenizer's post-processor adds more than a start token, which we can't write as GGUF");
    set_token_id(job, metadata, KEY("bos_token_id"), adds_bos ? empty_prompt.items[0] : job.tokenizer->bos);
    json_object_set_new(metadata, KEY("add_bos_token"), json_boolean(adds_bos));
    return true;
}

static void add_distinct(Ints *ids, int32_t id) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id) return;
    if (id >= 0) PUSH(ids, id);
}

// llama.cpp stops at any of three tokens, and at some that it knows by name. The first is a template's eos_token.
static void add_end_tokens(Export job, const ChatFormat *format, bool has_template, json_t *metadata) {
    static const char *const keys[] = {KEY("eos_token_id"), KEY("eot_token_id"), KEY("eom_token_id")};
    const Tokenizer *tokenizer = job.tokenizer;
    AUTO(ints_free) Ints ends = {0};
    if (has_template && format->is_our_choice) add_distinct(&ends, format->reply_end);
    add_distinct(&ends, named_token(tokenizer, "eos_token"));
    if (has_template) add_distinct(&ends, format->reply_end);
    for (size_t i = 0; i < tokenizer->end_tokens.count; i++) add_distinct(&ends, tokenizer->end_tokens.items[i]);
    if (!ends.count) add_distinct(&ends, tokenizer->bos); // the next document's start ends this one

    for (int i = 0; i < (int)ends.count; i++) {
        if (i < COUNT_OF(keys))
            set_token_id(job, metadata, keys[i], ends.items[i]);
        else
            note("GGUF has room for three end tokens, so llama.cpp may not stop at token %d", ends.items[i]);
    }
}

// llama.cpp picks another of a model's named templates, "tool_use", for a chat with tools.
static void add_templates(const ChatFormat *format, json_t *metadata) {
    json_object_set_new(metadata, "tokenizer.chat_template", json_string(format->jinja_template));
    AUTO_JSON json_t *names = json_array();
    const char *name;
    json_t *text;
    json_object_foreach(format->tokenizer->chat_templates, name, text) {
        if (!strcmp(name, "default")) continue;
        AUTO_FREE char *key = format_string("tokenizer.chat_template.%s", name);
        json_object_set(metadata, key, text);
        json_array_append_new(names, json_string(name));
    }
    if (json_array_size(names)) json_object_set(metadata, "tokenizer.chat_templates", names);
}

bool add_gguf_tokenizer(Export job, const char *pre_tokenizer, json_t *metadata) {
    const Tokenizer *tokenizer = job.tokenizer;
    int64_t rows = job.checkpoint->config.vocab_size;
    if (tokenizer->is_on_characters && pre_tokenizer)
        return fail_usage("--pre-tokenizer is for byte-level tokenizers, and this model's is not one");
    bool ok = tokenizer->is_on_characters ? add_sentencepiece_keys(tokenizer, rows, metadata)
                                          : add_byte_level_keys(tokenizer, pre_tokenizer, metadata);
    if (!ok) return false;

    Vocabulary vocabulary = {json_array(), json_array()};
    json_object_set_new(metadata, KEY("tokens"), vocabulary.names);
    json_object_set_new(metadata, KEY("token_type"), vocabulary.types);
    list_tokens(tokenizer, rows, vocabulary);
    if (!check_names_differ(vocabulary.names)) return false;

    // A base model that came with no template gets none, since llama.cpp would take it for a chat model.
    ChatFormat format = chat_format_of(tokenizer);
    bool has_template = job.stage != STAGE_BASE || tokenizer->chat_template;
    if (has_template) add_templates(&format, metadata);
    add_end_tokens(job, &format, has_template, metadata);
    set_token_id(job, metadata, KEY("padding_token_id"), named_token(tokenizer, "pad_token"));
    set_token_id(job, metadata, KEY("unknown_token_id"), named_token(tokenizer, "unk_token"));
    return add_start_token(job, metadata);
}
