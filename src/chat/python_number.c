// Python's arithmetic and printing, with the library GMP for large integers.
#include "chat/python_number.h"

#include <math.h>
#include <stdio.h>

Number number_zero(void) {
    Number number = {0};
    mpz_init(number.integer);
    return number;
}

void number_clear(Number *number) { mpz_clear(number->integer); }

void number_negate(Number *number) {
    number->real = -number->real;
    mpz_neg(number->integer, number->integer);
}

static bool is_zero(const Number *number) {
    return number->is_float ? number->real == 0 : mpz_sgn(number->integer) == 0;
}

// It goes through decimal text because strtod rounds to the nearest, where mpz_get_d truncates.
static bool make_float(Number *number) {
    if (number->is_float) return true;
    AUTO_FREE char *digits = mpz_get_str(NULL, 10, number->integer);
    number->real = strtod(digits, NULL);
    number->is_float = true;
    return isfinite(number->real);
}

// a / b, correctly rounded. The quotient is taken to more bits than a double has, with one more that says whether any
// were dropped (a sticky bit), and strtod rounds that.
static double divide_integers(const mpz_t a, const mpz_t b) {
    enum { EXTRA_BITS = 64 };
    mpz_t quotient, remainder;
    mpz_inits(quotient, remainder, NULL);
    size_t shift = mpz_sizeinbase(b, 2) + EXTRA_BITS;
    mpz_mul_2exp(quotient, a, shift);
    mpz_tdiv_qr(quotient, remainder, quotient, b);
    mpz_abs(quotient, quotient);
    int sticky = mpz_sgn(remainder) != 0;
    AUTO_FREE char *hex = mpz_get_str(NULL, 16, quotient);
    AUTO_FREE char *text = format_string("0x%s.%dp-%zu", hex, sticky, shift);
    mpz_clears(quotient, remainder, NULL);
    return strtod(text, NULL) * mpz_sgn(a) * mpz_sgn(b);
}

static bool apply_to_integers(Operator op, Number *a, const Number *b) {
    switch (op) {
    case ADD: mpz_add(a->integer, a->integer, b->integer); break;
    case SUBTRACT: mpz_sub(a->integer, a->integer, b->integer); break;
    case MULTIPLY: mpz_mul(a->integer, a->integer, b->integer); break;
    case FLOOR_DIVIDE: mpz_fdiv_q(a->integer, a->integer, b->integer); break;
    case DIVIDE:
        a->real = divide_integers(a->integer, b->integer);
        a->is_float = true;
        return isfinite(a->real);
    }
    return true;
}

// Python works from the exact remainder, so that 1 // 0.1 is 9 where floor(1 / 0.1) is 10.
static double floor_divide(double a, double b) {
    double remainder = fmod(a, b);
    double quotient = (a - remainder) / b;
    bool signs_differ = (remainder < 0) != (b < 0);
    if (remainder != 0 && signs_differ) quotient -= 1;
    double whole = floor(quotient); // the quotient is a whole number, apart from rounding
    return quotient - whole > 0.5 ? whole + 1 : whole;
}

bool number_apply(Operator op, Number *a, Number *b) {
    if ((op == DIVIDE || op == FLOOR_DIVIDE) && is_zero(b)) return false;
    if (!a->is_float && !b->is_float) return apply_to_integers(op, a, b);
    if (!make_float(a) || !make_float(b)) return false;
    switch (op) {
    case ADD: a->real += b->real; break;
    case SUBTRACT: a->real -= b->real; break;
    case MULTIPLY: a->real *= b->real; break;
    case DIVIDE: a->real /= b->real; break;
    case FLOOR_DIVIDE: a->real = floor_divide(a->real, b->real); break;
    }
    return true;
}

// The fewest digits that read back as the same double, with an exponent outside 1e-4 to 1e16.
static void print_finite(double value, Text *out) {
    enum { MAX_DECIMALS = 16 }; // 17 digits tell any two doubles apart
    char scientific[32];
    int decimals = 0;
    for (;; decimals++) {
        snprintf(scientific, sizeof scientific, "%.*e", decimals, value);
        if (decimals == MAX_DECIMALS || strtod(scientific, NULL) == value) break;
    }
    int exponent = (int)strtol(strchr(scientific, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        text_add(out, scientific);
    else
        text_printf(out, "%.*f", MAX(0, decimals - exponent), value);
}

void number_print(const Number *number, Text *out) {
    if (!number->is_float) {
        AUTO_FREE char *digits = mpz_get_str(NULL, 10, number->integer);
        text_add(out, digits);
    } else if (isnan(number->real)) {
        text_add(out, "nan");
    } else if (isinf(number->real)) {
        text_add(out, number->real > 0 ? "inf" : "-inf");
    } else if (number->real == 0) {
        text_add(out, "0"); // also for -0
    } else {
        print_finite(number->real, out);
    }
}
