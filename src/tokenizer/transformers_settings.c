// Works out what the files beside a tokenizer.json say. Where two disagree, the one that Transformers heeds wins.
#include "tokenizer/transformers_settings.h"

#include "tokenizer/stage_json.h"

// A multimodal model may have the key only in its text model's part.
static json_t *model_config_member(const Tokenizer *tokenizer, const char *key) {
    const json_t *config = source_file(tokenizer, MODEL_CONFIG_FILE);
    json_t *value = json_member(config, key);
    return value ? value : json_member(json_member(config, "text_config"), key);
}

json_t *source_token_ids(const Tokenizer *tokenizer) {
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    json_t *ids = json_object();
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const json_t *id = model_config_member(tokenizer, keys[i]);
        if (id) json_object_set_new(ids, keys[i], json_deep_copy(id));
    }
    return ids;
}

// ---- Named tokens ----

static const char *const CLASS_KEYS[] = {"bos_token", "eos_token", "unk_token", "pad_token"};

// Transformers' tokenizer classes, the model types that get each by default, and each one's default tokens.
static const struct {
    const char *name, *model_type_prefix;
    const char *tokens[COUNT_OF(CLASS_KEYS)];
} CLASSES[] = {
    {"GPT2Tokenizer", "gpt2", {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>", NULL}},
    {"Qwen2Tokenizer", "qwen", {NULL, "<|endoftext|>", "<|endoftext|>", "<|endoftext|>"}},
    {"GemmaTokenizer", "gemma", {"<bos>", "<eos>", "<unk>", "<pad>"}},
};

const char *tokenizer_class_of(const Tokenizer *tokenizer) {
    const char *named = json_text(source_file(tokenizer, TOKENIZER_CONFIG_FILE), "tokenizer_class");
    if (*named) return named;
    const char *model_type = json_text(source_file(tokenizer, MODEL_CONFIG_FILE), "model_type");
    for (int i = 0; i < COUNT_OF(CLASSES); i++)
        if (starts_with(model_type, CLASSES[i].model_type_prefix)) return CLASSES[i].name;
    return "";
}

// A token in the settings is its name, or an object that has the name as "content".
static const char *name_of(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : json_text(token, "content");
}

// Newer files list every added token in tokenizer_config.json, and then the two older files are not read.
static json_t *listed_added_tokens(const Tokenizer *tokenizer) {
    return json_object_get(source_file(tokenizer, TOKENIZER_CONFIG_FILE), "added_tokens_decoder");
}

// A new object: the class's defaults, then tokenizer_config.json, then special_tokens_map.json, each over the last.
static json_t *merged_settings(const Tokenizer *tokenizer) {
    json_t *merged = json_object();
    for (int i = 0; i < COUNT_OF(CLASSES); i++) {
        if (!starts_with(tokenizer_class_of(tokenizer), CLASSES[i].name)) continue;
        for (int key = 0; key < COUNT_OF(CLASS_KEYS); key++) {
            const char *name = CLASSES[i].tokens[key];
            if (!name) continue;
            json_object_set_new(merged, CLASS_KEYS[key], json_pack("{s:s, s:b}", "content", name, "only_if_known", 1));
        }
    }
    json_object_update(merged, source_file(tokenizer, TOKENIZER_CONFIG_FILE));
    if (!listed_added_tokens(tokenizer)) json_object_update(merged, source_file(tokenizer, SPECIAL_TOKENS_FILE));
    AUTO_JSON json_t *extra = json_incref(json_object_get(merged, "extra_special_tokens"));
    json_object_update(merged, extra); // if they have names of their own, as Gemma's "boi_token" has
    return merged;
}

static bool is_named_token(const char *key, const json_t *value) { return ends_with(key, "_token") && *name_of(value); }

static json_t *named_tokens_of(const Tokenizer *tokenizer) {
    AUTO_JSON json_t *merged = merged_settings(tokenizer);
    json_t *named = json_object();
    const char *key;
    const json_t *value;
    json_object_foreach(merged, key, value) {
        if (!is_named_token(key, value)) continue;
        if (is_set(value, "only_if_known") && tokenizer_added_named(tokenizer, name_of(value)) < 0) continue;
        json_object_set_new(named, key, json_string(name_of(value)));
    }
    return named;
}

// ---- Added tokens ----

static void append_special(json_t *tokens, const json_t *token) {
    json_t *copy = json_is_object(token) ? json_deep_copy(token) : json_pack("{s:s}", "content", name_of(token));
    json_object_set_new(copy, "special", json_true());
    json_array_append_new(tokens, copy);
}

// A new list of the tokens that the settings call special: the named ones, and those in either list of further ones.
static json_t *special_tokens_of(const Tokenizer *tokenizer) {
    static const char *const ordered_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                               "pad_token", "cls_token", "mask_token"};
    static const char *const list_keys[] = {"extra_special_tokens", "additional_special_tokens"};
    AUTO_JSON json_t *merged = merged_settings(tokenizer);
    json_t *tokens = json_array();
    for (int i = 0; i < COUNT_OF(ordered_keys); i++) append_special(tokens, json_object_get(merged, ordered_keys[i]));
    const char *key;
    const json_t *value;
    json_object_foreach(merged, key, value) {
        if (is_named_token(key, value)) append_special(tokens, value);
    }
    for (int i = 0; i < COUNT_OF(list_keys); i++) {
        const json_t *list = json_object_get(merged, list_keys[i]);
        for (size_t j = 0; j < json_array_size(list); j++) append_special(tokens, json_array_get(list, j));
    }
    return tokens;
}

typedef struct {
    int64_t id;
    json_t *token;
} Numbered;

static int compare_ids(const void *a, const void *b) {
    int64_t first = ((const Numbered *)a)->id;
    int64_t second = ((const Numbered *)b)->id;
    if (first == second) return 0;
    return first < second ? -1 : 1;
}

// A new list, in order of id. tokenizer_config.json has {"id": token}, and the older added_tokens.json {"name": id}.
static json_t *numbered_tokens_of(const Tokenizer *tokenizer, const json_t *specials) {
    AUTO_JSON json_t *special_names = json_object();
    for (size_t i = 0; i < json_array_size(specials); i++)
        json_object_set_new(special_names, name_of(json_array_get(specials, i)), json_true());
    json_t *listed = listed_added_tokens(tokenizer);
    json_t *file = listed ? listed : source_file(tokenizer, ADDED_TOKENS_FILE);
    ARRAY(Numbered) numbered = {0};
    const char *key;
    json_t *value;
    json_object_foreach(file, key, value) {
        if (listed) {
            PUSH(&numbered, (Numbered){strtoll(key, NULL, 10), json_incref(value)});
            continue;
        }
        bool is_special = json_object_get(special_names, key);
        json_t *token = json_pack("{s:s, s:b, s:b}", "content", key, "special", is_special, "normalized", !is_special);
        PUSH(&numbered, (Numbered){json_integer_value(value), token});
    }
    if (numbered.count) qsort(numbered.items, numbered.count, sizeof(Numbered), compare_ids);
    json_t *tokens = json_array();
    for (size_t i = 0; i < numbered.count; i++) json_array_append_new(tokens, numbered.items[i].token);
    free(numbered.items);
    return tokens;
}

json_t *added_tokens_of_settings(const Tokenizer *tokenizer) {
    AUTO_JSON json_t *specials = special_tokens_of(tokenizer);
    json_t *tokens = numbered_tokens_of(tokenizer, specials);
    json_array_extend(tokens, specials);
    return tokens;
}

// ---- Start and end tokens ----

// `value` is an id or a list of them. Any that is no token's is passed over, as configurations often keep a default
// from a larger vocabulary.
static void append_ids(const Tokenizer *tokenizer, const json_t *value, Ints *ids) {
    for (size_t i = 0; i < json_array_size(value); i++) append_ids(tokenizer, json_array_get(value, i), ids);
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    if (id >= 0 && id < tokenizer_size(tokenizer)) PUSH(ids, (int32_t)id);
}

static int32_t named_token_id(const Tokenizer *tokenizer, const char *key) {
    return tokenizer_added_named(tokenizer, json_text(tokenizer->named_tokens, key));
}

static void find_end_tokens(Tokenizer *tokenizer) {
    Ints *ends = &tokenizer->end_tokens;
    append_ids(tokenizer, json_member(tokenizer->generation_config, "eos_token_id"), ends);
    if (!ends->count) append_ids(tokenizer, model_config_member(tokenizer, "eos_token_id"), ends);
    int32_t eos = named_token_id(tokenizer, "eos_token");
    if (!ends->count && eos >= 0) PUSH(ends, eos);
}

// Its BOS, or else its EOS, or else -1.
static int32_t find_start_token(const Tokenizer *tokenizer) {
    int32_t bos = named_token_id(tokenizer, "bos_token");
    if (bos >= 0) return bos;
    AUTO(ints_free) Ints ids = {0};
    append_ids(tokenizer, json_member(tokenizer->generation_config, "bos_token_id"), &ids);
    append_ids(tokenizer, model_config_member(tokenizer, "bos_token_id"), &ids);
    ints_append(&ids, tokenizer->post_processor.before.items, tokenizer->post_processor.before.count);
    int32_t eos = named_token_id(tokenizer, "eos_token");
    if (eos >= 0) PUSH(&ids, eos);
    ints_append(&ids, tokenizer->end_tokens.items, tokenizer->end_tokens.count);
    return ids.count ? ids.items[0] : -1;
}

// ---- Chat templates ----

static void add_template(json_t *templates, const char *name, json_t *text) {
    if (json_is_string(text)) json_object_set(templates, name, text);
}

static void add_templates_of_files(const Tokenizer *tokenizer, json_t *templates) {
    add_template(templates, "default", source_file(tokenizer, CHAT_TEMPLATE_FILE));
    const char *path;
    json_t *text;
    json_object_foreach(tokenizer->transformers_settings, path, text) {
        if (!starts_with(path, CHAT_TEMPLATES_FOLDER "/") || !ends_with(path, TEMPLATE_ENDING)) continue;
        const char *file = path_name(path);
        AUTO_FREE char *name = duplicate(file, strlen(file) - strlen(TEMPLATE_ENDING));
        add_template(templates, name, text);
    }
}

// `listed` is one template, a list of {"name", "template"}, or an object of templates by name.
static void add_listed_templates(json_t *listed, json_t *templates) {
    add_template(templates, "default", listed);
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *entry = json_array_get(listed, i);
        add_template(templates, json_text(entry, "name"), json_member(entry, "template"));
    }
    const char *name;
    json_t *text;
    json_object_foreach(listed, name, text) { add_template(templates, name, text); }
}

// Templates in files of their own come before tokenizer_config.json's. A default that the tokenizer already has, from
// our own file, comes before both.
static bool find_chat_templates(Tokenizer *tokenizer) {
    json_t *templates = json_object();
    tokenizer->chat_templates = templates;
    add_templates_of_files(tokenizer, templates);
    json_t *listed = json_member(source_file(tokenizer, TOKENIZER_CONFIG_FILE), "chat_template");
    if (!json_object_size(templates)) add_listed_templates(listed, templates);

    if (!tokenizer->chat_template && (listed || json_object_size(templates))) {
        const char *found = json_string_value(json_object_get(templates, "default"));
        tokenizer->chat_template = format_string("%s", found ? found : NO_DEFAULT_TEMPLATE);
    } else if (tokenizer->chat_template && strcmp(tokenizer->chat_template, NO_DEFAULT_TEMPLATE) != 0) {
        json_object_set_new(templates, "default", json_string(tokenizer->chat_template));
    }
    const char *name;
    const json_t *text;
    json_object_foreach(templates, name, text) {
        if (json_string_length(text) > MAX_TEMPLATE_BYTES)
            return fail("its chat template is longer than the limit of %d bytes", MAX_TEMPLATE_BYTES);
    }
    return true;
}

bool apply_transformers_settings(Tokenizer *tokenizer) {
    const json_t *tokenizer_config = source_file(tokenizer, TOKENIZER_CONFIG_FILE);
    tokenizer->prompts_spell_special = !is_set(tokenizer_config, "split_special_tokens");
    tokenizer->generation_config = source_file(tokenizer, GENERATION_CONFIG_FILE);
    tokenizer->named_tokens = named_tokens_of(tokenizer);
    find_end_tokens(tokenizer);
    tokenizer->bos = find_start_token(tokenizer);
    return find_chat_templates(tokenizer);
}
