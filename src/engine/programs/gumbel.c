// The noise for the Gumbel-max trick. It is a hash of the key and the token's id, made of integer ops, so every device
// gets the same bits; XLA's own generator does not give that.
//
// Any change here changes the tokens that a seed gives, and stored RL runs resume only if those stay the same.
#include "engine/programs/gumbel.h"

#include "graph/ops.h"

static Value shift_right(Value x, int bits) { return op_shift_right(x, op_scalar_like(x, bits)); }

// MurmurHash3's finalizer.
static Value hash(Value x) {
    x = op_xor(x, shift_right(x, 16));
    x = op_scale(x, 0x85EBCA6B);
    x = op_xor(x, shift_right(x, 13));
    x = op_scale(x, 0xC2B2AE35);
    return op_xor(x, shift_right(x, 16));
}

// f32 [R, count], strictly between 0 and 1, so that the log is finite and not 0.
static Value uniform(Value key, int64_t count) {
    Value key_high = op_slice(key, 1, 1, 1); // [R, 1]
    Value key_low = op_slice(key, 1, 0, 1);  // [R, 1]
    Value bits = hash(op_add(op_iota(key->graph, count), key_low));
    bits = hash(op_xor(bits, key_high));
    Value top_23_bits = op_cast(shift_right(bits, 32 - 23), F32); // an f32 holds these, and a half more, exactly
    return op_scale(op_offset(top_23_bits, 0.5), 0x1p-23);
}

Value gumbel_scores(Value weights, Value key) {
    Value exponential = op_negate(op_log(uniform(key, weights->type.dims[1]))); // [R, V]
    return op_div(weights, exponential);
}
