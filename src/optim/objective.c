// Builds the training loss. With an early exit it is: loss + 0.3 * the exit's own loss + the error of the exit's gate.
#include "optim/objective.h"

#include "model/exit.h"
#include "model/head.h"

static const double EXIT_LOSS_WEIGHT = 0.3;

// The squared error of the gate's guess at the probability that the exit gives the target. The gate only watches: its
// input and its target are detached, so no gradient flows from it into the model.
static Value gate_loss(const Pass *pass, Value hidden, Loss at_exit, Value targets, Value weights) {
    Type rows = at_exit.each->type; // [N]
    Value probability = op_exp(op_negate(op_detach(at_exit.each)));
    Value guess = op_reshape(exit_gate(pass, op_detach(hidden)), rows);
    Value error = op_sub(guess, probability);

    Value has_target = op_less_equal(op_scalar_like(targets, 0), targets);
    Value magnitudes = op_max(weights, op_negate(weights)); // RL's weights may be negative
    Value error_weights = op_reshape(op_keep(has_target, magnitudes, 0), rows);
    return op_sum_all(op_mul(op_mul(error, error), error_weights));
}

Value at_targets(Value hidden, Targets targets) {
    return targets.sources ? op_gather_rows(hidden, targets.sources) : hidden;
}

Objective pass_objective(const Pass *pass, Targets targets) {
    const Config *config = &pass->model->config;
    int exit_layer = config->has_exit ? exit_layers(config) : 0;
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, exit_layer, &residual);
    Residual at_exit = residual;
    pass_layers(pass, exit_layer, (int)config->layers, &residual);
    Loss loss = pass_loss(pass, at_targets(pass_finish(pass, residual), targets), targets.ids, targets.weights);
    Objective objective = {.loss = loss.total, .minimized = loss.total, .each = loss.each};
    if (!config->has_exit) return objective;

    Value hidden = at_targets(exit_hidden(pass, at_exit), targets); // [K, C]
    Loss exit_loss = pass_loss(pass, hidden, targets.ids, targets.weights);
    Value gate_error = gate_loss(pass, hidden, exit_loss, targets.ids, targets.weights);
    Value extra = op_add(op_scale(exit_loss.total, EXIT_LOSS_WEIGHT), gate_error);
    objective.minimized = op_add(loss.total, extra);
    return objective;
}
