// Rounds rows of floats to GGUF's types. Each block is an f16 scale and then its integers, rounded to nearest:
//
//     Q8_0: 32 signed bytes q.      A number is scale * q.
//     Q4_0: 16 bytes of two q each. A number is scale * (q - 8).
#include "formats/gguf_blocks.h"

#include <float.h>
#include <math.h>

#include "base/type.h"

enum { SCALE_BYTES = 2, Q8_BLOCK_BYTES = SCALE_BYTES + GGUF_BLOCK, Q4_BLOCK_BYTES = SCALE_BYTES + GGUF_BLOCK / 2 };
enum { Q8_MAX = 127, Q4_MAX = 15, Q4_ZERO = 8 };
static const float F16_MAX = 65504;

size_t gguf_row_bytes(GgufType type, int64_t count) {
    if (type == GGUF_Q8_0) return count / GGUF_BLOCK * Q8_BLOCK_BYTES;
    if (type == GGUF_Q4_0) return count / GGUF_BLOCK * Q4_BLOCK_BYTES;
    return count * (type == GGUF_F32 ? sizeof(float) : sizeof(uint16_t));
}

// IEEE half precision, rounded to nearest even. The value must be within F16_MAX.
static uint16_t f16_from_float(float value) {
    enum { FRACTION_BITS = 10, MIN_EXPONENT = -14, SIGN_BIT = 0x8000 };
    int exponent = MAX(ilogbf(value), MIN_EXPONENT);
    // This includes the leading 1 of a normal number, which adds the 1 that its exponent field starts from.
    int significand = (int)lrintf(ldexpf(fabsf(value), FRACTION_BITS - exponent));
    int bits = ((exponent - MIN_EXPONENT) << FRACTION_BITS) + significand;
    return (uint16_t)(signbit(value) ? bits | SIGN_BIT : bits);
}

static void store_16_bits(uint16_t bits, uint8_t *out) { memcpy(out, &bits, sizeof bits); }

// The value furthest from zero, with its sign.
static float block_extreme(const float *values) {
    float extreme = 0;
    for (int i = 0; i < GGUF_BLOCK; i++)
        if (fabsf(values[i]) > fabsf(extreme)) extreme = values[i];
    return extreme;
}

// The inverse of a smaller scale could overflow, and f16 stores such a scale as 0 anyway.
static float inverse_of(float scale) { return fabsf(scale) >= FLT_MIN ? 1 / scale : 0; }

static void encode_q8_block(const float *values, uint8_t *out) {
    float scale = fabsf(block_extreme(values)) / Q8_MAX;
    float inverse = inverse_of(scale);
    store_16_bits(f16_from_float(scale), out);
    for (int i = 0; i < GGUF_BLOCK; i++) out[SCALE_BYTES + i] = (uint8_t)(int)roundf(values[i] * inverse);
}

static int round_to_q4(float steps) {
    int q = (int)(steps + (Q4_ZERO + 0.5F));
    return MIN(q, Q4_MAX);
}

// A byte's low half is from the block's first 16 numbers, and its high half from the last 16.
bool gguf_store_q4_block(float scale, const uint8_t *codes, uint8_t *out) {
    if (!(fabsf(scale) <= F16_MAX)) return false;
    store_16_bits(f16_from_float(scale), out);
    for (int i = 0; i < GGUF_BLOCK / 2; i++)
        out[SCALE_BYTES + i] = (uint8_t)(codes[i] | codes[GGUF_BLOCK / 2 + i] << 4);
    return true;
}

// Four bits reach from -8 to 7, so the scale takes the sign that puts the extreme at -8.
static void encode_q4_block(const float *values, uint8_t *out) {
    float scale = block_extreme(values) / -Q4_ZERO;
    float inverse = inverse_of(scale);
    uint8_t codes[GGUF_BLOCK];
    for (int i = 0; i < GGUF_BLOCK; i++) codes[i] = (uint8_t)round_to_q4(values[i] * inverse);
    gguf_store_q4_block(scale, codes, out);
}

static bool is_in_range(GgufType type, const float *values, int64_t count) {
    float limit = type == GGUF_F32 || type == GGUF_BF16 ? FLT_MAX : F16_MAX;
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i]) || fabsf(values[i]) > limit) return false;
    return true;
}

bool gguf_encode_row(GgufType type, const float *values, int64_t count, uint8_t *out) {
    if (!is_in_range(type, values, count)) return false;
    switch (type) {
    case GGUF_F32: memcpy(out, values, gguf_row_bytes(type, count)); break;
    case GGUF_F16:
        for (int64_t i = 0; i < count; i++) store_16_bits(f16_from_float(values[i]), out + gguf_row_bytes(type, i));
        break;
    case GGUF_BF16:
        for (int64_t i = 0; i < count; i++) store_16_bits(bf16_from_float(values[i]), out + gguf_row_bytes(type, i));
        break;
    case GGUF_Q8_0:
        for (int64_t i = 0; i < count; i += GGUF_BLOCK) encode_q8_block(values + i, out + gguf_row_bytes(type, i));
        break;
    case GGUF_Q4_0:
        for (int64_t i = 0; i < count; i += GGUF_BLOCK) encode_q4_block(values + i, out + gguf_row_bytes(type, i));
        break;
    }
    return true;
}
