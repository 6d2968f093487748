// The coarse ops: kernels against definitions.
#include "support/op_check.h"

#include "graph/byte_rows.h"
#include "graph/threshold.h"

static Value rms_norm(Trial *t) {
    return op_rms_norm(floats(t, awkward_type(t, (int)pick(t, 1, 3)), -2, 2), (NormOptions){0.05F, 1.2F});
}

static Value rope(Trial *t) {
    Type angles = TYPE(F32, awkward_size(t, 33), awkward_size(t, 65));
    Value x = floats(t, TYPE(F32, angles.dims[0], awkward_size(t, 5), 2 * angles.dims[1]), -2, 2);
    Value cos = fixed_floats(t, angles, -1, 1);
    return op_rope(x, cos, fixed_floats(t, angles, -1, 1));
}

static Value attention_with(Trial *t, int64_t queries) {
    int64_t batch = pick(t, 1, 2), groups = pick(t, 1, 2), heads = groups * pick(t, 1, 3), size = awkward_size(t, 33);

    Value q = floats(t, TYPE(F32, batch, queries, heads, size), -1, 1);
    Value k = floats(t, TYPE(F32, batch, queries, groups, size), -1, 1), v = floats(t, k->type, -1, 1);

    return op_attention(q, k, v, (AttentionOptions){pick(t, 0, 2) ? pick(t, 0, k->type.dims[1]) : 1 << 20, 0.7F});
}

static Value short_attention(Trial *t) { return attention_with(t, awkward_size(t, 65)); }
static Value attention_over_several_blocks(Trial *t) { return attention_with(t, pick(t, 129, 270)); }

static Value attention_log_sums(Trial *t) {
    Value y = short_attention(t);
    for (int i = 0; i < t->leaf_count; i++) t->learned[i] = false;
    return y->inputs[0]->results[1];
}

static int32_t *last_leaf(const Trial *t) { return t->data[t->leaf_count - 1]; }

// Each token follows the one before it, or now and then an earlier one of the same sequence, or starts afresh.
static void draw_layout(Trial *t, int64_t length, int32_t *positions, int32_t *ends) {
    AUTO_FREE int32_t *sequence = NEW(int32_t, length); // the indices of its tokens
    int32_t size = 0;
    for (int32_t i = 0; i < length; i++) {
        if (pick(t, 0, 19) == 0) size = (int32_t)pick(t, 0, size);
        positions[i] = size;
        sequence[size++] = i;
        for (int32_t at = 0; at < size; at++) ends[sequence[at]] = i + 1;
    }
}

static Value attention_in_packed_rows(Trial *t) {
    int64_t batch = pick(t, 1, 2), length = pick(t, 1, 200), groups = pick(t, 1, 2), size = awkward_size(t, 17);
    Value q = floats(t, TYPE(F32, batch, length, groups * pick(t, 1, 3), size), -1, 1);
    Value k = floats(t, TYPE(F32, batch, length, groups, size), -1, 1), v = floats(t, k->type, -1, 1);
    RowLayout layout = {.positions = integers(t, TYPE(I32, batch, length), 0, 0)};
    int32_t *positions = last_leaf(t);
    layout.ends = integers(t, layout.positions->type, 0, 0);
    for (int64_t row = 0; row < batch; row++)
        draw_layout(t, length, positions + row * length, last_leaf(t) + row * length);
    return op_attention_in_layout(q, k, v, layout, (AttentionOptions){pick(t, 0, 1) ? pick(t, 0, 30) : 1 << 20, 0.7F});
}

// Each group is whole numbers up to 127, so that rounding it to bytes meets no tie.
static Value whole_bytes(Trial *t, int64_t rows, int64_t width) {
    Value x = integers(t, TYPE(I32, rows, width), -127, 127);
    for (int64_t at = 0; at < rows * width; at += PACKED_GROUP)
        last_leaf(t)[at + pick(t, 0, PACKED_GROUP - 1)] = pick(t, 0, 1) ? 127 : -127;
    return op_cast(x, F32);
}

static Value pool_of_bytes(Trial *t, Type shape) {
    Value rows = op_round_to_bytes(op_scale(whole_bytes(t, shape.dims[0] * shape.dims[1], shape.dims[2]), 1.0 / 64));
    return RESHAPE(rows, shape.dims[0], shape.dims[1], rows->type.dims[1]);
}

// Each group gets a size of its own, which may be 0.
static Value rows_in_bytes(Trial *t) {
    int64_t rows = pick(t, 1, 5), groups = pick(t, 1, 4);
    Value x = whole_bytes(t, rows * groups, PACKED_GROUP);
    x = op_mul(x, op_cast(integers(t, TYPE(I32, rows * groups, 1), -3, 3), F32));
    return op_widen_bytes(op_round_to_bytes(RESHAPE(x, rows, groups * PACKED_GROUP)));
}

// Sequences in part-filled blocks from anywhere in the pool, with padding among the queries and rubbish after the list.
static Value attention_on_blocks(Trial *t, bool is_tiled, bool is_dense, bool is_in_bytes) {
    enum { BLOCKS = 9, MAX_BLOCK_REFS = 24 };
    int64_t sequences = pick(t, 1, 5), each = awkward_size(t, is_tiled ? 3 : 65), block = awkward_size(t, 33);
    int64_t groups = pick(t, 1, 2), heads = groups * pick(t, 1, 5), size = awkward_size(t, 65) + pick(t, 0, 1);
    if (is_in_bytes) size = round_up(size, PACKED_GROUP);
    PagedAttention a = {.q = fixed_floats(t, TYPE(F32, sequences * each, heads, size), -2, 2)};
    Type pool = TYPE(F32, 2 * (int64_t)BLOCKS, block, groups * size);
    a.pool = is_in_bytes ? pool_of_bytes(t, pool) : fixed_floats(t, pool, -2, 2);
    a.sequences = integers(t, TYPE(I32, sequences * each), 0, 0);
    int32_t *owners = last_leaf(t);
    a.positions = integers(t, a.sequences->type, 0, 0);
    int32_t *positions = last_leaf(t);
    a.block_refs = integers(t, TYPE(I32, sequences * MAX_BLOCK_REFS, BLOCK_REF_WORDS), 0, 1);
    BlockRef *block_refs = (BlockRef *)last_leaf(t);
    a.block_ref_count = integers(t, SCALAR(I32), 0, 0);
    for (int32_t sequence = 0, *count = last_leaf(t); sequence < sequences; sequence++) {
        int32_t length = 0;
        for (int64_t left = pick(t, 0, MAX_BLOCK_REFS); left--; length += block_refs[(*count)++].size) {
            block_refs[*count] = (BlockRef){(int32_t)pick(t, 0, BLOCKS - 1), sequence, length, 0};
            block_refs[*count].size = (int32_t)pick(t, 1, block);
        }
        while (is_dense && *count < (sequence + 1) * MAX_BLOCK_REFS)
            block_refs[(*count)++] = (BlockRef){.sequence = sequence};
        for (int64_t i = sequence * each; i < (sequence + 1) * each; i++) {
            owners[i] = sequence;
            positions[i] = (int32_t)pick(t, -1, length - 1);
        }
    }
    if (!is_in_bytes && groups * size % 2 == 0 && pick(t, 0, 1)) a.pool = op_cast(a.pool, BF16);
    a.options = (PagedOptions){pick(t, 0, 1) ? pick(t, 0, 3 * block) : 1 << 20, 0.7F, is_tiled ? sequences : 1, 1,
                               .is_dense = is_dense};
    a.options.has_small_scores = is_dense && size <= 14; // so that no score can be over 40
    return op_paged_attention(&a);
}

static Value packed_attention_on_blocks(Trial *t) { return attention_on_blocks(t, false, false, false); }
static Value tiled_attention_on_blocks(Trial *t) { return attention_on_blocks(t, true, false, false); }
static Value dense_attention_on_blocks(Trial *t) { return attention_on_blocks(t, true, true, false); }

static Value attention_on_blocks_of_bytes(Trial *t) {
    int64_t form = pick(t, 0, 2);
    return attention_on_blocks(t, form > 0, form > 1, true);
}

static Value packed_matrix(Trial *t, int64_t in, int bits) {
    int64_t out = PACKED_ROW_GRAIN * pick(t, 1, 5);
    AUTO_FREE float *weights = NEW(float, out *in);
    for (int64_t i = 0; i < out * in; i++) weights[i] = (float)random_normal(&t->random);
    Value packed = integers(t, packed_type(out, in, bits), 0, 0);
    pack_matrix(weights, in, 1, packed->type, (uint32_t *)last_leaf(t));
    return packed;
}

static Value packed_matmul(Trial *t) {
    int64_t in = PACKED_COLUMNS * pick(t, 1, 3), rows = awkward_size(t, 257);
    Value x = whole_bytes(t, rows, in);
    Value products[3]; // those of equal bits share a step
    int bits = 4 << pick(t, 0, 2);
    for (int i = 0; i < COUNT_OF(products); i++)
        products[i] = op_packed_matmul(x, packed_matrix(t, in, pick(t, 0, 3) ? bits : 8));
    return op_concat(products, COUNT_OF(products), 1);
}

static Value refined_product(Trial *t) {
    int64_t in = PACKED_COLUMNS * pick(t, 1, 3), rows = pick(t, 1, 7);
    Value x = whole_bytes(t, rows, in), packed = packed_matrix(t, in, 8);
    int64_t out = packed->type.dims[0] * PACKED_ROWS;
    Value coins = integers(t, TYPE(I32, rows, out / PACKED_ROW_GRAIN), 0, 1);
    Value chosen = op_equal(coins, op_scalar_like(coins, 1));
    return op_refine_product(fixed_floats(t, TYPE(F32, rows, out), -9, 9), x, packed, chosen);
}

// The weights are multiples of 1/4096, with many ties and zeros, so their sums are exact in any order. Some rows want
// nothing, and some more than there is.
static Value threshold(Trial *t) {
    int64_t rows = pick(t, 1, 5), width = awkward_size(t, 1031), most = pick(t, 0, 1) ? 9 : 4096;
    Amount measure = pick(t, 0, 1) ? BY_COUNT : BY_MASS;
    Value weights = op_at_least(integers(t, TYPE(I32, rows, width), -most / 4, most), 0);
    Value wanted = op_cast(integers(t, TYPE(I32, rows, 1), -1, measure == BY_MASS ? width * most / 2 : width), F32);
    if (measure == BY_MASS) wanted = op_scale(wanted, 1.0 / 4096);
    return op_bitcast(op_threshold(op_scale(op_cast(weights, F32), 1.0 / 4096), wanted, measure), F32);
}

static Value symmetric_product(Trial *t) {
    int64_t size = pick(t, 0, 3) ? awkward_size(t, 129) : 200, depth = awkward_size(t, 33);
    bool is_tall = pick(t, 0, 1);
    Value x = fixed_floats(t, TYPE(F32, pick(t, 1, 2), is_tall ? depth : size, is_tall ? size : depth), -1, 1);
    return op_matmul(x, x, (is_tall ? TRANSPOSE_A : TRANSPOSE_B) | RESULT_SYMMETRIC);
}

// As a cache does: rounds some rows to bf16, sets them in a table, and reads others back.
static Value rows_in_bf16(Trial *t) {
    int64_t width = 2 * awkward_size(t, 65), count = pick(t, 2, 9);
    Value table = op_cast(fixed_floats(t, TYPE(F32, count, width), -9, 9), BF16);
    Value row = op_cast(fixed_floats(t, TYPE(F32, 1, width), -9, 9), BF16);
    table = op_set_rows(table, integers(t, TYPE(I32, 1), 0, count - 1), row);
    return op_scale(op_cast(op_gather_rows(table, integers(t, TYPE(I32, 20), 0, count - 1)), F32), 3);
}

static Loss loss_with(Trial *t, Value (*leaf)(Trial *, Type, double, double)) {
    int64_t rows = awkward_size(t, 65), width = awkward_size(t, 33), vocab = awkward_size(t, 1031);
    Value x = leaf(t, TYPE(F32, rows, width), -1, 1), head = leaf(t, TYPE(F32, vocab + pick(t, 0, 9), width), -1, 1);
    Value targets = integers(t, TYPE(I32, rows), -vocab / 2 - 1, vocab - 1),
          weights = leaf(t, TYPE(F32, rows), -0.1, 0.2);
    float cap = pick(t, 0, 2) ? 2.5F : 0;
    LossOptions options = {.vocab_size = vocab, .cap = cap, .chunk_rows = pick(t, 1, rows + 9)};
    return op_linear_cross_entropy(x, head, targets, weights, options);
}

static Value total_loss(Trial *t) { return loss_with(t, floats).total; }
static Value each_loss(Trial *t) { return loss_with(t, fixed_floats).each; }

RUN_TESTS(OP_TEST(rms_norm), OP_TEST(rope), OP_TEST(short_attention), OP_TEST(attention_over_several_blocks),
          OP_TEST(attention_in_packed_rows), OP_TEST(packed_attention_on_blocks), OP_TEST(tiled_attention_on_blocks),
          OP_TEST(dense_attention_on_blocks), OP_TEST(attention_log_sums), OP_TEST(packed_matmul),
          OP_TEST(attention_on_blocks_of_bytes), OP_TEST(rows_in_bytes), OP_TEST(refined_product), OP_TEST(threshold),
          OP_TEST(symmetric_product), OP_TEST(rows_in_bf16), OP_TEST(total_loss), OP_TEST(each_loss))
