// A recursive-descent parser for regular expressions. After its first error it acts as if the pattern had ended.
#include "schema/regex_parse.h"

#include <ctype.h>
#include <utf8proc.h>

enum { MAX_GROUP_DEPTH = 64, MAX_REPEAT = 100000 };
enum { IS_A_CLASS = -1 }; // in place of a code point

typedef struct {
    Regexes *regexes;
    Slice rest; // of the pattern
    int depth;
    bool is_negated; // within a negative lookahead, where a class takes its wide reading
    const char *problem;
} Parser;

static TermId give_up(Parser *parser, const char *problem) {
    if (!parser->problem) parser->problem = problem;
    parser->rest.size = 0;
    return TERM_NOTHING;
}

static void skip(Parser *parser, size_t size) {
    parser->rest = (Slice){parser->rest.data + size, parser->rest.size - size};
}

static int peek(const Parser *parser) { return parser->rest.size ? (unsigned char)*parser->rest.data : -1; }

static bool is_next(const Parser *parser, const char *text) {
    return parser->rest.size >= strlen(text) && !memcmp(parser->rest.data, text, strlen(text));
}

static bool take(Parser *parser, const char *text) {
    if (!is_next(parser, text)) return false;
    skip(parser, strlen(text));
    return true;
}

static int32_t take_code_point(Parser *parser) {
    if (!parser->rest.size) return give_up(parser, "it ends too early");
    int32_t code_point;
    const uint8_t *bytes = (const uint8_t *)parser->rest.data;
    skip(parser, (size_t)utf8proc_iterate(bytes, (utf8proc_ssize_t)parser->rest.size, &code_point));
    return code_point;
}

// Takes the text up to `end`, and that too.
static Slice take_until(Parser *parser, char end) {
    const char *found = memchr(parser->rest.data, end, parser->rest.size);
    Slice text = {parser->rest.data, found ? (size_t)(found - parser->rest.data) : 0};
    if (found)
        skip(parser, text.size + 1);
    else
        give_up(parser, "a name in brackets is not closed");
    return text;
}

// ---- Escapes and classes ----

static int32_t take_hex(Parser *parser, size_t digits) {
    int32_t value = 0;
    for (size_t i = 0; i < digits; i++) {
        int digit = hex_digit_value(peek(parser));
        if (digit < 0) return give_up(parser, "an escape has too few hexadecimal digits");
        value = value * 16 + digit;
        if (value > MAX_CODE_POINT) return give_up(parser, "an escape is past the last code point");
        skip(parser, 1);
    }
    return value;
}

// After \u.
static int32_t take_unicode_escape(Parser *parser) {
    if (take(parser, "{")) {
        Parser digits = {.rest = take_until(parser, '}')};
        int32_t value = take_hex(&digits, MAX(digits.rest.size, 1));
        return digits.problem ? give_up(parser, digits.problem) : value;
    }
    int32_t unit = take_hex(parser, 4);
    if (unit < FIRST_HIGH_SURROGATE || unit > LAST_SURROGATE) return unit;
    int32_t low = unit < FIRST_LOW_SURROGATE && take(parser, "\\u") ? take_hex(parser, 4) : 0;
    if (low < FIRST_LOW_SURROGATE || low > LAST_SURROGATE) return give_up(parser, "it has half a surrogate pair");
    return join_surrogates(unit, low);
}

// `letter` is that of \d, \s, \w or \p, or its capital for the opposite.
static void take_class_escape(Parser *parser, int32_t letter, bool is_wide, CharSet *set) {
    AUTO(char_set_free) CharSet members = {0};
    bool is_opposite = letter < 'a';
    if (letter != 'p' && letter != 'P')
        char_set_add_class(&members, (char)(is_opposite ? letter - 'A' + 'a' : letter), is_wide != is_opposite);
    else if (!take(parser, "{") || !char_set_add_category(&members, take_until(parser, '}')))
        give_up(parser, "\\p takes only a general category, such as \\p{L} or \\p{Lu}");
    if (is_opposite) char_set_invert(&members);
    char_set_add_all(set, &members);
    parser->regexes->steps += (int64_t)members.count;
}

// One character, perhaps escaped; or a class such as \d, which it adds to the set.
static int32_t take_member(Parser *parser, bool is_wide, CharSet *set) {
    if (!take(parser, "\\")) return take_code_point(parser);
    int32_t letter = take_code_point(parser);
    if (letter > '~' || !isalnum(letter)) return letter;
    if (strchr("dDsSwWpP", letter)) {
        take_class_escape(parser, letter, is_wide, set);
        return IS_A_CLASS;
    }
    static const char LETTERS[] = "tnvfrb", CONTROLS[] = "\t\n\v\f\r\b";
    if (strchr(LETTERS, letter)) return CONTROLS[strchr(LETTERS, letter) - LETTERS];
    if (letter == '0' && !isdigit(peek(parser))) return 0;
    if (letter == 'x') return take_hex(parser, 2);
    if (letter == 'u') return take_unicode_escape(parser);
    if (letter == 'c' && isalpha(peek(parser))) return take_code_point(parser) % ' ';
    return give_up(parser, isdigit(letter) || letter == 'k' ? "it has a back reference" : "it has an unknown escape");
}

// After [.
static TermId take_brackets(Parser *parser) {
    AUTO(char_set_free) CharSet set = {0};
    bool is_opposite = take(parser, "^");
    bool is_wide = parser->is_negated != is_opposite;
    while (!take(parser, "]")) {
        if (!parser->rest.size) return give_up(parser, "a [ is not closed");
        if (is_next(parser, "[:")) return give_up(parser, "it has a POSIX class, such as [:alpha:]");
        int32_t first = take_member(parser, is_wide, &set);
        if (first == IS_A_CLASS) continue;
        int32_t last = !is_next(parser, "-]") && take(parser, "-") ? take_member(parser, is_wide, &set) : first;
        if (last == IS_A_CLASS) { // as in [.-\d], where the dash is itself
            char_set_add(&set, '-', '-');
            last = first;
        }
        if (last < first) return give_up(parser, "a range runs backwards");
        char_set_add(&set, first, last);
    }
    if (is_opposite) char_set_invert(&set);
    return regex_set(parser->regexes, &set);
}

// Python's dot leaves out only \n, and JavaScript's the other line breaks too.
static TermId dot(const Parser *parser) {
    AUTO(char_set_free) CharSet set = {0};
    char_set_add(&set, '\n', '\n');
    if (!parser->is_negated) {
        char_set_add(&set, '\r', '\r');
        char_set_add(&set, LINE_SEPARATOR, LINE_SEPARATOR + 1);
    }
    char_set_invert(&set);
    return regex_set(parser->regexes, &set);
}

// Python's $ also matches before a last \n.
static TermId end_of_text(const Parser *parser) {
    Regexes *regexes = parser->regexes;
    TermId end = regex_term(regexes, REGEX_END, TERM_NOTHING, TERM_NOTHING);
    if (!parser->is_negated) return end;
    TermId line_break = regex_repeat(regexes, regex_range(regexes, '\n', '\n'), 0, 1);
    return regex_term(regexes, REGEX_AHEAD, regex_sequence(regexes, line_break, end), TERM_NOTHING);
}

// ---- Expressions ----

static TermId take_alternatives(Parser *parser);

// After (.
static TermId take_group(Parser *parser) {
    if (is_next(parser, "?<=") || is_next(parser, "?<!")) return give_up(parser, "it has a lookbehind");
    bool is_ahead = take(parser, "?=");
    bool is_not_ahead = !is_ahead && take(parser, "?!");
    if (!is_ahead && !is_not_ahead && !take(parser, "?:")) {
        if (take(parser, "?<") || take(parser, "?P<")) take_until(parser, '>');
        if (is_next(parser, "?")) return give_up(parser, "it has flags, or a kind of group that JavaScript lacks");
    }
    if (++parser->depth > MAX_GROUP_DEPTH) return give_up(parser, "its groups nest too deeply");
    parser->is_negated ^= is_not_ahead;
    TermId inside = take_alternatives(parser);
    parser->is_negated ^= is_not_ahead;
    parser->depth--;
    if (!take(parser, ")")) return give_up(parser, "a ( is not closed");
    if (!is_ahead && !is_not_ahead) return inside;
    return regex_term(parser->regexes, is_ahead ? REGEX_AHEAD : REGEX_NOT_AHEAD, inside, TERM_NOTHING);
}

static TermId take_atom(Parser *parser) {
    if (take(parser, "(")) return take_group(parser);
    if (take(parser, "[")) return take_brackets(parser);
    if (take(parser, ".")) return dot(parser);
    if (take(parser, "^") || take(parser, "\\A"))
        return regex_term(parser->regexes, REGEX_START, TERM_NOTHING, TERM_NOTHING);
    if (take(parser, "$") || take(parser, "\\Z") || take(parser, "\\z")) return end_of_text(parser);
    if (take(parser, "\\b") || take(parser, "\\B")) return give_up(parser, "it has a word boundary");
    if (take(parser, "*") || take(parser, "+") || take(parser, "?")) return give_up(parser, "it repeats nothing");
    if (take(parser, "{,")) return give_up(parser, "validators disagree on {,n}: write {0,n}");
    AUTO(char_set_free) CharSet set = {0};
    int32_t code_point = take_member(parser, parser->is_negated, &set);
    if (code_point != IS_A_CLASS) char_set_add(&set, code_point, code_point);
    return regex_set(parser->regexes, &set);
}

static int32_t take_count(Parser *parser) {
    int32_t count = 0;
    while (isdigit(peek(parser))) {
        int32_t digit = take_code_point(parser) - '0';
        count = MIN(count * 10 + digit, MAX_REPEAT + 1);
    }
    return count;
}

// Takes {n}, {n,} or {n,m}. Any other { is a character.
static bool take_braces(Parser *parser, int32_t *min, int32_t *max) {
    Parser ahead = *parser;
    if (!take(&ahead, "{") || !isdigit(peek(&ahead))) return false;
    *min = *max = take_count(&ahead);
    if (take(&ahead, ",")) *max = isdigit(peek(&ahead)) ? take_count(&ahead) : UNBOUNDED;
    if (!take(&ahead, "}")) return false;
    *parser = ahead;
    if (*min > *max) give_up(parser, "a repeat's bounds are out of order");
    if (*min > MAX_REPEAT || *max == MAX_REPEAT + 1) give_up(parser, "a repeat's bound is too large");
    return true;
}

static TermId take_repeated(Parser *parser) {
    TermId atom = take_atom(parser);
    int32_t min = 0, max = UNBOUNDED;
    if (take(parser, "+"))
        min = 1;
    else if (take(parser, "?"))
        max = 1;
    else if (!take(parser, "*") && !take_braces(parser, &min, &max))
        return atom;
    take(parser, "?"); // being lazy changes which match is found, and not whether one is
    return regex_repeat(parser->regexes, atom, min, max);
}

static TermId take_alternatives(Parser *parser) {
    AUTO(ints_free) Ints parts = {0};
    while (parser->rest.size && !is_next(parser, "|") && !is_next(parser, ")")) {
        TermId part = take_repeated(parser);
        PUSH(&parts, part);
    }
    TermId sequence = TERM_EMPTY;
    for (size_t i = parts.count; i-- > 0;) sequence = regex_sequence(parser->regexes, parts.items[i], sequence);
    if (!take(parser, "|")) return sequence;
    return regex_term(parser->regexes, REGEX_EITHER, sequence, take_alternatives(parser));
}

bool regex_parse(Regexes *regexes, Slice pattern, TermId *term) {
    if (pattern.size > MAX_PATTERN_BYTES) return fail("it is longer than %d bytes", MAX_PATTERN_BYTES);
    Parser parser = {.regexes = regexes, .rest = pattern};
    *term = take_alternatives(&parser);
    if (parser.rest.size) give_up(&parser, "a ) has no (");
    if (parser.problem) return fail("%s", parser.problem);

    const Term *whole = term_at(&regexes->pool, *term);
    bool is_anchored = whole->kind == REGEX_SEQUENCE && term_at(&regexes->pool, whole->first)->kind == REGEX_START;
    if (is_anchored) return true;
    TermId any_text = regex_repeat(regexes, regex_range(regexes, 0, MAX_CODE_POINT), 0, UNBOUNDED);
    *term = regex_sequence(regexes, any_text, *term);
    return true;
}
