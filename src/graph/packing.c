// Chooses the scales and codes of a packed matrix.
#include <math.h>
#include <string.h>

#include "graph/packed.h"

// The nearest whole number within the limits. Adding the constant rounds, in a way that compilers make vectors of.
static inline float nearest(float x, float min, float max) {
    x = x < min ? min : x;
    x = x < max ? x : max;
    return (x + 0x1.8p23F) - 0x1.8p23F;
}

static float of_largest_size(const float *group) {
    float low = 0, high = 0;
    for (int i = 0; i < PACKED_GROUP; i++) {
        low = group[i] < low ? group[i] : low;
        high = group[i] > high ? group[i] : high;
    }
    return high > -low ? high : low;
}

// With 16 codes, it pays to try several: the largest weight goes near the end of their longer side, and each trial's
// codes get the scale that fits them best. The fit favours large weights: plain least squares shrinks them, and
// a model minds that more than the error it saves.
static float four_bit_scale(const float *group, float largest) {
    enum { LANES = 8 };
    static const float ends[] = {-8, -7, -7.5F, -8.5F, -9, 7};
    float best = largest / ends[0], best_gain = 0, unit = 1 / largest;
    for (int trial = 0; trial < COUNT_OF(ends); trial++) {
        float inverse = ends[trial] / largest, along[LANES] = {0}, squares[LANES] = {0};
        for (int at = 0; at < PACKED_GROUP; at += LANES) {
            for (int i = 0; i < LANES; i++) {
                float code = nearest(group[at + i] * inverse, -8, 7);
                float weight = fabsf(group[at + i] * unit) + 0.4F;
                along[i] += weight * code * group[at + i];
                squares[i] += weight * code * code;
            }
        }
        for (int i = 1; i < LANES; i++) {
            along[0] += along[i];
            squares[0] += squares[i];
        }
        float scale = along[0] / squares[0], gain = scale * along[0]; // by which the squared error falls
        if (gain > best_gain) best = scale;
        best_gain = fmaxf(best_gain, gain);
    }
    return best;
}

// Returns the scale. Eight bits leave out -128, which some kernels cannot negate.
static uint32_t code_group(const float *group, int bits, uint8_t *codes) {
    float largest = of_largest_size(group), middle = (float)(1 << (bits - 1)), min = bits == 8 ? -127 : -8;
    uint16_t scale =
        fabsf(largest) < 1e-30F ? 0 : bf16_from_float(bits == 8 ? largest / 127 : four_bit_scale(group, largest));
    float inverse = scale ? 1 / bf16_to_float(scale) : 0;
    for (int i = 0; i < PACKED_GROUP; i++) codes[i] = (uint8_t)(nearest(group[i] * inverse, min, middle - 1) + middle);
    return scale;
}

static void pack_span(const float *weights, int bits, uint32_t *words) {
    for (int64_t line = 0; line < PACKED_GROUP && bits == 16; line++)
        words[line * PACKED_ROWS] =
            bf16_from_float(weights[line]) | (uint32_t)bf16_from_float(weights[PACKED_GROUP + line]) << 16;
    if (bits == 16) return;
    uint8_t codes[PACKED_COLUMNS];
    words[0] = code_group(weights, bits, codes) | code_group(weights + PACKED_GROUP, bits, codes + PACKED_GROUP) << 16;
    for (int i = 0; i < PACKED_GROUP && bits == 4; i++) codes[i] |= (uint8_t)(codes[PACKED_GROUP + i] << 4);
    for (int64_t line = 1; line < packed_lines(bits); line++)
        memcpy(&words[line * PACKED_ROWS], codes + 4 * (line - 1), sizeof *words);
}

void pack_matrix(const float *weights, int64_t row_stride, int64_t column_stride, Type packed, uint32_t *words) {
    int64_t spans = packed.dims[1], span_words = packed.dims[2] * PACKED_ROWS;
    for (int64_t row = 0; row < packed.dims[0] * PACKED_ROWS; row++) {
        for (int64_t span = 0; span < spans; span++) {
            const float *from = weights + row * row_stride + span * PACKED_COLUMNS * column_stride;
            float gathered[PACKED_COLUMNS];
            for (int64_t i = 0; i < PACKED_COLUMNS && column_stride != 1; i++) gathered[i] = from[i * column_stride];
            pack_span(column_stride == 1 ? from : gathered, packed_bits(packed),
                      words + (row / PACKED_ROWS * spans + span) * span_words + row % PACKED_ROWS);
        }
    }
}

// A group's largest weight has the 8-bit code 255. With the scale times -16 it gets the 4-bit code 0, on the longer
// side.
static inline uint8_t four_bit_code(uint8_t code) {
    uint8_t rounded = (uint8_t)((256 - code + 8) >> 4);
    return rounded < 15 ? rounded : 15;
}

static void join_codes(const uint8_t *restrict codes, uint8_t *restrict joined) {
    enum { HALF_SPAN = PACKED_GROUP * PACKED_ROWS };
    for (int i = 0; i < HALF_SPAN; i++)
        joined[i] = (uint8_t)(four_bit_code(codes[i]) | four_bit_code(codes[HALF_SPAN + i]) << 4);
}

void repack_in_four_bits(const uint32_t *words, Type packed, uint32_t *four_bit_words) {
    for (int64_t span = 0; span < packed.dims[0] * packed.dims[1]; span++) {
        const uint32_t *from = words + span * packed_lines(8) * PACKED_ROWS;
        uint32_t *to = four_bit_words + span * packed_lines(4) * PACKED_ROWS;
        for (int i = 0; i < 2 * PACKED_ROWS; i++)
            ((uint16_t *)to)[i] = bf16_from_float(-16 * bf16_to_float(((const uint16_t *)from)[i]));
        join_codes((const uint8_t *)(from + PACKED_ROWS), (uint8_t *)(to + PACKED_ROWS));
    }
}

static float weight_at(const uint32_t *row_words, Type packed, int64_t column) { // of an 8-bit matrix
    const uint32_t *span = row_words + column / PACKED_COLUMNS * packed.dims[2] * PACKED_ROWS;
    column %= PACKED_COLUMNS;
    int code = (int)(span[(1 + column / 4) * PACKED_ROWS] >> 8 * (column % 4) & 0xFF);
    return (float)(code - 128) * bf16_to_float((uint16_t)(span[0] >> 16 * (column / PACKED_GROUP)));
}

void repack_by_rows(const uint32_t *words, Type packed, int8_t *codes, uint16_t *scales) {
    int64_t in = packed.dims[1] * PACKED_COLUMNS;
    for (int64_t row = 0; row < packed.dims[0] * PACKED_ROWS; row++) {
        const uint32_t *own = words + row / PACKED_ROWS * type_span(packed, 1, 4) + row % PACKED_ROWS;
        float size = 0;
        for (int64_t i = 0; i < in; i++) size = fmaxf(size, fabsf(weight_at(own, packed, i)));
        scales[row] = bf16_from_float(size / 127);
        float inverse = size < 1e-30F ? 0 : 1 / bf16_to_float(scales[row]);
        for (int64_t i = 0; i < in; i++) *codes++ = (int8_t)nearest(weight_at(own, packed, i) * inverse, -127, 127);
    }
}
