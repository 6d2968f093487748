// Writes a folder for Transformers' from_pretrained: the weights, the tokenizer, and the settings (export_settings.h).
#include "checkpoint/adapter.h"
#include "checkpoint/export.h"
#include "checkpoint/export_settings.h"
#include "checkpoint/export_weights.h"
#include "formats/safetensors.h"
#include "os/progress.h"
#include "tokenizer/transformers.h"

#define WEIGHTS_FILE "model.safetensors"

// ---- The weights ----

// The header as safetensors_write_header makes it, with F16 for each BF16. A space keeps the length the same.
static void write_f16_header(NewFile *file, const StateDict *weights) {
    static const char from[] = "\"dtype\":\"BF16\"";
    static const char to[] = "\"dtype\": \"F16\"";
    AUTO_FREE char *header = NULL;
    size_t size = 0;
    NewFile in_memory = {.stream = open_memstream(&header, &size)};
    safetensors_write_header(&in_memory, weights->entries.items, weights->entries.count);
    fclose(in_memory.stream);
    for (size_t at = 0; at + strlen(from) <= size; at++)
        if (!memcmp(header + at, from, strlen(from))) memcpy(header + at, to, sizeof to - 1);
    new_file_write(file, header, size);
}

static bool save_weights(Export job, const char *half_precision) {
    AUTO(state_dict_free) StateDict weights = {.half_precision = half_precision};
    if (!state_dict_collect(&weights, job.checkpoint, EXPORT_TRANSFORMERS)) return false;
    AUTO_FREE char *path = path_join(job.folder, WEIGHTS_FILE);
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    if (state_dict_is_f16(&weights))
        write_f16_header(&file, &weights);
    else
        safetensors_write_header(&file, weights.entries.items, weights.entries.count);
    for (size_t i = 0; i < weights.entries.count; i++) {
        const TensorEntry *entry = &weights.entries.items[i];
        new_file_write(&file, entry->data, type_bytes(entry->type));
    }
    return new_file_commit(&file);
}

// "bfloat16" or "float16" if the weights are so, or were before they were trained here. Otherwise NULL.
static const char *source_half_precision(Export job) {
    const char *stored = half_precision_of(&job.checkpoint->weights);
    if (stored || !job.tokenizer || !job.checkpoint->is_ours) return stored;
    const char *noted = json_text(job.tokenizer->transformers_settings, SOURCE_PRECISION_KEY);
    return !strcmp(noted, "bfloat16") || !strcmp(noted, "float16") ? noted : NULL;
}

// ---- The other files ----

// `contents` is JSON, or text.
static bool save_file(Export job, const char *name, const json_t *contents) {
    AUTO_FREE char *path = path_join(job.folder, name);
    return json_is_string(contents) ? write_file(path, json_slice(contents)) : json_save(path, contents);
}

static json_t *merges_text(const json_t *merges) {
    AUTO(text_free) Text text = {0};
    text_add(&text, "#version: 0.2\n");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        if (json_is_string(merge))
            text_printf(&text, "%s\n", json_string_value(merge));
        else
            text_printf(&text, "%s %s\n", json_string_value(json_array_get(merge, 0)),
                        json_string_value(json_array_get(merge, 1)));
    }
    return json_string(text.items);
}

static void add_vocabulary_files(const Tokenizer *tokenizer, json_t *files) {
    json_t *document = tokenizer_to_transformers(tokenizer);
    json_object_set_new(files, TRANSFORMERS_TOKENIZER_FILE, document);
    if (!source_file(tokenizer, VOCAB_FILE)) return;
    const json_t *model = json_object_get(document, "model");
    json_object_set(files, VOCAB_FILE, json_object_get(model, "vocab"));
    json_object_set_new(files, MERGES_FILE, merges_text(json_object_get(model, "merges")));
}

// While the tokenizer's own folder is at hand, these are copied byte for byte. Later, all but the last are made again.
static bool use_original_files(const Tokenizer *tokenizer, json_t *files) {
    static const char *const names[] = {TRANSFORMERS_TOKENIZER_FILE, VOCAB_FILE, MERGES_FILE, SENTENCEPIECE_FILE};
    if (!tokenizer->source_folder && source_file(tokenizer, SENTENCEPIECE_FILE))
        note("Checkpoints don't keep the source's %s. Transformers doesn't need it, and you can copy it over",
             SENTENCEPIECE_FILE);
    for (int i = 0; tokenizer->source_folder && i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(tokenizer->source_folder, names[i]);
        if (!is_file(path) || file_size(path) == 0) continue;
        AUTO(file_unmap) Slice contents = {0};
        if (!file_map(path, &contents)) return false;
        json_object_set_new(files, names[i], json_stringn_nocheck(contents.data, contents.size));
    }
    return true;
}

// What an earlier model left in the folder would be read as part of this one, so it is written over.
static bool cover_earlier_files(Export job, json_t *files) {
    static const char *const names[] = {SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE, CHAT_TEMPLATE_FILE};
    const json_t *template = json_object_get(json_object_get(files, TOKENIZER_CONFIG_FILE), "chat_template");
    for (int i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(job.folder, names[i]);
        if (!is_file(path) || json_object_get(files, names[i])) continue;
        bool is_template = !strcmp(names[i], CHAT_TEMPLATE_FILE);
        if (is_template && !json_is_string(template))
            return fail("%s would hide this model's chat templates: remove it, or choose another --output", path);
        json_object_set_new(files, names[i], is_template ? json_copy((json_t *)template) : json_object());
    }

    AUTO_FREE char *folder = path_join(job.folder, CHAT_TEMPLATES_FOLDER);
    AUTO(strings_free) Strings templates = {0};
    if (is_folder(folder) && !list_folder(folder, &templates)) return false;
    for (size_t i = 0; i < templates.count; i++) {
        AUTO_FREE char *name = path_join(CHAT_TEMPLATES_FOLDER, templates.items[i]);
        if (ends_with(name, TEMPLATE_ENDING) && !json_object_get(files, name))
            return fail("%s/%s is not this model's template: remove it, or choose another --output", job.folder, name);
    }
    return true;
}

static bool may_write_all(Export job, json_t *files, const char *weights_name) {
    const char *name;
    const json_t *contents;
    json_object_foreach(files, name, contents) {
        AUTO_FREE char *path = path_join(job.folder, name);
        if (!export_may_write(job, path)) return false;
    }
    AUTO_FREE char *weights_path = path_join(job.folder, weights_name);
    return export_may_write(job, weights_path);
}

bool export_prepare_files(Export job, json_t *files, const char *weights_name) {
    if (job.tokenizer) {
        add_vocabulary_files(job.tokenizer, files);
        if (!use_original_files(job.tokenizer, files)) return false;
        if (!cover_earlier_files(job, files)) return false;
    }
    return may_write_all(job, files, weights_name);
}

bool export_save_files(Export job, json_t *files, const char *last) {
    const char *name;
    const json_t *contents;
    json_object_foreach(files, name, contents) {
        if (strcmp(name, last) != 0 && !save_file(job, name, contents)) return false;
    }
    return save_file(job, last, json_object_get(files, last));
}

bool export_for_transformers(Export job) {
    if (!export_check_format(job, EXPORT_TRANSFORMERS)) return false;
    if (has_adapter(job.folder))
        return fail("%s holds an adapter, which would be applied on top of this model: choose another --output",
                    job.folder);
    const char *half_precision = source_half_precision(job);
    AUTO_JSON json_t *files = settings_for_transformers(job, half_precision ? half_precision : "float32");
    if (!export_prepare_files(job, files, WEIGHTS_FILE)) return false;
    if (!save_weights(job, half_precision)) return false;
    return export_save_files(job, files, MODEL_CONFIG_FILE); // which is what makes the folder a model
}
