// The bodies of the TPU's attention kernels, written as graph ops.
//
// A cell of the grid is one head of one whole sequence, a block [T, D]. Heads are blocks of columns in [B * T, H * D],
// so nothing is transposed outside the kernel. As in flash attention, the body cuts the sequence into tiles, and never
// holds more than one tile of queries' scores on one tile of keys. The loops over tiles run while the graph is built,
// so which tiles the window reaches, and which need a mask, is settled before compiling.
//
// Unlike flash attention, this tracks no running maximum. The QK norm bounds every score, so exp cannot overflow, and
// the tiles' terms simply add up.
#include "xla/kernels/tpu_attention.h"

#include <assert.h>
#include <stdio.h>

#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/kernels/grid_op.h"

enum { WIDE_TILE = 256, MAX_LENGTH = 4096, MAX_TILES = MAX_LENGTH / LANES };

// The kernels' inputs. The forward one takes those up to SIN, and the backward one all.
enum { Q, K, V, COS, SIN, Y, INVERSE_SUM, DY, BACKWARD_INPUTS };
// Their outputs. INVERSE_SUM is 1 / the softmax's denominator for each query, repeated along D to fill a block.
enum { OUTPUT_Y, OUTPUT_INVERSE_SUM, FORWARD_OUTPUTS };
enum { OUTPUT_DQ, OUTPUT_DK, OUTPUT_DV, BACKWARD_OUTPUTS };

typedef struct {
    GridKernel grid;
    NormOptions norm;
    AttentionOptions options;
    int64_t tile_size; // in tokens; S in the shapes below
} TiledAttention;

static int tile_count(const TiledAttention *kernel) { return (int)(kernel->grid.block.dims[0] / kernel->tile_size); }

// [T, D] -> [S, D]
static Value load_tile(const TiledAttention *kernel, Value block, int64_t tile) {
    return op_slice(block, 0, tile * kernel->tile_size, kernel->tile_size);
}

// `*sum` starts as NULL, which saves adding to zeros.
static void accumulate(Value *sum, Value term) { *sum = *sum ? op_add(*sum, term) : term; }

// ---- The rotary and the QK norm.

static Value swap_halves(Value x) {
    int64_t half = x->type.dims[1] / 2;
    Value second = op_slice(x, 1, half, half);
    Value first = op_slice(x, 1, 0, half);
    return op_concat((Value[]){second, first}, 2, 1);
}

static Value row_mean(Value x) { return op_scale(op_sum(x, 1), 1 / (double)x->type.dims[1]); }

// A tile of queries or keys after the rotary and the norm, with what their gradient needs.
typedef struct {
    Value cos, sin;    // f32 [S, D]
    Value inverse_rms; // f32 [S, 1]
    Value normed;      // f32 [S, D]
    double gain;       // the norm's; for queries, times the softmax's scale
    Value scaled;      // [S, D]: normed * gain, in the operands' type
} NormedTile;

// `operand` is Q or K.
static NormedTile rope_and_norm(const TiledAttention *kernel, const Value *blocks, int operand, int64_t tile) {
    NormedTile result = {.gain = kernel->norm.gain * (operand == Q ? kernel->options.scale : 1)};
    result.cos = load_tile(kernel, blocks[COS], tile);
    result.sin = load_tile(kernel, blocks[SIN], tile);
    Value x = op_cast(load_tile(kernel, blocks[operand], tile), F32);
    Value cos_term = op_mul(x, result.cos);
    Value sin_term = op_mul(swap_halves(x), result.sin);
    Value rotated = op_add(cos_term, sin_term);
    result.inverse_rms = op_rsqrt(op_offset(row_mean(op_mul(rotated, rotated)), kernel->norm.epsilon));
    result.normed = op_mul(rotated, result.inverse_rms);
    result.scaled = op_cast(op_scale(result.normed, result.gain), kernel->grid.block.dtype);
    return result;
}

static Value rope_and_norm_gradient(const NormedTile *tile, Value dscaled) {
    // The norm ignores a vector's length, so it passes back only the part of the gradient that is orthogonal to it.
    Value parallel = op_mul(tile->normed, row_mean(op_mul(tile->normed, dscaled)));
    Value orthogonal = op_sub(dscaled, parallel);
    Value drotated = op_mul(orthogonal, op_scale(tile->inverse_rms, tile->gain));
    // A rotation's gradient is the opposite rotation.
    Value cos_term = op_mul(drotated, tile->cos);
    Value sin_term = op_mul(swap_halves(drotated), tile->sin);
    return op_cast(op_sub(cos_term, sin_term), tile->scaled->type.dtype);
}

// ---- Attention. Tile i of the queries attends to the tiles j of the keys from first_key_tile(i) to i.

static int64_t first_key_tile(const TiledAttention *kernel, int64_t query_tile) {
    return MAX(0, query_tile * kernel->tile_size - kernel->options.window) / kernel->tile_size;
}

// The softmax's numerators, f32 [S, S]: exp(q kᵀ), with zeros where the mask hides a key from a query. The queries are
// `tiles_apart` tiles after the keys.
static Value masked_weights(const TiledAttention *kernel, Value q, Value k, int64_t tiles_apart) {
    int64_t size = kernel->tile_size;
    Value weights = op_exp(op_matmul(q, k, TRANSPOSE_B | RESULT_F32));
    Value index = op_iota(q->graph, size);
    Value distance = op_sub(RESHAPE(index, size, 1), index); // i32 [S, S]: the query's index less the key's
    if (tiles_apart == 0) {
        Value is_causal = op_less_equal(op_scalar_like(distance, 0), distance);
        weights = op_keep(is_causal, weights, 0);
    }
    int64_t max_distance = kernel->options.window - tiles_apart * size;
    if (max_distance < size - 1) {
        Value is_in_window = op_less_equal(distance, op_scalar_like(distance, (double)max_distance));
        weights = op_keep(is_in_window, weights, 0);
    }
    return weights;
}

static void forward_body(const GridKernel *grid, const Value *blocks, Value *outputs) {
    const TiledAttention *kernel = (const TiledAttention *)grid;
    DType dtype = grid->block.dtype;
    int tiles = tile_count(kernel);
    Value keys[MAX_TILES], y[MAX_TILES], inverse_sums[MAX_TILES]; // each [S, D]
    for (int i = 0; i < tiles; i++) {
        keys[i] = rope_and_norm(kernel, blocks, K, i).scaled;
        Value q = rope_and_norm(kernel, blocks, Q, i).scaled;
        Value summed_weights = NULL;  // f32 [S, S]
        Value weighted_values = NULL; // f32 [S, D]
        for (int64_t j = first_key_tile(kernel, i); j <= i; j++) {
            Value weights = masked_weights(kernel, q, keys[j], i - j);
            accumulate(&summed_weights, weights);
            weights = op_cast(weights, dtype);
            Value v = load_tile(kernel, blocks[V], j);
            accumulate(&weighted_values, op_matmul(weights, v, RESULT_F32));
        }
        assert(weighted_values);                        // a tile attends at least to itself
        Value denominators = op_sum(summed_weights, 1); // [S, 1]
        Value one = op_scalar_like(weighted_values, 1);
        Value inverse_sum = op_broadcast(op_div(one, denominators), weighted_values->type);
        y[i] = op_cast(op_mul(weighted_values, inverse_sum), dtype);
        inverse_sums[i] = op_cast(inverse_sum, dtype);
    }
    outputs[OUTPUT_Y] = op_concat(y, tiles, 0);
    outputs[OUTPUT_INVERSE_SUM] = op_concat(inverse_sums, tiles, 0);
}

// The backward pass's values for each tile. While they are being summed, dk and dv are f32 and transposed, [D, S]. That
// way only tiles of q and dy need transposing, and never the larger [S, S] weights.
typedef struct {
    NormedTile keys[MAX_TILES];
    Value dq[MAX_TILES], dk[MAX_TILES], dv[MAX_TILES];
} TileGradients;

// Finishes dq for tile i of the queries, and adds that tile's terms to dk and dv. The weights are recomputed.
static void backward_query_tile(const TiledAttention *kernel, const Value *blocks, int i, TileGradients *tiles) {
    DType dtype = kernel->grid.block.dtype;
    NormedTile q = rope_and_norm(kernel, blocks, Q, i);
    // Dividing dy by the softmax's denominator spares every weight that division.
    Value dy = op_cast(load_tile(kernel, blocks[DY], i), F32);
    Value inverse_sum = op_cast(load_tile(kernel, blocks[INVERSE_SUM], i), F32);
    dy = op_cast(op_mul(dy, inverse_sum), dtype);
    // The softmax's gradient takes from each of a query's dweights their weighted mean, which equals dy · y.
    Value y = op_cast(load_tile(kernel, blocks[Y], i), F32);
    Value mean_dweight = op_sum(op_mul(op_cast(dy, F32), y), 1); // [S, 1]
    Value q_transposed = TRANSPOSE(q.scaled, 1, 0);              // [D, S]
    Value dy_transposed = TRANSPOSE(dy, 1, 0);                   // [D, S]
    for (int64_t j = first_key_tile(kernel, i); j <= i; j++) {
        Value k = tiles->keys[j].scaled;
        Value weights = masked_weights(kernel, q.scaled, k, i - j);
        Value v = load_tile(kernel, blocks[V], j);
        Value dweights = op_matmul(dy, v, TRANSPOSE_B | RESULT_F32); // [S, S]
        Value dscores = op_cast(op_mul(weights, op_sub(dweights, mean_dweight)), dtype);
        accumulate(&tiles->dv[j], op_matmul(dy_transposed, op_cast(weights, dtype), RESULT_F32));
        accumulate(&tiles->dk[j], op_matmul(q_transposed, dscores, RESULT_F32));
        accumulate(&tiles->dq[i], op_matmul(dscores, k, RESULT_F32));
    }
    tiles->dq[i] = rope_and_norm_gradient(&q, tiles->dq[i]);
}

static void backward_body(const GridKernel *grid, const Value *blocks, Value *outputs) {
    const TiledAttention *kernel = (const TiledAttention *)grid;
    int count = tile_count(kernel);
    TileGradients tiles = {0};
    for (int i = 0; i < count; i++) {
        tiles.keys[i] = rope_and_norm(kernel, blocks, K, i);
        backward_query_tile(kernel, blocks, i, &tiles);
        // Finish the tiles of keys that no later query sees, so that they are stored and free their registers.
        int64_t first_still_seen = i + 1 < count ? first_key_tile(kernel, i + 1) : count;
        for (int64_t j = first_key_tile(kernel, i); j < first_still_seen; j++) {
            tiles.dk[j] = rope_and_norm_gradient(&tiles.keys[j], TRANSPOSE(tiles.dk[j], 1, 0));
            tiles.dv[j] = op_cast(TRANSPOSE(tiles.dv[j], 1, 0), grid->block.dtype);
        }
    }
    outputs[OUTPUT_DQ] = op_concat(tiles.dq, count, 0);
    outputs[OUTPUT_DK] = op_concat(tiles.dk, count, 0);
    outputs[OUTPUT_DV] = op_concat(tiles.dv, count, 0);
}

// ---- Calling the kernels.

static void name_kernel(TiledAttention *kernel, const char *direction) {
    snprintf(kernel->grid.name, sizeof kernel->grid.name, "attention_%s_window_%lld", direction,
             (long long)kernel->options.window);
}

// In grouped-query attention a group of query heads shares one head of keys and values, and the kernel gives a gradient
// of that head for each of them. [B * T, H * D] -> [B * T, G * D]
static Value sum_over_groups(const GridKernel *grid, Value by_query_head) {
    int64_t group_size = grid->divisors[K];
    if (group_size == 1) return by_query_head;
    int64_t tokens = by_query_head->type.dims[0];
    int64_t kv_heads = grid->columns / group_size;
    int64_t head_dim = grid->block.dims[1];
    Value grouped = RESHAPE(by_query_head, tokens, kv_heads, group_size, head_dim);
    return RESHAPE(op_sum(grouped, 2), tokens, kv_heads * head_dim);
}

static void differentiate(Backward *backward, Value node, Value dy) {
    TiledAttention kernel = *(const TiledAttention *)grid_kernel_of(node);
    kernel.grid.call.info.differentiate = NULL;
    kernel.grid.body = backward_body;
    kernel.grid.output_count = BACKWARD_OUTPUTS;
    name_kernel(&kernel, "backward");

    Value inputs[BACKWARD_INPUTS] = {
        [Y] = node->results[OUTPUT_Y], [INVERSE_SUM] = node->results[OUTPUT_INVERSE_SUM], [DY] = dy};
    memcpy(inputs, node->inputs, node->input_count * sizeof(Value)); // Q to SIN
    Value gradients[BACKWARD_OUTPUTS];
    op_grid(&kernel.grid, sizeof kernel, inputs, BACKWARD_INPUTS, gradients);
    backward_add(backward, inputs[Q], gradients[OUTPUT_DQ]);
    backward_add(backward, inputs[K], sum_over_groups(&kernel.grid, gradients[OUTPUT_DK]));
    backward_add(backward, inputs[V], sum_over_groups(&kernel.grid, gradients[OUTPUT_DV]));
}

static bool kernels_suit(const RotaryAttention *attention) {
    int64_t length = attention->q->type.dims[1];
    int64_t head_dim = attention->q->type.dims[3];
    // After the norm, a query and a key each have the length gain * sqrt(D), which bounds their dot product.
    double max_score = attention->norm.gain * attention->norm.gain * (double)head_dim * attention->options.scale;
    bool has_rope_and_norm = attention->cos && max_score > 0;
    bool fills_registers = length % LANES == 0 && head_dim % LANES == 0;
    return has_rope_and_norm && max_score <= LARGEST_SAFE_SCORE && fills_registers && length <= MAX_LENGTH;
}

// [B, T, H, D] -> [B * T, H * D]
static Value as_matrix(Value x) { return RESHAPE(x, type_span(x->type, 0, 2), type_span(x->type, 2, 4)); }

Value tpu_attention(const RotaryAttention *attention, TpuAttentionOptions options) {
    if (!kernels_suit(attention)) return NULL;
    const int64_t *dims = attention->q->type.dims;
    int64_t batch = dims[0], length = dims[1], heads = dims[2], head_dim = dims[3];
    int64_t group_size = heads / attention->k->type.dims[2];
    TiledAttention kernel = {
        .grid = {.call.info.differentiate = differentiate,
                 .rows = batch,
                 .columns = heads,
                 .block = TYPE(attention->q->type.dtype, length, head_dim),
                 // COS and SIN have the divisor 0: they are the same for every cell.
                 .divisors = {[Q] = 1, [K] = group_size, [V] = group_size, [Y] = 1, [INVERSE_SUM] = 1, [DY] = 1},
                 .output_count = FORWARD_OUTPUTS,
                 .body = forward_body,
                 .emulated = options.emulated,
                 .vmem_bytes = options.vmem_bytes},
        .norm = attention->norm,
        .options = {.window = MIN(attention->options.window, length), .scale = attention->options.scale},
        .tile_size = length % WIDE_TILE == 0 ? WIDE_TILE : LANES,
    };
    name_kernel(&kernel, "forward");

    // With tables [T, D] of (cos, cos) and (sin, -sin), the rotary is x * cos + swap_halves(x) * sin.
    Value cos = op_concat((Value[]){attention->cos, attention->cos}, 2, 1);
    Value sin = op_concat((Value[]){attention->sin, op_negate(attention->sin)}, 2, 1);
    Value q = as_matrix(attention->q);
    Value k = as_matrix(attention->k);
    Value v = as_matrix(attention->v);
    Value outputs[FORWARD_OUTPUTS];
    op_grid(&kernel.grid, sizeof kernel, INPUTS(q, k, v, cos, sin), outputs);
    return op_reshape(outputs[OUTPUT_Y], attention->q->type);
}
