// Gives each of the layers' matrices its two factors.
#include "model/lora.h"

#include <assert.h>
#include <math.h>

#include "model/declare.h"

static void declare_factor(Model *model, const char *matrix_name, const char *suffix, Type type, Init init) {
    assert(ends_with(matrix_name, ".weight"));
    int stem = (int)(strlen(matrix_name) - strlen(".weight"));
    Parameter factor = {.role = ROLE_MATRIX, .type = type, .init = init, .variable = variable_new(model->device, type)};
    snprintf(factor.name, sizeof factor.name, "%.*s%s", stem, matrix_name, suffix);
    PUSH(&model->parameters, factor);
}

void declare_adapter(Model *model) {
    int64_t rank = model->options.lora.rank;
    for (size_t i = 0; i < model->base_count; i++) {
        Parameter matrix = model->parameters.items[i]; // a copy, since the list moves as it grows
        if (matrix.role != ROLE_MATRIX) continue;
        int64_t outputs = matrix.type.dims[matrix.is_transposed ? 1 : 0];
        int64_t inputs = matrix.type.dims[matrix.is_transposed ? 0 : 1];
        model->parameters.items[i].lora_index = model->parameters.count;

        // A starts as an nn.Linear does, and B at zero, so that a new adapter changes nothing.
        double bound = 1 / sqrt((double)inputs);
        declare_factor(model, matrix.name, LORA_A_SUFFIX, TYPE(F32, rank, inputs), init_uniform(-bound, bound));
        declare_factor(model, matrix.name, LORA_B_SUFFIX, TYPE(F32, outputs, rank), init_constant(0));
    }
}
