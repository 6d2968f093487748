#include "model/exit.h"

#include <math.h>

#include "base/text.h"

#define GATE "exit_gate."
enum { GATE_WIDTH = 32 };

bool check_can_exit(const Config *config) {
    return exit_layers(config) < config->layers || fail_usage("an early exit needs a model of at least 3 layers");
}

Value exit_hidden(const Pass *pass, Residual at_exit) {
    Pass skipping = *pass;
    skipping.skips = true;
    skipping.recomputes = false;
    skipping.cache = NULL;
    pass_layers(&skipping, exit_layers(&pass->model->config), (int)pass->model->config.layers, &at_exit);
    return pass_finish(&skipping, at_exit);
}

void declare_exit_gate(Model *model) {
    double s = sqrt(3.0 / (double)model->config.width);
    Init zero = {INIT_RAMP, 0, 0};
    model_declare(model, ROLE_VECTOR, TYPE(F32, GATE_WIDTH, model->config.width), (Init){INIT_UNIFORM, -s, s},
                  GATE "up");
    model_declare(model, ROLE_VECTOR, TYPE(F32, 1, GATE_WIDTH), zero, GATE "down");
    model_declare(model, ROLE_VECTOR, TYPE(F32, 1), zero, GATE "bias");
}

bool is_exit_gate(const Parameter *parameter) { return starts_with(parameter->name, GATE); }

Value exit_gate(const Pass *pass, Value hidden) {
    Value features = op_at_least(linear(hidden, pass_weight(pass, GATE "up")), 0); // [N, 32]
    Value logit = op_add(linear(features, pass_weight(pass, GATE "down")), pass_weight(pass, GATE "bias"));
    return op_sigmoid(op_cast(logit, F32));
}
