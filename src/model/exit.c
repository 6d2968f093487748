// The early exit's hidden states, and its gate.
#include "model/exit.h"

#include <math.h>

#include "model/declare.h"
#include "model/layers.h"

#define GATE "exit_gate."
enum { GATE_WIDTH = 32 };

bool check_can_exit(const Config *config) {
    if (exit_layers(config) < config->layers) return true;
    return fail_usage("an early exit needs a model of at least 3 layers");
}

// The skipped layers are still walked, since one may rescale the residual stream, as nanochat's lambdas do.
Value exit_hidden(const Pass *pass, Residual at_exit) {
    const Config *config = &pass->model->config;
    Pass skipping = *pass;
    skipping.skips = true;
    skipping.recomputes = false;
    skipping.cache = NULL;
    pass_layers(&skipping, exit_layers(config), (int)config->layers, &at_exit);
    return pass_finish(&skipping, at_exit);
}

void declare_exit_gate(Model *model) {
    int64_t C = model->config.width;
    double bound = sqrt(3.0 / (double)C);
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, GATE_WIDTH, C), init_uniform(-bound, bound), GATE "up");
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, 1, GATE_WIDTH), init_constant(0), GATE "down");
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, 1), init_constant(0), GATE "bias");
}

bool is_exit_gate(const Parameter *parameter) { return starts_with(parameter->name, GATE); }

Value exit_gate(const Pass *pass, Value hidden) {
    Value features = op_at_least(pass_linear(pass, hidden, GATE "up"), 0); // ReLU, [N, 32]
    Value bias = pass_weight(pass, GATE "bias");
    Value logit = op_add(pass_linear(pass, features, GATE "down"), bias); // [N, 1]
    return op_sigmoid(op_cast(logit, F32));
}
