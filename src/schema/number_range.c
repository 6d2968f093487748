// Turns a schema's bounds into decimals.
#include "schema/number_range.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { MAX_DOUBLE_TEXT = 32 };

Decimal power_of_ten(int exponent) {
    Decimal power = 1;
    for (int i = 0; i < exponent; i++) power *= 10;
    return power;
}

#define ONE ((Decimal)INT64_C(1000000000000000000))

long double exact_value(const json_t *number) {
    return json_is_integer(number) ? (long double)json_integer_value(number) : json_real_value(number);
}

int shortest_precision(double value) {
    for (int digits = 1; digits < DBL_DECIMAL_DIG; digits++) {
        char text[MAX_DOUBLE_TEXT];
        snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (strtod(text, NULL) == value) return digits;
    }
    return DBL_DECIMAL_DIG;
}

// The greatest Decimal that is at most the bound, where a double stands for its shortest text, as 0.1 does for a
// little more. Beyond int64_t it gives some Decimal that is beyond it too.
static Decimal round_down(long double bound) {
    if (fabsl(bound) > INT64_MAX) return ((Decimal)INT64_MAX + 1) * (bound > 0 ? ONE : -ONE);
    if (fabsl(bound) >= MAX_EXACT_INTEGER) return (int64_t)bound * ONE;

    int precision = shortest_precision((double)bound);
    char text[MAX_DOUBLE_TEXT];
    snprintf(text, sizeof text, "%.*e", precision - 1, (double)bound);
    const char *exponent = strchr(text, 'e');
    Decimal digits = 0;
    for (const char *at = text; at < exponent; at++)
        if (*at >= '0' && *at <= '9') digits = digits * 10 + (*at - '0');

    int shift = (int)strtol(exponent + 1, NULL, 10) - (precision - 1) + FRACTION_DIGITS;
    if (shift >= 0) return (bound < 0 ? -digits : digits) * power_of_ten(shift);
    Decimal divisor = power_of_ten(MIN(-shift, DBL_DECIMAL_DIG));
    return bound < 0 ? -((digits + divisor - 1) / divisor) : digits / divisor;
}

NumberRange number_range_all(void) {
    return (NumberRange){.low = -INFINITY, .high = INFINITY, .min = -INT64_MAX * ONE, .max = INT64_MAX * ONE};
}

void number_range_limit(NumberRange *range, const json_t *bound, bool is_upper, bool is_exclusive) {
    long double value = exact_value(bound);
    if (is_exclusive && json_is_integer(bound) && fabsl(value) >= MAX_EXACT_INTEGER)
        value += is_upper ? -1 : 1;
    else if (is_exclusive)
        value = nextafter((double)value, is_upper ? -INFINITY : INFINITY);

    Decimal decimal = is_upper ? round_down(value) : -round_down(-value);
    if (is_upper) {
        range->high = MIN(range->high, value);
        range->max = MIN(range->max, decimal);
    } else {
        range->low = MAX(range->low, value);
        range->min = MAX(range->min, decimal);
    }
}

bool number_range_require_multiple(NumberRange *range, int64_t of) {
    int64_t before = MAX(range->multiple_of, 1);
    int64_t divisor = before; // the greatest common one, by Euclid
    for (int64_t other = of; other != 0;) {
        int64_t remainder = divisor % other;
        divisor = other;
        other = remainder;
    }
    return !__builtin_mul_overflow(before / divisor, of, &range->multiple_of);
}

bool number_range_has(const NumberRange *range, const json_t *number) {
    long double value = exact_value(number);
    if (value < range->low || value > range->high) return false;
    return range->multiple_of == 0 || fmodl(value, (long double)range->multiple_of) == 0;
}

bool number_range_meets(const NumberRange *range, Decimal first, Decimal last) {
    first = MAX(first, range->min);
    last = MIN(last, range->max);
    if (first > last) return false;
    if (range->multiple_of == 0) return true;
    Decimal step = range->multiple_of * ONE;
    Decimal past_multiple = last % step;
    if (past_multiple < 0) past_multiple += step;
    return last - past_multiple >= first;
}

bool number_range_is_vast(const NumberRange *range) {
    return range->low <= range->high && (range->low > INT64_MAX || range->high < -INT64_MAX);
}
