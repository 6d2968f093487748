// The terms for a string. Each matches the rest of it, with the closing quote.
//
//     RULE_STRING  between characters. The automaton in `data` is in the state `at`, after `count` characters
//     RULE_UTF8    `first` is the string, before a character of `max` bytes. `bits` has the bits of the first `count`
//     RULE_ESCAPE  `first` is the string, before a backslash
//     RULE_HEX     the same, after \u and `count` digits, whose value is `bits`. `at` is a high surrogate before it, or
//     0
#include "schema/string_rules.h"

enum { FIRST_CONTINUATION = 0x80, LAST_CONTINUATION = 0xBF, CONTINUATION_BITS = 6 };
enum { HEX_DIGITS = 4, HEX_DIGIT_BITS = 4 };

static TermId string_at(Rules *rules, const Automaton *automaton, StringPlace place) {
    Traits traits = {.plain_room = PLAIN_UNKNOWN};
    if (automaton->states[place.state].is_open)
        traits.plain_room = automaton->max_length == UNBOUNDED ? UNBOUNDED : automaton->max_length - place.length;
    Term term = {.kind = RULE_STRING, .data = automaton, .at = place.state, .count = place.length};
    return rule_add_with_traits(rules, term, traits);
}

TermId rule_string(Rules *rules, const Automaton *automaton) {
    return rule_sequence(rules, rule_byte(rules, '"'), string_at(rules, automaton, (StringPlace){0}));
}

static StringPlace place_of(const Term *string) { return (StringPlace){string->at, string->count}; }

StringState string_state_of(const Rules *rules, TermId state) {
    const Term *head = term_at(&rules->pool, state);
    if (head->kind == RULE_SEQUENCE) head = term_at(&rules->pool, head->first);
    return head->kind == RULE_STRING ? (StringState){head->data, place_of(head)} : (StringState){0};
}

static bool takes_any_of(const Term *string, CharRange range) {
    StringPlace next;
    return automaton_step(string->data, place_of(string), range, &next) != FITS_NONE;
}

// The string after any character of the range, if they all lead to the same; or else TERM_NOTHING.
static TermId after_all_of(Rules *rules, const Term *string, CharRange range) {
    StringPlace next;
    if (automaton_step(string->data, place_of(string), range, &next) != FITS_ALIKE) return TERM_NOTHING;
    return string_at(rules, string->data, next);
}

static TermId after_character(Rules *rules, const Term *string, int32_t code_point) {
    return after_all_of(rules, string, (CharRange){code_point, code_point});
}

// The numbers that begin with these bits, and have that many more.
static CharRange completions(uint64_t bits, int missing_bits) {
    return (CharRange){(int32_t)(bits << missing_bits), (int32_t)(((bits + 1) << missing_bits) - 1)};
}

static CharRange within(CharRange range, int32_t first, int32_t last) {
    return (CharRange){MAX(range.first, first), MIN(range.last, last)};
}

// ---- UTF-8 ----

// Checks a RULE_UTF8 term that has just gained a byte. No automaton takes a surrogate.
static TermId settle_utf8(Rules *rules, Term partial) {
    static const int32_t FIRST_OF_SIZE[] = {[2] = 0x80, [3] = 0x800, [4] = FIRST_ASTRAL};
    const Term *string = term_at(&rules->pool, partial.first);
    int32_t missing = partial.max - partial.count;
    CharRange all = completions(partial.bits, missing * CONTINUATION_BITS);
    CharRange valid = within(all, FIRST_OF_SIZE[partial.max], MAX_CODE_POINT);
    if (!takes_any_of(string, valid)) return TERM_NOTHING;

    // Once the remaining bytes make no difference, forgetting the earlier ones saves thousands of states.
    TermId next = valid.first == all.first ? after_all_of(rules, string, all) : TERM_NOTHING;
    if (next == TERM_NOTHING) return rule_add(rules, partial, false);
    TermId continuation = rule_byte_range(rules, FIRST_CONTINUATION, LAST_CONTINUATION);
    return rule_sequence(rules, rule_repeat(rules, continuation, missing, missing), next);
}

static TermId begin_utf8(Rules *rules, TermId string, int byte) {
    int size = byte >= 0xF8 ? 0 : byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 0;
    if (size == 0) return TERM_NOTHING;
    uint64_t bits = (uint64_t)(byte & (0x7F >> size));
    return settle_utf8(rules, (Term){.kind = RULE_UTF8, .first = string, .max = size, .count = 1, .bits = bits});
}

static TermId continue_utf8(Rules *rules, Term partial, int byte) {
    if (!utf8_is_continuation((char)byte)) return TERM_NOTHING;
    partial.bits = (partial.bits << CONTINUATION_BITS) + (uint64_t)(byte - FIRST_CONTINUATION);
    partial.count++;
    return settle_utf8(rules, partial);
}

// ---- Escapes ----

static const char ESCAPE_LETTERS[] = "\"\\/bfnrt", ESCAPED_CHARACTERS[] = "\"\\/\b\f\n\r\t";

// \u may not stand for printable ASCII. A model that a pattern has cornered would otherwise spell a date that way.
static bool takes_any_by_hex(const Term *string, CharRange units) {
    return takes_any_of(string, within(units, 0, ' ' - 1)) ||
           takes_any_of(string, within(units, '~' + 1, MAX_CODE_POINT));
}

static bool takes_an_escape(const Term *string) {
    for (const char *character = ESCAPED_CHARACTERS; *character; character++)
        if (takes_any_of(string, (CharRange){*character, *character})) return true;
    return takes_any_by_hex(string, (CharRange){0, MAX_CODE_POINT});
}

// Whether the string takes a character that a RULE_HEX term can still become.
static bool hex_can_fit(const Term *string, Term hex) {
    CharRange units = completions(hex.bits, (HEX_DIGITS - hex.count) * HEX_DIGIT_BITS);
    CharRange highs = within(units, FIRST_HIGH_SURROGATE, FIRST_LOW_SURROGATE - 1);
    CharRange lows = {FIRST_LOW_SURROGATE, LAST_SURROGATE};
    if (hex.at) {
        highs = (CharRange){hex.at, hex.at};
        lows = within(units, FIRST_LOW_SURROGATE, LAST_SURROGATE);
    } else if (takes_any_by_hex(string, units)) {
        return true;
    }
    if (highs.first > highs.last || lows.first > lows.last) return false;
    CharRange pairs = {join_surrogates(highs.first, lows.first), join_surrogates(highs.last, lows.last)};
    return takes_any_of(string, pairs);
}

static TermId continue_hex(Rules *rules, Term hex, int byte) {
    const Term *string = term_at(&rules->pool, hex.first);
    int digit = hex_digit_value(byte);
    if (digit < 0) return TERM_NOTHING;
    hex.bits = (hex.bits << HEX_DIGIT_BITS) + (uint64_t)digit;
    hex.count++;
    if (!hex_can_fit(string, hex)) return TERM_NOTHING;
    if (hex.count < HEX_DIGITS) return rule_add(rules, hex, false);

    int32_t unit = (int32_t)hex.bits;
    if (hex.at) return after_character(rules, string, join_surrogates(hex.at, unit));
    if (unit < FIRST_HIGH_SURROGATE || unit > LAST_SURROGATE) return after_character(rules, string, unit);
    TermId low = rule_add(rules, (Term){.kind = RULE_HEX, .first = hex.first, .at = unit}, false);
    return rule_sequence(rules, rule_text(rules, RULE_TEXT, slice_of("\\u")), low);
}

static TermId continue_escape(Rules *rules, TermId id, int byte) {
    const Term *string = term_at(&rules->pool, id);
    Term hex = {.kind = RULE_HEX, .first = id};
    if (byte == 'u') return hex_can_fit(string, hex) ? rule_add(rules, hex, false) : TERM_NOTHING;
    const char *letter = byte ? strchr(ESCAPE_LETTERS, byte) : NULL;
    return letter ? after_character(rules, string, ESCAPED_CHARACTERS[letter - ESCAPE_LETTERS]) : TERM_NOTHING;
}

static TermId begin_character(Rules *rules, TermId id, int byte) {
    const Term *string = term_at(&rules->pool, id);
    if (byte < ' ') return TERM_NOTHING;
    if (byte >= FIRST_CONTINUATION) return begin_utf8(rules, id, byte);
    if (byte == '"') return automaton_can_end(string->data, place_of(string)) ? TERM_EMPTY : TERM_NOTHING;
    if (byte != '\\') return after_character(rules, string, byte);
    if (!takes_an_escape(string)) return TERM_NOTHING;
    return rule_add(rules, (Term){.kind = RULE_ESCAPE, .first = id}, false);
}

TermId derive_string(Rules *rules, TermId id, int byte) {
    const Term *term = term_at(&rules->pool, id);
    switch (term->kind) {
    case RULE_UTF8: return continue_utf8(rules, *term, byte);
    case RULE_ESCAPE: return continue_escape(rules, term->first, byte);
    case RULE_HEX: return continue_hex(rules, *term, byte);
    default: return begin_character(rules, id, byte);
    }
}
