// Writes a quantized checkpoint, whose matrices are ready to be mapped. docs/formats.md describes it.
#include "checkpoint/export.h"
#include "checkpoint/load.h"
#include "formats/safetensors.h"
#include "model/create.h"
#include "model/quantized.h"
#include "tokenizer/store.h"

// The tensors that the file will hold. They are listed first, for its header, and then converted one at a time.
typedef struct {
    const Checkpoint *checkpoint;
    Model *model;               // only an outline: names and shapes, with no device
    ARRAY(TensorEntry) entries; // with no data
    Ints parameters;            // for each entry, the index of its parameter in the model
    Strings names;
} Contents;

static void contents_free(Contents *contents) {
    model_free(contents->model);
    free(contents->entries.items);
    ints_free(&contents->parameters);
    strings_free(&contents->names);
}

static void add_entry(Contents *contents, int32_t parameter, const char *suffix, Type type) {
    char *name = format_string("%s%s", contents->model->parameters.items[parameter].name, suffix);
    PUSH(&contents->names, name);
    PUSH(&contents->entries, (TensorEntry){.name = name, .type = type});
    PUSH(&contents->parameters, parameter);
}

// Packed matrices go first: each is a whole number of cache lines, so all of them stay aligned when mapped. With bf16
// nothing is packed, so that any device can load the file.
static void list_entries(Contents *contents) {
    const Model *model = contents->model;
    int32_t count = (int32_t)model->parameters.count;
    bool packs = model->options.weight_bits < 16;
    for (int32_t i = 0; i < count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        if (packs && parameter->packed) add_entry(contents, i, PACKED_SUFFIX, parameter->packed->type);
    }
    for (int32_t i = 0; i < count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        if (parameter->variable)
            add_entry(contents, i, "", parameter->variable->type);
        else if (!packs)
            add_entry(contents, i, "", with_dtype(parameter->type, BF16));
    }
}

static bool write_entry(NewFile *file, const Contents *contents, size_t index, Pool *pool) {
    const Parameter *parameter = &contents->model->parameters.items[contents->parameters.items[index]];
    const StoredTensor *tensor = tensors_find(&contents->checkpoint->weights, parameter->name);
    Type type = contents->entries.items[index].type;
    void *data = pages_new(type_bytes(type));
    if (!data) return false;
    bool is_packed = type.dtype == I32;
    const StoredTensor *calibrated = find_packed(&contents->checkpoint->calibrated, parameter);
    if (is_packed && calibrated)
        tensor_read(calibrated, I32, data);
    else if (is_packed)
        quantized_pack(contents->model, parameter, tensor, false, pool, data);
    else
        tensor_read(tensor, type.dtype, data);
    new_file_write(file, data, type_bytes(type));
    pages_free(data, type_bytes(type));
    tensor_drop_pages(tensor); // so that only one tensor is in memory at a time
    return true;
}

static bool write_weights(NewFile *file, const Checkpoint *checkpoint, int bits) {
    AUTO(contents_free) Contents contents = {.checkpoint = checkpoint};
    contents.model = model_outline(&checkpoint->config, NULL, (ModelOptions){.weight_bits = bits});
    if (!checkpoint_fits(checkpoint, contents.model)) return false;
    list_entries(&contents);
    safetensors_write_header(file, contents.entries.items, contents.entries.count);
    Pool *pool = loading_pool(contents.model);
    bool ok = true;
    for (size_t i = 0; i < contents.entries.count && ok; i++) ok = write_entry(file, &contents, i, pool);
    pool_free(pool);
    return ok;
}

// Another model's files would be opened in place of ours, or would lose their tokenizer to ours.
static bool check_no_other_model(const char *folder) {
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps)) return false;
    AUTO_FREE char *transformers_config = path_join(folder, "config.json");
    AUTO_FREE char *upstream_weights = path_join(folder, "model.pt");
    if (steps.count || is_file(transformers_config) || is_file(upstream_weights))
        return fail("%s holds a model that is not quantized: choose another --output", folder);
    return true;
}

static json_t *quantized_meta(Export job, int bits) {
    json_t *meta = json_pack("{s:s, s:i}", "format", QUANTIZED_FORMAT, "version", QUANTIZED_VERSION);
    json_object_set_new(meta, "quant", json_string(quantized_name(bits)));
    json_object_set_new(meta, "model_config", config_to_json(&job.checkpoint->config));
    if (job.tokenizer)
        json_object_set_new(meta, "tokenizer_fingerprint", json_string(tokenizer_fingerprint(job.tokenizer).hex));
    return meta;
}

bool export_quantized(Export job, int bits) {
    AUTO_FREE char *tokenizer_path = path_join(job.folder, TOKENIZER_FILE);
    AUTO_FREE char *weights_path = path_join(job.folder, QUANTIZED_WEIGHTS_FILE);
    AUTO_FREE char *meta_path = path_join(job.folder, "meta.json");
    if (!check_no_other_model(job.folder)) return false;
    if (!export_may_write(job, weights_path) || !export_may_write(job, meta_path)) return false;
    if (job.tokenizer) {
        if (!export_may_write(job, tokenizer_path)) return false;
        if (!tokenizer_save(job.tokenizer, tokenizer_path)) return false;
    }

    AUTO(new_file_close) NewFile weights = {0};
    if (!new_file_open(&weights, weights_path)) return false;
    if (!write_weights(&weights, job.checkpoint, bits)) return false;
    if (!new_file_commit(&weights)) return false;
    AUTO_JSON json_t *meta = quantized_meta(job, bits);
    return json_save(meta_path, meta);
}
