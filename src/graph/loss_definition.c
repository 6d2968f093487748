// The head and its loss, in a loop over chunks of rows.
#include <math.h>

#include "graph/definitions.h"
#include "graph/layers.h"
#include "graph/ops.h"

typedef struct {
    Value losses, dx, dhead; // [rows, 1], [rows, C], [V, C]
} LossChunk;

enum { LARGEST_SAFE_LOGIT = 30 }; // its exp, summed over any vocabulary, is far inside f32's range

static Value cap_slope(Value capped, float cap) {
    return cap > 0 ? op_offset(op_scale(op_mul(capped, capped), -1.0 / cap / cap), 1) : op_scalar_like(capped, 1);
}

// The softmax's numerators over a chunk's logits.
typedef struct {
    Value capped, exps; // f32 [rows, V]
    Value shift;        // that was taken off the logits before their exp
    Value is_target;    // bool [rows, V]
    Value counts;       // bool [rows, 1]: the row has a target
    Value x;            // [rows, C], with zeros in the other rows
} Softmax;

static Softmax softmax_of(LossOptions options, Value head, Value x, Value targets) {
    Value column = op_iota(x->graph, head->type.dims[0]);
    Softmax s = {.counts = op_less_equal(op_scalar_like(targets, 0), targets), .is_target = op_equal(column, targets)};
    s.x = op_keep(s.counts, x, 0);
    s.capped = op_soft_cap(op_matmul(s.x, head, TRANSPOSE_B | RESULT_F32), options.cap);
    Value logits = s.capped;
    if (options.vocab_size < head->type.dims[0])
        logits = op_keep(op_less(column, op_scalar_like(column, (double)options.vocab_size)), logits, -INFINITY);
    bool is_bounded = options.cap > 0 && options.cap <= LARGEST_SAFE_LOGIT;
    s.shift = is_bounded ? op_scalar_like(logits, 0) : op_reduce_max(logits, 1);
    s.exps = op_exp(op_sub(logits, s.shift));
    return s;
}

// On a TPU, tanh and exp over all the logits cost as much as a product with the head, so both are done once. What is
// kept for the gradient lacks only a factor for each row, and the target's own term.
static LossChunk loss_by_selecting(LossOptions options, Value head, Value x, Value targets, Value weights) {
    DType dtype = x->type.dtype;
    Softmax s = softmax_of(options, head, x, targets);
    enum { SUM, TARGET_LOGIT, SLOPED };
    Value kept[] = {op_sum(s.exps, 1), op_sum(op_keep(s.is_target, s.capped, 0), 1),
                    op_cast(op_mul(s.exps, cap_slope(s.capped, options.cap)), dtype)};
    if (options.with_gradient) op_barrier(kept, COUNT_OF(kept)); // or XLA computes them again for each use
    Value target_logit = op_sub(kept[TARGET_LOGIT], s.shift);
    LossChunk chunk = {.losses = op_keep(s.counts, op_sub(op_log(kept[SUM]), target_logit), 0)};
    if (!options.with_gradient) return chunk;

    Value at_target = op_mul(op_sub(op_exp(target_logit), kept[SUM]), cap_slope(kept[TARGET_LOGIT], options.cap));
    Value dlogits = op_select(s.is_target, op_cast(at_target, dtype), kept[SLOPED]);
    Value factor = op_keep(s.counts, op_div(weights, kept[SUM]), 0);
    chunk.dx = op_cast(op_mul(op_matmul(dlogits, head, RESULT_F32), factor), dtype);
    chunk.dhead = op_matmul(dlogits, op_cast(op_mul(op_cast(s.x, F32), factor), dtype), TRANSPOSE_A | RESULT_F32);
    return chunk;
}

// On a GPU each of those selections is one more pass over the logits, while looking up rows is cheap. So the target's
// logit and its term of the gradient come from its own row of the head.
static LossChunk loss_by_looking_up(LossOptions options, Value head, Value x, Value targets, Value weights) {
    DType dtype = x->type.dtype;
    Softmax s = softmax_of(options, head, x, targets);
    Value ids = RESHAPE(targets, targets->type.dims[0]);
    Value target_row = op_cast(op_gather_rows(head, ids), F32), wide_x = op_cast(s.x, F32); // [rows, C]
    Value target_capped = op_soft_cap(op_sum(op_mul(wide_x, target_row), 1), options.cap);
    Value target_logit = op_sub(target_capped, s.shift);
    Value other_exps = op_select(s.is_target, op_scalar_like(s.exps, 0), s.exps);
    Value others = op_sum(other_exps, 1), sum = op_add(others, op_exp(target_logit));
    LossChunk chunk = {.losses = op_keep(s.counts, op_sub(op_log(sum), target_logit), 0)};
    if (!options.with_gradient) return chunk;

    Value sloped = op_cast(op_mul(other_exps, cap_slope(s.capped, options.cap)), dtype); // [rows, V]
    Value at_target = op_mul(op_negate(others), cap_slope(target_capped, options.cap));
    Value factor = op_keep(s.counts, op_div(weights, sum), 0), weighted_x = op_mul(wide_x, factor);
    Value dx = op_add(op_matmul(sloped, head, RESULT_F32), op_mul(at_target, target_row));
    chunk.dx = op_cast(op_mul(dx, factor), dtype);
    chunk.dhead = op_matmul(sloped, op_cast(weighted_x, dtype), TRANSPOSE_A | RESULT_F32);
    chunk.dhead = op_scatter_add_rows(chunk.dhead, ids, op_mul(at_target, weighted_x));
    return chunk;
}

static LossChunk loss_chunk(LossOptions options, Value head, Value x, Value targets, Value weights) {
    if (x->graph->is_for_gpu) return loss_by_looking_up(options, head, x, targets, weights);
    return loss_by_selecting(options, head, x, targets, weights);
}

static LossChunk loss_by_chunks(LossOptions options, Value head, Value x, Value targets, Value weights) {
    Graph *graph = x->graph;
    int64_t rows = x->type.dims[0], chunks = divide_up(rows, options.chunk_rows), size = divide_up(rows, chunks);
    if (chunks == 1) return loss_chunk(options, head, x, targets, weights);
    int64_t padding = chunks * size - rows;
    x = op_pad(x, 0, 0, padding, 0);
    targets = op_pad(targets, 0, 0, padding, -1);
    weights = op_pad(weights, 0, 0, padding, 0);

    enum { MORE, CHUNK, LOSSES, DX, DHEAD };
    Value state[] = {op_constant(graph, SCALAR(BOOL), 1), op_constant(graph, SCALAR(I32), 0),
                     op_constant(graph, weights->type, 0), op_constant(graph, x->type, 0),
                     op_constant(graph, with_dtype(head->type, F32), 0)};
    bool with_dhead = options.with_gradient && !options.has_frozen_head;
    int last_carried = options.with_gradient ? DX : LOSSES;
    if (with_dhead) last_carried = DHEAD;
    Region *loop = while_begin(state, last_carried + 1);
    loop->rounds = (int)chunks;
    Value begin = op_scale(state[CHUNK], (double)size);
    LossChunk chunk = loss_chunk(options, head, op_slice_at(x, 0, begin, size), op_slice_at(targets, 0, begin, size),
                                 op_slice_at(weights, 0, begin, size));
    state[LOSSES] = op_update_slice(state[LOSSES], 0, begin, chunk.losses);
    if (options.with_gradient) state[DX] = op_update_slice(state[DX], 0, begin, chunk.dx);
    if (with_dhead) state[DHEAD] = op_add(state[DHEAD], chunk.dhead);
    state[CHUNK] = op_offset(state[CHUNK], 1);
    state[MORE] = op_less(state[CHUNK], op_scalar_like(begin, (double)chunks));
    region_end(loop, state);
    return (LossChunk){op_slice(state[LOSSES], 0, 0, rows), op_slice(state[DX], 0, 0, rows), state[DHEAD]};
}

void define_linear_cross_entropy(Value node, Value *results) {
    Value x = node->inputs[0], head = node->inputs[1];
    int64_t rows = x->type.dims[0];
    Value targets = RESHAPE(node->inputs[2], rows, 1), weights = RESHAPE(node->inputs[3], rows, 1);
    LossChunk whole = loss_by_chunks(node->attributes.loss, head, x, targets, weights);
    results[LOSS_TOTAL] = op_sum_all(op_mul(whole.losses, weights));
    results[LOSS_EACH] = RESHAPE(whole.losses, rows);
    results[LOSS_DX] = whole.dx;
    results[LOSS_DHEAD] = whole.dhead;
}
