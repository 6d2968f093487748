// Puts together config.json, the tokenizer's settings and the chat templates for an export.
#include "checkpoint/export_settings.h"

#include "chat/chat.h"
#include "checkpoint/transformers.h"
#include "tokenizer/transformers.h"

// Takes over `value`, and sets it if `always`, or if the key is missing.
static void fill_in(json_t *settings, const char *key, json_t *value, bool always) {
    if (always || !json_object_get(settings, key)) json_object_set(settings, key, value);
    json_decref(value);
}

// ---- config.json ----

static bool describes(const json_t *config_json, const Config *config) {
    Config described;
    if (!config_from_transformers(config_json, &described)) return false;
    AUTO_JSON json_t *theirs = config_to_transformers(&described);
    AUTO_JSON json_t *ours = config_to_transformers(config);
    return json_equal(theirs, ours);
}

// A new copy of the config.json that the model came with, or NULL. A model that was pretrained here has none, though it
// may have borrowed the tokenizer of a model that has.
static json_t *source_config(Export job) {
    const Config *config = &job.checkpoint->config;
    AUTO_FREE char *path = path_join(job.checkpoint->path, TRANSFORMERS_CONFIG_FILE);
    if (is_file(path)) return json_read_object(path);
    const json_t *kept = job.tokenizer ? source_file(job.tokenizer, MODEL_CONFIG_FILE) : NULL;
    Config source;
    if (!kept || !config_from_transformers(kept, &source)) return NULL;
    bool is_same_model = source.architecture == config->architecture && source.layers == config->layers &&
                         source.width == config->width && source.vocab_size == config->vocab_size;
    return is_same_model ? json_deep_copy(kept) : NULL;
}

// The source's, changed only if the model has changed, as when it was tuned to a longer context.
static json_t *model_config(Export job) {
    const Config *config = &job.checkpoint->config;
    AUTO_JSON json_t *ours = config_to_transformers(config);
    AUTO_JSON json_t *source = source_config(job);
    // Of a multimodal model, only the text model is exported.
    json_t *text_config = json_member(source, "text_config");
    json_t *theirs = text_config ? text_config : source;
    if (!json_is_object(theirs)) return json_incref(ours);

    json_object_del(theirs, "auto_map"); // it names Python files, which are not exported
    json_object_set(theirs, "model_type", json_object_get(ours, "model_type"));
    json_object_set(theirs, "architectures", json_object_get(ours, "architectures"));
    if (!describes(theirs, config)) json_object_update(theirs, ours);
    return json_incref(describes(theirs, config) ? theirs : ours);
}

// Transformers 4 calls it torch_dtype, and 5 dtype.
static void set_precision(json_t *config_json, const char *precision) {
    bool has_old_key = json_object_get(config_json, "torch_dtype");
    if (has_old_key) json_object_set_new(config_json, "torch_dtype", json_string(precision));
    if (!has_old_key || json_object_get(config_json, "dtype"))
        json_object_set_new(config_json, "dtype", json_string(precision));
}

// ---- The tokenizer's files ----

// The tokens that begin a sequence (BOS) and end one (EOS) when we run the model.
typedef struct {
    int32_t bos, eos;
    // We taught the model a chat format that it did not come with. Generating would not stop at the source's EOS.
    bool replaces_source;
} OurTokens;

static OurTokens our_tokens(Export job, const ChatFormat *format) {
    int32_t bos = job.tokenizer->bos;
    return (OurTokens){.bos = bos,
                       .eos = format->reply_end >= 0 ? format->reply_end : bos,
                       .replaces_source = job.stage != STAGE_BASE && format->is_our_choice};
}

// The object for a file, which is added if there is none.
static json_t *file_in(json_t *files, const char *name) {
    if (!json_is_object(json_object_get(files, name))) json_object_set_new(files, name, json_object());
    return json_object_get(files, name);
}

static bool is_template_file(const char *name) {
    if (!strcmp(name, CHAT_TEMPLATE_FILE)) return true;
    if (!starts_with(name, CHAT_TEMPLATES_FOLDER "/") || !ends_with(name, TEMPLATE_ENDING)) return false;
    return !strchr(name + strlen(CHAT_TEMPLATES_FOLDER "/"), '/');
}

static bool is_paper(const char *name) {
    static const char *const names[] = MODEL_PAPERS;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i])) return true;
    return false;
}

// The names come from a file that anyone may have written, so only those that we know become paths.
static void copy_source_files(const Tokenizer *tokenizer, json_t *files) {
    static const char *const names[] = {TOKENIZER_CONFIG_FILE, SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE,
                                        GENERATION_CONFIG_FILE};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const json_t *contents = source_file(tokenizer, names[i]);
        if (json_is_object(contents)) json_object_set_new(files, names[i], json_deep_copy(contents));
    }
    const char *name;
    json_t *text;
    json_object_foreach(tokenizer->transformers_settings, name, text) {
        if ((is_template_file(name) || is_paper(name)) && json_is_string(text)) json_object_set(files, name, text);
    }
}

// A model's own class is kept only with its own tokenizer.json. The plain class runs any tokenizer.json as it is.
static void set_tokenizer_class(const Tokenizer *tokenizer, json_t *tokenizer_config) {
    const char *class_name = tokenizer_class_of(tokenizer);
    bool needs_python_files = json_object_get(tokenizer_config, "auto_map");
    if (!*class_name || !tokenizer->outline || needs_python_files) class_name = "PreTrainedTokenizerFast";
    json_object_set_new(tokenizer_config, "tokenizer_class", json_string(class_name));
    json_object_del(tokenizer_config, "auto_map");
}

// Templates stay where they were. The default is replaced if the model was trained with another.
static void set_chat_template(json_t *files, const char *template) {
    if (!template || !strcmp(template, NO_DEFAULT_TEMPLATE)) return;
    const char *name;
    const json_t *contents;
    json_object_foreach(files, name, contents) {
        if (!is_template_file(name)) continue;
        json_object_set_new(files, CHAT_TEMPLATE_FILE, json_string(template));
        return;
    }
    json_t *tokenizer_config = file_in(files, TOKENIZER_CONFIG_FILE);
    json_t *listed = json_object_get(tokenizer_config, "chat_template");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *entry = json_array_get(listed, i);
        if (strcmp(json_text(entry, "name"), "default") != 0) continue;
        json_object_set_new(entry, "template", json_string(template));
        return;
    }
    if (json_is_array(listed))
        json_array_append_new(listed, json_pack("{s:s, s:s}", "name", "default", "template", template));
    else if (json_is_object(listed))
        json_object_set_new(listed, "default", json_string(template));
    else
        json_object_set_new(tokenizer_config, "chat_template", json_string(template));
}

static void set_named_token(json_t *files, const Tokenizer *tokenizer, const char *key, int32_t id, bool replaces) {
    if (!replaces && json_object_get(tokenizer->named_tokens, key)) return;
    AUTO_JSON json_t *name = json_string(tokenizer_bytes(tokenizer, id).data);
    fill_in(file_in(files, TOKENIZER_CONFIG_FILE), key, json_incref(name), replaces);
    if (replaces) json_object_set(json_object_get(files, SPECIAL_TOKENS_FILE), key, name); // if there is that file
}

static void set_token_ids(json_t *files, const Tokenizer *tokenizer, OurTokens ours) {
    json_t *config_json = file_in(files, MODEL_CONFIG_FILE);
    AUTO_JSON json_t *source_ids = source_token_ids(tokenizer);
    json_object_update(config_json, source_ids);
    // With one of our own tokenizers, the source's ids mean nothing.
    bool replaces = ours.replaces_source || !tokenizer_is_from_transformers(tokenizer);
    fill_in(config_json, "bos_token_id", json_integer(ours.bos), replaces);
    fill_in(config_json, "eos_token_id", json_integer(ours.eos), replaces);
    // If it is left out, a model's class may assume one.
    fill_in(config_json, "pad_token_id", json_null(), !tokenizer_is_from_transformers(tokenizer));

    json_t *generation_config = file_in(files, GENERATION_CONFIG_FILE);
    bool is_new = json_object_size(generation_config) == 0;
    json_t *bos = json_member(config_json, "bos_token_id");
    json_t *eos = json_member(config_json, "eos_token_id");
    json_t *pad = json_member(config_json, "pad_token_id");
    if (bos && (is_new || replaces)) json_object_set(generation_config, "bos_token_id", bos);
    if (eos) fill_in(generation_config, "eos_token_id", json_incref(eos), replaces);
    if (pad && is_new) json_object_set(generation_config, "pad_token_id", pad);
}

static void add_tokenizer_settings(Export job, json_t *files) {
    const Tokenizer *tokenizer = job.tokenizer;
    ChatFormat format = chat_format_of(tokenizer);
    OurTokens ours = our_tokens(job, &format);
    copy_source_files(tokenizer, files);
    set_tokenizer_class(tokenizer, file_in(files, TOKENIZER_CONFIG_FILE));
    set_chat_template(files, format.jinja_template);
    // A BOS that the source did not have could change what its own template renders.
    if (format.is_our_choice) set_named_token(files, tokenizer, "bos_token", ours.bos, ours.replaces_source);
    set_named_token(files, tokenizer, "eos_token", ours.eos, ours.replaces_source);
    set_token_ids(files, tokenizer, ours);
}

json_t *settings_for_transformers(Export job, const char *precision) {
    json_t *files = json_object();
    json_t *config_json = model_config(job);
    set_precision(config_json, precision);
    json_object_set_new(files, MODEL_CONFIG_FILE, config_json);
    if (job.tokenizer) add_tokenizer_settings(job, files);
    return files;
}

json_t *settings_for_adapter(Export job) {
    json_t *files = json_object();
    if (job.tokenizer) add_tokenizer_settings(job, files);
    json_object_del(files, MODEL_CONFIG_FILE);
    return files;
}
