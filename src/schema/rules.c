// Builds a grammar's terms, each in one normal form, so that equal states are found to be equal.
#include "schema/rules.h"

// White space is bounded, so that a model can't run on in it.
enum { MAX_LINE_BREAKS = 2, MAX_INDENT = 40 };
enum { NO_SYMBOL = -1 };

TermId rule_add_with_traits(Rules *rules, Term term, Traits traits) {
    TermId id = term_intern(&rules->pool, term);
    if ((size_t)id == rules->notes.count) PUSH(&rules->notes, (RuleNotes){.traits = traits, .last_symbol = NO_SYMBOL});
    rules->steps_left--;
    return id;
}

TermId rule_add(Rules *rules, Term term, bool is_nullable) {
    return rule_add_with_traits(rules, term, (Traits){.is_nullable = is_nullable, .plain_room = PLAIN_UNKNOWN});
}

static Rules empty_rules(void) {
    Rules rules = {.pool = term_pool_new()};
    rule_add(&rules, (Term){.kind = TERM_NOTHING}, false);
    rule_add(&rules, (Term){.kind = TERM_EMPTY}, true);
    return rules;
}

static TermId white_space(Rules *rules) {
    TermId space = rule_byte(rules, ' ');
    TermId line_breaks = rule_repeat(rules, rule_byte(rules, '\n'), 1, MAX_LINE_BREAKS);
    TermId indent = rule_repeat(rules, rule_either(rules, space, rule_byte(rules, '\t')), 0, MAX_INDENT);
    return rule_repeat(rules, rule_either(rules, space, rule_sequence(rules, line_breaks, indent)), 0, 1);
}

Rules rules_new(void) {
    Rules rules = empty_rules();
    rules.space = white_space(&rules);
    return rules;
}

void rules_free(Rules *rules) {
    term_pool_free(&rules->pool);
    free(rules->notes.items);
}

// A term's parts come before it. So one pass down finds what is needed, and one pass up copies it in the same order.
Rules rules_copy(const Rules *rules, size_t base_count, TermId *state) {
    size_t count = term_pool_size(&rules->pool);
    AUTO_FREE bool *is_needed = NEW(bool, count);
    is_needed[*state] = true;
    for (size_t id = count; id-- > base_count;) {
        const Term *term = term_at(&rules->pool, (TermId)id);
        if (is_needed[id]) is_needed[term->first] = is_needed[term->rest] = true;
    }

    Rules copy = empty_rules();
    AUTO_FREE TermId *new_ids = NEW(TermId, count);
    for (size_t id = 0; id < count; id++) {
        if (id >= base_count && !is_needed[id]) continue;
        Term term = *term_at(&rules->pool, (TermId)id);
        term.first = new_ids[term.first];
        term.rest = new_ids[term.rest];
        new_ids[id] = rule_add_with_traits(&copy, term, rule_traits(rules, (TermId)id));
    }
    copy.space = new_ids[rules->space];
    *state = new_ids[*state];
    return copy;
}

static Traits traits_of_first_byte(int first, int last) {
    Traits traits = {.plain_room = PLAIN_UNKNOWN};
    memset(traits.barred_bytes, UINT8_MAX, sizeof traits.barred_bytes);
    for (int byte = first; byte <= last; byte++) traits.barred_bytes[byte / 64] ^= UINT64_C(1) << (byte % 64);
    return traits;
}

TermId rule_byte_range(Rules *rules, int first, int last) {
    Term term = {.kind = RULE_BYTE, .min = first, .max = last};
    return rule_add_with_traits(rules, term, traits_of_first_byte(first, last));
}

TermId rule_text(Rules *rules, RuleKind kind, Slice text) {
    if (text.size == 0) return TERM_EMPTY;
    Traits traits = traits_of_first_byte((uint8_t)text.data[0], (uint8_t)text.data[0]);
    traits.takes_special = kind == RULE_MARKUP;
    return rule_add_with_traits(rules, (Term){.kind = kind, .data = text.data, .count = (int32_t)text.size}, traits);
}

// For a text that may begin as either does.
static Traits traits_of_either(Traits a, Traits b) {
    int32_t most_room = MAX(a.plain_room, b.plain_room);
    bool is_known = most_room == UNBOUNDED || (a.plain_room != PLAIN_UNKNOWN && b.plain_room != PLAIN_UNKNOWN);
    Traits either = {.is_nullable = a.is_nullable || b.is_nullable,
                     .takes_special = a.takes_special || b.takes_special,
                     .plain_room = is_known ? most_room : PLAIN_UNKNOWN};
    for (int i = 0; i < BYTE_SET_WORDS; i++) either.barred_bytes[i] = a.barred_bytes[i] & b.barred_bytes[i];
    return either;
}

TermId rule_sequence(Rules *rules, TermId first, TermId rest) {
    if (first == TERM_NOTHING || rest == TERM_NOTHING) return TERM_NOTHING;
    if (first == TERM_EMPTY) return rest;
    if (rest == TERM_EMPTY) return first;
    const Term *head = term_at(&rules->pool, first);
    if (head->kind == RULE_SEQUENCE) return rule_sequence(rules, head->first, rule_sequence(rules, head->rest, rest));

    Traits traits = rule_traits(rules, first);
    if (traits.is_nullable) {
        traits = traits_of_either(traits, rule_traits(rules, rest));
        traits.is_nullable = rule_traits(rules, rest).is_nullable;
    }
    return rule_add_with_traits(rules, (Term){.kind = RULE_SEQUENCE, .first = first, .rest = rest}, traits);
}

TermId rule_repeat(Rules *rules, TermId term, int32_t min, int32_t max) {
    if (term == TERM_NOTHING) return min == 0 ? TERM_EMPTY : TERM_NOTHING;
    if (max == 0) return TERM_EMPTY;
    Traits traits = rule_traits(rules, term);
    traits.is_nullable |= min == 0;
    traits.plain_room = PLAIN_UNKNOWN;
    return rule_add_with_traits(rules, (Term){.kind = RULE_REPEAT, .first = term, .min = min, .max = max}, traits);
}

TermId choice_end(Rules *rules, size_t start) {
    Ints *stack = &rules->pool.stack;
    term_sort_members(&rules->pool, start);
    if (stack->count == start) return TERM_NOTHING;
    TermId choice = stack->items[--stack->count];
    while (stack->count > start) {
        TermId option = stack->items[--stack->count];
        Traits traits = traits_of_either(rule_traits(rules, option), rule_traits(rules, choice));
        choice = rule_add_with_traits(rules, (Term){.kind = RULE_CHOICE, .first = option, .rest = choice}, traits);
    }
    return choice;
}

TermId rule_either(Rules *rules, TermId a, TermId b) {
    if (a == TERM_NOTHING) return b;
    if (b == TERM_NOTHING) return a;
    size_t start = choice_begin(rules);
    choice_add(rules, a);
    choice_add(rules, b);
    return choice_end(rules, start);
}
