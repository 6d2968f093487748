// Works from the tokenizer's tokenizer.json, whose spelling of tokens GGUF shares. llama.cpp has two kinds of BPE:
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
#define SPACE_MARK "▁"

// The values are the file format's.
typedef enum {
    GGUF_TOKEN_NORMAL = 1,
    GGUF_TOKEN_CONTROL = 3,      // a special token
    GGUF_TOKEN_USER_DEFINED = 4, // an added token that is not special, such as <think>
    GGUF_TOKEN_UNUSED = 5,
    GGUF_TOKEN_BYTE = 6,
} GgufTokenType;

// llama.cpp wants exactly one token for each row of the embedding table.
typedef struct {
    json_t *names, *types; // arrays, by id
    bool is_sentencepiece;
} Vocabulary;

// A token that has no row is left out.
static void set_token(Vocabulary *vocabulary, json_int_t id, Slice name, GgufTokenType type) {
    if (id >= (json_int_t)json_array_size(vocabulary->names)) return;
    json_array_set_new(vocabulary->names, id, json_stringn(name.data, name.size));
    json_array_set_new(vocabulary->types, id, json_integer(type));
}

static bool names_a_byte(const char *name) {
    return starts_with(name, "<0x") && strspn(name + 3, "0123456789ABCDEF") == 2 && !strcmp(name + 5, ">");
}

static GgufTokenType added_token_type(const Vocabulary *vocabulary, const json_t *token) {
    if (json_is_true(json_object_get(token, "special"))) return GGUF_TOKEN_CONTROL;
    // Gemma's runs of spaces are added tokens, though merges make them. As user-defined, they would print their marks.
    if (vocabulary->is_sentencepiece && strstr(json_text(token, "content"), SPACE_MARK)) return GGUF_TOKEN_NORMAL;
    return GGUF_TOKEN_USER_DEFINED;
}

static void list_tokens(Vocabulary *vocabulary, const json_t *document, int64_t rows) {
    for (int64_t id = 0; id < rows; id++) {
        json_array_append_new(vocabulary->names, json_sprintf("[PAD%lld]", (long long)id));
        json_array_append_new(vocabulary->types, json_integer(GGUF_TOKEN_UNUSED));
    }
    json_t *ids = json_object_get(json_object_get(document, "model"), "vocab");
    const char *name;
    size_t name_size;
    json_t *id;
    json_object_keylen_foreach(ids, name, name_size, id) {
        bool is_byte = vocabulary->is_sentencepiece && names_a_byte(name);
        set_token(vocabulary, json_integer_value(id), (Slice){name, name_size},
                  is_byte ? GGUF_TOKEN_BYTE : GGUF_TOKEN_NORMAL);
    }
    const json_t *added = json_object_get(document, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        set_token(vocabulary, json_integer_value(json_object_get(token, "id")),
                  json_slice(json_object_get(token, "content")), added_token_type(vocabulary, token));
    }
}

// llama.cpp aborts on a file in which two tokens have one name.
static bool check_names_differ(const Vocabulary *vocabulary) {
    AUTO_JSON json_t *seen = json_object();
    for (size_t id = 0; id < json_array_size(vocabulary->names); id++) {
        Slice name = json_slice(json_array_get(vocabulary->names, id));
        if (json_object_getn(seen, name.data, name.size))
            return fail("the tokenizer has two tokens named \"%.60s\", which llama.cpp does not allow", name.data);
        json_object_setn_new(seen, name.data, name.size, json_null());
    }
    return true;
}

// A merge is a pair of names, or in older files one string with a space between them.
static void join_merge(const json_t *merge, const char *separator, Text *joined) {
    Slice left = json_slice(json_array_get(merge, 0));
    Slice right = json_slice(json_array_get(merge, 1));
    if (json_is_string(merge)) {
        Slice both = json_slice(merge);
        const char *space = memchr(both.data, ' ', both.size);
        left = (Slice){both.data, space - both.data};
        right = (Slice){space + 1, both.size - left.size - 1};
    }
    text_append(joined, left.data, left.size);
    text_add(joined, separator);
    text_append(joined, right.data, right.size);
}

static json_t *merges_as_strings(const json_t *merges) {
    json_t *strings = json_array();
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        AUTO(text_free) Text joined = {0};
        join_merge(json_array_get(merges, rank), " ", &joined);
        json_array_append_new(strings, json_stringn(joined.items, joined.count));
    }
    return strings;
}

// A token's score is minus the rank of the first merge that makes it, so that llama.cpp merges in the same order.
static json_t *scores_from_merges(const json_t *model, int64_t rows) {
    const json_t *ids = json_object_get(model, "vocab");
    const json_t *merges = json_object_get(model, "merges");
    int64_t count = (int64_t)json_array_size(merges);
    json_t *scores = json_array();
    for (int64_t id = 0; id < rows; id++) json_array_append_new(scores, json_real((double)-count));
    for (int64_t rank = count - 1; rank >= 0; rank--) {
        AUTO(text_free) Text joined = {0};
        join_merge(json_array_get(merges, rank), "", &joined);
        const json_t *id = json_object_getn(ids, joined.items, joined.count);
        json_t *score = id ? json_array_get(scores, json_integer_value(id)) : NULL;
        if (score) json_real_set(score, (double)-rank);
    }
    return scores;
}

static bool add_byte_level_keys(Export job, const json_t *model, const char *pre_tokenizer, json_t *metadata) {
    if (!pre_tokenizer) pre_tokenizer = gguf_pre_tokenizer(job.tokenizer);
    if (!pre_tokenizer) return false;
    json_object_set_new(metadata, KEY("model"), json_string("gpt2"));
    json_object_set_new(metadata, KEY("pre"), json_string(pre_tokenizer));
    json_object_set_new(metadata, KEY("merges"), merges_as_strings(json_object_get(model, "merges")));
    return true;
}

static bool add_sentencepiece_keys(Export job, const json_t *model, const char *pre_tokenizer, json_t *metadata) {
    if (pre_tokenizer) return fail_usage("--pre-tokenizer is for byte-level tokenizers, and this model's is not one");
    json_object_set_new(metadata, KEY("model"), json_string("llama"));
    json_object_set_new(metadata, KEY("pre"), json_string("default"));
    json_object_set_new(metadata, KEY("scores"), scores_from_merges(model, job.checkpoint->config.vocab_size));
    json_object_set_new(metadata, KEY("add_space_prefix"), json_false());
    return true;
}

static void add_special_tokens(Export job, const ChatFormat *format, json_t *metadata) {
    int32_t bos = job.tokenizer->bos;
    set_integer_key(metadata, KEY("bos_token_id"), bos);
    set_integer_key(metadata, KEY("eos_token_id"), format->reply_end >= 0 ? format->reply_end : bos);
    json_object_set_new(metadata, KEY("add_bos_token"), json_true());
}

// A base model that came with no template gets none, since llama.cpp would take it for a chat model.
static void add_chat_template(Export job, const ChatFormat *format, json_t *metadata) {
    if (job.stage == STAGE_BASE && !job.tokenizer->chat_template) return;
    json_object_set_new(metadata, "tokenizer.chat_template", json_string(format->jinja_template));
}

bool add_gguf_tokenizer(Export job, const char *pre_tokenizer, json_t *metadata) {
    AUTO_JSON json_t *document = tokenizer_to_transformers(job.tokenizer);
    const json_t *model = json_object_get(document, "model");
    Vocabulary vocabulary = {.names = json_array(),
                             .types = json_array(),
                             .is_sentencepiece = json_is_true(json_object_get(model, "byte_fallback"))};
    json_object_set_new(metadata, KEY("tokens"), vocabulary.names);
    json_object_set_new(metadata, KEY("token_type"), vocabulary.types);
    list_tokens(&vocabulary, document, job.checkpoint->config.vocab_size);
    if (!check_names_differ(&vocabulary)) return false;
    bool ok = vocabulary.is_sentencepiece ? add_sentencepiece_keys(job, model, pre_tokenizer, metadata)
                                          : add_byte_level_keys(job, model, pre_tokenizer, metadata);
    if (!ok) return false;

    ChatFormat format = chat_format_of(job.tokenizer);
    add_special_tokens(job, &format, metadata);
    add_chat_template(job, &format, metadata);
    return true;
}
