#include "engine/programs/gumbel.h"

#include "graph/ops.h"

static Value xor_shift(Value x, int bits) { return op_xor(x, op_shift_right(x, op_scalar_like(x, bits))); }

// MurmurHash3's finalizer. Integer ops give the same bits on every device, which XLA's own generator does not.
static Value mix(Value x) {
    return xor_shift(op_scale(xor_shift(op_scale(xor_shift(x, 16), 0x85EBCA6B), 13), 0xC2B2AE35), 16);
}

static Value uniform(Value key, int64_t count) { // [R, count], strictly between 0 and 1
    Value bits = mix(op_xor(mix(op_add(op_iota(key->graph, count), op_slice(key, 1, 0, 1))), op_slice(key, 1, 1, 1)));
    return op_scale(op_offset(op_cast(op_shift_right(bits, op_scalar_like(bits, 9)), F32), 0.5), 0x1p-23);
}

Value gumbel_rates(Value weights, Value key) {
    return op_div(weights, op_negate(op_log(uniform(key, weights->type.dims[1]))));
}
