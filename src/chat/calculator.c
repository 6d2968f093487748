// A recursive-descent parser that evaluates as it goes:
//
//     expression = sum | string ".count(" string ")"
//     sum        = product {("+" | "-") product}
//     product    = factor {("*" | "//" | "/") factor}
//     factor     = {"+" | "-"} (number | "(" sum ")")
#include "chat/calculator.h"

#include "chat/python_number.h"

enum { MAX_EXPRESSION_BYTES = 4096, MAX_NESTING = 200 };

static const char DIGITS[] = "0123456789";

typedef struct {
    const char *at;
    int depth; // of parentheses
} Parser;

// Skips spaces, and then `token` if that comes next.
static bool accept(Parser *parser, const char *token) {
    parser->at += strspn(parser->at, " ");
    if (!starts_with(parser->at, token)) return false;
    parser->at += strlen(token);
    return true;
}

static bool is_at_end(const Parser *parser) { return !parser->at[strspn(parser->at, " ")]; }

static bool parse_number(Parser *parser, Number *out) {
    size_t size = strspn(parser->at, DIGITS);
    out->is_float = parser->at[size] == '.';
    if (out->is_float) size += 1 + strspn(parser->at + size + 1, DIGITS);
    AUTO_FREE char *text = duplicate(parser->at, size);
    parser->at += size;
    if (out->is_float) {
        out->real = strtod(text, NULL);
        return size > 1; // a point alone is no number
    }
    bool has_leading_zero = text[0] == '0' && strspn(text, "0") < size; // Python refuses 007, and takes 000
    if (!size || has_leading_zero) return false;
    return mpz_set_str(out->integer, text, 10) == 0;
}

static bool parse_sum(Parser *parser, Number *out);

static bool parse_parenthesized(Parser *parser, Number *out) {
    if (parser->depth == MAX_NESTING) return false;
    parser->depth++;
    bool ok = parse_sum(parser, out) && accept(parser, ")");
    parser->depth--;
    return ok;
}

static bool parse_factor(Parser *parser, Number *out) {
    bool is_negative = false;
    for (;;) {
        if (accept(parser, "-"))
            is_negative = !is_negative;
        else if (!accept(parser, "+"))
            break;
    }
    bool ok = accept(parser, "(") ? parse_parenthesized(parser, out) : parse_number(parser, out);
    if (!ok) return false;
    if (is_negative) number_negate(out);
    return true;
}

static bool parse_product(Parser *parser, Number *out) {
    if (!parse_factor(parser, out)) return false;
    for (;;) {
        Operator op;
        if (accept(parser, "*"))
            op = MULTIPLY;
        else if (accept(parser, "//"))
            op = FLOOR_DIVIDE;
        else if (accept(parser, "/"))
            op = DIVIDE;
        else
            return true;
        AUTO(number_clear) Number right = number_zero();
        if (!parse_factor(parser, &right)) return false;
        if (!number_apply(op, out, &right)) return false;
    }
}

static bool parse_sum(Parser *parser, Number *out) {
    if (!parse_product(parser, out)) return false;
    for (;;) {
        Operator op;
        if (accept(parser, "+"))
            op = ADD;
        else if (accept(parser, "-"))
            op = SUBTRACT;
        else
            return true;
        AUTO(number_clear) Number right = number_zero();
        if (!parse_product(parser, &right)) return false;
        if (!number_apply(op, out, &right)) return false;
    }
}

static bool calculate_arithmetic(Parser *parser, Text *result) {
    AUTO(number_clear) Number number = number_zero();
    if (!parse_sum(parser, &number) || !is_at_end(parser)) return false;
    number_print(&number, result);
    return true;
}

// Text in either kind of quotes, of the characters that upstream allows. The caller frees it. NULL if there is none.
static char *parse_string(Parser *parser) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789'\"()._ ";
    if (!accept(parser, "'") && !accept(parser, "\"")) return NULL;
    const char *begin = parser->at;
    char quote = begin[-1];
    const char *end = strchr(begin, quote);
    if (!end || begin + strspn(begin, allowed) < end) return NULL;
    parser->at = end + 1;
    return duplicate(begin, (size_t)(end - begin));
}

// Python's str.count: occurrences don't overlap, and "" occurs at every position.
static size_t count_occurrences(const char *text, const char *part) {
    if (!*part) return strlen(text) + 1;
    size_t count = 0;
    for (const char *found = strstr(text, part); found; found = strstr(found + strlen(part), part)) count++;
    return count;
}

static bool calculate_count(Parser *parser, Text *result) {
    AUTO_FREE char *text = parse_string(parser);
    if (!text || !accept(parser, ".count(")) return false;
    AUTO_FREE char *part = parse_string(parser);
    if (!part || !accept(parser, ")") || !is_at_end(parser)) return false;
    text_printf(result, "%zu", count_occurrences(text, part));
    return true;
}

bool calculate(Slice expression, Text *result) {
    if (expression.size > MAX_EXPRESSION_BYTES || memchr(expression.data, 0, expression.size)) return false;
    AUTO(text_free) Text without_commas = {0};
    for (size_t i = 0; i < expression.size; i++)
        if (expression.data[i] != ',') text_append(&without_commas, expression.data + i, 1);
    Parser parser = {.at = text_slice(&without_commas).data};
    bool has_string = strpbrk(parser.at, "'\"") != NULL;
    return has_string ? calculate_count(&parser, result) : calculate_arithmetic(&parser, result);
}
