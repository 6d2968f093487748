// The head's op computes its gradient along with its loss, from weights that it is given. DPO's weights depend on the
// losses, so the head runs twice: once for those, and once more for the gradient. The layers run once.
#include "optim/preference.h"

#include "model/head.h"

static Value negative_log_sigmoid(Value x) { // in a form that cannot overflow
    Value magnitude = op_max(x, op_negate(x));
    return op_add(op_at_least(op_negate(x), 0), op_log(op_offset(op_exp(op_negate(magnitude)), 1)));
}

Objective preference_objective(const Pass *pass, Targets targets, PairInputs pairs) {
    int64_t B = pairs.owners->type.dims[0], K = pairs.owners->type.dims[1], P = pairs.weights->type.dims[1];
    Value hidden = at_targets(pass_forward(pass), targets);                             // [B * K, C]
    Value each = op_detach(pass_loss(pass, hidden, targets.ids, targets.weights).each); // [B * K]: -log p

    Value pair = RESHAPE(op_iota(pass->graph, P), P, 1);
    Value is_in_pair = op_equal(RESHAPE(pairs.owners, B, 1, K), pair); // [B, P, K]
    Value signs = RESHAPE(pairs.signs, B, 1, K);
    Value signed_log_probabilities = op_mul(op_negate(RESHAPE(each, B, 1, K)), signs);
    Value margins = op_sum(op_keep(is_in_pair, signed_log_probabilities, 0), 2); // [B, P, 1]
    margins = op_sub(margins, RESHAPE(pairs.reference_margins, B, P, 1));
    Value logits = op_mul(margins, pairs.beta);
    Value pair_weights = RESHAPE(pairs.weights, B, P, 1);
    Value loss = op_sum_all(op_mul(negative_log_sigmoid(logits), pair_weights));

    // The loss's derivative by a target's cross-entropy is sign * beta * sigmoid(-beta * margin).
    Value slopes = op_mul(op_mul(op_sigmoid(op_negate(logits)), pairs.beta), pair_weights); // [B, P, 1]
    Value weights = op_mul(op_sum(op_keep(is_in_pair, slopes, 0), 1), signs);               // [B, 1, K]
    return (Objective){.loss = loss, .minimized = pass_loss(pass, hidden, targets.ids, weights).total, .each = each};
}
