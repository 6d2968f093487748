// The sampler in its plain form, with loops and branches. sampler.h gives the method.
#include "engine/programs/sampler.h"

#include "engine/programs/gumbel.h"
#include "graph/ops.h"

SamplerInputs sampler_inputs(Value settings, Value key) {
    SamplerInputs inputs = {.key = key};
    inputs.temperature = op_slice(settings, 1, SETTING_TEMPERATURE, 1);
    inputs.top_k = op_slice(settings, 1, SETTING_TOP_K, 1);
    inputs.top_p = op_slice(settings, 1, SETTING_TOP_P, 1);
    return inputs;
}

// The graph's only reductions are the sum and the maximum. So this is the minimum, as -max(-x), of the indices, after V
// is added to the index of every element that is not the largest.
Value argmax(Value x) {
    int64_t V = x->type.dims[1];
    Value index = op_cast(op_iota(x->graph, V), F32);                      // [V]
    Value is_smaller = op_less(x, op_reduce_max(x, 1));                    // [R, V]
    Value penalty = op_keep(is_smaller, op_scalar_like(x, -(double)V), 0); // [R, V]
    return op_cast(op_negate(op_reduce_max(op_sub(penalty, index), 1)), I32);
}

// How the weights that a threshold keeps are measured.
typedef enum {
    BY_COUNT, // for top-k
    BY_MASS,  // for top-p: their sum
} Amount;

// The bits, i32 [R, 1], of the highest threshold that keeps at least `wanted`, or 0 if none does. This is bisection:
// from the highest bit down, each round sets one more bit, and leaves it set if enough is still kept.
static Value bisect_threshold(Value weights, Value wanted, Amount measure) {
    Graph *graph = weights->graph;
    enum { GOES_ON, ROUND, THRESHOLD, STATE_COUNT };
    Value state[STATE_COUNT];
    state[GOES_ON] = op_constant(graph, SCALAR(BOOL), true);
    state[ROUND] = op_constant(graph, SCALAR(I32), 0);
    state[THRESHOLD] = op_constant(graph, with_dtype(wanted->type, I32), 0);

    Region *loop = while_begin(state, STATE_COUNT);
    loop->rounds = WEIGHT_BITS;
    Value highest_bit = op_scalar_like(state[ROUND], 1 << (WEIGHT_BITS - 1));
    Value trial = op_add(state[THRESHOLD], op_shift_right(highest_bit, state[ROUND])); // [R, 1]
    Value is_kept = op_less_equal(op_bitcast(trial, F32), weights);                    // [R, V]
    Value shares = measure == BY_MASS ? op_keep(is_kept, weights, 0) : op_cast(is_kept, F32);
    Value amount = op_sum(shares, 1); // [R, 1]
    // A threshold above 1 would drop even the likeliest token, as a top-p of 0 would allow.
    Value keeps_likeliest = op_less_equal(trial, op_scalar_like(trial, BITS_OF_ONE));
    Value keeps_enough = op_and(op_less_equal(wanted, amount), keeps_likeliest);
    state[THRESHOLD] = op_select(keeps_enough, trial, state[THRESHOLD]);
    state[ROUND] = op_offset(state[ROUND], 1);
    state[GOES_ON] = op_less(state[ROUND], op_scalar_like(state[ROUND], WEIGHT_BITS));
    region_end(loop, state);
    return state[THRESHOLD];
}

// Zeroes all but the largest weights [R, V], in the rows that the filter `applies` to. With no such row, nothing runs.
static Value keep_largest(Value weights, Value applies, Value wanted, Amount measure) {
    Region *branch = if_begin(op_any(applies), &weights, 1);
    Value threshold_bits = bisect_threshold(weights, wanted, measure);
    Value threshold = op_bitcast(op_keep(applies, threshold_bits, 0), F32); // [R, 1]
    weights = op_keep(op_less_equal(threshold, weights), weights, 0);
    region_end(branch, &weights);
    return weights;
}

Value sample_tokens(Value logits, SamplerInputs inputs) {
    Value zero = op_scalar_like(logits, 0);
    Value is_random = op_less(zero, inputs.temperature); // [R, 1]
    Value tokens = argmax(logits);                       // [R, 1]; if every row is greedy, this is all that runs

    Region *branch = if_begin(op_any(is_random), &tokens, 1);
    Value temperature = op_at_least(inputs.temperature, MIN_TEMPERATURE);
    Value weights = op_exp(op_div(op_sub(logits, op_reduce_max(logits, 1)), temperature)); // [R, V]

    Value has_top_k = op_less(zero, inputs.top_k);
    weights = keep_largest(weights, has_top_k, inputs.top_k, BY_COUNT);

    Value wanted_mass = op_mul(inputs.top_p, op_sum(weights, 1));
    Value has_top_p = op_less(inputs.top_p, op_scalar_like(zero, 1));
    weights = keep_largest(weights, has_top_p, wanted_mass, BY_MASS);
    if (inputs.min_p) weights = op_keep(op_less_equal(inputs.min_p, weights), weights, 0);

    Value drawn = argmax(gumbel_scores(weights, inputs.key)); // [R, 1]
    tokens = op_select(is_random, drawn, tokens);
    region_end(branch, &tokens);
    return RESHAPE(tokens, logits->type.dims[0]);
}
