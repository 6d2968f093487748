// Reads the small files beside a tokenizer.json into one object, which has a member for each.
#include "os/progress.h"
#include "tokenizer/transformers.h"

enum { MAX_SETTINGS_BYTES = 8 << 20, MAX_TEMPLATES = 64 };

bool can_be_stored(json_t *value) {
    AUTO_JSON json_t *nested = json_pack("[[O]]", value);
    AUTO_FREE char *text = json_dumps(nested, JSON_COMPACT);
    if (!text || strlen(text) > MAX_SETTINGS_BYTES) return false;
    json_error_t error;
    AUTO_JSON json_t *read_back = json_parse(slice_of(text), JSON_ALLOW_NUL, &error);
    return read_back != NULL;
}

static bool keep_json(json_t *settings, const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    if (!is_file(path)) return true;
    AUTO_JSON json_t *contents = json_read_object(path);
    if (!contents) return false;
    if (!can_be_stored(contents))
        return fail("%s passes the limit of %d bytes, or nests too deeply", path, MAX_SETTINGS_BYTES);
    json_object_set(settings, name, contents);
    return true;
}

// The tokenizer works without such a file, so a damaged one stops nothing.
static void keep_json_if_possible(json_t *settings, const char *folder, const char *name) {
    if (!keep_json(settings, folder, name))
        note("These settings are not used, and an export will lack them: %s", error_message());
}

// Line ends become "\n", as they do when Python reads a text file.
static bool keep_text(json_t *settings, const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    if (!is_file(path)) return true;
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return false;
    if (contents.size > MAX_TEMPLATE_BYTES)
        return fail("%s is longer than the limit of %d bytes", path, MAX_TEMPLATE_BYTES);
    if (utf8_valid_prefix(contents) < contents.size) return fail("%s is not UTF-8", path);
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < contents.size; i++) {
        char byte = contents.data[i];
        bool follows_return = i > 0 && contents.data[i - 1] == '\r';
        if (byte != '\n' || !follows_return) PUSH(&text, byte == '\r' ? '\n' : byte);
    }
    if (json_object_set_new(settings, name, json_stringn(text.items, text.count)) != 0)
        return fail("the name of %s is not UTF-8", path);
    return true;
}

static bool keep_named_templates(json_t *settings, const char *folder) {
    AUTO_FREE char *templates = path_join(folder, CHAT_TEMPLATES_FOLDER);
    if (!is_folder(templates)) return true;
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(templates, &names)) return false;
    if (names.count > MAX_TEMPLATES) return fail("%s has more than the limit of %d files", templates, MAX_TEMPLATES);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *name = path_join(CHAT_TEMPLATES_FOLDER, names.items[i]);
        if (ends_with(name, TEMPLATE_ENDING) && !keep_text(settings, folder, name)) return false;
    }
    return true;
}

static void keep_papers(json_t *settings, const char *model_folder) {
    static const char *const names[] = MODEL_PAPERS;
    if (!json_object_get(settings, MODEL_CONFIG_FILE)) return; // the folder is not a model's, nor are its papers
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!keep_text(settings, model_folder, names[i])) note("An export will lack a file: %s", error_message());
}

bool read_transformers_settings(const char *folder, const char *model_folder, Tokenizer *tokenizer) {
    json_t *settings = json_object();
    tokenizer->transformers_settings = settings;
    if (!keep_json(settings, folder, TOKENIZER_CONFIG_FILE)) return false;
    if (json_member(source_file(tokenizer, TOKENIZER_CONFIG_FILE), "fast_tokenizer_files"))
        return fail("the tokenizer's option fast_tokenizer_files is not supported");
    keep_json_if_possible(settings, folder, SPECIAL_TOKENS_FILE);
    keep_json_if_possible(settings, folder, ADDED_TOKENS_FILE);
    keep_json_if_possible(settings, model_folder, MODEL_CONFIG_FILE);
    keep_json_if_possible(settings, model_folder, GENERATION_CONFIG_FILE);
    keep_papers(settings, model_folder);

    // Of the large files, only that they were there is kept.
    AUTO_FREE char *vocab_path = path_join(folder, VOCAB_FILE);
    AUTO_FREE char *merges_path = path_join(folder, MERGES_FILE);
    if (is_file(vocab_path) && is_file(merges_path)) json_object_set_new(settings, VOCAB_FILE, json_true());
    AUTO_FREE char *sentencepiece_path = path_join(folder, SENTENCEPIECE_FILE);
    if (is_file(sentencepiece_path)) json_object_set_new(settings, SENTENCEPIECE_FILE, json_true());

    return keep_text(settings, folder, CHAT_TEMPLATE_FILE) && keep_named_templates(settings, folder);
}
