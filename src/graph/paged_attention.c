#include "graph/paged_attention.h"

#include "graph/byte_rows.h"
#include "graph/definitions.h"
#include "graph/ops.h"

int64_t pool_channels(Value pool) {
    return is_float(pool->type.dtype) ? pool->type.dims[2] : byte_row_width(pool->type.dims[2]);
}

Value op_paged_attention(const PagedAttention *a) {
    const int64_t *q = a->q->type.dims, *pool = a->pool->type.dims;
    bool is_in_bytes = a->pool->type.dtype == I32 && q[2] % PACKED_GROUP == 0 && pool[2] % BYTE_GROUP_WORDS == 0;
    int64_t channels = pool_channels(a->pool);
    bool fits = a->q->type.rank == 3 && a->pool->type.rank == 3 && (is_float(a->pool->type.dtype) || is_in_bytes) &&
                pool[0] % 2 == 0 && channels % q[2] == 0 && q[1] % (channels / q[2]) == 0 &&
                same_type(a->sequences->type, TYPE(I32, q[0])) && same_type(a->positions->type, TYPE(I32, q[0])) &&
                same_type(a->block_refs->type, TYPE(I32, a->block_refs->type.dims[0], BLOCK_REF_WORDS)) &&
                same_type(a->block_ref_count->type, SCALAR(I32)) && a->options.window >= 0 && a->options.tiles > 0 &&
                q[0] % a->options.tiles == 0 &&
                (!a->options.is_dense || a->block_refs->type.dims[0] % a->options.tiles == 0);
    if (!fits)
        return graph_fail(a->q->graph, "queries %s cannot attend to the pool %s", shape_name(a->q->type).text,
                          shape_name(a->pool->type).text);
    return graph_add(a->q->graph, OP_PAGED_ATTENTION, a->q->type,
                     INPUTS(a->q, a->pool, a->sequences, a->positions, a->block_refs, a->block_ref_count),
                     (Attributes){.paged = a->options});
}

PagedAttention paged_inputs(Value node) {
    Value *in = node->inputs;
    return (PagedAttention){in[0], in[1], in[2], in[3], in[4], in[5], node->attributes.paged};
}

Value block_ref_member(Value block_refs, size_t offset) {
    return op_slice(block_refs, 1, (int64_t)(offset / sizeof(int32_t)), 1);
}

Value gather_heads(Value pool, Value block_refs, PoolHalf half, Type shape) {
    const int64_t *dims = shape.dims;
    Value ids = op_offset(op_scale(RESHAPE(BLOCK_REF_MEMBER(block_refs, block), block_refs->type.dims[0]), 2), half);
    Value blocks = op_gather_rows(pool, ids);
    if (!is_float(pool->type.dtype)) blocks = op_widen_bytes(blocks);
    blocks = op_cast(blocks, shape.dtype);
    return TRANSPOSE(RESHAPE(blocks, dims[0], dims[2], dims[1], dims[3]), 0, 2, 1, 3);
}

void define_paged_attention(Value node, Value *results) {
    if (node->attributes.paged.is_dense)
        define_paged_attention_densely(node, results);
    else
        define_paged_attention_by_rounds(node, results);
}
