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

// Zeroes all but the largest weights [R, V], in the rows that the filter `applies` to. With no such row, nothing runs.
static Value keep_largest(Value weights, Value applies, Value wanted, Amount measure) {
    Region *branch = if_begin(op_any(applies), &weights, 1);
    Value threshold_bits = op_threshold(weights, wanted, measure);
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
