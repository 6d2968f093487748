#include "engine/programs/sampler.h"

#include <math.h>

#include "engine/programs/gumbel.h"
#include "graph/layers.h"
#include "graph/ops.h"

Value argmax(Value x) {
    Value index = op_cast(op_iota(x->graph, x->type.dims[1]), F32);
    Value found = op_keep(op_less(x, op_reduce_max(x, 1)), op_scalar_like(x, -(double)x->type.dims[1]), 0);
    return op_cast(op_negate(op_reduce_max(op_sub(found, index), 1)), I32); // [R, 1]
}

// Zeroes the weights below the highest threshold that leaves `wanted` of them, by count or by mass. Floats from 0 to 1
// are ordered as their bits are, so the threshold is found one bit at a time.
static Value keep_heaviest(Value weights, Value applies, Value wanted, bool by_mass) {
    Graph *graph = weights->graph;
    Region *branch = if_begin(op_any(applies), &weights, 1);
    enum { MORE, ROUND, THRESHOLD };
    Value state[] = {op_constant(graph, SCALAR(BOOL), 1), op_constant(graph, SCALAR(I32), 0),
                     op_constant(graph, with_dtype(wanted->type, I32), 0)};
    Region *loop = while_begin(state, COUNT_OF(state));
    loop->rounds = WEIGHT_BITS;
    Value bit = op_shift_right(op_scalar_like(state[ROUND], 1 << (WEIGHT_BITS - 1)), state[ROUND]);
    Value trial = op_add(state[THRESHOLD], bit);
    Value above = op_less_equal(op_bitcast(trial, F32), weights);
    Value amount = op_sum(by_mass ? op_keep(above, weights, 0) : op_cast(above, F32), 1);
    Value enough = op_and(op_less_equal(wanted, amount), op_less_equal(trial, op_scalar_like(trial, BITS_OF_ONE)));
    state[THRESHOLD] = op_select(enough, trial, state[THRESHOLD]);
    state[ROUND] = op_offset(state[ROUND], 1);
    state[MORE] = op_less(state[ROUND], op_scalar_like(bit, WEIGHT_BITS));
    region_end(loop, state);
    weights = op_keep(op_less_equal(op_bitcast(op_keep(applies, state[THRESHOLD], 0), F32), weights), weights, 0);
    region_end(branch, &weights);
    return weights;
}

Value sample_tokens(Value logits, SamplerInputs inputs) {
    Value zero = op_scalar_like(logits, 0), is_random = op_less(zero, inputs.temperature);
    Value tokens = argmax(logits);
    Region *branch = if_begin(op_any(is_random), &tokens, 1);
    Value weights = op_exp(op_div(op_sub(logits, op_reduce_max(logits, 1)), op_at_least(inputs.temperature, 1e-20)));
    weights = keep_heaviest(weights, op_less(zero, inputs.top_k), inputs.top_k, false);
    weights = keep_heaviest(weights, op_less(inputs.top_p, op_scalar_like(zero, 1)),
                            op_mul(inputs.top_p, op_sum(weights, 1)), true);
    tokens = op_select(is_random, argmax(gumbel_rates(weights, inputs.key)), tokens);
    region_end(branch, &tokens);
    return RESHAPE(tokens, logits->type.dims[0]);
}

Value token_logprobs(Value logits, Value tokens, Value count) {
    Graph *graph = logits->graph;
    Value none = op_constant(graph, SCALAR(I32), 0);
    enum { MORE, FOUND, LEFT, LOGPROBS };
    Value state[] = {op_less(none, count), none, op_log_softmax(logits),
                     op_pad(op_logprobs(logits, tokens), 1, 0, LOGPROBS_WORDS - 1, 0)};
    Region *loop = while_begin(state, COUNT_OF(state));
    Value best = argmax(state[LEFT]), pair[] = {op_cast(best, F32), op_reduce_max(state[LEFT], 1)};
    state[LOGPROBS] =
        op_update_slice(state[LOGPROBS], 1, op_offset(op_scale(state[FOUND], 2), 1), op_concat(pair, 2, 1));
    state[LEFT] = op_keep(op_not(op_equal(op_iota(graph, logits->type.dims[1]), best)), state[LEFT], -INFINITY);
    state[FOUND] = op_offset(state[FOUND], 1);
    state[MORE] = op_less(state[FOUND], count);
    region_end(loop, state);
    return state[LOGPROBS];
}
