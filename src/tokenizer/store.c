// Finds a tokenizer's file and tells its kind, and reads and writes our own kind.
#include "tokenizer/store.h"

#include "formats/json.h"
#include "net/hub.h"
#include "tokenizer/tiktoken.h"
#include "tokenizer/transformers.h"

static const char FORMAT[] = "nanochat.c tokenizer";
enum { FORMAT_VERSION = 1 };

// In order of preference.
static const char *const FILE_NAMES[] = {TOKENIZER_FILE, UPSTREAM_TOKENIZER_FILE, TRANSFORMERS_TOKENIZER_FILE};

// ---- Reading our format ----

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

static bool read_our_tokenizer(const json_t *root, Tokenizer *tokenizer) {
    if (!json_check_format(root, FORMAT, FORMAT_VERSION)) return false;
    const json_t *patterns = json_object_get(root, "patterns");
    for (size_t i = 0; json_is_string(json_array_get(patterns, i)); i++)
        tokenizer_add_pattern(tokenizer, json_string_value(json_array_get(patterns, i)));

    const char *chat_template = json_text(root, "chat_template");
    if (!strcmp(chat_template, "several")) chat_template = NO_DEFAULT_TEMPLATE; // release 0.1.0's word for a list
    if (*chat_template) tokenizer->chat_template = format_string("%s", chat_template);
    tokenizer->transformers_settings = json_incref(json_object_get(root, "transformers_settings"));
    tokenizer->ignore_merges = !json_is_false(json_object_get(root, "keeps_whole_pieces"));

    if (!read_tokens(json_object_get(root, "tokens"), tokenizer)) return false;
    return read_merges(json_object_get(root, "merges"), tokenizer);
}

// ---- Loading any kind ----

char *tokenizer_file_in(const char *folder) {
    for (int i = 0; i < COUNT_OF(FILE_NAMES); i++) {
        char *path = path_join(folder, FILE_NAMES[i]);
        if (is_file(path)) return path;
        free(path);
    }
    return NULL;
}

static bool read_json_tokenizer(const json_t *root, const char *path, Tokenizer *tokenizer) {
    if (!json_object_get(root, "model")) return read_our_tokenizer(root, tokenizer);
    AUTO_FREE char *folder = path_folder(path);
    return read_transformers_tokenizer(root, folder, tokenizer);
}

static Tokenizer *load_file(const char *path) {
    enum { PICKLE_FIRST_BYTE = 0x80 };
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return NULL;
    bool is_pickle = (unsigned char)contents.data[0] == PICKLE_FIRST_BYTE || ends_with(path, ".pkl");
    AUTO_JSON json_t *root = is_pickle ? NULL : json_read_object(path);
    if (!is_pickle && !root) return NULL;

    Tokenizer *tokenizer = tokenizer_new();
    bool is_read = is_pickle ? read_tiktoken_pickle(contents, tokenizer) : read_json_tokenizer(root, path, tokenizer);
    if (is_read && tokenizer_finish(tokenizer)) return tokenizer;
    tokenizer_free(tokenizer);
    fail_in("%s", path);
    return NULL;
}

Tokenizer *tokenizer_load(const char *path) {
    if (path && !is_folder(path)) return load_file(path);
    AUTO_FREE char *folder = path ? format_string("%s", path) : base_dir_path("tokenizer");
    AUTO_FREE char *file = tokenizer_file_in(folder);
    if (!file)
        return fail_null("%s has no tokenizer: train one with `nanochat tok-train`, or pass --tokenizer", folder);
    return load_file(file);
}

static bool download_tokenizer(HubModel *model, const char *name) {
    if (!hub_open(model, name)) return false;
    for (int i = 0; i < COUNT_OF(FILE_NAMES); i++)
        if (!hub_fetch(model, FILE_NAMES[i])) return false;
    // refs/main names the snapshot that the model is run from offline. A newer one with no weights must not replace it.
    AUTO_FREE char *reference = path_join(model->cache, "refs/main");
    if (is_file(reference)) return true;
    return hub_finish(model);
}

Tokenizer *tokenizer_fetch(const char *name) {
    bool is_local = !is_hub_name(name) || file_size(name) >= 0;
    if (is_local) return tokenizer_load(name);
    AUTO(hub_close) HubModel model = {0};
    if (download_tokenizer(&model, name)) return tokenizer_load(model.folder);
    fail_in("%s is no path here, and on Hugging Face", name);
    return NULL;
}

// ---- Writing our format ----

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

void tokenizer_write(const Tokenizer *tokenizer, NewFile *file) {
    AUTO_JSON json_t *root = json_pack("{s:s, s:i}", "format", FORMAT, "version", FORMAT_VERSION);
    json_object_set_new(root, "patterns", patterns_to_json(&tokenizer->pre_tokenizer.patterns));
    if (tokenizer->chat_template) json_object_set_new(root, "chat_template", json_string(tokenizer->chat_template));
    if (tokenizer->transformers_settings) // a copy, as a checkpoint is saved on a thread of its own
        json_object_set_new(root, "transformers_settings", json_deep_copy(tokenizer->transformers_settings));
    json_object_set_new(root, "keeps_whole_pieces", json_boolean(tokenizer->ignore_merges));
    json_object_set_new(root, "tokens", tokens_to_json(tokenizer));
    if (tokenizer->has_merges) json_object_set_new(root, "merges", merges_to_json(tokenizer));
    json_write(file, root);
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *path) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    tokenizer_write(tokenizer, &file);
    return new_file_commit(&file);
}
