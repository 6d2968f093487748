// Writes a base directory that upstream can use as its NANOCHAT_BASE_DIR:
//
//     <stage>_checkpoints/<tag>/model_<step>.pt and meta_<step>.json
//     tokenizer/tokenizer.pkl and token_bytes.pt
#include "checkpoint/export.h"
#include "checkpoint/export_weights.h"
#include "checkpoint/revisions.h"
#include "formats/torch.h"
#include "os/progress.h"
#include "tokenizer/store.h"
#include "tokenizer/tiktoken.h"

// Each token's length in bytes, and 0 for a special one. Upstream measures bits per byte with these.
static bool save_token_bytes(const Tokenizer *tokenizer, const char *path) {
    AUTO(ints_free) Ints sizes = {0};
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        PUSH(&sizes, token.is_special ? 0 : (int32_t)token.bytes.size);
    }
    TensorEntry tensor = {.type = TYPE(I32, (int64_t)sizes.count), .data = sizes.items};
    return torch_save(path, &tensor, 1);
}

static void copy_member(json_t *to, const json_t *from, const char *key) {
    json_t *value = json_object_get(from, key);
    if (value) json_object_set(to, key, value);
}

// Upstream's fine-tuning inherits its sizes and learning rates from this.
static json_t *upstream_meta(const Checkpoint *checkpoint, json_t *model_config, int64_t step) {
    json_t *meta = checkpoint->is_ours ? json_object() : json_deep_copy(checkpoint->meta);
    json_t *recipe = json_object_get(checkpoint->meta, "recipe");
    if (recipe) {
        copy_member(meta, checkpoint->meta, "val_bpb");
        copy_member(meta, recipe, "max_seq_len");
        copy_member(meta, recipe, "total_batch_size");
        json_object_set(meta, "user_config", recipe);
    }
    json_object_set_new(meta, "step", json_integer(step));
    json_object_set(meta, "model_config", model_config);
    return meta;
}

bool export_for_upstream(Export job, const char *tag) {
    if (!export_check_format(job, EXPORT_UPSTREAM)) return false;
    int64_t step = json_integer_value(json_object_get(job.checkpoint->meta, "step"));
    AUTO_FREE char *run = format_string("%s/%s/%s", job.folder, stage_folder_name(job.stage), tag);
    AUTO_FREE char *weights_path = step_path(run, "model", step, "pt");
    AUTO_FREE char *meta_path = step_path(run, "meta", step, "json");
    AUTO_FREE char *tokenizer_path = path_join(job.folder, "tokenizer/" UPSTREAM_TOKENIZER_FILE);
    AUTO_FREE char *sizes_path = path_join(job.folder, "tokenizer/token_bytes.pt");

    // Our own checkpoints have a meta_<step>.json in the same place, which not even --overwrite may replace.
    AUTO_FREE char *our_weights = step_path(run, "model", step, "safetensors");
    if (is_file(our_weights))
        return fail("%s would replace the metadata of %s: choose another --output", meta_path, our_weights);
    if (!export_may_write(job, weights_path) || !export_may_write(job, meta_path)) return false;
    if (job.tokenizer && (!export_may_write(job, tokenizer_path) || !export_may_write(job, sizes_path))) return false;

    AUTO(state_dict_free) StateDict weights = {0};
    if (!state_dict_collect(&weights, job.checkpoint, EXPORT_UPSTREAM)) return false;
    if (job.tokenizer) {
        if (!save_tiktoken_pickle(job.tokenizer, tokenizer_path)) return false;
        if (!save_token_bytes(job.tokenizer, sizes_path)) return false;
    }
    if (!torch_save(weights_path, weights.entries.items, weights.entries.count)) return false;

    const char *older_revision;
    AUTO_JSON json_t *model_config = config_to_upstream(&job.checkpoint->config, &older_revision);
    AUTO_JSON json_t *meta = upstream_meta(job.checkpoint, model_config, step);
    if (!json_save(meta_path, meta)) return false;
    if (older_revision) note("This model is of revision %s, so it needs upstream's code of that date", older_revision);
    return true;
}
