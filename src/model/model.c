#include "model/model.h"

#include <math.h>
#include <stdarg.h>

#include "graph/joined.h"
#include "model/architecture.h"
#include "model/exit.h"
#include "model/memory_check.h"
#include "model/quantized.h"

void model_declare(Model *model, Role role, Type shape, Init init, const char *format, ...) {
    // Tables that are only looked up are stored as they are used; for training, the rest keep a master copy in f32.
    bool as_used =
        role == ROLE_EMBEDDING || role == ROLE_VALUE_EMBEDDING || (model->device && model->device->inference_only);
    Parameter parameter = {.role = role, .type = with_dtype(shape, as_used ? model->dtype : F32), .init = init};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parameter.name, sizeof parameter.name, format, arguments);
    va_end(arguments);
    if (model->weight_bits)
        quantized_declare(model, &parameter);
    else
        parameter.variable = variable_new(model->device, parameter.type);
    PUSH(&model->parameters, parameter);
}

// The optimizer wants each matrix apart, and so does a mix of forms, which arises if only some sizes can be packed.
static bool can_join(const Model *model, const Parameter *group, int count) {
    if (!model->device || !model->device->inference_only || !model->device->prefers_few_ops) return false;
    for (int i = 1; i < count; i++)
        if (!group[i].packed != !group[0].packed) return false;
    return true;
}

void model_group_matrices(Model *model, int count) {
    const Parameter *group = model->parameters.items + model->parameters.count - count;
    if (!can_join(model, group, count)) return;
    AUTO_FREE Variable **parts = NEW(Variable *, count);
    for (int i = 0; i < count; i++) parts[i] = group[i].packed ? group[i].packed : group[i].variable;
    variables_join(parts, count);
    if (!group[0].scales) return;
    for (int i = 0; i < count; i++) parts[i] = group[i].scales;
    variables_join(parts, count);
}

void model_declare_tables(Model *model, Init embedding, Init head) {
    const Config *config = &model->config;
    Type table = TYPE(F32, config_table_rows(config), config->width);
    model_declare(model, config->has_tied_head ? ROLE_HEAD : ROLE_EMBEDDING, table, embedding, "%s",
                  config->architecture->embedding);
    if (!config->has_tied_head) model_declare(model, ROLE_HEAD, table, head, HEAD_TENSOR);
}

// The angles are rounded to f32 as PyTorch's are, which shows at late positions.
static bool write_rope_table(Model *model) {
    int64_t half = model->config.head_dim / 2;
    size_t bytes = type_bytes(model->rope->type);
    float *table = pages_new(bytes);
    for (int64_t i = 0; table && i < half; i++) {
        float frequency = 1 / powf((float)model->config.rope_base, (float)i / (float)half);
        for (int64_t position = 0; position < model->config.context; position++) {
            table[position * 2 * half + i] = cosf((float)position * frequency);
            table[position * 2 * half + half + i] =
                (float)model->config.architecture->rope_sign * sinf((float)position * frequency);
        }
    }
    for (int64_t i = 0; table && model->config.rounds_rotary && i < type_count(model->rope->type); i++)
        table[i] = bf16_to_float(bf16_from_float(table[i]));
    bool ok = table && variable_write(model->rope, table);
    pages_free(table, bytes);
    return ok;
}

// Quantized weights come with a 16-bit cache, except where XLA would widen the whole of it at each step.
static DType cache_dtype_of(const Model *model) {
    const Device *device = model->device;
    if (!device || model->config.kv_heads * model->config.head_dim % 2) return model->dtype;
    if (device->cache_bits) return device->cache_bits == 16 ? BF16 : F32;
    return model->weight_bits && device->multiplies_packed ? BF16 : model->dtype;
}

Model *model_new(const Config *config, Device *device) {
    return model_new_quantized(config, device, device ? device->weight_bits : 0);
}

Model *model_new_quantized(const Config *config, Device *device, int weight_bits) {
    Model *model = NEW(Model, 1);
    *model =
        (Model){.config = *config, .dtype = device ? device->dtype : F32, .weight_bits = weight_bits, .device = device};
    model->cache_dtype = cache_dtype_of(model);
    config->architecture->declare(model);
    if (config->has_exit) declare_exit_gate(model);
    model->rope = variable_new(device, TYPE(F32, config->context, config->head_dim));
    if (!device || (model_check_memory(model) && (!config->architecture->rope_sign || write_rope_table(model))))
        return model;
    model_free(model);
    return NULL;
}

void model_free(Model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->parameters.count; i++) {
        variable_free(model->parameters.items[i].variable);
        variable_free(model->parameters.items[i].packed);
        variable_free(model->parameters.items[i].scales);
    }
    free(model->parameters.items);
    variable_free(model->rope);
    tensors_free(&model->files);
    free(model);
}

Parameter *model_parameter(const Model *model, const char *name) {
    for (size_t i = 0; i < model->parameters.count; i++)
        if (!strcmp(model->parameters.items[i].name, name)) return &model->parameters.items[i];
    return NULL;
}

ModelStats model_stats(const Config *config) {
    Model *model = model_new(config, NULL);
    ModelStats stats = {0};
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        int64_t count = type_count(parameter->type);
        bool scales = parameter->role == ROLE_MATRIX || parameter->role == ROLE_HEAD;
        stats.parameters += count;
        stats.scaling_parameters += scales ? count : 0;
        if (scales || (parameter->role == ROLE_GATE && parameter->type.rank == 2))
            stats.flops_per_token += 6.0 * (double)count;
    }
    for (int64_t layer = 0; layer < config->layers; layer++)
        stats.flops_per_token +=
            12.0 * (double)(config->heads * config->head_dim * MIN(config_window(config, layer), config->context));
    model_free(model);
    return stats;
}
