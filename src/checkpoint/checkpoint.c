// Works out a checkpoint's format and Config, checks its tensors against the model, and loads them.
#include "checkpoint/checkpoint.h"

#include "checkpoint/adapter.h"
#include "checkpoint/load.h"
#include "checkpoint/revisions.h"
#include "checkpoint/transformers.h"
#include "model/architectures/table.h"
#include "model/create.h"
#include "model/lora.h"
#include "model/quantized.h"
#include "net/hub.h"

char *checkpoint_sibling(const Checkpoint *checkpoint, const char *part, const char *ending) {
    const char *name = path_name(checkpoint->path);
    const char *step = starts_with(name, "model") ? name + strlen("model") : ""; // such as "_000012.pt"
    int folder_size = (int)(name - checkpoint->path);
    return format_string("%.*s%s%.*s%s", folder_size, checkpoint->path, part, (int)strcspn(step, "."), step, ending);
}

// Its file holds an adapter's factors, where any other holds weights.
static bool read_lora_format(Checkpoint *checkpoint) {
    if (!json_check_format(checkpoint->meta, LORA_FORMAT, LORA_VERSION)) return false;
    const json_t *alpha = json_object_get(checkpoint->meta, "lora_alpha");
    json_int_t rank = json_integer_value(json_object_get(checkpoint->meta, "lora_rank"));
    if (rank < 1 || rank > MAX_LORA_RANK) return fail("its lora_rank is not from 1 to %d", MAX_LORA_RANK);
    if (!json_is_number(alpha)) return fail("it has no lora_alpha");
    checkpoint->lora = (LoraOptions){.rank = rank, .alpha = json_number_value(alpha)};
    checkpoint->factors = checkpoint->weights;
    checkpoint->weights = (TensorSet){0};
    return true;
}

static bool read_our_format(Checkpoint *checkpoint) {
    const json_t *meta = checkpoint->meta;
    if (!strcmp(json_text(meta, "format"), LORA_FORMAT)) return read_lora_format(checkpoint);
    if (strcmp(json_text(meta, "format"), QUANTIZED_FORMAT) != 0)
        return json_check_format(meta, CHECKPOINT_FORMAT, CHECKPOINT_VERSION);
    if (!json_check_format(meta, QUANTIZED_FORMAT, QUANTIZED_VERSION)) return false;
    checkpoint->weight_bits = quantized_bits(json_text(meta, "quant"));
    if (!checkpoint->weight_bits) return fail("its quant is not bf16, int8 or int4");
    return true;
}

static bool read_config(Checkpoint *checkpoint, const char *revision) {
    checkpoint->is_ours = json_object_get(checkpoint->meta, "format");
    if (checkpoint->is_ours && !read_our_format(checkpoint)) return false;
    const json_t *config = json_object_get(checkpoint->meta, "model_config");
    if (!json_is_object(config)) return fail("it has no model_config");
    if (!checkpoint->is_ours) return config_of_upstream(config, &checkpoint->weights, revision, &checkpoint->config);
    const Architecture *architecture = architecture_named(json_text(config, "architecture"));
    return architecture && config_from_json(config, architecture, &checkpoint->config);
}

char *checkpoint_folder(const Checkpoint *checkpoint) {
    return is_folder(checkpoint->path) ? format_string("%s", checkpoint->path) : path_folder(checkpoint->path);
}

static bool open_transformers(Checkpoint *checkpoint, const char *config_path) {
    char *folder = checkpoint_folder(checkpoint);
    free(checkpoint->path);
    checkpoint->path = folder;
    checkpoint->meta = json_object();
    AUTO_JSON json_t *config_json = json_read_object(config_path);
    if (!config_json) return false;
    if (!config_from_transformers(config_json, &checkpoint->config)) return fail_in("%s", config_path);
    return read_transformers_weights(folder, &checkpoint->config, &checkpoint->weights);
}

// Ours or upstream's: a file of weights, with its metadata beside it.
static bool open_with_metadata(Checkpoint *checkpoint, const char *meta_path, const char *revision) {
    if (!tensors_add_file(&checkpoint->weights, checkpoint->path)) return false;
    for (size_t i = 0; i < checkpoint->weights.tensors.count; i++) {
        StoredTensor *tensor = &checkpoint->weights.tensors.items[i];
        if (starts_with(tensor->name, COMPILED_PREFIX)) tensor->name += strlen(COMPILED_PREFIX);
    }
    if (!is_file(meta_path)) return fail("%s needs its metadata beside it, in %s", checkpoint->path, meta_path);
    checkpoint->meta = json_read_object(meta_path);
    if (!checkpoint->meta) return false;
    if (!read_config(checkpoint, revision)) return fail_in("%s", meta_path);
    return true;
}

// Opens what is at the checkpoint's path, leaving aside any adapter there.
static bool open_model(Checkpoint *checkpoint, const char *revision) {
    AUTO_FREE char *folder = checkpoint_folder(checkpoint);
    AUTO_FREE char *config_path = path_join(folder, TRANSFORMERS_CONFIG_FILE);
    AUTO_FREE char *meta_path = checkpoint_sibling(checkpoint, "meta", ".json");
    bool is_transformers = is_folder(checkpoint->path) || (is_file(config_path) && !is_file(meta_path));
    if (is_transformers) return open_transformers(checkpoint, config_path);
    return open_with_metadata(checkpoint, meta_path, revision);
}

static bool open_base(Checkpoint *checkpoint, const char *base) {
    checkpoint->path = find_weights((ModelChoice){.path = base, .step = -1});
    if (!checkpoint->path) return false;
    if (has_adapter(checkpoint->path) && strcmp(base, checkpoint->adapter) != 0) return fail("it is itself an adapter");
    if (!open_model(checkpoint, NULL)) return false;
    if (checkpoint_is_lora(checkpoint)) return fail("it is itself an adapter");
    return checkpoint_is_exact(checkpoint, "adapt");
}

static bool open_with_adapter(Checkpoint *checkpoint) {
    AUTO_FREE char *base = adapter_base(checkpoint->adapter);
    if (!base) return false;
    if (!open_base(checkpoint, base))
        return fail_in("the adapter %s needs its base model, %s", checkpoint->adapter, base);
    return adapter_merge(checkpoint->adapter, &checkpoint->config, &checkpoint->weights);
}

// A step that was asked for by its number or its file must be whole. Otherwise an earlier one will do.
static char *find_whole_weights(ModelChoice choice, StepUse use) {
    AUTO_FREE char *path = find_weights(choice);
    if (!path) return NULL;
    bool is_named = choice.step >= 0 || (choice.path && is_file(choice.path));
    if (!is_named) return newest_whole_step(path, use);
    return check_step(path, use) ? format_string("%s", path) : NULL;
}

bool checkpoint_open_alone(Checkpoint *checkpoint, ModelChoice choice, StepUse use) {
    *checkpoint = (Checkpoint){0};
    char *path = find_whole_weights(choice, use);
    if (!path) return false;
    if (choice.path && is_hub_name(choice.path) && file_size(choice.path) < 0)
        checkpoint->hub_name = format_string("%s", choice.path);
    if (has_adapter(path)) {
        checkpoint->adapter = path;
        return open_with_adapter(checkpoint);
    }
    checkpoint->path = path;
    return open_model(checkpoint, choice.revision);
}

void checkpoint_close(Checkpoint *checkpoint) {
    free(checkpoint->path);
    free(checkpoint->adapter);
    free(checkpoint->hub_name);
    tensors_free(&checkpoint->factors);
    tensors_free(&checkpoint->calibrated);
    strings_free(&checkpoint->bases);
    json_decref(checkpoint->meta);
    tensors_free(&checkpoint->weights);
    *checkpoint = (Checkpoint){0};
}

bool checkpoint_is_exact(const Checkpoint *checkpoint, const char *purpose) {
    if (!checkpoint->weight_bits) return true;
    return fail("%s is quantized, so it can only be run: %s the model that it was made from", checkpoint->path,
                purpose);
}

static bool is_part_of(const Model *model, const char *tensor_name, bool may_be_packed) {
    if (!may_be_packed || !ends_with(tensor_name, PACKED_SUFFIX)) return model_parameter(model, tensor_name);
    AUTO_FREE char *name = duplicate(tensor_name, strlen(tensor_name) - strlen(PACKED_SUFFIX));
    const Parameter *parameter = model_parameter(model, name);
    return parameter && parameter->packed;
}

static bool holds_parameter(const TensorSet *weights, const Model *model, const Parameter *parameter) {
    const StoredTensor *packed = find_packed(weights, parameter);
    if (packed) {
        Type type = quantized_type(model, parameter);
        if (!tensor_as_stored(packed, type))
            return fail("the tensor %s is not i32 %s, as the metadata implies", packed->name, shape_name(type).text);
        if (!parameter->variable) return true; // the packed form is all that the model needs
    }
    int64_t min_rows = is_embedding(parameter) ? model->config.vocab_size : parameter->type.dims[0];
    return find_shaped(weights, parameter->name, parameter->type, min_rows);
}

bool checkpoint_fits(const Checkpoint *checkpoint, const Model *model) {
    const TensorSet *weights = &checkpoint->weights;
    for (size_t i = 0; i < weights->tensors.count; i++) {
        const char *name = weights->tensors.items[i].name;
        if (!is_part_of(model, name, checkpoint->weight_bits))
            return fail("%s: the tensor %s is not part of this architecture", checkpoint->path, name);
    }
    for (size_t i = 0; i < model->base_count; i++)
        if (!holds_parameter(weights, model, &model->parameters.items[i])) return fail_in("%s", checkpoint->path);
    return true;
}

static bool load_parameters(Model *model, const TensorSet *weights) {
    Pool *pool = loading_pool(model);
    bool ok = true;
    for (size_t i = 0; ok && i < model->base_count; i++)
        ok = load_parameter(model, &model->parameters.items[i], weights, pool);
    pool_free(pool);
    return_free_memory(); // that parsing left, before any mapped weight is touched
    return ok;
}

Model *checkpoint_model(const Checkpoint *checkpoint, const Config *config, Device *device, ModelOptions options) {
    if (!options.inference_only && !checkpoint_is_exact(checkpoint, "train")) return NULL;
    int stored_bits = checkpoint->weight_bits;
    if (stored_bits && options.weight_bits && options.weight_bits != stored_bits)
        return fail_null("%s is already in %s: leave out --quant", checkpoint->path, quantized_name(stored_bits));
    if (stored_bits) options.weight_bits = stored_bits;

    Model *model = model_new(config, device, options);
    if (!model) return NULL;
    if (checkpoint_fits(checkpoint, model) && load_parameters(model, &checkpoint->weights)) return model;
    model_free(model);
    return NULL;
}

const char *half_precision_of(const TensorSet *weights) {
    for (size_t i = 0; i < weights->tensors.count; i++) {
        if (weights->tensors.items[i].stored == STORED_BF16) return "bfloat16";
        if (weights->tensors.items[i].stored == STORED_F16) return "float16";
    }
    return NULL;
}

Fingerprint checkpoint_fingerprint(const Checkpoint *checkpoint) {
    enum { CORNER_BITS = 2, CORNER = 1 << CORNER_BITS }; // elements along each axis
    AUTO(text_free) Text sample = {0};
    // A LoRA run has checked its base's own fingerprint.
    const TensorSet *set = checkpoint_is_lora(checkpoint) ? &checkpoint->factors : &checkpoint->weights;
    for (size_t i = 0; i < set->tensors.count; i++) {
        StoredTensor corner = set->tensors.items[i];
        for (int axis = 0; axis < corner.shape.rank; axis++)
            corner.shape.dims[axis] = MIN(corner.shape.dims[axis], CORNER);
        float values[1 << (CORNER_BITS * MAX_RANK)];
        tensor_read(&corner, F32, values);
        text_append(&sample, values, type_count(corner.shape) * sizeof *values);
    }
    return fingerprint_of(text_slice(&sample));
}
