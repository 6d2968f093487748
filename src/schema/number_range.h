// The numbers that a schema allows.
//
// A reply's number is decimal text, and a validator reads it as an exact integer or as the nearest double. So each
// bound is turned into a decimal such that all text within it is also within the bound once it has been read.
#pragma once

#include "formats/json.h"

// A decimal with FRACTION_DIGITS places, as a count of the last place.
__extension__ typedef __int128 Decimal;
enum { FRACTION_DIGITS = 18 };
Decimal power_of_ten(int exponent); // up to 38

#define MAX_EXACT_INTEGER (INT64_C(1) << 53) // doubles have every integer up to here, and no fractions after it

typedef struct {
    long double low, high; // both allowed. This type holds any double or int64_t exactly
    int64_t multiple_of;   // 1 for any integer, and 0 for any number
    Decimal min, max;      // the same bounds, for text without an exponent. They lie within int64_t
} NumberRange;

NumberRange number_range_all(void);
void number_range_limit(NumberRange *range, const json_t *bound, bool is_upper, bool is_exclusive);
bool number_range_require_multiple(NumberRange *range, int64_t of); // false if the common multiple is too large

bool number_range_has(const NumberRange *range, const json_t *number);
bool number_range_meets(const NumberRange *range, Decimal first, Decimal last); // whether it has any of those
static inline bool number_range_is_writable(const NumberRange *range) {
    return number_range_meets(range, range->min, range->max);
}
bool number_range_is_vast(const NumberRange *range); // its numbers all lie beyond int64_t

long double exact_value(const json_t *number);
int shortest_precision(double value); // the fewest significant digits that read back as the same double
