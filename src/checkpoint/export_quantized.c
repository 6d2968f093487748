// Writes a quantized checkpoint, whose matrices are ready to be mapped. docs/formats.md describes it.
#include "checkpoint/export.h"
#include "checkpoint/load.h"
#include "formats/safetensors.h"
#include "model/create.h"
#include "model/quantized.h"
#include "tokenizer/store.h"

typedef struct {
    const Checkpoint *checkpoint;
    Model *model; // with no device
    ARRAY(TensorEntry) entries;
    Ints parameters; // of each entry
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
    PUSH(&contents->entries, (TensorEntry){name, type, NULL});
    PUSH(&contents->parameters, parameter);
}

// Packed matrices go first, as their sizes keep each other on whole cache lines. bf16 is kept plain, for every device.
static void list_entries(Contents *contents) {
    const Model *model = contents->model;
    bool packs = model->options.weight_bits < 16;
    for (int32_t i = 0; i < (int32_t)model->parameters.count && packs; i++)
        if (model->parameters.items[i].packed)
            add_entry(contents, i, PACKED_SUFFIX, model->parameters.items[i].packed->type);
    for (int32_t i = 0; i < (int32_t)model->parameters.count; i++) {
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
    if (type.dtype == I32)
        quantized_pack(contents->model, parameter, tensor, false, pool, data);
    else
        tensor_read(tensor, type.dtype, data);
    new_file_write(file, data, type_bytes(type));
    pages_free(data, type_bytes(type));
    return true;
}

static bool write_weights(NewFile *file, const Checkpoint *checkpoint, int bits) {
    AUTO(contents_free)
    Contents contents = {checkpoint,
                         .model = model_outline(&checkpoint->config, NULL, (ModelOptions){.weight_bits = bits})};
    if (!checkpoint_fits(checkpoint, contents.model)) return false;
    list_entries(&contents);
    safetensors_write_header(file, contents.entries.items, contents.entries.count);
    Pool *pool = loading_pool(contents.model);
    bool ok = true;
    for (size_t i = 0; i < contents.entries.count && ok; i++) ok = write_entry(file, &contents, i, pool);
    pool_free(pool);
    return ok;
}

// Another model's files would be opened in place of ours, or lose their tokenizer to it.
static bool holds_no_other_model(Export job) {
    AUTO(ints_free) Ints steps = {0};
    AUTO_FREE char *config = path_join(job.folder, "config.json");
    AUTO_FREE char *upstream = path_join(job.folder, "model.pt");
    return list_steps(job.folder, &steps) &&
           ((!steps.count && !is_file(config) && !is_file(upstream)) ||
            fail("%s holds a model that is not quantized: choose another --output", job.folder));
}

bool export_quantized(Export job, int bits) {
    AUTO_FREE char *tokenizer_path = path_join(job.folder, TOKENIZER_FILE);
    AUTO_FREE char *weights_path = path_join(job.folder, QUANTIZED_WEIGHTS_FILE);
    AUTO_FREE char *meta_path = path_join(job.folder, "meta.json");
    AUTO_JSON json_t *meta =
        json_pack("{s:s, s:i, s:s, s:o, s:s*}", "format", QUANTIZED_FORMAT, "version", QUANTIZED_VERSION, "quant",
                  quantized_name(bits), "model_config", config_to_json(&job.checkpoint->config),
                  "tokenizer_fingerprint", job.tokenizer ? tokenizer_fingerprint(job.tokenizer).hex : NULL);
    AUTO(new_file_close) NewFile weights = {0};
    return holds_no_other_model(job) && export_may_write(job, weights_path) && export_may_write(job, meta_path) &&
           (!job.tokenizer ||
            (export_may_write(job, tokenizer_path) && tokenizer_save(job.tokenizer, tokenizer_path))) &&
           new_file_open(&weights, weights_path) && write_weights(&weights, job.checkpoint, bits) &&
           new_file_commit(&weights) && json_save(meta_path, meta);
}
