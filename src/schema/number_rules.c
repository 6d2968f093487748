// The terms for a number. In both, `at` is the Phase, `room` is the sign, and `bits` has the digits so far.
//
//     RULE_NUMBER    in the range `data`. `count` of the digits came after the point
//     RULE_EXPONENT  from `min` to `max`
#include "schema/number_rules.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum { AT_START, AFTER_SIGN, IN_WHOLE_PART, AFTER_POINT, IN_FRACTION } Phase;

enum { MAX_EXPONENT = 99 };
#define MAX_DIGITS_VALUE                                                                                               \
    UINT64_C(999999999999999999) // a fraction ends at 18 significant digits, more than a double has

static bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }

TermId rule_number(Rules *rules, const NumberRange *range) {
    return rule_add(rules, (Term){.kind = RULE_NUMBER, .data = range, .room = 1}, false);
}

// Whether the range has a number with this one's sign, and a magnitude from `least` to `most`.
static bool has_magnitude(const Term *number, Decimal least, Decimal most) {
    return number->room > 0 ? number_range_meets(number->data, least, most)
                            : number_range_meets(number->data, -most, -least);
}

// The number after it has gained a digit or its point, if it can still end in the range.
static TermId settle_number(Rules *rules, Term number) {
    Decimal unit = power_of_ten(FRACTION_DIGITS - number.count); // of the last digit
    Decimal value = (Decimal)number.bits * unit;
    bool is_complete = number.at != AFTER_POINT && has_magnitude(&number, value, value);
    bool can_end = is_complete || has_magnitude(&number, value, value + unit - 1);
    // More digits may come before the point, except after a 0.
    Decimal largest = INT64_MAX * power_of_ten(FRACTION_DIGITS);
    while (!can_end && number.at == IN_WHOLE_PART && value > 0 && value <= largest / 10) {
        value *= 10;
        unit *= 10;
        can_end = has_magnitude(&number, value, value + unit - 1);
    }
    return can_end ? rule_add(rules, number, is_complete) : TERM_NOTHING;
}

static TermId add_digit(Rules *rules, Term number, int digit) {
    bool is_fraction = number.at >= AFTER_POINT;
    if (number.at == IN_WHOLE_PART && number.bits == 0) return TERM_NOTHING;
    if (number.count == FRACTION_DIGITS) return TERM_NOTHING;
    if (number.bits > (is_fraction ? MAX_DIGITS_VALUE : INT64_MAX) / 10) return TERM_NOTHING;
    number.bits = number.bits * 10 + (uint64_t)digit;
    number.count += is_fraction;
    number.at = is_fraction ? IN_FRACTION : IN_WHOLE_PART;
    return settle_number(rules, number);
}

// With an exponent, the number is read as a double, so that is how it is checked.
static bool exponent_fits(const Term *number, int exponent) {
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", number->bits, exponent - number->count);
    long double value = number->room * strtod(text, NULL);
    const NumberRange *range = number->data;
    return value >= range->low && value <= range->high;
}

// The value moves one way with the exponent, so those that fit are a run.
static TermId begin_exponent(Rules *rules, const Term *number) {
    int min = -MAX_EXPONENT, max = MAX_EXPONENT;
    while (min <= max && !exponent_fits(number, min)) min++;
    while (min < max && !exponent_fits(number, max)) max--;
    rules->steps_left -= 2 * MAX_EXPONENT - (max - min);
    if (min > max) return TERM_NOTHING;
    return rule_add(rules, (Term){.kind = RULE_EXPONENT, .min = min, .max = max, .room = 1}, false);
}

TermId derive_number(Rules *rules, const Term *number, int byte) {
    const NumberRange *range = number->data;
    Term next = *number;
    if (is_digit(byte)) return add_digit(rules, next, byte - '0');
    if (byte == '-' && number->at == AT_START) {
        next.at = AFTER_SIGN;
        next.room = -1;
        return number_range_meets(range, range->min, -1) ? rule_add(rules, next, false) : TERM_NOTHING;
    }
    if (range->multiple_of != 0) return TERM_NOTHING;
    // A larger number with a point would be rounded as it is read, perhaps out of the range.
    if (byte == '.' && number->at == IN_WHOLE_PART && number->bits < MAX_EXACT_INTEGER) {
        next.at = AFTER_POINT;
        return settle_number(rules, next);
    }
    bool has_digit_last = number->at == IN_WHOLE_PART || number->at == IN_FRACTION;
    return (byte == 'e' || byte == 'E') && has_digit_last ? begin_exponent(rules, number) : TERM_NOTHING;
}

static bool has_exponent(const Term *exponent, int least, int most) {
    if (exponent->room < 0) return -most <= exponent->max && -least >= exponent->min;
    return least <= exponent->max && most >= exponent->min;
}

TermId derive_exponent(Rules *rules, const Term *exponent, int byte) {
    Term next = *exponent;
    if ((byte == '-' || byte == '+') && exponent->at == AT_START) {
        next.at = AFTER_SIGN;
        next.room = byte == '-' ? -1 : 1;
        return has_exponent(&next, 0, MAX_EXPONENT) ? rule_add(rules, next, false) : TERM_NOTHING;
    }
    if (!is_digit(byte)) return TERM_NOTHING;
    int value = (int)exponent->bits * 10 + (byte - '0');
    bool is_complete = has_exponent(exponent, value, value);
    if (exponent->at == IN_WHOLE_PART) return is_complete ? TERM_EMPTY : TERM_NOTHING;
    next.at = IN_WHOLE_PART;
    next.bits = (uint64_t)value;
    bool can_end = is_complete || has_exponent(exponent, value * 10, value * 10 + 9);
    return can_end ? rule_add(rules, next, is_complete) : TERM_NOTHING;
}
