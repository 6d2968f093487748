// Sets of Unicode code points, for regular expressions.
#pragma once

#include "base/text.h"

enum {
    MAX_CODE_POINT = 0x10FFFF,
    // UTF-16 writes a code point from FIRST_ASTRAL on as a high and a low surrogate. Alone, they are not characters.
    FIRST_HIGH_SURROGATE = 0xD800,
    FIRST_LOW_SURROGATE = 0xDC00,
    LAST_SURROGATE = 0xDFFF,
    SURROGATE_BITS = 10,
    FIRST_ASTRAL = 0x10000,
    // With the next code point, these are the line breaks that `.` in a pattern doesn't match beyond ASCII.
    LINE_SEPARATOR = 0x2028,
};

static inline int32_t join_surrogates(int32_t high, int32_t low) {
    return FIRST_ASTRAL + ((high - FIRST_HIGH_SURROGATE) << SURROGATE_BITS) + (low - FIRST_LOW_SURROGATE);
}

typedef struct {
    int32_t first, last;
} CharRange; // empty if first > last

typedef ARRAY(CharRange) CharSet;
void char_set_free(CharSet *set);
void char_set_add(CharSet *set, int32_t first, int32_t last);
void char_set_add_all(CharSet *set, const CharSet *more);
void char_set_sort(CharSet *set); // and joins the ranges that touch
void char_set_invert(CharSet *set);

// Validators disagree on these classes: to JavaScript \d is 0 to 9, and to Python any script's digits. A reply must
// pass both, so a class has a narrow reading for where it must match, and a wide one for where it must not.
// `letter` is d, s or w.
void char_set_add_class(CharSet *set, char letter, bool is_wide);

// A general category, as in \p{L} or \p{Lu}. False if there is none of that name.
bool char_set_add_category(CharSet *set, Slice name);

// The index of the first of some sorted ranges that ends at or after the code point, or `count`.
size_t char_ranges_find(const CharRange *ranges, size_t count, int32_t code_point);

// Plain characters are those that a JSON string holds without an escape, and that `.` matches. Most tokens have no
// others, so inside most strings they can all be allowed at once.
bool has_plain_character(CharRange range);

int hex_digit_value(int byte); // -1 if it is none
