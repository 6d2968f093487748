// AdamW's update, in the order of torch.optim.AdamW's arithmetic.
#include "optim/adamw.h"

#include "graph/ops.h"

// An exponential moving average: beta * average + (1 - beta) * sample, as torch.lerp computes it.
static Value moving_average(Value average, Value sample, double beta) {
    return op_add(average, op_scale(op_sub(sample, average), 1 - beta));
}

AdamState adamw_update(AdamState state, Value gradient, AdamConstants constants, AdamSettings settings) {
    state.mean = moving_average(state.mean, gradient, constants.beta1);
    state.mean_square = moving_average(state.mean_square, op_mul(gradient, gradient), constants.beta2);

    Value denominator = op_offset(op_sqrt(op_div(state.mean_square, settings.correction2)), constants.epsilon);
    Value step_size = op_div(settings.lr, settings.correction1);
    Value step = op_mul(op_div(state.mean, denominator), step_size);

    // Decoupled weight decay: the weights shrink by 1 - lr * decay, apart from the gradient.
    Value kept = op_offset(op_scale(settings.lr, -constants.weight_decay), 1);
    state.weights = op_sub(op_mul(state.weights, kept), step);
    return state;
}
