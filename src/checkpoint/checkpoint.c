#include "checkpoint/checkpoint.h"

#include "checkpoint/load.h"
#include "checkpoint/revisions.h"
#include "checkpoint/transformers.h"
#include "checkpoint/upstream_optimizer.h"
#include "model/architectures/table.h"
#include "model/create.h"
#include "model/quantized.h"
#include "tokenizer/store.h"

// Beside model<id>.<ending> lie meta<id>.json and optim<id>.safetensors.
static char *sibling(const Checkpoint *checkpoint, const char *part, const char *ending) {
    const char *name = path_name(checkpoint->path), *id = starts_with(name, "model") ? name + strlen("model") : "";
    return format_string("%.*s%s%.*s%s", (int)(name - checkpoint->path), checkpoint->path, part, (int)strcspn(id, "."),
                         id, ending);
}

static bool read_config(Checkpoint *checkpoint, const char *revision) {
    const json_t *config = json_object_get(checkpoint->meta, "model_config");
    checkpoint->is_ours = json_object_get(checkpoint->meta, "format");
    if (!strcmp(json_text(checkpoint->meta, "format"), QUANTIZED_FORMAT)) {
        if (!json_check_format(checkpoint->meta, QUANTIZED_FORMAT, QUANTIZED_VERSION)) return false;
        checkpoint->weight_bits = quantized_bits(json_text(checkpoint->meta, "quant"));
        if (!checkpoint->weight_bits) return fail("its quant is not bf16, int8 or int4");
    } else if (checkpoint->is_ours && !json_check_format(checkpoint->meta, CHECKPOINT_FORMAT, CHECKPOINT_VERSION)) {
        return false;
    }
    if (!json_is_object(config)) return fail("it has no model_config");
    if (!checkpoint->is_ours) return config_of_upstream(config, &checkpoint->weights, revision, &checkpoint->config);
    const Architecture *architecture = architecture_named(json_text(config, "architecture"));
    return architecture && config_from_json(config, architecture, &checkpoint->config);
}

static char *folder_of(const Checkpoint *checkpoint) {
    return is_folder(checkpoint->path) ? format_string("%s", checkpoint->path) : path_folder(checkpoint->path);
}

static bool open_transformers(Checkpoint *checkpoint, const char *config_path) {
    char *folder = folder_of(checkpoint);
    free(checkpoint->path);
    checkpoint->path = folder;
    checkpoint->meta = json_object();
    AUTO_JSON json_t *config = json_read_object(config_path);
    return config && (config_from_transformers(config, &checkpoint->config) || fail_in("%s", config_path)) &&
           read_transformers_weights(folder, &checkpoint->config, &checkpoint->weights);
}

bool checkpoint_open(Checkpoint *checkpoint, ModelChoice choice) {
    static const char compiled_prefix[] = "_orig_mod."; // left by torch.compile
    *checkpoint = (Checkpoint){.path = find_weights(choice)};
    if (!checkpoint->path) return false;
    AUTO_FREE char *folder = folder_of(checkpoint);
    AUTO_FREE char *config_path = path_join(folder, TRANSFORMERS_CONFIG_FILE);
    AUTO_FREE char *meta_path = sibling(checkpoint, "meta", ".json");
    if (is_folder(checkpoint->path) || (is_file(config_path) && !is_file(meta_path)))
        return open_transformers(checkpoint, config_path);
    if (!tensors_add_file(&checkpoint->weights, checkpoint->path)) return false;
    for (size_t i = 0; i < checkpoint->weights.tensors.count; i++) {
        StoredTensor *tensor = &checkpoint->weights.tensors.items[i];
        if (starts_with(tensor->name, compiled_prefix)) tensor->name += strlen(compiled_prefix);
    }

    if (!is_file(meta_path)) return fail("%s needs its metadata beside it, in %s", checkpoint->path, meta_path);
    checkpoint->meta = json_read_object(meta_path);
    return checkpoint->meta && (read_config(checkpoint, choice.revision) || fail_in("%s", meta_path));
}

void checkpoint_close(Checkpoint *checkpoint) {
    free(checkpoint->path);
    json_decref(checkpoint->meta);
    tensors_free(&checkpoint->weights);
    *checkpoint = (Checkpoint){0};
}

// A table may have been saved with fewer rows of padding, down to `min_rows`.
static const StoredTensor *find_shaped(const TensorSet *set, const char *name, Type type, int64_t min_rows) {
    const StoredTensor *tensor = tensors_find(set, name);
    if (!tensor) return fail_null("the tensor %s is missing", name);
    int64_t rows = tensor->shape.dims[0];
    if (rows < min_rows || rows > type.dims[0] || !same_shape(with_dim(tensor->shape, 0, type.dims[0]), type))
        return fail_null("the tensor %s has the shape %s, where the metadata implies %s", name,
                         shape_name(tensor->shape).text, shape_name(type).text);
    return tensor;
}

bool checkpoint_is_exact(const Checkpoint *checkpoint, const char *purpose) {
    return !checkpoint->weight_bits ||
           fail("%s is quantized, so it can only be run: %s the model that it was made from", checkpoint->path,
                purpose);
}

static bool is_part_of(const Model *model, const char *tensor_name, bool may_be_packed) {
    bool is_packed = may_be_packed && ends_with(tensor_name, PACKED_SUFFIX);
    AUTO_FREE char *name = duplicate(tensor_name, strlen(tensor_name) - (is_packed ? strlen(PACKED_SUFFIX) : 0));
    const Parameter *parameter = model_parameter(model, name);
    return parameter && (!is_packed || parameter->packed);
}

static bool holds_parameter(const TensorSet *weights, const Model *model, const Parameter *parameter) {
    const StoredTensor *packed = find_packed(weights, parameter);
    Type type = quantized_type(model, parameter);
    if (packed && !tensor_as_stored(packed, type))
        return fail("the tensor %s is not i32 %s, as the metadata implies", packed->name, shape_name(type).text);
    int64_t min_rows = is_embedding(parameter) ? model->config.vocab_size : parameter->type.dims[0];
    return (packed && !parameter->variable) || find_shaped(weights, parameter->name, parameter->type, min_rows);
}

bool checkpoint_fits(const Checkpoint *checkpoint, const Model *model) {
    const TensorSet *weights = &checkpoint->weights;
    for (size_t i = 0; i < weights->tensors.count; i++)
        if (!is_part_of(model, weights->tensors.items[i].name, checkpoint->weight_bits))
            return fail("%s: the tensor %s is not part of this architecture", checkpoint->path,
                        weights->tensors.items[i].name);
    for (size_t i = 0; i < model->parameters.count; i++)
        if (!holds_parameter(weights, model, &model->parameters.items[i])) return fail_in("%s", checkpoint->path);
    return true;
}

Model *checkpoint_model(const Checkpoint *checkpoint, const Config *config, Device *device, ModelOptions options) {
    if (!options.inference_only && !checkpoint_is_exact(checkpoint, "train")) return NULL;
    int stored_bits = checkpoint->weight_bits;
    if (stored_bits && options.weight_bits && options.weight_bits != stored_bits)
        return fail_null("%s is already in %s: leave out --quant", checkpoint->path, quantized_name(stored_bits));
    if (stored_bits) options.weight_bits = stored_bits;
    Model *model = model_new(config, device, options);
    if (!model) return NULL;
    bool ok = checkpoint_fits(checkpoint, model);
    Pool *pool = loading_pool(model);
    for (size_t i = 0; ok && i < model->parameters.count; i++)
        ok = load_parameter(model, &model->parameters.items[i], &checkpoint->weights, pool);
    pool_free(pool);
    return_free_memory(); // that parsing left, before any mapped weight is touched
    if (ok) return model;
    model_free(model);
    return NULL;
}

// Ours is beside the weights. Upstream keeps one for all its models, two folders up or in the base directory.
static char *find_tokenizer(const Checkpoint *checkpoint) {
    AUTO_FREE char *folder = folder_of(checkpoint);
    char *beside = tokenizer_file_in(folder);
    if (beside) return beside;
    if (is_folder(checkpoint->path)) return fail_null("%s has no tokenizer.json: pass --tokenizer", folder);
    AUTO_FREE char *above = path_join(folder, "../../tokenizer");
    AUTO_FREE char *shared = is_folder(above) ? format_string("%s", above) : base_dir_path("tokenizer");
    AUTO_FREE char *upstream = path_join(shared, UPSTREAM_TOKENIZER_FILE);
    char *found = !checkpoint->is_ours && is_file(upstream) ? format_string("%s", upstream) : tokenizer_file_in(shared);
    return found ? found
                 : fail_null("%s has no tokenizer beside it or in %s: pass --tokenizer", checkpoint->path, shared);
}

Tokenizer *checkpoint_tokenizer(const Checkpoint *checkpoint, const char *path) {
    AUTO_FREE char *found = path ? format_string("%s", path) : find_tokenizer(checkpoint);
    Tokenizer *tokenizer = found ? tokenizer_load(found) : NULL;
    if (!tokenizer) return NULL;
    const char *expected = json_text(checkpoint->meta, "tokenizer_fingerprint");
    if (tokenizer_size(tokenizer) != checkpoint->config.vocab_size)
        fail("%s is not the tokenizer of %s: it has %d tokens, and the model %lld", found, checkpoint->path,
             tokenizer_size(tokenizer), (long long)checkpoint->config.vocab_size);
    else if (*expected && strcmp(expected, tokenizer_fingerprint(tokenizer).hex) != 0)
        fail("%s is not the tokenizer that %s was trained with", found, checkpoint->path);
    else
        return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

int checkpoint_processes(const Checkpoint *checkpoint) {
    AUTO_FREE char *stem = sibling(checkpoint, "optim", "");
    return upstream_optimizer_shards(stem);
}

// Upstream's older revisions saved other optimizers.
bool checkpoint_has_optimizer(const Checkpoint *checkpoint) {
    AUTO_FREE char *path = sibling(checkpoint, "optim", ".safetensors");
    return checkpoint->is_ours ? is_file(path) : checkpoint->config.has_backout && checkpoint_processes(checkpoint);
}

static bool load_moment(const TensorSet *set, const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    Type type = moment_type(optimizer, group, moment);
    size_t bytes = type_bytes(variable_whole_type(group->moments[moment]));
    char *data = pages_new(bytes);
    bool ok = data;
    for (size_t i = 0; i < group->members.count && ok; i++) {
        AUTO_FREE char *name = format_string("%s.%s", optimizer->model->parameters.items[group->members.items[i]].name,
                                             moment_name(optimizer, group, moment));
        const StoredTensor *tensor = find_shaped(set, name, type, type.dims[0]);
        if (tensor) tensor_read(tensor, F32, data + i * type_bytes(type));
        ok = tensor;
    }
    ok = ok && variable_write(group->moments[moment], data);
    pages_free(data, bytes);
    return ok;
}

bool checkpoint_load_optimizer(const Checkpoint *checkpoint, Optimizer *optimizer, Ints *data_state) {
    AUTO_FREE char *path = sibling(checkpoint, "optim", checkpoint->is_ours ? ".safetensors" : "");
    if (!checkpoint->is_ours) return load_upstream_optimizer(path, optimizer);
    AUTO(tensors_free) TensorSet set = {0};
    if (!tensors_add_file(&set, path)) return false;
    for (size_t i = 0; i < optimizer->groups.count; i++)
        for (int moment = 0; moment < 2; moment++)
            if (!load_moment(&set, optimizer, &optimizer->groups.items[i], moment)) return fail_in("%s", path);
    optimizer->steps = json_integer_value(json_object_get(checkpoint->meta, "optimizer_steps"));
    if (!data_state) return true;
    const StoredTensor *state = tensors_find(&set, DATA_STATE_TENSOR);
    if (!state) return fail("%s: the tensor %s is missing", path, DATA_STATE_TENSOR);
    RESERVE(data_state, (size_t)type_count(state->shape));
    data_state->count = type_count(state->shape);
    tensor_read(state, I32, data_state->items);
    return true;
}

Fingerprint checkpoint_fingerprint(const Checkpoint *checkpoint) {
    AUTO(text_free) Text sample = {0};
    for (size_t i = 0; i < checkpoint->weights.tensors.count; i++) {
        StoredTensor corner = checkpoint->weights.tensors.items[i];
        for (int axis = 0; axis < corner.shape.rank; axis++) corner.shape.dims[axis] = MIN(corner.shape.dims[axis], 4);
        float values[1 << 2 * MAX_RANK];
        tensor_read(&corner, F32, values);
        text_append(&sample, values, type_count(corner.shape) * sizeof *values);
    }
    return fingerprint_of(text_slice(&sample));
}

bool checkpoint_brings_tokenizer(const Checkpoint *checkpoint) {
    AUTO_FREE char *folder = folder_of(checkpoint);
    AUTO_FREE char *beside = tokenizer_file_in(folder);
    return beside;
}
