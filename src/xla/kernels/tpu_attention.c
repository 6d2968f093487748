// A grid cell is one head of one row, whole. Its tiles are unrolled, so which of them the window reaches, and which
// need a mask, is settled before compiling. Heads are blocks of columns in [B * T, H * D]: nothing is transposed
// outside.
//
// The norm bounds every score, so the softmax subtracts no maximum and tiles simply add up.
#include "xla/kernels/tpu_attention.h"

#include <stdio.h>

#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/kernels/grid.h"

enum { WIDE_TILE = 256, MAX_LENGTH = 4096, MAX_TILES = MAX_LENGTH / LANES };
enum { Q, K, V, COS, SIN, Y, INVERSE_SUM, DY, OPERANDS };

typedef struct {
    GridKernel grid;
    NormOptions norm;
    AttentionOptions options;
    int64_t tile;
} TiledAttention;

static Value rows_of(const TiledAttention *kernel, Value block, int64_t tile) {
    return op_slice(block, 0, tile * kernel->tile, kernel->tile);
}

static Value swap_halves(Value x) {
    int64_t half = x->type.dims[1] / 2;
    Value second = op_slice(x, 1, half, half), first = op_slice(x, 1, 0, half);
    return op_concat((Value[]){second, first}, 2, 1);
}

// A tile of queries or keys, turned by the rotary and brought to unit size.
typedef struct {
    Value cos, sin;
    Value unit, inverse_rms; // f32 [tile, D] and [tile, 1]
    double gain;
    Value scaled; // unit * gain, in the operands' type
} Head;

static Value row_mean(Value x) { return op_scale(op_sum(x, 1), 1 / (double)x->type.dims[1]); }

static Head head_at(const TiledAttention *kernel, const Value *blocks, int which, int64_t tile) {
    Head head = {.gain = kernel->norm.gain * (which == Q ? kernel->options.scale : 1)};
    head.cos = rows_of(kernel, blocks[COS], tile);
    head.sin = rows_of(kernel, blocks[SIN], tile);
    Value x = op_cast(rows_of(kernel, blocks[which], tile), F32), straight = op_mul(x, head.cos);
    x = op_add(straight, op_mul(swap_halves(x), head.sin));
    head.inverse_rms = op_rsqrt(op_offset(row_mean(op_mul(x, x)), kernel->norm.epsilon));
    head.unit = op_mul(x, head.inverse_rms);
    head.scaled = op_cast(op_scale(head.unit, head.gain), kernel->grid.block.dtype);
    return head;
}

static Value head_gradient(const Head *head, Value dscaled) {
    Value across = op_sub(dscaled, op_mul(head->unit, row_mean(op_mul(head->unit, dscaled))));
    Value dx = op_mul(across, op_scale(head->inverse_rms, head->gain)), straight = op_mul(dx, head->cos);
    return op_cast(op_sub(straight, op_mul(swap_halves(dx), head->sin)), head->scaled->type.dtype);
}

static int64_t first_key_tile(const TiledAttention *kernel, int64_t query_tile) {
    return MAX(0, query_tile * kernel->tile - kernel->options.window) / kernel->tile;
}

// exp(q kᵀ), with zeros where a query must not look. The queries are `apart` tiles after the keys.
static Value weights_of(const TiledAttention *kernel, Value q, Value k, int64_t apart) {
    Value weights = op_exp(op_matmul(q, k, TRANSPOSE_B | RESULT_F32));
    int64_t reach = kernel->options.window - apart * kernel->tile;
    Value index = op_iota(q->graph, kernel->tile), distance = op_sub(RESHAPE(index, kernel->tile, 1), index);
    if (!apart) weights = op_keep(op_less_equal(op_scalar_like(distance, 0), distance), weights, 0);
    if (reach < kernel->tile - 1)
        weights = op_keep(op_less_equal(distance, op_scalar_like(distance, (double)reach)), weights, 0);
    return weights;
}

static void add_to(Value *sum, Value term) { *sum = *sum ? op_add(*sum, term) : term; }

static void forward(const GridKernel *grid, const Value *blocks, Value *outputs) {
    const TiledAttention *kernel = (const TiledAttention *)grid;
    DType dtype = grid->block.dtype;
    int tiles = (int)(grid->block.dims[0] / kernel->tile);
    Value keys[MAX_TILES], y[MAX_TILES], inverse_sums[MAX_TILES];
    for (int i = 0; i < tiles; i++) {
        keys[i] = head_at(kernel, blocks, K, i).scaled;
        Value q = head_at(kernel, blocks, Q, i).scaled, all_weights = NULL, mixed = NULL;
        int64_t j = first_key_tile(kernel, i);
        do {
            Value weights = weights_of(kernel, q, keys[j], i - j);
            add_to(&all_weights, weights);
            weights = op_cast(weights, dtype);
            add_to(&mixed, op_matmul(weights, rows_of(kernel, blocks[V], j), RESULT_F32));
        } while (j++ < i);
        Value inverse = op_broadcast(op_div(op_scalar_like(mixed, 1), op_sum(all_weights, 1)), mixed->type);
        y[i] = op_cast(op_mul(mixed, inverse), dtype);
        inverse_sums[i] = op_cast(inverse, dtype);
    }
    outputs[0] = op_concat(y, tiles, 0);
    outputs[1] = op_concat(inverse_sums, tiles, 0);
}

// The keys' and values' gradients are summed transposed, so that only narrow tiles are ever transposed.
static void backward(const GridKernel *grid, const Value *blocks, Value *outputs) {
    const TiledAttention *kernel = (const TiledAttention *)grid;
    DType dtype = grid->block.dtype;
    int tiles = (int)(grid->block.dims[0] / kernel->tile);
    Head keys[MAX_TILES];
    Value dq[MAX_TILES] = {0}, dk[MAX_TILES] = {0}, dv[MAX_TILES] = {0};
    for (int i = 0, finished = 0; i < tiles; i++) {
        keys[i] = head_at(kernel, blocks, K, i);
        Head q = head_at(kernel, blocks, Q, i);
        // Dividing dy by the softmax's sum spares every weight that division.
        Value dy = op_cast(rows_of(kernel, blocks[DY], i), F32);
        dy = op_cast(op_mul(dy, op_cast(rows_of(kernel, blocks[INVERSE_SUM], i), F32)), dtype);
        Value y = op_cast(rows_of(kernel, blocks[Y], i), F32), expected = op_sum(op_mul(op_cast(dy, F32), y), 1);
        Value q_across = TRANSPOSE(q.scaled, 1, 0), dy_across = TRANSPOSE(dy, 1, 0); // [D, tile]
        int64_t j = first_key_tile(kernel, i);
        do {
            Value weights = weights_of(kernel, q.scaled, keys[j].scaled, i - j);
            Value dweights = op_matmul(dy, rows_of(kernel, blocks[V], j), TRANSPOSE_B | RESULT_F32);
            Value dscores = op_cast(op_mul(weights, op_sub(dweights, expected)), dtype);
            add_to(&dv[j], op_matmul(dy_across, op_cast(weights, dtype), RESULT_F32));
            add_to(&dk[j], op_matmul(q_across, dscores, RESULT_F32));
            add_to(&dq[i], op_matmul(dscores, keys[j].scaled, RESULT_F32));
        } while (j++ < i);
        dq[i] = head_gradient(&q, dq[i]);
        for (; finished <= i && (i == tiles - 1 || finished < first_key_tile(kernel, i + 1)); finished++) {
            dk[finished] = head_gradient(&keys[finished], TRANSPOSE(dk[finished], 1, 0));
            dv[finished] = op_cast(TRANSPOSE(dv[finished], 1, 0), dtype);
        }
    }
    outputs[Q] = op_concat(dq, tiles, 0);
    outputs[K] = op_concat(dk, tiles, 0);
    outputs[V] = op_concat(dv, tiles, 0);
}

static void name_kernel(TiledAttention *kernel, const char *pass) {
    snprintf(kernel->grid.name, sizeof kernel->grid.name, "attention_%s_window_%lld", pass,
             (long long)kernel->options.window);
}

// Each query head gives its own gradient to the key head that it shares.
static Value sum_over_sharers(const GridKernel *grid, Value by_query_head) {
    int64_t rows = by_query_head->type.dims[0], sharers = grid->divisors[K], groups = grid->columns / sharers;
    if (sharers == 1) return by_query_head;
    return RESHAPE(op_sum(RESHAPE(by_query_head, rows, groups, sharers, grid->block.dims[1]), 2), rows,
                   groups * grid->block.dims[1]);
}

static void differentiate(Backward *pass, Value node, Value dy) {
    TiledAttention kernel = *(const TiledAttention *)grid_kernel_of(node);
    kernel.grid.call.info.differentiate = NULL;
    kernel.grid.body = backward;
    kernel.grid.output_count = 3;
    name_kernel(&kernel, "backward");
    Value operands[OPERANDS] = {[Y] = node->results[0], [INVERSE_SUM] = node->results[1], [DY] = dy}, gradients[3];
    memcpy(operands, node->inputs, node->input_count * sizeof(Value));
    op_grid(&kernel.grid, sizeof kernel, operands, OPERANDS, gradients);
    backward_add(pass, operands[Q], gradients[Q]);
    backward_add(pass, operands[K], sum_over_sharers(&kernel.grid, gradients[K]));
    backward_add(pass, operands[V], sum_over_sharers(&kernel.grid, gradients[V]));
}

static Value as_matrix(Value x) { return RESHAPE(x, type_span(x->type, 0, 2), type_span(x->type, 2, 4)); }

Value tpu_attention(const RotaryAttention *attention, TpuAttentionOptions options) {
    const int64_t *dims = attention->q->type.dims;
    int64_t length = dims[1], size = dims[3], sharers = dims[2] / attention->k->type.dims[2];
    double largest_score = attention->norm.gain * attention->norm.gain * (double)size * attention->options.scale;
    if (!attention->cos || largest_score <= 0 || length % LANES || length > MAX_LENGTH || size % LANES ||
        largest_score > LARGEST_SAFE_SCORE)
        return NULL;
    TiledAttention kernel = {
        .grid = {.call.info.differentiate = differentiate,
                 .rows = dims[0],
                 .columns = dims[2],
                 .block = TYPE(attention->q->type.dtype, length, size),
                 .divisors = {[Q] = 1, [K] = sharers, [V] = sharers, [Y] = 1, [INVERSE_SUM] = 1, [DY] = 1},
                 .output_count = 2,
                 .body = forward,
                 .emulated = options.emulated,
                 .fast_memory_bytes = options.fast_memory_bytes},
        .norm = attention->norm,
        .options = {MIN(attention->options.window, length), attention->options.scale},
        .tile = length % WIDE_TILE ? LANES : WIDE_TILE,
    };
    name_kernel(&kernel, "forward");
    // With these, the rotary is x cos + swap_halves(x) sin.
    Value cos = op_concat((Value[]){attention->cos, attention->cos}, 2, 1);
    Value sin = op_concat((Value[]){attention->sin, op_negate(attention->sin)}, 2, 1), outputs[2];
    Value q = as_matrix(attention->q), k = as_matrix(attention->k), v = as_matrix(attention->v);
    op_grid(&kernel.grid, sizeof kernel, INPUTS(q, k, v, cos, sin), outputs);
    return op_reshape(outputs[0], attention->q->type);
}
