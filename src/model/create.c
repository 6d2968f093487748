// Declares a model's parameters, chooses its types, and fills in its table of RoPE angles.
#include "model/create.h"

#include <math.h>

#include "model/exit.h"
#include "model/memory_check.h"

// RoPE turns channels i and i + D/2 of a query or key together, by the angle position / base ** (2i / D).
// The angles are rounded to f32 as PyTorch's are, which shows at late positions.
static bool write_rope_table(Model *model) {
    const Config *config = &model->config;
    int64_t half = config->head_dim / 2;
    size_t bytes = type_bytes(model->rope->type);
    float *table = pages_new(bytes); // [context, D]
    if (!table) return false;
    for (int64_t i = 0; i < half; i++) {
        float frequency = 1 / powf((float)config->rope_base, (float)i / (float)half);
        for (int64_t position = 0; position < config->context; position++) {
            float *row = table + position * config->head_dim;
            float angle = (float)position * frequency;
            row[i] = cosf(angle);
            row[half + i] = (float)config->architecture->rope * sinf(angle);
        }
    }
    if (config->rounds_rotary)
        for (int64_t i = 0; i < type_count(model->rope->type); i++) table[i] = bf16_to_float(bf16_from_float(table[i]));
    bool ok = variable_write(model->rope, table);
    pages_free(table, bytes);
    return ok;
}

static DType choose_cache_dtype(const Model *model) {
    const Config *config = &model->config;
    bool has_odd_rows = config->kv_heads * config->head_dim % 2; // bf16 is moved in pairs
    if (!model->device || has_odd_rows) return model->dtype;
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
    model->rope = variable_new(device, TYPE(F32, config->context, config->head_dim));
    return model;
}

Model *model_new(const Config *config, Device *device, ModelOptions options) {
    Model *model = model_outline(config, device, options);
    bool ok = model_check_memory(model);
    if (ok && config->architecture->rope != ROPE_NONE) ok = write_rope_table(model);
    if (ok) return model;
    model_free(model);
    return NULL;
}
