#include "checkpoint/export.h"

#include "chat/chat.h"
#include "checkpoint/revisions.h"
#include "checkpoint/transformers.h"
#include "formats/safetensors.h"
#include "formats/torch.h"
#include "model/create.h"
#include "model/exit.h"
#include "os/memory_info.h"
#include "os/progress.h"
#include "tokenizer/store.h"
#include "tokenizer/transformers.h"

typedef struct {
    ARRAY(TensorEntry) entries;
    Strings names;
    Arena converted;
} Weights;

static void weights_free(Weights *weights) {
    free(weights->entries.items);
    strings_free(&weights->names);
    arena_free(&weights->converted);
}

// Upstream pads its tables, and Transformers does not.
static bool collect_weights(const Checkpoint *checkpoint, bool for_transformers, Weights *weights) {
    Model *model = model_outline(&checkpoint->config, NULL, (ModelOptions){0});
    MemoryBudget memory = {.what = "converting the weights so far"};
    bool ok = checkpoint_fits(checkpoint, model);
    for (size_t i = 0; i < model->parameters.count && ok; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        if (is_exit_gate(parameter)) continue; // no other program has a use for it
        StoredTensor tensor = *tensors_find(&checkpoint->weights, parameter->name);
        Type type = with_dtype(parameter->type, tensor.stored == STORED_BF16 ? BF16 : F32);
        if (for_transformers && is_embedding(parameter)) type.dims[0] = tensor.shape.dims[0] = model->config.vocab_size;
        const void *data = tensor_as_stored(&tensor, type);
        ok = data || budget_take(&memory, (double)type_bytes(type));
        if (!data && ok) {
            void *copy = arena_allocate(&weights->converted, type_bytes(type), 1);
            tensor_read(&tensor, type.dtype, copy);
            data = copy;
        }
        char *name = for_transformers ? transformers_tensor_name(&model->config, parameter->name)
                                      : format_string("%s", parameter->name);
        PUSH(&weights->names, name);
        PUSH(&weights->entries, (TensorEntry){name, type, data});
    }
    model_free(model);
    return ok;
}

bool export_may_write(Export job, const char *path) {
    return job.overwrite || file_size(path) < 0 ||
           fail("%s exists: choose another --output, or pass --overwrite", path);
}

static bool save_token_bytes(const Tokenizer *tokenizer, const char *path) {
    AUTO(ints_free) Ints sizes = {0};
    for (size_t id = 0; id < tokenizer->tokens.count; id++)
        PUSH(&sizes, tokenizer->tokens.items[id].is_special ? 0 : (int32_t)tokenizer->tokens.items[id].bytes.size);
    return torch_save(path, &(TensorEntry){NULL, TYPE(I32, (int64_t)sizes.count), sizes.items}, 1);
}

// Upstream's fine-tuning inherits its sizes and learning rates from these.
static json_t *upstream_meta(const Checkpoint *checkpoint, json_t *model_config, int64_t step) {
    json_t *meta = checkpoint->is_ours ? json_object() : json_deep_copy(checkpoint->meta);
    json_t *recipe = json_object_get(checkpoint->meta, "recipe");
    if (recipe)
        json_object_update_new(meta, json_pack("{s:O*, s:O*, s:O*, s:O}", "val_bpb",
                                               json_object_get(checkpoint->meta, "val_bpb"), "max_seq_len",
                                               json_object_get(recipe, "max_seq_len"), "total_batch_size",
                                               json_object_get(recipe, "total_batch_size"), "user_config", recipe));
    json_object_update_new(meta, json_pack("{s:I, s:O}", "step", (json_int_t)step, "model_config", model_config));
    return meta;
}

bool export_for_upstream(Export job, Stage stage, const char *tag) {
    const char *revision;
    AUTO_JSON json_t *model_config = config_to_upstream(&job.checkpoint->config, &revision);
    if (!model_config) return false;
    int64_t step = json_integer_value(json_object_get(job.checkpoint->meta, "step"));
    AUTO_FREE char *run = format_string("%s/%s/%s", job.folder, stage_folder_name(stage), tag);
    AUTO_FREE char *weights_path = step_path(run, "model", step, "pt");
    AUTO_FREE char *meta_path = step_path(run, "meta", step, "json");
    AUTO_FREE char *ours = step_path(run, "model", step, "safetensors");
    AUTO_FREE char *tokenizer_path = path_join(job.folder, "tokenizer/" UPSTREAM_TOKENIZER_FILE);
    AUTO_FREE char *sizes_path = path_join(job.folder, "tokenizer/token_bytes.pt");
    if (is_file(ours)) return fail("%s would replace the metadata of %s: choose another --output", meta_path, ours);
    AUTO(weights_free) Weights weights = {0};
    AUTO_JSON json_t *meta = upstream_meta(job.checkpoint, model_config, step);
    if (!export_may_write(job, weights_path) || !export_may_write(job, meta_path) ||
        (job.tokenizer && !export_may_write(job, tokenizer_path)) ||
        !collect_weights(job.checkpoint, false, &weights) ||
        (job.tokenizer &&
         (!tokenizer_save_pickle(job.tokenizer, tokenizer_path) || !save_token_bytes(job.tokenizer, sizes_path))) ||
        !torch_save(weights_path, weights.entries.items, weights.entries.count) || !json_save(meta_path, meta))
        return false;
    if (revision) note("This model is of revision %s, so it needs upstream's code of that date", revision);
    return true;
}

static bool save_safetensors(const char *path, const Weights *weights) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    safetensors_write_header(&file, weights->entries.items, weights->entries.count);
    for (size_t i = 0; i < weights->entries.count; i++)
        new_file_write(&file, weights->entries.items[i].data, type_bytes(weights->entries.items[i].type));
    return new_file_commit(&file);
}

bool export_for_transformers(Export job) {
    AUTO_JSON json_t *config = config_to_transformers(&job.checkpoint->config);
    if (!config) return false;
    AUTO_JSON json_t *settings = NULL;
    if (job.tokenizer) {
        ChatFormat format = chat_format_of(job.tokenizer);
        int32_t bos = job.tokenizer->bos;
        int32_t eos = format.reply_end < 0 ? bos : format.reply_end;
        json_object_update_new(config,
                               json_pack("{s:i, s:i, s:n}", "bos_token_id", bos, "eos_token_id", eos, "pad_token_id"));
        settings = json_pack("{s:s, s:s, s:s, s:s*}", "tokenizer_class", "PreTrainedTokenizerFast", "bos_token",
                             tokenizer_bytes(job.tokenizer, bos).data, "eos_token",
                             tokenizer_bytes(job.tokenizer, eos).data, "chat_template", format.jinja_template);
    }
    AUTO_FREE char *config_path = path_join(job.folder, TRANSFORMERS_CONFIG_FILE);
    AUTO_FREE char *weights_path = path_join(job.folder, "model.safetensors");
    AUTO_FREE char *tokenizer_path = path_join(job.folder, TRANSFORMERS_TOKENIZER_FILE);
    AUTO(weights_free) Weights weights = {0};
    return export_may_write(job, config_path) && export_may_write(job, weights_path) &&
           export_may_write(job, tokenizer_path) && collect_weights(job.checkpoint, true, &weights) &&
           save_safetensors(weights_path, &weights) &&
           (!job.tokenizer || save_transformers_tokenizer(job.tokenizer, settings, job.folder)) &&
           json_save(config_path, config);
}
