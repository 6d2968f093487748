#include "graph/byte_rows.h"

#include "graph/definitions.h"
#include "graph/ops.h"

enum { BYTES_IN_A_WORD = 4, CODE_WORDS = BYTE_GROUP_WORDS - 1 };

Value op_round_to_bytes(Value x) {
    if (x->type.rank != 2 || x->type.dtype != F32 || x->type.dims[1] % PACKED_GROUP)
        return graph_fail(x->graph, "cannot round the rows of %s to bytes", shape_name(x->type).text);
    Type type = TYPE(I32, x->type.dims[0], byte_row_words(x->type.dims[1]));
    return graph_add(x->graph, OP_ROUND_TO_BYTES, type, INPUTS(x), NO_ATTRIBUTES);
}

void define_round_to_bytes(Value node, Value *results) {
    int64_t groups = type_count(node->type) / BYTE_GROUP_WORDS;
    Value x = RESHAPE(node->inputs[0], groups, PACKED_GROUP);
    Value size = op_reduce_max(op_max(x, op_negate(x)), 1); // [groups, 1]
    Value inverse = op_keep(op_less(op_scalar_like(x, 1e-30), size), op_div(op_scalar_like(x, 127), size), 0);
    // Adding the constant leaves the nearest integer in the low bits.
    Value codes = op_bitcast(op_offset(op_mul(x, inverse), 0x1.8p23), I32);
    codes = RESHAPE(op_and(codes, op_scalar_like(codes, 0xFF)), groups, CODE_WORDS, BYTES_IN_A_WORD);

    Value words = op_slice(codes, 2, 0, 1);
    for (int i = 1; i < BYTES_IN_A_WORD; i++) words = op_add(words, op_scale(op_slice(codes, 2, i, 1), 1 << 8 * i));
    Value scales = op_bitcast(op_scale(size, 1.0F / 127), I32);
    Value both = op_concat((Value[]){RESHAPE(words, groups, CODE_WORDS), scales}, 2, 1); // [groups, BYTE_GROUP_WORDS]
    results[0] = op_reshape(both, node->type);
}

Value op_widen_bytes(Value words) {
    int64_t groups = type_count(words->type) / BYTE_GROUP_WORDS;
    Value by_group = RESHAPE(words, groups, BYTE_GROUP_WORDS, 1);
    Value shifts = op_scale(op_iota(words->graph, BYTES_IN_A_WORD), 8);
    Value bytes = op_and(op_shift_right(op_slice(by_group, 1, 0, CODE_WORDS), shifts), op_scalar_like(words, 0xFF));
    Value codes = op_offset(op_xor(bytes, op_scalar_like(words, 0x80)), -0x80); // with their signs
    Value scales = op_bitcast(op_slice(by_group, 1, CODE_WORDS, 1), F32);       // [groups, 1, 1]
    int last = words->type.rank - 1;
    Type shape = with_dim(words->type, last, byte_row_width(words->type.dims[last]));
    return op_reshape(op_mul(op_cast(codes, F32), scales), shape);
}
