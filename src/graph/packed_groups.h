// Single groups of a 4-bit packed matrix (packed.h), for code that chooses the codes itself or passes them on.
#pragma once

#include "graph/packed.h"

enum { FOUR_BIT_ZERO = 8 }; // the code of a weight of 0

typedef struct {
    uint16_t scale;              // bf16
    uint8_t codes[PACKED_GROUP]; // 0 to 15
} FourBitGroup;

// `group` counts along the row. Writing adds to the words, which must start as zeros.
void write_four_bit_group(uint32_t *words, Type packed, int64_t row, int64_t group, const FourBitGroup *from);
FourBitGroup read_four_bit_group(const void *words, Type packed, int64_t row, int64_t group);
