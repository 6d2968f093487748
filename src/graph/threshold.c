#include "graph/threshold.h"

#include "graph/definitions.h"
#include "graph/ops.h"

Value op_threshold(Value weights, Value wanted, Amount measure) {
    Type type = TYPE(F32, weights->type.dims[0], 1);
    if (weights->type.rank != 2 || weights->type.dtype != F32 || !same_type(wanted->type, type))
        return graph_fail(weights->graph, "cannot find thresholds of %s for the amounts %s",
                          shape_name(weights->type).text, shape_name(wanted->type).text);
    return graph_add(weights->graph, OP_THRESHOLD, with_dtype(type, I32), INPUTS(weights, wanted),
                     (Attributes){.measure = measure});
}

// Bisection: from the highest bit down, each round sets one more bit, and leaves it set if enough is still kept.
void define_threshold(Value node, Value *results) {
    Value weights = node->inputs[0], wanted = node->inputs[1];
    Amount measure = node->attributes.measure;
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
    results[0] = state[THRESHOLD];
}
