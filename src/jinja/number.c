// Reading and writing numbers.
#include "jinja/number.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>
#include <utf8proc.h>

void fail_large_integer(Interpreter *vm) { vm_fail_unsupported(vm, "an integer of more than 64 bits"); }

size_t count_digits(Str text, size_t start) {
    size_t end = start;
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9') end++;
    return end - start;
}

static const char *to_c_string(Interpreter *vm, Str text) {
    return memcpy(VM_NEW(vm, char, text.size + 1), str_slice(text).data, text.size);
}

Object int_from_text(Interpreter *vm, Str text) {
    const char *digits = to_c_string(vm, text);
    errno = 0;
    int64_t value = strtoll(digits, NULL, 10);
    if (errno) fail_large_integer(vm);
    return int_object(value);
}

Object float_from_text(Interpreter *vm, Str text) {
    const char *digits = to_c_string(vm, text);
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    double value = strtod_l(digits, NULL, c_locale);
    freelocale(c_locale);
    return float_object(vm, value);
}

static size_t skip_sign(Str text, size_t at) {
    return str_has_at(text, at, slice_of("+")) || str_has_at(text, at, slice_of("-")) ? at + 1 : at;
}

// Python also reads "inf", "nan", "1_000" and the digits of other scripts.
static bool may_be_exotic_number(Interpreter *vm, Str text) {
    const char *word = to_c_string(vm, str_part(text, skip_sign(text, 0), text.size));
    if (!strcasecmp(word, "inf") || !strcasecmp(word, "infinity") || !strcasecmp(word, "nan")) return true;
    bool has_underscore = strchr(word, '_');
    for (size_t at = 0; at < text.size;) {
        Character character = str_character_at(text, at);
        bool is_digit = utf8proc_category(character.code_point) == UTF8PROC_CATEGORY_ND;
        if (is_digit && (has_underscore || character.code_point > '9')) return true;
        at = character.end;
    }
    return false;
}

// float() skips the same spaces as str.strip, but for the four ASCII separators.
static bool is_number_padding(int32_t code_point) {
    return is_python_space(code_point) && (code_point < 0x1C || code_point > 0x1F);
}

static Str without_padding(Str text) {
    while (text.size && is_number_padding(str_character_at(text, 0).code_point))
        text = str_part(text, str_character_at(text, 0).end, text.size);
    while (text.size && is_number_padding(str_character_before(text, text.size).code_point))
        text = str_part(text, 0, str_character_before(text, text.size).start);
    return text;
}

Object number_from_text(Interpreter *vm, Str text) {
    vm_step(vm, text.size);
    text = without_padding(text);
    if (may_be_exotic_number(vm, text)) vm_fail_unsupported(vm, "the number '%s'", vm_excerpt(vm, str_slice(text)));
    size_t at = skip_sign(text, 0);
    size_t whole_digits = count_digits(text, at);
    at += whole_digits;
    if (whole_digits && at == text.size) return int_from_text(vm, text);
    size_t fraction_digits = 0;
    if (str_has_at(text, at, slice_of("."))) {
        fraction_digits = count_digits(text, at + 1);
        at += 1 + fraction_digits;
    }
    if (!whole_digits && !fraction_digits) return none_object();
    if (str_has_at(text, at, slice_of("e")) || str_has_at(text, at, slice_of("E"))) {
        at = skip_sign(text, at + 1);
        if (!count_digits(text, at)) return none_object();
        at += count_digits(text, at);
    }
    return at == text.size ? float_from_text(vm, text) : none_object();
}

// digits * 10^exponent
typedef struct {
    int64_t digits;
    int exponent;
} Decimal;

static Decimal round_to_digits(double value, int count) {
    char text[48];
    snprintf(text, sizeof text, "%.*e", count - 1, value);
    const char *exponent = strchr(text, 'e');
    Decimal decimal = {.exponent = (int)strtol(exponent + 1, NULL, 10) - (count - 1)};
    for (const char *at = text; at < exponent; at++)
        if (*at >= '0' && *at <= '9') decimal.digits = decimal.digits * 10 + (*at - '0');
    return decimal;
}

static bool reads_back_as(Decimal decimal, double value) {
    char text[48];
    snprintf(text, sizeof text, "%" PRId64 "e%d", decimal.digits, decimal.exponent);
    return strtod(text, NULL) == value;
}

// The fewest digits that read back as the value, which must not be negative.
static Decimal shortest_decimal(Interpreter *vm, double value) {
    enum { ALWAYS_ENOUGH_DIGITS = 17, STEPS_PER_TRY = 32 };
    for (int count = 1; count < ALWAYS_ENOUGH_DIGITS; count++) {
        vm_step(vm, STEPS_PER_TRY);
        Decimal decimal = round_to_digits(value, count);
        if (reads_back_as(decimal, value)) return decimal;
        // Floats are twice as far apart above a power of two as below it, so rounding up can work where nearest fails.
        decimal.digits++;
        if (reads_back_as(decimal, value)) return decimal;
    }
    return round_to_digits(value, ALWAYS_ENOUGH_DIGITS);
}

// Python's repr writes 0.0001 and 1000000000000000.0, but 1e-05 and 1e+16.
static void append_float(Interpreter *vm, Str *out, double value, Origin origin) {
    static const char zeros[] = "0000000000000000";
    if (signbit(value)) str_append_character(vm, out, '-', origin);
    Decimal decimal = shortest_decimal(vm, fabs(value));
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRId64, decimal.digits);
    int point = count + decimal.exponent; // how many digits come before the decimal point
    if (point < -3 || point > 16)
        str_append_ascii(vm, out, origin, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        str_append_ascii(vm, out, origin, "0.%.*s%s", -point, zeros, digits);
    else if (point >= count)
        str_append_ascii(vm, out, origin, "%s%.*s.0", digits, point - count, zeros);
    else
        str_append_ascii(vm, out, origin, "%.*s.%s", point, digits, digits + point);
}

void append_number(Interpreter *vm, Str *out, Object number) {
    Origin origin = number.is_trusted_number ? ORIGIN_TRUSTED : ORIGIN_UNTRUSTED;
    if (number.kind == OBJECT_FLOAT)
        append_float(vm, out, number.real, origin);
    else
        str_append_ascii(vm, out, origin, "%" PRId64, number.integer);
}
