// The log-probabilities that the API can return with each token. The likeliest tokens are found with no sort: each
// round of a loop takes the argmax, and masks it out for the next round.
#include <math.h>

#include "engine/programs/sampler.h"
#include "graph/layers.h"
#include "graph/ops.h"

Value token_logprobs(Value logits, Value tokens, Value count) {
    Graph *graph = logits->graph;
    int64_t R = logits->type.dims[0];
    Value all = op_log_softmax(logits); // [R, V]
    // Clients compare a token's number with the best of the list, so XLA must not compute the two in different ways.
    op_barrier(&all, 1);
    Value is_token = op_equal(op_iota(graph, logits->type.dims[1]), RESHAPE(tokens, R, 1));
    Value own = op_sum(op_keep(is_token, all, 0), 1); // [R, 1]

    enum { GOES_ON, FOUND, REMAINING, RESULT, STATE_COUNT };
    Value state[STATE_COUNT];
    state[FOUND] = op_constant(graph, SCALAR(I32), 0);
    state[GOES_ON] = op_less(state[FOUND], count);
    state[REMAINING] = all;
    state[RESULT] = op_pad(own, 1, 0, LOGPROBS_WORDS - 1, 0); // [R, LOGPROBS_WORDS]

    Region *loop = while_begin(state, STATE_COUNT);
    Value best = argmax(state[REMAINING]); // [R, 1]
    Value best_id = op_cast(best, F32);
    Value best_logprob = op_reduce_max(state[REMAINING], 1);
    Value pair = op_concat((Value[]){best_id, best_logprob}, 2, 1); // [R, 2]
    Value column = op_offset(op_scale(state[FOUND], 2), 1);
    state[RESULT] = op_update_slice(state[RESULT], 1, column, pair);

    Value is_best = op_equal(op_iota(graph, logits->type.dims[1]), best); // [R, V]
    state[REMAINING] = op_keep(op_not(is_best), state[REMAINING], -INFINITY);
    state[FOUND] = op_offset(state[FOUND], 1);
    state[GOES_ON] = op_less(state[FOUND], count);
    region_end(loop, state);
    return state[RESULT];
}
