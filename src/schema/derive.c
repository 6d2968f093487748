// The derivative of each kind of term.
#include "schema/derive.h"

#include "schema/free_text.h"
#include "schema/json_rules.h"
#include "schema/number_rules.h"
#include "schema/string_rules.h"

enum { FIRST_SPECIAL_SYMBOL = 256 };

typedef struct {
    int32_t symbol; // a byte, or FIRST_SPECIAL_SYMBOL plus a special token's id
    Slice text;     // that byte, or the token's name
} Input;

static TermId derive(Rules *rules, TermId id, const Input *input);

static TermId derive_text(Rules *rules, const Term *term, Slice taken) {
    const char *text = term->data;
    size_t size = (size_t)term->count;
    if (taken.size > size || memcmp(text, taken.data, taken.size) != 0) return TERM_NOTHING;
    return rule_text(rules, term->kind, (Slice){text + taken.size, size - taken.size});
}

static TermId derive_sequence(Rules *rules, const Term *sequence, const Input *input) {
    TermId by_first = rule_sequence(rules, derive(rules, sequence->first, input), sequence->rest);
    if (!rule_traits(rules, sequence->first).is_nullable) return by_first;
    return rule_either(rules, by_first, derive(rules, sequence->rest, input));
}

static TermId derive_choice(Rules *rules, TermId choice, const Input *input) {
    size_t start = choice_begin(rules);
    while (choice != TERM_NOTHING) {
        TermId option = term_take_member(&rules->pool, RULE_CHOICE, &choice);
        choice_add(rules, derive(rules, option, input));
    }
    return choice_end(rules, start);
}

static TermId derive_repeat(Rules *rules, const Term *repeat, const Input *input) {
    TermId round = derive(rules, repeat->first, input);
    if (round == TERM_NOTHING) return round;
    TermId later_rounds = rule_repeat(rules, repeat->first, one_fewer(repeat->min), one_fewer(repeat->max));
    return rule_sequence(rules, round, later_rounds);
}

static TermId unfolded(Rules *rules, TermId id) {
    if (rules->notes.items[id].unfolded == TERM_NOTHING) {
        TermId meaning = rule_unfold(rules, term_at(&rules->pool, id));
        rules->notes.items[id].unfolded = meaning;
    }
    return rules->notes.items[id].unfolded;
}

static TermId derive_afresh(Rules *rules, TermId id, const Input *input) {
    const Term *term = term_at(&rules->pool, id);
    switch (term->kind) {
    case RULE_BYTE: return input->symbol >= term->min && input->symbol <= term->max ? TERM_EMPTY : TERM_NOTHING;
    case RULE_TEXT:
    case RULE_MARKUP: return derive_text(rules, term, input->text);
    case RULE_SEQUENCE: return derive_sequence(rules, term, input);
    case RULE_CHOICE: return derive_choice(rules, id, input);
    case RULE_REPEAT: return derive_repeat(rules, term, input);
    case RULE_FREE_TEXT: return derive_free_text(rules, term, input->text);
    case RULE_VALUE:
    case RULE_ITEMS:
    case RULE_MEMBERS: return derive(rules, unfolded(rules, id), input);
    case RULE_STRING:
    case RULE_UTF8:
    case RULE_ESCAPE:
    case RULE_HEX: return derive_string(rules, id, input->symbol);
    case RULE_NUMBER: return derive_number(rules, term, input->symbol);
    case RULE_EXPONENT: return derive_exponent(rules, term, input->symbol);
    default: return TERM_NOTHING;
    }
}

static TermId derive(Rules *rules, TermId id, const Input *input) {
    const RuleNotes *notes = &rules->notes.items[id];
    if (--rules->steps_left < 0) return TERM_NOTHING;
    if (is_barred(&notes->traits, (uint8_t)*input->text.data)) return TERM_NOTHING;
    if (input->symbol >= FIRST_SPECIAL_SYMBOL && !notes->traits.takes_special) return TERM_NOTHING;
    if (notes->last_symbol == input->symbol) return notes->last_derivative;
    TermId derivative = derive_afresh(rules, id, input); // which may move the notes
    rules->notes.items[id].last_symbol = input->symbol;
    rules->notes.items[id].last_derivative = derivative;
    return derivative;
}

TermId derive_by_byte(Rules *rules, TermId term, uint8_t byte) {
    return derive(rules, term, &(Input){byte, {(const char *)&byte, 1}});
}

TermId derive_by_special_token(Rules *rules, TermId term, int32_t token, Slice name) {
    return derive(rules, term, &(Input){FIRST_SPECIAL_SYMBOL + token, name});
}
