// Builds regular expressions, and takes their derivatives.
#include "schema/regex.h"

#include <utf8proc.h>

void regexes_free(Regexes *regexes) {
    term_pool_free(&regexes->pool);
    string_table_free(&regexes->sets);
}

static TermId add(Regexes *regexes, Term term) {
    regexes->steps++;
    return term_intern(&regexes->pool, term);
}

TermId regex_term(Regexes *regexes, RegexKind kind, TermId first, TermId rest) {
    return add(regexes, (Term){.kind = kind, .first = first, .rest = rest});
}

TermId regex_set(Regexes *regexes, CharSet *set) {
    regexes->steps += (int64_t)set->count;
    char_set_sort(set);
    if (set->count == 0) return TERM_NOTHING;
    int32_t index = string_table_add(&regexes->sets, (Slice){(const char *)set->items, set->count * sizeof(CharRange)});
    const char *ranges = regexes->sets.keys.items[index].data;
    return add(regexes, (Term){.kind = REGEX_SET, .data = ranges, .count = (int32_t)set->count});
}

TermId regex_range(Regexes *regexes, int32_t first, int32_t last) {
    return regex_set(regexes, &(CharSet){.items = &(CharRange){first, last}, .count = 1});
}

TermId regex_sequence(Regexes *regexes, TermId first, TermId rest) {
    if (first == TERM_NOTHING || rest == TERM_NOTHING) return TERM_NOTHING;
    if (first == TERM_EMPTY) return rest;
    if (rest == TERM_EMPTY) return first;
    return regex_term(regexes, REGEX_SEQUENCE, first, rest);
}

TermId regex_repeat(Regexes *regexes, TermId term, int32_t min, int32_t max) {
    if (max == 0) return TERM_EMPTY;
    return add(regexes, (Term){.kind = REGEX_REPEAT, .first = term, .min = min, .max = max});
}

// ---- Whole expressions. Among these TERM_EMPTY matches every text, as every text starts with the empty one. ----

// The set of what is on the stack from `start` on.
static TermId pop_set(Regexes *regexes, RegexKind kind, size_t start) {
    Ints *stack = &regexes->pool.stack;
    term_sort_members(&regexes->pool, start);
    if (stack->count == start) return TERM_NOTHING;
    if (kind == REGEX_ANY_OF && stack->items[start] == TERM_EMPTY) stack->count = start + 1;
    TermId set = stack->items[--stack->count];
    while (stack->count > start) set = regex_term(regexes, kind, stack->items[--stack->count], set);
    return set;
}

static TermId set_of_two(Regexes *regexes, RegexKind kind, TermId a, TermId b) {
    size_t start = regexes->pool.stack.count;
    term_push_members(&regexes->pool, kind, a);
    term_push_members(&regexes->pool, kind, b);
    return pop_set(regexes, kind, start);
}

TermId regex_all_of(Regexes *regexes, TermId a, TermId b) {
    if (a == TERM_NOTHING || b == TERM_NOTHING) return TERM_NOTHING;
    if (a == TERM_EMPTY) return b;
    if (b == TERM_EMPTY) return a;
    return set_of_two(regexes, REGEX_ALL_OF, a, b);
}

static TermId any_of(Regexes *regexes, TermId a, TermId b) {
    if (a == TERM_NOTHING) return b;
    if (b == TERM_NOTHING) return a;
    return set_of_two(regexes, REGEX_ANY_OF, a, b);
}

static TermId negate(Regexes *regexes, TermId term) {
    if (term == TERM_NOTHING) return TERM_EMPTY;
    if (term == TERM_EMPTY) return TERM_NOTHING;
    return regex_term(regexes, REGEX_NOT_AHEAD, term, TERM_NOTHING);
}

static TermId exactly(Regexes *regexes, Slice text) {
    TermId term = regex_term(regexes, REGEX_END, TERM_NOTHING, TERM_NOTHING);
    for (size_t at = text.size; at-- > 0;) {
        if (utf8_is_continuation(text.data[at])) continue;
        int32_t code_point;
        utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &code_point);
        term = regex_sequence(regexes, regex_range(regexes, code_point, code_point), term);
    }
    return term;
}

TermId regex_none_of(Regexes *regexes, const Slice *texts, size_t count) {
    size_t start = regexes->pool.stack.count;
    for (size_t i = 0; i < count; i++) term_push_members(&regexes->pool, REGEX_ANY_OF, exactly(regexes, texts[i]));
    return negate(regexes, pop_set(regexes, REGEX_ANY_OF, start));
}

// ---- Derivatives ----

// What the text after this character must match, in each of the two ways that a part of an expression can go.
typedef struct {
    TermId taken;  // if the part takes the character
    TermId passed; // if it matches no characters here: that is only what its lookaheads still ask
} Step;

// `next` is what follows the part.
static Step step(Regexes *regexes, TermId part, TermId next, RegexInput *input);

static bool set_has(const Term *set, RegexInput *input) {
    const CharRange *ranges = set->data;
    size_t index = char_ranges_find(ranges, (size_t)set->count, input->code_point);
    if (index == (size_t)set->count) return false;
    bool has = ranges[index].first <= input->code_point;
    input->last_alike = MIN(input->last_alike, has ? ranges[index].last : ranges[index].first - 1);
    return has;
}

static Step step_sequence(Regexes *regexes, const Term *sequence, TermId next, RegexInput *input) {
    Step first = step(regexes, sequence->first, regex_sequence(regexes, sequence->rest, next), input);
    if (first.passed == TERM_NOTHING) return first;
    Step rest = step(regexes, sequence->rest, next, input);
    TermId taken_by_rest = regex_all_of(regexes, first.passed, rest.taken);
    return (Step){any_of(regexes, first.taken, taken_by_rest), regex_all_of(regexes, first.passed, rest.passed)};
}

static Step step_repeat(Regexes *regexes, const Term *repeat, TermId next, RegexInput *input) {
    TermId later_rounds = regex_repeat(regexes, repeat->first, one_fewer(repeat->min), one_fewer(repeat->max));
    Step round = step(regexes, repeat->first, regex_sequence(regexes, later_rounds, next), input);
    if (repeat->min == 0) round.passed = TERM_EMPTY;
    if (repeat->min < 2 || round.passed == TERM_NOTHING) return round;
    // Rounds that match nothing here can make up the minimum, as in (^|a){3}.
    TermId optional_rounds = regex_repeat(regexes, repeat->first, 0, one_fewer(one_fewer(repeat->max)));
    Step later = step(regexes, repeat->first, regex_sequence(regexes, optional_rounds, next), input);
    round.taken = any_of(regexes, round.taken, regex_all_of(regexes, round.passed, later.taken));
    return round;
}

static TermId derive_all_of(Regexes *regexes, TermId set, RegexInput *input) {
    TermId all = TERM_EMPTY;
    while (set != TERM_NOTHING && all != TERM_NOTHING) {
        TermId member = term_take_member(&regexes->pool, REGEX_ALL_OF, &set);
        all = regex_all_of(regexes, all, regex_derive(regexes, member, input));
    }
    return all;
}

static TermId derive_any_of(Regexes *regexes, TermId set, RegexInput *input) {
    size_t start = regexes->pool.stack.count;
    while (set != TERM_NOTHING) {
        TermId member = term_take_member(&regexes->pool, REGEX_ANY_OF, &set);
        term_push_members(&regexes->pool, REGEX_ANY_OF, regex_derive(regexes, member, input));
    }
    return pop_set(regexes, REGEX_ANY_OF, start);
}

static Step step(Regexes *regexes, TermId part, TermId next, RegexInput *input) {
    const Term *term = term_at(&regexes->pool, part);
    if (++regexes->steps > regexes->max_steps) return (Step){0};
    switch (term->kind) {
    case TERM_EMPTY: return (Step){.passed = TERM_EMPTY};
    case REGEX_SET: return (Step){.taken = set_has(term, input) ? next : TERM_NOTHING};
    case REGEX_SEQUENCE: return step_sequence(regexes, term, next, input);
    case REGEX_EITHER: {
        Step a = step(regexes, term->first, next, input);
        Step b = step(regexes, term->rest, next, input);
        return (Step){any_of(regexes, a.taken, b.taken), any_of(regexes, a.passed, b.passed)};
    }
    case REGEX_REPEAT: return step_repeat(regexes, term, next, input);
    case REGEX_START: return (Step){.passed = input->is_first ? TERM_EMPTY : TERM_NOTHING};
    case REGEX_END: return (Step){.passed = input->code_point == END_OF_TEXT ? TERM_EMPTY : TERM_NOTHING};
    case REGEX_AHEAD: return (Step){.passed = regex_derive(regexes, term->first, input)};
    case REGEX_NOT_AHEAD: return (Step){.passed = negate(regexes, regex_derive(regexes, term->first, input))};
    case REGEX_ALL_OF: return (Step){.passed = derive_all_of(regexes, part, input)};
    case REGEX_ANY_OF: return (Step){.passed = derive_any_of(regexes, part, input)};
    default: return (Step){0};
    }
}

TermId regex_derive(Regexes *regexes, TermId term, RegexInput *input) {
    Step whole = step(regexes, term, TERM_EMPTY, input);
    return any_of(regexes, whole.taken, whole.passed);
}
