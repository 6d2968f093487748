// Reads a folder that Transformers' save_pretrained wrote. What is particular to a family is in its TransformersFormat.
#include "checkpoint/transformers.h"

#include "model/architectures/table.h"
#include "model/model.h"
#include "os/file.h"

bool config_from_transformers(const json_t *config_json, Config *config) {
    const char *model_type = json_text(config_json, "model_type");
    if (!*model_type) return fail("model_type is missing, or is not a name");
    const Architecture *architecture = architecture_of_model_type(model_type);
    if (!architecture) return false;
    *config = (Config){.architecture = architecture};
    return architecture->transformers.read_config(config_json, config) && config_check(config);
}

json_t *config_to_transformers(const Config *config) {
    const Architecture *architecture = config->architecture;
    json_t *config_json = json_pack("{s:s, s:[s]}", "model_type", architecture->name, "architectures",
                                    architecture->transformers.class_name);
    if (architecture->transformers.write_config(config, config_json)) return config_json;
    json_decref(config_json);
    return NULL;
}

// Frees `name`, and returns it with its first `from`, if it has one, replaced.
static char *replace_part(char *name, const char *from, const char *to) {
    const char *found = strstr(name, from);
    if (!found) return name;
    char *renamed = format_string("%.*s%s%s", (int)(found - name), name, to, found + strlen(from));
    free(name);
    return renamed;
}

char *transformers_tensor_name(const Config *config, const char *ours) {
    char *name = format_string("%s", ours);
    for (const TensorRename *rename = config->architecture->transformers.renames; rename && rename->ours; rename++)
        name = replace_part(name, rename->ours, rename->theirs);
    return name;
}

// A multimodal model has its text model under one of two prefixes, by the version of Transformers that saved it.
static const TensorRename TEXT_MODEL_PREFIXES[] = {{"model.", "model.language_model."}, {"", "language_model."}};

static bool is_for_images(const Config *config, const char *name) {
    if (!config->architecture->transformers.multimodal_type) return false;
    return strstr(name, "vision_tower.") || strstr(name, "multi_modal_projector.");
}

char *our_tensor_name(const Config *config, const char *theirs) {
    if (starts_with(theirs, COMPILED_PREFIX)) theirs += strlen(COMPILED_PREFIX);
    const TransformersFormat *format = &config->architecture->transformers;
    const char *prefix = format->omitted_prefix;
    bool lacks_prefix = prefix && !starts_with(theirs, prefix) && !starts_with(theirs, "lm_head.");
    char *name = format_string("%s%s", lacks_prefix ? prefix : "", theirs);
    for (int i = 0; format->multimodal_type && i < COUNT_OF(TEXT_MODEL_PREFIXES); i++)
        name = replace_part(name, TEXT_MODEL_PREFIXES[i].theirs, TEXT_MODEL_PREFIXES[i].ours);
    for (const TensorRename *rename = format->renames; rename && rename->ours; rename++)
        name = replace_part(name, rename->theirs, rename->ours);
    return name;
}

// A large model is cut into shards, and an index gives the file of each tensor.
static bool add_shards(const char *folder, const char *index_path, TensorSet *set) {
    AUTO_JSON json_t *index = json_read_object(index_path);
    if (!index) return false;
    AUTO_JSON json_t *added = json_object();
    const char *tensor_name;
    const json_t *shard;
    json_object_foreach(json_member(index, "weight_map"), tensor_name, shard) {
        const char *file = json_string_value(shard);
        if (!file || strchr(file, '/')) return fail("%s names a shard outside its folder", index_path);
        if (json_object_get(added, file)) continue;
        json_object_set_new(added, file, json_true());
        AUTO_FREE char *path = path_join(folder, file);
        if (!tensors_add_file(set, path)) return false;
    }
    return true;
}

static bool add_files(const char *folder, TensorSet *set) {
    static const char *const names[] = {"model.safetensors", "pytorch_model.bin"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *whole = path_join(folder, names[i]);
        AUTO_FREE char *index = format_string("%s.index.json", whole);
        if (is_file(whole)) return tensors_add_file(set, whole);
        if (is_file(index)) return add_shards(folder, index, set);
    }
    return fail("%s has a config.json, but no model.safetensors or pytorch_model.bin, whole or in shards", folder);
}

static bool have_equal_values(const StoredTensor *a, const StoredTensor *b) {
    if (!b || a->stored != b->stored || !same_shape(a->shape, b->shape)) return false;
    if (!tensor_is_dense(a) || !tensor_is_dense(b)) return false;
    return !memcmp(a->data, b->data, type_count(a->shape) * stored_size(a->stored));
}

// Older files hold the causal mask and RoPE's frequencies, which follow from the configuration.
static bool is_constant_buffer(const char *name) {
    return ends_with(name, ".attn.bias") || ends_with(name, ".attn.masked_bias") ||
           ends_with(name, ".rotary_emb.inv_freq");
}

bool read_transformers_weights(const char *folder, const Config *config, TensorSet *set) {
    if (!add_files(folder, set)) return false;
    for (size_t i = 0; i < set->tensors.count; i++) {
        AUTO_FREE char *name = our_tensor_name(config, set->tensors.items[i].name);
        set->tensors.items[i].name = arena_duplicate(&set->arena, name, strlen(name));
    }
    // Tied tensors are saved once, under either name.
    const char *embedding = config->architecture->embedding;
    StoredTensor *head = (StoredTensor *)tensors_find(set, HEAD_TENSOR);
    if (config->has_tied_head && head && !tensors_find(set, embedding)) head->name = embedding;

    // Backwards, since a tensor is dropped by moving the last into its place.
    for (size_t i = set->tensors.count; i--;) {
        StoredTensor *tensor = &set->tensors.items[i];
        bool repeats_embedding = config->has_tied_head && !strcmp(tensor->name, HEAD_TENSOR);
        if (repeats_embedding && !have_equal_values(tensor, tensors_find(set, embedding)))
            return fail("%s: config.json ties the head to the embedding, but %s differs from it", folder, HEAD_TENSOR);
        if (repeats_embedding || is_constant_buffer(tensor->name) || is_for_images(config, tensor->name)) {
            set->tensors.count--;
            *tensor = set->tensors.items[set->tensors.count];
        }
    }
    return true;
}
