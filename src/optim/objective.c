#include "optim/objective.h"

#include "model/exit.h"
#include "model/head.h"

static const double EXIT_LOSS_WEIGHT = 0.3;

// The gate only watches: nothing flows from it into the model.
static Value gate_loss(const Pass *pass, Value hidden, Loss at_exit, Value targets, Value weights) {
    Type rows = at_exit.each->type; // [N]
    Value error =
        op_sub(op_reshape(exit_gate(pass, op_detach(hidden)), rows), op_exp(op_negate(op_detach(at_exit.each))));
    Value counts = op_less_equal(op_scalar_like(targets, 0), targets);
    Value size = op_keep(counts, op_max(weights, op_negate(weights)), 0); // RL's weights may be negative
    return op_sum_all(op_mul(op_mul(error, error), op_reshape(size, rows)));
}

Objective pass_objective(const Pass *pass, Value targets, Value weights) {
    const Config *config = &pass->model->config;
    int split = config->has_exit ? exit_layers(config) : 0;
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, split, &residual);
    Residual at_exit = residual;
    pass_layers(pass, split, (int)config->layers, &residual);
    Value loss = pass_loss(pass, pass_finish(pass, residual), targets, weights).total;
    if (!config->has_exit) return (Objective){loss, loss};
    Value hidden = exit_hidden(pass, at_exit);
    Loss early = pass_loss(pass, hidden, targets, weights);
    Value extra = op_add(op_scale(early.total, EXIT_LOSS_WEIGHT), gate_loss(pass, hidden, early, targets, weights));
    return (Objective){loss, op_add(loss, extra)};
}
