// The sampler with no loop or branch, for a few rows on an accelerator. sampler.h gives the method.
//
// Bisection finds a threshold one bit at a time, in 30 rounds. This finds it a digit at a time, as a radix select does:
// each of 4 rounds tries every value of the next 7 or 8 bits at once.
//
// Shapes: R rows, V in the vocabulary, and W trial thresholds in a round.
#include <math.h>

#include "engine/programs/gumbel.h"
#include "engine/programs/sampler.h"
#include "graph/ops.h"

static const int DIGIT_BITS[] = {7, 7, 8, 8}; // WEIGHT_BITS in all
static const double MIN_TOP_P = 1e-20;        // above 0, so that the likeliest token is always kept

// XLA gives a GPU two kernels for a reduction as long as a vocabulary. Here one kernel reduces a few parts of it, and
// whichever kernel comes next combines those.
enum { PARTS = 4 };

static Value reduce_vocabulary(Reduction kind, Value x) { // [R, W, V] -> [R, W, 1]; PARTS must divide V
    int64_t R = x->type.dims[0], W = x->type.dims[1], V = x->type.dims[2];
    Value parts = op_reduce(kind, RESHAPE(x, R, W, PARTS, V / PARTS), 3, 4);
    return op_reduce_unrolled(kind, RESHAPE(parts, R, W, PARTS), 2);
}

static Value with_trial_axis(Value x) { return RESHAPE(x, x->type.dims[0], 1, x->type.dims[1]); } // [R, X] -> [R, 1, X]

// The bits, i32 [R, 1, 1], of the highest threshold that keeps at least `wanted` of the weights [R, 1, V], or 0 if none
// does. For top-k, `top_k_threshold` is NULL and `wanted` is a count. For top-p, `wanted` is a share of the mass that
// `top_k_threshold` keeps.
static Value find_threshold(Value weights, Value wanted, Value top_k_threshold) {
    bool by_mass = top_k_threshold != NULL;
    Value weight_bits = op_bitcast(weights, I32);
    Value token_amount = by_mass ? weights : op_scalar_like(weights, 1);
    Value threshold = op_scalar_like(weight_bits, 0);
    int shift = WEIGHT_BITS;
    for (int round = 0; round < COUNT_OF(DIGIT_BITS); round++) {
        int64_t W = 1 << DIGIT_BITS[round];
        shift -= DIGIT_BITS[round];
        Value digits = RESHAPE(op_iota(weights->graph, W), 1, W, 1);
        Value trials = op_add(threshold, op_scale(digits, 1 << shift)); // [R, W, 1]

        // Top-p needs the total mass that top-k keeps, and gets it for free from the first round's first trial, 0, by
        // raising that round's trials to top-k's threshold. Later rounds can ignore top-k, since any trial below its
        // threshold keeps enough either way.
        bool finds_total = by_mass && round == 0;
        Value cutoffs = finds_total ? op_max(trials, top_k_threshold) : trials;
        Value is_kept = op_less_equal(cutoffs, weight_bits);                              // [R, W, V]
        Value amounts = reduce_vocabulary(REDUCE_SUM, op_keep(is_kept, token_amount, 0)); // [R, W, 1]
        if (finds_total) wanted = op_mul(wanted, op_slice(amounts, 1, 0, 1));

        // The highest trial that keeps enough. Only floats can be reduced, and they are ordered as their bits are.
        Value candidates = op_select(op_less_equal(wanted, amounts), trials, threshold); // [R, W, 1]
        threshold = op_bitcast(op_reduce_max(op_bitcast(candidates, F32), 1), I32);
    }
    return threshold;
}

// As argmax, for [R, 1, V].
static Value argmax_vocabulary(Value x) {
    // Without this XLA may compute x twice and round it in two ways, and then no element would equal the maximum.
    op_barrier(&x, 1);
    Value index = op_cast(op_iota(x->graph, x->type.dims[2]), F32);
    Value is_smaller = op_less(x, reduce_vocabulary(REDUCE_MAX, x));
    Value negated_index = op_negate(index);
    Value ranks = op_select(is_smaller, op_scalar_like(x, -INFINITY), negated_index);
    return op_cast(op_negate(reduce_vocabulary(REDUCE_MAX, ranks)), I32);
}

Value sample_tokens_unrolled(Value logits, SamplerInputs inputs) {
    int64_t R = logits->type.dims[0];
    int64_t V = round_up(logits->type.dims[1], PARTS);
    logits = with_trial_axis(op_pad(logits, 1, 0, V - logits->type.dims[1], -INFINITY)); // [R, 1, V]
    Value temperature = with_trial_axis(inputs.temperature);                             // [R, 1, 1]
    Value top_k = with_trial_axis(inputs.top_k);
    Value top_p = with_trial_axis(inputs.top_p);
    Value zero = op_scalar_like(logits, 0);
    Value one = op_scalar_like(logits, 1);

    Value shifted = op_sub(logits, reduce_vocabulary(REDUCE_MAX, logits));
    Value weights = op_exp(op_div(shifted, op_at_least(temperature, MIN_TEMPERATURE))); // [R, 1, V]
    op_barrier(&weights, 1); // so that every round sees the same bits

    // A filter that is off wants an infinite amount. No trial keeps that much, so its threshold stays at 0.
    Value wanted_share = op_at_least(top_p, MIN_TOP_P);
    wanted_share = op_keep(op_less(top_p, one), wanted_share, INFINITY);
    Value wanted_count = op_keep(op_less(zero, top_k), top_k, INFINITY);
    Value top_k_threshold = find_threshold(weights, wanted_count, NULL);
    Value top_p_threshold = find_threshold(weights, wanted_share, top_k_threshold);
    Value weight_bits = op_bitcast(weights, I32);
    Value is_kept = op_less_equal(op_max(top_k_threshold, top_p_threshold), weight_bits);
    if (inputs.min_p) is_kept = op_and(is_kept, op_less_equal(with_trial_axis(inputs.min_p), weights));
    weights = op_keep(is_kept, weights, 0);

    Value noisy = with_trial_axis(gumbel_scores(RESHAPE(weights, R, V), inputs.key));
    Value scores = op_select(op_less(zero, temperature), noisy, logits); // a greedy row takes its largest logit
    return RESHAPE(argmax_vocabulary(scores), R);
}
