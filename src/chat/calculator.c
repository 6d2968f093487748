#include "chat/calculator.h"

#include <gmp.h>
#include <math.h>
#include <stdio.h>

enum { MAX_EXPRESSION_BYTES = 4096, MAX_NESTING = 200 };

static const char DIGITS[] = "0123456789";

// As in Python, integers are exact at any size and floats are doubles.
typedef struct {
    bool is_float;
    double real;
    mpz_t whole;
} Number;

typedef struct {
    const char *at;
    int depth;
} Parser;

static void number_clear(Number *number) { mpz_clear(number->whole); }

static bool accept(Parser *parser, const char *token) {
    parser->at += strspn(parser->at, " ");
    if (!starts_with(parser->at, token)) return false;
    parser->at += strlen(token);
    return true;
}

// a / b, correctly rounded: strtod rounds the quotient's bits, with one more that says whether any were dropped.
static bool quotient(const mpz_t a, const mpz_t b, double *out) {
    mpz_t scaled, rest;
    mpz_inits(scaled, rest, NULL);
    size_t shift = mpz_sizeinbase(b, 2) + 64;
    mpz_mul_2exp(scaled, a, shift);
    mpz_tdiv_qr(scaled, rest, scaled, b);
    mpz_abs(scaled, scaled);
    AUTO_FREE char *hex = mpz_get_str(NULL, 16, scaled);
    AUTO_FREE char *text = format_string("0x%s.%dp-%zu", hex, mpz_sgn(rest) != 0, shift);
    *out = strtod(text, NULL) * mpz_sgn(a) * mpz_sgn(b);
    mpz_clears(scaled, rest, NULL);
    return isfinite(*out);
}

static bool make_float(Number *number) {
    if (number->is_float) return true;
    AUTO_FREE char *digits = mpz_get_str(NULL, 10, number->whole);
    number->real = strtod(digits, NULL);
    number->is_float = true;
    return isfinite(number->real);
}

// From the exact remainder, as Python does it: 1 // 0.1 is 9.
static double floor_divide(double a, double b) {
    double rest = fmod(a, b), whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return whole - floor(whole) > 0.5 ? floor(whole) + 1 : floor(whole);
}

// `op` is one of + - * /, or f for //.
static bool apply(char op, Number *a, Number *b) {
    if ((op == '/' || op == 'f') && (b->is_float ? b->real == 0 : !mpz_sgn(b->whole))) return false;
    if (!a->is_float && !b->is_float) {
        if (op == '/') return (a->is_float = quotient(a->whole, b->whole, &a->real));
        (op == '+' ? mpz_add : op == '-' ? mpz_sub : op == '*' ? mpz_mul : mpz_fdiv_q)(a->whole, a->whole, b->whole);
        return true;
    }
    if (!make_float(a) || !make_float(b)) return false;
    double x = a->real, y = b->real;
    a->real = op == '+' ? x + y : op == '-' ? x - y : op == '*' ? x * y : op == '/' ? x / y : floor_divide(x, y);
    return true;
}

static bool parse_literal(Parser *parser, Number *out) {
    size_t whole = strspn(parser->at, DIGITS);
    out->is_float = parser->at[whole] == '.';
    size_t size = out->is_float ? whole + 1 + strspn(parser->at + whole + 1, DIGITS) : whole;
    AUTO_FREE char *text = duplicate(parser->at, size);
    parser->at += size;
    out->real = strtod(text, NULL);
    if (out->is_float) return size > 1;
    return size && (text[0] != '0' || strspn(text, "0") == size) && !mpz_set_str(out->whole, text, 10); // not 007
}

static bool parse_operations(Parser *parser, bool sums, Number *out);

static bool parse_factor(Parser *parser, Number *out) {
    bool negative = false;
    for (bool minus; (minus = accept(parser, "-")) || accept(parser, "+");) negative ^= minus;
    if (accept(parser, "(")) {
        if (++parser->depth > MAX_NESTING || !parse_operations(parser, true, out) || !accept(parser, ")")) return false;
        parser->depth--;
    } else if (!parse_literal(parser, out)) {
        return false;
    }
    if (negative) {
        out->real = -out->real;
        mpz_neg(out->whole, out->whole);
    }
    return true;
}

static char accept_operator(Parser *parser, bool sums) {
    if (sums) return accept(parser, "+") ? '+' : accept(parser, "-") ? '-' : '\0';
    return accept(parser, "*") ? '*' : accept(parser, "//") ? 'f' : accept(parser, "/") ? '/' : '\0';
}

// A sum of products, or a product of factors.
static bool parse_operations(Parser *parser, bool sums, Number *out) {
    AUTO(number_clear) Number right = {0};
    mpz_init(right.whole);
    char op = '\0';
    do {
        Number *operand = op ? &right : out;
        if (!(sums ? parse_operations(parser, false, operand) : parse_factor(parser, operand))) return false;
        if (op && !apply(op, out, &right)) return false;
    } while ((op = accept_operator(parser, sums)));
    return true;
}

// The fewest digits that read back as the same double, with an exponent outside 1e-4 to 1e16.
static void print_float(double value, Text *out) {
    if (!isfinite(value) || value == 0) {
        text_add(out, isnan(value) ? "nan" : value == 0 ? "0" : value > 0 ? "inf" : "-inf");
        return;
    }
    char text[32];
    int decimals = -1;
    do snprintf(text, sizeof text, "%.*e", ++decimals, value);
    while (decimals < 16 && strtod(text, NULL) != value);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        text_add(out, text);
    else
        text_printf(out, "%.*f", MAX(0, decimals - exponent), value);
}

static bool calculate_arithmetic(Parser *parser, Text *result) {
    AUTO(number_clear) Number number = {0};
    mpz_init(number.whole);
    if (!parse_operations(parser, true, &number) || *parser->at) return false;
    AUTO_FREE char *digits = mpz_get_str(NULL, 10, number.whole);
    if (number.is_float)
        print_float(number.real, result);
    else
        text_add(result, digits);
    return true;
}

static char *parse_string(Parser *parser) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789'\"()._ ";
    const char *quote = accept(parser, "'") ? "'" : accept(parser, "\"") ? "\"" : NULL;
    size_t size = quote ? strcspn(parser->at, quote) : 0;
    if (!quote || !parser->at[size] || strspn(parser->at, allowed) < size) return NULL;
    parser->at += size + 1;
    return duplicate(parser->at - size - 1, size);
}

static bool calculate_count(Parser *parser, Text *result) {
    AUTO_FREE char *text = parse_string(parser);
    AUTO_FREE char *part = text && accept(parser, ".count(") ? parse_string(parser) : NULL;
    if (!part || !accept(parser, ")") || parser->at[strspn(parser->at, " ")]) return false;
    size_t count = *part ? 0 : strlen(text) + 1;
    for (const char *at = text; *part && (at = strstr(at, part)); at += strlen(part)) count++;
    text_printf(result, "%zu", count);
    return true;
}

bool calculate(Slice expression, Text *result) {
    char text[MAX_EXPRESSION_BYTES + 1] = "";
    if (expression.size > MAX_EXPRESSION_BYTES || memchr(expression.data, 0, expression.size)) return false;
    for (size_t i = 0, kept = 0; i < expression.size; i++)
        if (expression.data[i] != ',') text[kept++] = expression.data[i];
    Parser parser = {text, 0};
    return strpbrk(text, "'\"") ? calculate_count(&parser, result) : calculate_arithmetic(&parser, result);
}
