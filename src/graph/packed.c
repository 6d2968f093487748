#include "graph/packed.h"

#include "graph/definitions.h"
#include "graph/ops.h"

Type packed_type(int64_t out, int64_t in, int bits) {
    return TYPE(I32, out / PACKED_ROWS, in / PACKED_COLUMNS, packed_lines(bits), PACKED_ROWS);
}

static bool can_multiply(Type x, Type packed) {
    int64_t out = packed.dims[0] * PACKED_ROWS, in = x.dims[1];
    int bits = packed_bits(packed);
    if (x.rank != 2 || !is_float(x.dtype) || !can_pack(out, in)) return false;
    return (bits == 4 || bits == 8 || bits == 16) && same_type(packed, packed_type(out, in, bits));
}

static Type product_type(Type x, Type packed) { return TYPE(F32, x.dims[0], packed.dims[0] * PACKED_ROWS); }

Value op_packed_matmul(Value x, Value packed) {
    if (!can_multiply(x->type, packed->type))
        return graph_fail(x->graph, "cannot multiply %s by the packed matrix %s", shape_name(x->type).text,
                          shape_name(packed->type).text);
    Type product = product_type(x->type, packed->type);
    return graph_add(x->graph, OP_PACKED_MATMUL, product, INPUTS(x, packed), NO_ATTRIBUTES);
}

Value op_refine_product(Value rough, Value x, Value packed, Value chosen) {
    Type product = product_type(x->type, packed->type);
    Type stripes = TYPE(BOOL, product.dims[0], product.dims[1] / PACKED_ROW_GRAIN);
    bool has_codes = can_multiply(x->type, packed->type) && packed_bits(packed->type) != 16;
    if (!has_codes || !same_type(rough->type, product) || !same_type(chosen->type, stripes))
        return graph_fail(x->graph, "cannot refine the stripes %s of %s", shape_name(chosen->type).text,
                          shape_name(rough->type).text);
    return graph_add(x->graph, OP_REFINE_PRODUCT, rough->type, INPUTS(rough, x, packed, chosen), NO_ATTRIBUTES);
}

// Words that hold two bf16 each, as f32.
static Value low_halves(Value words) { return op_bitcast(op_scale(words, 1 << 16), F32); }
static Value high_halves(Value words) { return op_bitcast(op_and(words, op_scalar_like(words, -(1 << 16))), F32); }

// The 32 weights of one group, [out, in / 64, 32], from the 8 lines that hold their codes at that shift.
static Value unpack_group(Value lines, int shift, int bits, Value scales) {
    const int64_t *dims = lines->type.dims; // [out, in / 64, 8]
    Value shifts = op_offset(op_scale(op_iota(lines->graph, 4), 8), shift);
    Value codes = op_and(op_shift_right(RESHAPE(lines, dims[0], dims[1], dims[2], 1), shifts),
                         op_scalar_like(lines, (1 << bits) - 1));
    return op_mul(op_cast(op_offset(RESHAPE(codes, dims[0], dims[1], PACKED_GROUP), -(1 << (bits - 1))), F32), scales);
}

static Value unpack_half(Value lines, int bits, int half) { // [out, in / 64, 32]
    enum { GROUP_LINES = PACKED_GROUP / 4 };
    Value pairs = bits == 16 ? lines : op_slice(lines, 2, 0, 1), floats = half ? high_halves(pairs) : low_halves(pairs);
    if (bits == 16) return floats;
    return unpack_group(op_slice(lines, 2, 1 + (bits == 8 ? half * GROUP_LINES : 0), GROUP_LINES),
                        bits == 8 ? 0 : 4 * half, bits, floats);
}

static Value multiply_unpacked(Value x, Value packed) {
    int64_t out = packed->type.dims[0] * PACKED_ROWS;
    int bits = packed_bits(packed->type);
    Value lines = RESHAPE(TRANSPOSE(packed, 0, 3, 1, 2), out, packed->type.dims[1], packed->type.dims[2]);
    Value halves[] = {unpack_half(lines, bits, 0), unpack_half(lines, bits, 1)};
    Value weights = op_cast(RESHAPE(op_concat(halves, 2, 2), out, x->type.dims[1]), x->type.dtype);
    return op_matmul(x, weights, TRANSPOSE_B | RESULT_F32);
}

void define_packed_matmul(Value node, Value *results) {
    results[0] = multiply_unpacked(node->inputs[0], node->inputs[1]);
}

void define_refine_product(Value node, Value *results) {
    Value rough = node->inputs[0], chosen = node->inputs[3];
    Value exact = multiply_unpacked(node->inputs[1], node->inputs[2]);
    Type by_stripe = TYPE(F32, type_count(chosen->type), PACKED_ROW_GRAIN);
    Value mixed =
        op_select(RESHAPE(chosen, by_stripe.dims[0], 1), op_reshape(exact, by_stripe), op_reshape(rough, by_stripe));
    results[0] = op_reshape(mixed, node->type);
}
