#include "graph/packed_groups.h"

enum { CODES_IN_A_WORD = 4, GROUPS_IN_A_SPAN = PACKED_COLUMNS / PACKED_GROUP };

// The index of the word with the group's scale. Its codes are in the same place of the lines that follow.
static int64_t scale_word(Type packed, int64_t row, int64_t group) {
    int64_t span = row / PACKED_ROWS * packed.dims[1] + group / GROUPS_IN_A_SPAN;
    return span * packed.dims[2] * PACKED_ROWS + row % PACKED_ROWS;
}

static int64_t code_word(int64_t scale_word, int64_t column) {
    return scale_word + (1 + column / CODES_IN_A_WORD) * PACKED_ROWS;
}

static int scale_shift(int64_t group) { return 16 * (int)(group % GROUPS_IN_A_SPAN); }

static int code_shift(int64_t group, int column) {
    return 8 * (column % CODES_IN_A_WORD) + 4 * (int)(group % GROUPS_IN_A_SPAN);
}

void write_four_bit_group(uint32_t *words, Type packed, int64_t row, int64_t group, const FourBitGroup *from) {
    int64_t first = scale_word(packed, row, group);
    words[first] |= (uint32_t)from->scale << scale_shift(group);
    for (int column = 0; column < PACKED_GROUP; column++)
        words[code_word(first, column)] |= (uint32_t)from->codes[column] << code_shift(group, column);
}

FourBitGroup read_four_bit_group(const void *words, Type packed, int64_t row, int64_t group) {
    const uint32_t *all = words;
    int64_t first = scale_word(packed, row, group);
    FourBitGroup found = {.scale = (uint16_t)(all[first] >> scale_shift(group))};
    for (int column = 0; column < PACKED_GROUP; column++)
        found.codes[column] = all[code_word(first, column)] >> code_shift(group, column) & 0xF;
    return found;
}
