// The coarse ops: kernels against definitions.
#include "support/op_check.h"

static Value rms_norm(Trial *t) {
    return op_rms_norm(floats(t, awkward_type(t, (int)pick(t, 1, 3)), -2, 2), (NormOptions){0.05F, 1.2F});
}

static Value rope(Trial *t) {
    Type angles = TYPE(F32, awkward_size(t, 33), awkward_size(t, 65));
    Value x = floats(t, TYPE(F32, angles.dims[0], awkward_size(t, 5), 2 * angles.dims[1]), -2, 2);
    Value cos = fixed_floats(t, angles, -1, 1);
    return op_rope(x, cos, fixed_floats(t, angles, -1, 1));
}

static Value attention_with(Trial *t, int64_t queries, int64_t spare_keys) {
    int64_t batch = pick(t, 1, 2), groups = pick(t, 1, 2), heads = groups * pick(t, 1, 3), size = awkward_size(t, 33);
    Value (*leaf)(Trial *, Type, double, double) = spare_keys ? fixed_floats : floats;
    Value q = leaf(t, TYPE(F32, batch, queries, heads, size), -1, 1);
    Value k = leaf(t, TYPE(F32, batch, queries + spare_keys, groups, size), -1, 1), v = leaf(t, k->type, -1, 1);
    Value start = spare_keys ? integers(t, SCALAR(I32), 0, spare_keys) : NULL;
    return op_attention(q, k, v, start,
                        (AttentionOptions){pick(t, 0, 2) ? pick(t, 0, k->type.dims[1]) : 1 << 20, 0.7F});
}

static Value short_attention(Trial *t) { return attention_with(t, awkward_size(t, 65), 0); }
static Value attention_over_several_blocks(Trial *t) { return attention_with(t, pick(t, 129, 270), 0); }

static Value attention_on_a_cache(Trial *t) {
    int64_t queries = awkward_size(t, 129);
    return attention_with(t, queries, awkward_size(t, 257));
}

static Value attention_log_sums(Trial *t) { return attention_on_a_cache(t)->inputs[0]->results[1]; }

static Loss loss_with(Trial *t, Value (*leaf)(Trial *, Type, double, double)) {
    int64_t rows = awkward_size(t, 65), width = awkward_size(t, 33), vocab = awkward_size(t, 1031);
    Value x = leaf(t, TYPE(F32, rows, width), -1, 1), head = leaf(t, TYPE(F32, vocab + pick(t, 0, 9), width), -1, 1);
    Value targets = integers(t, TYPE(I32, rows), -vocab / 2 - 1, vocab - 1),
          weights = leaf(t, TYPE(F32, rows), -0.1, 0.2);
    float cap = pick(t, 0, 2) ? 2.5F : 0;
    return op_linear_cross_entropy(x, head, targets, weights, (LossOptions){vocab, cap, pick(t, 1, rows + 9), false});
}

static Value total_loss(Trial *t) { return loss_with(t, floats).total; }
static Value each_loss(Trial *t) { return loss_with(t, fixed_floats).each; }

RUN_TESTS(OP_TEST(rms_norm), OP_TEST(rope), OP_TEST(short_attention), OP_TEST(attention_over_several_blocks),
          OP_TEST(attention_on_a_cache), OP_TEST(attention_log_sums), OP_TEST(total_loss), OP_TEST(each_loss))
