// Writes a LoRA run as PEFT's save_pretrained does, with the tokenizer beside it.
//
// PEFT puts one adapter on a model, and a run's base may be another LoRA run. Such a chain is written as one adapter
// whose rank is their sum, since B₁A₁ + B₂A₂ = [B₁ B₂] [A₁; A₂].
#include <math.h>

#include "checkpoint/adapter.h"
#include "checkpoint/export.h"
#include "checkpoint/export_settings.h"
#include "checkpoint/load.h"
#include "checkpoint/transformers.h"
#include "formats/safetensors.h"
#include "model/create.h"
#include "model/lora.h"
#include "os/progress.h"

typedef struct {
    const Checkpoint *runs[MAX_LORA_CHAIN]; // the one to export, then its base, and so on
    Checkpoint bases[MAX_LORA_CHAIN];       // of each. The last is the model that they all go on
    int count;
    LoraOptions lora;   // of the whole
    Model *outline;     // with such an adapter
    bool is_multimodal; // that model's config.json is for images too, which changes its modules' names
} Chain;

static void chain_close(Chain *chain) {
    for (int i = 0; i < chain->count; i++) checkpoint_close(&chain->bases[i]);
    model_free(chain->outline);
}

static bool is_multimodal(const Checkpoint *base) {
    const char *type = base->config.architecture->transformers.multimodal_type;
    if (!type || !is_folder(base->path)) return false;
    AUTO_FREE char *path = path_join(base->path, TRANSFORMERS_CONFIG_FILE);
    AUTO_JSON json_t *config_json = json_read_object(path);
    return !strcmp(json_text(config_json, "model_type"), type);
}

// The run is open, so its chain is known to end within the limit.
static bool chain_open(Chain *chain, const Checkpoint *newest) {
    const Checkpoint *run = newest;
    do {
        Checkpoint *base = &chain->bases[chain->count];
        chain->runs[chain->count] = run;
        chain->count++;
        chain->lora.rank += run->lora.rank;
        if (!checkpoint_open_base(run, base)) return false;
        run = base;
    } while (checkpoint_is_lora(run) && chain->count < MAX_LORA_CHAIN);
    if (run->adapter)
        return fail(
            "%s goes on top of the adapter %s, and PEFT takes one at a time: export it merged, with no --format",
            newest->path, run->adapter);
    // The whole keeps the newest run's scale, so that a lone run is written just as it is.
    chain->lora.alpha = newest->lora.alpha * ((double)chain->lora.rank / (double)newest->lora.rank);
    chain->outline = model_outline(&newest->config, NULL, (ModelOptions){.lora = chain->lora});
    chain->is_multimodal = is_multimodal(run);
    return true;
}

// Transformers' name for a factor or a matrix.
static char *their_name(const Chain *chain, const char *ours) {
    if (chain->is_multimodal) return format_string("model.language_model.%s", ours + strlen("model."));
    return transformers_tensor_name(&chain->outline->config, ours);
}

// Fills `joined` with every run's part of a factor: rows of A [rank, in], or columns of B [out, rank].
static bool join_factor(const Chain *chain, const Parameter *factor, float *joined) {
    bool is_b = ends_with(factor->name, LORA_B_SUFFIX);
    int64_t columns = factor->type.dims[1];
    int64_t first = 0; // along the axis of the rank
    for (int i = 0; i < chain->count; i++) {
        const Checkpoint *run = chain->runs[i];
        Type type = with_dim(factor->type, is_b ? 1 : 0, run->lora.rank);
        const StoredTensor *tensor = find_shaped(&run->factors, factor->name, type, type.dims[0]);
        if (!tensor) return fail_in("%s", run->path);
        AUTO_FREE float *part = NEW(float, type_count(type));
        tensor_read(tensor, F32, part);

        bool is_rescaled = is_b && i > 0;
        float scale = is_rescaled ? (float)(lora_scale(run->lora) / lora_scale(chain->lora)) : 1;
        float *corner = joined + (is_b ? first : first * columns);
        for (int64_t row = 0; row < type.dims[0]; row++)
            for (int64_t column = 0; column < type.dims[1]; column++)
                corner[row * columns + column] = scale * part[row * type.dims[1] + column];
        first += run->lora.rank;
    }
    return true;
}

static bool save_factors(Export job, const Chain *chain) {
    const Model *model = chain->outline;
    const Parameter *factors = model->parameters.items + model->base_count;
    size_t count = model->parameters.count - model->base_count;
    AUTO(strings_free) Strings names = {0};
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = their_name(chain, factors[i].name);
        PUSH(&names, format_string(PEFT_PREFIX "%s", name));
        entries[i] = (TensorEntry){.name = names.items[i], .type = factors[i].type};
    }

    AUTO_FREE char *path = path_join(job.folder, ADAPTER_WEIGHTS_FILE);
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    safetensors_write_header(&file, entries, count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE float *joined = NEW(float, type_count(factors[i].type));
        if (!join_factor(chain, &factors[i], joined)) return false;
        new_file_write(&file, joined, type_bytes(factors[i].type));
    }
    return new_file_commit(&file);
}

// PEFT adapts every module whose name ends with one of these. A model for images has other modules that end alike, so
// there the names are given whole.
static json_t *target_modules(const Chain *chain) {
    const Model *model = chain->outline;
    json_t *targets = json_array();
    AUTO(string_table_free) StringTable seen = {0};
    for (size_t i = 0; i < model->base_count; i++) {
        if (!model->parameters.items[i].lora_index) continue;
        AUTO_FREE char *module = their_name(chain, model->parameters.items[i].name);
        module[strlen(module) - strlen(".weight")] = '\0';
        const char *target = chain->is_multimodal ? module : strrchr(module, '.') + 1;
        bool is_new = (size_t)string_table_add(&seen, slice_of(target)) == json_array_size(targets);
        if (is_new) json_array_append_new(targets, json_string(target));
    }
    return targets;
}

static void name_base(const Chain *chain, json_t *config) {
    const Checkpoint *base = &chain->bases[chain->count - 1];
    const char *hub_name = json_text(json_object_get(chain->runs[chain->count - 1]->meta, "base"), "hub_name");
    if (!is_folder(base->path))
        note("PEFT needs the base in Transformers' format, and it is %s: export that too", base->path);
    AUTO_FREE char *name = *hub_name ? duplicate(hub_name, strcspn(hub_name, "@")) : realpath(base->path, NULL);
    json_object_set_new(config, "base_model_name_or_path", json_from_path(name ? name : base->path));
    const char *revision = strchr(hub_name, '@');
    if (revision) json_object_set_new(config, "revision", json_string(revision + 1));
}

static json_t *adapter_config(const Chain *chain) {
    double alpha = chain->lora.alpha;
    bool is_whole = alpha == rint(alpha) && fabs(alpha) <= INT32_MAX; // some readers want an integer
    json_t *config = json_pack("{s:s, s:s}", "peft_type", "LORA", "task_type", "CAUSAL_LM");
    name_base(chain, config);
    json_object_set_new(config, "r", json_integer(chain->lora.rank));
    json_object_set_new(config, "lora_alpha", is_whole ? json_integer((json_int_t)alpha) : json_real(alpha));
    json_object_set_new(config, "lora_dropout", json_real(0));
    json_object_set_new(config, "bias", json_string("none"));
    json_object_set_new(config, "target_modules", target_modules(chain));
    json_object_set_new(config, "fan_in_fan_out", json_boolean(chain->outline->config.architecture->has_inputs_first));
    json_object_set_new(config, "inference_mode", json_true());
    return config;
}

bool export_adapter(Export job) {
    if (job.checkpoint->adapter) return fail("%s is already an adapter in PEFT's layout", job.checkpoint->adapter);
    if (!checkpoint_is_lora(job.checkpoint))
        return fail("%s has no adapter, since all its weights were trained: tune with --lora-rank, or choose another "
                    "--format",
                    job.checkpoint->path);
    AUTO_FREE char *model_config = path_join(job.folder, TRANSFORMERS_CONFIG_FILE);
    if (is_file(model_config))
        return fail("%s holds a model, which would be taken for the adapter's base: choose another --output",
                    job.folder);
    AUTO(chain_close) Chain chain = {0};
    if (!chain_open(&chain, job.checkpoint)) return false;

    bool has_transformers_base = is_folder(chain.bases[chain.count - 1].path);
    if (!has_transformers_base) job.tokenizer = NULL; // the base has it, in its own format
    AUTO_JSON json_t *files = settings_for_adapter(job);
    json_object_set_new(files, ADAPTER_CONFIG_FILE, adapter_config(&chain));
    if (!export_prepare_files(job, files, ADAPTER_WEIGHTS_FILE)) return false;
    return save_factors(job, &chain) && export_save_files(job, files, ADAPTER_CONFIG_FILE);
}
