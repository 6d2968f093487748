// Writes a folder for Transformers' from_pretrained. A model that came from Transformers gets back the settings that it
// came with (tokenizer/transformers_settings.h), and ours only fill the gaps.
#include "chat/chat.h"
#include "checkpoint/export.h"
#include "checkpoint/export_weights.h"
#include "checkpoint/transformers.h"
#include "formats/safetensors.h"
#include "tokenizer/transformers.h"

#define WEIGHTS_FILE "model.safetensors"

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

static json_t *copy_of_file(const Tokenizer *tokenizer, const char *name) {
    const json_t *kept = source_file(tokenizer, name);
    return json_is_object(kept) ? json_deep_copy(kept) : json_object();
}

// Takes over `value`, and sets it if `always`, or if the key is missing or null.
static void fill_in(json_t *settings, const char *key, json_t *value, bool always) {
    if (always || !json_member(settings, key)) json_object_set(settings, key, value);
    json_decref(value);
}

static json_t *tokenizer_config(const ChatFormat *format, OurTokens ours) {
    const Tokenizer *tokenizer = format->tokenizer;
    json_t *settings = copy_of_file(tokenizer, TOKENIZER_CONFIG_FILE);
    // This class runs tokenizer.json as it is. A model's own class may split text in another way, or want other files.
    json_object_set_new(settings, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
    json_object_del(settings, "auto_map");
    fill_in(settings, "bos_token", json_string(tokenizer_bytes(tokenizer, ours.bos).data), ours.replaces_source);
    fill_in(settings, "eos_token", json_string(tokenizer_bytes(tokenizer, ours.eos).data), ours.replaces_source);
    fill_in(settings, "chat_template", json_string(format->jinja_template), source_file(tokenizer, CHAT_TEMPLATE_FILE));
    return settings;
}

// The ids for config.json.
static json_t *token_ids(const Tokenizer *tokenizer, OurTokens ours) {
    json_t *ids = source_token_ids(tokenizer);
    fill_in(ids, "bos_token_id", json_integer(ours.bos), ours.replaces_source);
    fill_in(ids, "eos_token_id", json_integer(ours.eos), ours.replaces_source);
    fill_in(ids, "pad_token_id", json_null(), false); // if it is left out, a model's class may assume one
    return ids;
}

static json_t *generation_config(const Tokenizer *tokenizer, OurTokens ours, const json_t *ids) {
    json_t *settings = copy_of_file(tokenizer, GENERATION_CONFIG_FILE);
    fill_in(settings, "bos_token_id", json_incref(json_object_get(ids, "bos_token_id")), ours.replaces_source);
    fill_in(settings, "eos_token_id", json_incref(json_object_get(ids, "eos_token_id")), ours.replaces_source);
    json_t *pad = json_member(ids, "pad_token_id");
    if (pad) fill_in(settings, "pad_token_id", json_incref(pad), false);
    return settings;
}

static bool save_new_json(const char *folder, const char *name, json_t *value) { // takes over `value`
    AUTO_FREE char *path = path_join(folder, name);
    bool ok = json_save(path, value);
    json_decref(value);
    return ok;
}

// Also adds the tokens' ids to `config_json`.
static bool save_tokenizer_files(Export job, json_t *config_json) {
    const Tokenizer *tokenizer = job.tokenizer;
    ChatFormat format = chat_format_of(tokenizer);
    OurTokens ours = our_tokens(job, &format);
    AUTO_JSON json_t *ids = token_ids(tokenizer, ours);
    json_object_update(config_json, ids);
    if (!save_new_json(job.folder, TRANSFORMERS_TOKENIZER_FILE, tokenizer_to_transformers(tokenizer))) return false;
    if (!save_new_json(job.folder, TOKENIZER_CONFIG_FILE, tokenizer_config(&format, ours))) return false;
    if (!save_new_json(job.folder, GENERATION_CONFIG_FILE, generation_config(tokenizer, ours, ids))) return false;

    // A template file that an earlier model left there would be read in place of tokenizer_config.json's.
    AUTO_FREE char *template_path = path_join(job.folder, CHAT_TEMPLATE_FILE);
    if (!is_file(template_path)) return true;
    return write_file(template_path, slice_of(format.jinja_template));
}

static bool save_weights(Export job) {
    AUTO(state_dict_free) StateDict weights = {0};
    if (!state_dict_collect(&weights, job.checkpoint, EXPORT_TRANSFORMERS)) return false;
    AUTO_FREE char *path = path_join(job.folder, WEIGHTS_FILE);
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    safetensors_write_header(&file, weights.entries.items, weights.entries.count);
    for (size_t i = 0; i < weights.entries.count; i++) {
        const TensorEntry *entry = &weights.entries.items[i];
        new_file_write(&file, entry->data, type_bytes(entry->type));
    }
    return new_file_commit(&file);
}

static bool may_write_all(Export job) {
    static const char *const names[] = {TRANSFORMERS_CONFIG_FILE, WEIGHTS_FILE,           TRANSFORMERS_TOKENIZER_FILE,
                                        TOKENIZER_CONFIG_FILE,    GENERATION_CONFIG_FILE, CHAT_TEMPLATE_FILE};
    for (int i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(job.folder, names[i]);
        if (!export_may_write(job, path)) return false;
    }
    return true;
}

bool export_for_transformers(Export job) {
    if (!export_check_format(job, EXPORT_TRANSFORMERS)) return false;
    if (!may_write_all(job)) return false;
    if (!save_weights(job)) return false;
    AUTO_JSON json_t *config_json = config_to_transformers(&job.checkpoint->config);
    if (job.tokenizer && !save_tokenizer_files(job, config_json)) return false;
    AUTO_FREE char *config_path = path_join(job.folder, TRANSFORMERS_CONFIG_FILE);
    return json_save(config_path, config_json);
}
