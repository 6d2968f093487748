// Gives each parameter that an architecture lists its variables, in the form that the model's options call for.
#include "model/declare.h"

#include <stdarg.h>

#include "model/quantized.h"

// Training keeps a master copy in f32, except of tables that are only looked up. Those are stored as they are used.
static DType stored_dtype(const Model *model, const Parameter *parameter) {
    if (model->options.inference_only || parameter->is_frozen) return model->dtype;
    bool is_only_looked_up = parameter->role == ROLE_EMBEDDING || parameter->role == ROLE_VALUE_EMBEDDING;
    return is_only_looked_up && !model->options.has_f32_tables ? model->dtype : F32;
}

static void add_parameter(Model *model, Parameter parameter, const char *name, va_list arguments) {
    vsnprintf(parameter.name, sizeof parameter.name, name, arguments);
    parameter.is_frozen = model->options.lora.rank > 0;
    parameter.type.dtype = stored_dtype(model, &parameter);
    if (model->options.weight_bits)
        quantized_declare(model, &parameter);
    else
        parameter.variable = variable_new(model->device, parameter.type);
    PUSH(&model->parameters, parameter);
}

void declare_parameter(Model *model, Role role, Type shape, Init init, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    add_parameter(model, (Parameter){.role = role, .type = shape, .init = init}, name, arguments);
    va_end(arguments);
}

void declare_linear(Model *model, int64_t inputs, int64_t outputs, Init init, const char *name, ...) {
    bool is_transposed = model->config.architecture->has_inputs_first;
    Parameter parameter = {
        .role = ROLE_MATRIX,
        .type = is_transposed ? TYPE(F32, inputs, outputs) : TYPE(F32, outputs, inputs),
        .init = init,
        .is_transposed = is_transposed,
    };
    va_list arguments;
    va_start(arguments, name);
    add_parameter(model, parameter, name, arguments);
    va_end(arguments);
}

void declare_embeddings(Model *model, Init embedding, Init head) {
    const Config *config = &model->config;
    Type table = TYPE(F32, config_table_rows(config), config->width); // [V, C]
    Role role = config->has_tied_head ? ROLE_HEAD : ROLE_EMBEDDING;
    declare_parameter(model, role, table, embedding, "%s", config->architecture->embedding);
    if (!config->has_tied_head) declare_parameter(model, ROLE_HEAD, table, head, HEAD_TENSOR);
}

static bool can_join(const Model *model, const Parameter *group, int count) {
    if (!model->options.inference_only) return false; // the optimizer updates each matrix by itself
    if (!model->device || !model->device->prefers_few_ops) return false;
    for (int i = 1; i < count; i++)
        if (!group[i].packed != !group[0].packed) return false; // only some of their sizes could be packed
    return true;
}

void declare_shared_input(Model *model, int count) {
    const Parameter *group = model->parameters.items + model->parameters.count - count;
    if (!can_join(model, group, count)) return;
    AUTO_FREE Variable **parts = NEW(Variable *, count);
    for (int i = 0; i < count; i++) parts[i] = group[i].packed ? group[i].packed : group[i].variable;
    variables_join(parts, count);
    if (!group[0].scales) return;
    for (int i = 0; i < count; i++) parts[i] = group[i].scales;
    variables_join(parts, count);
}
