// Declares a model's parameters, chooses its types, and fills in its tables of RoPE angles.
#include "model/create.h"

#include "graph/packed.h"
#include "model/context.h"
#include "model/exit.h"
#include "model/lora.h"
#include "model/memory_check.h"
#include "model/rope.h"

static DType choose_cache_dtype(const Model *model) {
    const Config *config = &model->config;
    bool has_odd_rows = config->kv_heads * config->head_dim % 2; // bf16 is moved in pairs
    if (!model->device || has_odd_rows) return model->dtype;
    if (model->options.cache_bits == 8) return I32;
    if (model->options.cache_bits) return model->options.cache_bits == 16 ? BF16 : F32;
    // Quantized weights come with a 16-bit cache, except where XLA would widen the whole of it at each step.
    return model->options.weight_bits && model->device->multiplies_packed ? BF16 : model->dtype;
}

Model *model_outline(const Config *config, Device *device, ModelOptions options) {
    Model *model = NEW(Model, 1);
    *model = (Model){.config = *config, .options = options, .device = device};
    model->dtype = device && !options.forces_f32 ? device->dtype : F32;
    model->cache_dtype = choose_cache_dtype(model);
    config->architecture->declare(model);
    if (config->has_exit) declare_exit_gate(model);
    model->base_count = model->parameters.count;
    if (options.lora.rank) declare_adapter(model);
    limit_context(model);
    rope_declare_tables(model);
    return model;
}

Model *model_new(const Config *config, Device *device, ModelOptions options) {
    if (options.context > config->context) {
        fail_usage("--context is %lld, and the model has only %lld", (long long)options.context,
                   (long long)config->context);
        return NULL;
    }
    if (options.cache_bits == 8 && config->head_dim % PACKED_GROUP) {
        fail_usage("--cache-dtype int8 needs heads of a multiple of %d channels, and the model's have %lld",
                   PACKED_GROUP, (long long)config->head_dim);
        return NULL;
    }
    Model *model = model_outline(config, device, options);
    if (model_check_memory(model) && rope_write_tables(model)) return model;
    model_free(model);
    return NULL;
}
