// Finds a tokenizer's file, tells its kind, and hands it to that kind's reader.
#include "tokenizer/store.h"

#include "formats/json.h"
#include "tokenizer/our_format.h"
#include "tokenizer/tiktoken.h"
#include "tokenizer/transformers.h"

// Each in order of preference.
static const char *const OWN_FILES[] = {TOKENIZER_FILE, UPSTREAM_TOKENIZER_FILE};
static const char *const TRANSFORMERS_FILES[] = {TRANSFORMERS_TOKENIZER_FILE, VOCAB_FILE, SENTENCEPIECE_FILE};

static char *first_file_in(const char *folder, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        char *path = path_join(folder, names[i]);
        if (is_file(path)) return path;
        free(path);
    }
    return NULL;
}

char *tokenizer_file_in(const char *folder) {
    char *own = first_file_in(folder, OWN_FILES, COUNT_OF(OWN_FILES));
    return own ? own : first_file_in(folder, TRANSFORMERS_FILES, COUNT_OF(TRANSFORMERS_FILES));
}

// ---- Loading any kind ----

static bool read_json_tokenizer(json_t *root, const char *path, const char *model_folder, Tokenizer *tokenizer) {
    bool is_vocab = !strcmp(path_name(path), VOCAB_FILE) && !json_is_object(json_object_get(root, "model"));
    if (!is_vocab && !json_object_get(root, "model")) return read_our_tokenizer(root, tokenizer);
    AUTO_FREE char *folder = path_folder(path);
    if (!read_transformers_settings(folder, model_folder ? model_folder : folder, tokenizer)) return false;
    bool has_usual_name = is_vocab || !strcmp(path_name(path), TRANSFORMERS_TOKENIZER_FILE);
    if (has_usual_name) tokenizer->source_folder = format_string("%s", folder);
    if (!is_vocab) return read_transformers_tokenizer(root, tokenizer);
    AUTO_JSON json_t *document = read_vocab_and_merges(folder, root, tokenizer);
    return document && read_transformers_tokenizer(document, tokenizer);
}

static Tokenizer *load_file(const char *path, const char *model_folder) {
    enum { PICKLE_FIRST_BYTE = 0x80 };
    if (!strcmp(path_name(path), SENTENCEPIECE_FILE))
        return fail_null("%s is not supported: make a tokenizer.json beside it, with Transformers' "
                         "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
                         path);
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return NULL;
    bool is_pickle = (unsigned char)contents.data[0] == PICKLE_FIRST_BYTE || ends_with(path, ".pkl");
    AUTO_JSON json_t *root = is_pickle ? NULL : json_read_object(path);
    if (!is_pickle && !root) return NULL;

    Tokenizer *tokenizer = tokenizer_new();
    bool is_read = is_pickle ? read_tiktoken_pickle(contents, tokenizer)
                             : read_json_tokenizer(root, path, model_folder, tokenizer);
    if (is_read && apply_transformers_settings(tokenizer) && tokenizer_finish(tokenizer)) return tokenizer;
    tokenizer_free(tokenizer);
    fail_in("%s", path);
    return NULL;
}

Tokenizer *tokenizer_load_for(const char *path, const char *model_folder) {
    if (path && !is_folder(path)) return load_file(path, model_folder);
    AUTO_FREE char *folder = path ? format_string("%s", path) : base_dir_path("tokenizer");
    AUTO_FREE char *file = tokenizer_file_in(folder);
    if (!file)
        return fail_null("%s has no tokenizer: train one with `nanochat tok-train`, or pass --tokenizer", folder);
    return load_file(file, model_folder);
}

Tokenizer *tokenizer_load(const char *path) { return tokenizer_load_for(path, NULL); }

// ---- Downloading ----

bool fetch_transformers_tokenizer(const HubModel *model) {
    static const char *const files[] = {
        TRANSFORMERS_TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE, CHAT_TEMPLATE_FILE,
        GENERATION_CONFIG_FILE,      MODEL_CONFIG_FILE,     VOCAB_FILE,          MERGES_FILE,       SENTENCEPIECE_FILE};
    for (int i = 0; i < COUNT_OF(files); i++)
        if (!hub_fetch(model, files[i])) return false;
    return true;
}

static bool download_tokenizer(HubModel *model, const char *name) {
    if (!hub_open(model, name)) return false;
    for (int i = 0; i < COUNT_OF(OWN_FILES); i++)
        if (!hub_fetch(model, OWN_FILES[i])) return false;
    if (!fetch_transformers_tokenizer(model)) return false;
    // The reference names the snapshot that the model is run from offline. A newer one with no weights must not replace
    // it.
    if (is_file(model->reference)) return true;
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

// ---- Saving ----

void tokenizer_write(const Tokenizer *tokenizer, NewFile *file) {
    AUTO_JSON json_t *root = our_tokenizer_json(tokenizer);
    json_write(file, root);
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *path) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    tokenizer_write(tokenizer, &file);
    return new_file_commit(&file);
}
