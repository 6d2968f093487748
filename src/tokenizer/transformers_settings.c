// Reads the settings beside a tokenizer.json into one object, which has a member for each file.
#include "tokenizer/transformers_settings.h"

#include "os/progress.h"

#define MODEL_CONFIG_FILE "config.json"
enum { MAX_SETTINGS_BYTES = 4 << 20 };

// `listed` is one template, a list of {"name", "template"}, or an object of templates by name.
static const char *default_template(const json_t *listed) {
    const json_t *found = json_is_string(listed) ? listed : json_object_get(listed, "default");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *entry = json_array_get(listed, i);
        if (!strcmp(json_text(entry, "name"), "default")) found = json_member(entry, "template");
    }
    return json_is_string(found) ? json_string_value(found) : NO_DEFAULT_TEMPLATE;
}

// A template in a file of its own comes before tokenizer_config.json's, as in Transformers. The template is taken out
// of `tokenizer_config`, unless it is one of several.
static bool read_chat_template(const char *folder, json_t *tokenizer_config, Tokenizer *tokenizer) {
    AUTO_FREE char *path = path_join(folder, CHAT_TEMPLATE_FILE);
    const json_t *listed = json_member(tokenizer_config, "chat_template");
    if (is_file(path)) {
        AUTO(file_unmap) Slice contents = {0};
        if (!file_map(path, &contents)) return false;
        if (contents.size > MAX_TEMPLATE_BYTES)
            return fail("%s is longer than the limit of %d bytes", path, MAX_TEMPLATE_BYTES);
        if (utf8_valid_prefix(contents) < contents.size) return fail("%s is not UTF-8", path);
        tokenizer->chat_template = duplicate(contents.data, contents.size);
    } else if (listed) {
        tokenizer->chat_template = format_string("%s", default_template(listed));
        if (!json_is_string(listed)) return true;
    }
    json_object_del(tokenizer_config, "chat_template");
    return true;
}

// For a file that only an export needs, so that a damaged one stops nothing. NULL if it can't be had.
static json_t *read_if_possible(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    if (!is_file(path)) return NULL;
    json_t *contents = json_read_object(path);
    if (!contents) note("An export will lack these settings: %s", error_message());
    return contents;
}

static json_t *token_ids_of(const json_t *model_config) {
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    json_t *ids = json_object();
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_t *id = json_member(model_config, keys[i]);
        if (id) json_object_set(ids, keys[i], id);
    }
    return ids;
}

// Every checkpoint will hold the settings, one level down in its tokenizer's file, and that file must stay readable.
static bool can_be_stored(json_t *settings) {
    AUTO_JSON json_t *nested = json_pack("[O]", settings);
    AUTO_FREE char *text = json_dumps(nested, JSON_COMPACT);
    if (!text || strlen(text) > MAX_SETTINGS_BYTES) return false;
    json_error_t error;
    AUTO_JSON json_t *read_back = json_parse(slice_of(text), JSON_ALLOW_NUL, &error);
    return read_back != NULL;
}

bool read_transformers_settings(const char *folder, Tokenizer *tokenizer) {
    AUTO_FREE char *path = path_join(folder, TOKENIZER_CONFIG_FILE);
    AUTO_JSON json_t *tokenizer_config = is_file(path) ? json_read_object(path) : json_object();
    if (!tokenizer_config) return false;
    if (!read_chat_template(folder, tokenizer_config, tokenizer)) return false;

    AUTO_JSON json_t *model_config = read_if_possible(folder, MODEL_CONFIG_FILE);
    AUTO_JSON json_t *generation_config = read_if_possible(folder, GENERATION_CONFIG_FILE);
    AUTO_JSON json_t *settings = json_object();
    json_object_set(settings, TOKENIZER_CONFIG_FILE, tokenizer_config);
    json_object_set_new(settings, MODEL_CONFIG_FILE, token_ids_of(model_config));
    if (generation_config) json_object_set(settings, GENERATION_CONFIG_FILE, generation_config);
    if (can_be_stored(settings))
        tokenizer->transformers_settings = json_incref(settings);
    else
        note("An export will lack the settings in %s: they pass the limit of %d bytes, or nest too deeply", folder,
             MAX_SETTINGS_BYTES);
    return true;
}

static json_t *copy_of_file(const Tokenizer *tokenizer, const char *name) {
    const json_t *kept = json_object_get(tokenizer->transformers_settings, name);
    return json_is_object(kept) ? json_deep_copy(kept) : json_object();
}

json_t *source_tokenizer_config(const Tokenizer *tokenizer) { return copy_of_file(tokenizer, TOKENIZER_CONFIG_FILE); }

json_t *source_generation_config(const Tokenizer *tokenizer) { return copy_of_file(tokenizer, GENERATION_CONFIG_FILE); }

json_t *source_token_ids(const Tokenizer *tokenizer) {
    return token_ids_of(json_object_get(tokenizer->transformers_settings, MODEL_CONFIG_FILE));
}
