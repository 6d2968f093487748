// Sampling with no loop or branch. The thresholds of top-k and top-p are found a digit at a time, as in a radix select:
// each round tries every value of the next 7 or 8 bits at once. R rows, a vocabulary of V, and W trials in a round.
#include <math.h>

#include "engine/programs/gumbel.h"
#include "engine/programs/sampler.h"
#include "graph/ops.h"

static const int DIGIT_BITS[] = {7, 7, 8, 8}; // WEIGHT_BITS in all

// XLA gives a GPU two kernels for a reduction as long as a vocabulary. Here one kernel reduces a few parts of it, and
// whichever kernel comes next combines those.
enum { PARTS = 4 };

static Value reduce_vocabulary(Reduction kind, Value x) { // [R, W, V] -> [R, W, 1]; PARTS must divide V
    const int64_t *dims = x->type.dims;
    Value parts = op_reduce(kind, RESHAPE(x, dims[0], dims[1], PARTS, dims[2] / PARTS), 3, 4);
    return op_reduce_unrolled(kind, RESHAPE(parts, dims[0], dims[1], PARTS), 2);
}

static Value by_row(Value x) { return RESHAPE(x, x->type.dims[0], 1, x->type.dims[1]); } // [R, N] -> [R, 1, N]

// The bits, i32 [R, 1, 1], of the highest threshold that leaves `wanted` of the weights [R, 1, V], or 0 if none does.
// With no `floor`, that is a count. With one, it is a share of the mass of those whose bits are at least the floor.
static Value find_threshold(Value weights, Value wanted, Value floor) {
    bool by_mass = floor;
    Value bits = op_bitcast(weights, I32), worth = by_mass ? weights : op_scalar_like(weights, 1);
    Value threshold = op_scalar_like(bits, 0);
    for (int round = 0, shift = WEIGHT_BITS; round < COUNT_OF(DIGIT_BITS); round++) {
        int64_t count = 1 << DIGIT_BITS[round];
        shift -= DIGIT_BITS[round];
        Value digits = RESHAPE(op_iota(weights->graph, count), 1, count, 1);
        Value trials = op_add(threshold, op_scale(digits, 1 << shift)); // [R, W, 1]
        // The very first trial leaves all there is, which gives the total. After that the floor changes nothing, since
        // any trial below it leaves enough.
        bool finds_total = by_mass && round == 0;
        Value is_left = op_less_equal(finds_total ? op_max(trials, floor) : trials, bits); // [R, W, V]
        Value amounts = reduce_vocabulary(REDUCE_SUM, op_keep(is_left, worth, 0));         // [R, W, 1]
        if (finds_total) wanted = op_mul(wanted, op_slice(amounts, 1, 0, 1));
        Value is_enough = op_less_equal(wanted, amounts);
        threshold = op_bitcast(op_reduce_max(op_bitcast(op_select(is_enough, trials, threshold), F32), 1), I32);
    }
    return threshold;
}

// As argmax, for [R, 1, V].
static Value first_winner(Value x) {
    op_barrier(&x, 1); // computed twice it might round in two ways, and then nothing would equal the largest
    Value index = op_cast(op_iota(x->graph, x->type.dims[2]), F32);
    Value loses = op_less(x, reduce_vocabulary(REDUCE_MAX, x));
    Value ranks = op_select(loses, op_scalar_like(x, -INFINITY), op_negate(index));
    return op_cast(op_negate(reduce_vocabulary(REDUCE_MAX, ranks)), I32);
}

Value sample_tokens_unrolled(Value logits, SamplerInputs inputs) {
    int64_t rows = logits->type.dims[0], vocab = logits->type.dims[1], padded = round_up(vocab, PARTS);
    logits = by_row(op_pad(logits, 1, 0, padded - vocab, -INFINITY));
    Value temperature = by_row(inputs.temperature), top_k = by_row(inputs.top_k), top_p = by_row(inputs.top_p);
    Value zero = op_scalar_like(logits, 0), one = op_scalar_like(logits, 1);
    Value shifted = op_sub(logits, reduce_vocabulary(REDUCE_MAX, logits));
    Value weights = op_exp(op_div(shifted, op_at_least(temperature, 1e-20)));
    op_barrier(&weights, 1); // so that every round sees the same bits

    // A filter that is off wants more than there is. One that is on wants something, so the heaviest token stays.
    Value share = op_keep(op_less(top_p, one), op_at_least(top_p, 1e-20), INFINITY);
    Value by_count = find_threshold(weights, op_keep(op_less(zero, top_k), top_k, INFINITY), NULL);
    Value by_mass = find_threshold(weights, share, by_count);
    weights = op_keep(op_less_equal(op_max(by_count, by_mass), op_bitcast(weights, I32)), weights, 0);

    Value speeds = by_row(gumbel_rates(RESHAPE(weights, rows, padded), inputs.key));
    return RESHAPE(first_winner(op_select(op_less(zero, temperature), speeds, logits)), rows);
}
