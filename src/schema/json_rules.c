// The terms for JSON values. In the last two, `data` is a Form, `count` is its size so far, and `room` is its values'.
//
//     RULE_VALUE    of the shape `data`, within `room`
//     RULE_ITEMS    the rest of an array, after its [ or an item. If items are unique, `bits` marks those used
//     RULE_MEMBERS  the rest of an object, after its { or a value. Declared keys before the one `at` are behind it
#include "schema/json_rules.h"

#include "schema/number_rules.h"
#include "schema/string_rules.h"

TermId rule_value(Rules *rules, const Shape *shape, int32_t room) {
    if (!shape_fits(shape, room)) return TERM_NOTHING;
    return rule_add(rules, (Term){.kind = RULE_VALUE, .data = shape, .room = room}, false);
}

static TermId container(Rules *rules, char opener, RuleKind kind, const Form *form, int32_t room) {
    TermId inside = rule_add(rules, (Term){.kind = kind, .data = form, .room = room - 1}, false);
    return rule_sequence(rules, rule_byte(rules, opener), inside);
}

static TermId form_rule(Rules *rules, const Form *form, int32_t room) {
    rules->steps_left -= form->member_count;
    if (!form_fits(form, room)) return TERM_NOTHING;
    switch (form->kind) {
    case FORM_CONSTANT: return rule_text(rules, RULE_TEXT, form->constant);
    case FORM_STRING: return rule_string(rules, form->string);
    case FORM_NUMBER: return rule_number(rules, form->number);
    case FORM_ARRAY: return container(rules, '[', RULE_ITEMS, form, room);
    default: return container(rules, '{', RULE_MEMBERS, form, room);
    }
}

static TermId unfold_value(Rules *rules, const Term *value) {
    const Shape *shape = value->data;
    size_t start = choice_begin(rules);
    for (size_t i = 0; i < shape->form_count; i++) choice_add(rules, form_rule(rules, &shape->forms[i], value->room));
    return choice_end(rules, start);
}

// The same array or object with one more in it. Once the count makes no difference it stops, so that states repeat.
static Term grown(Term term) {
    const Form *form = term.data;
    int32_t enough = MAX(MAX(form->min_size, 1), term.kind == RULE_ITEMS ? form->member_count : 0);
    if (form->max_size != UNBOUNDED || term.count < enough) term.count++;
    return term;
}

// Either `more`, after a comma if it isn't the first, or the closing bracket. No white space comes before a comma.
static TermId more_or_close(Rules *rules, const Term *term, TermId more, bool can_close, char closer) {
    TermId comma = term->count > 0 ? rule_byte(rules, ',') : TERM_EMPTY;
    TermId going_on = rule_sequence(rules, comma, rule_sequence(rules, rules->space, more));
    TermId closing = can_close ? rule_sequence(rules, rules->space, rule_byte(rules, closer)) : TERM_NOTHING;
    return rule_either(rules, going_on, closing);
}

// ---- Arrays ----

static TermId unused_constant(Rules *rules, const Term *items) {
    const Shape *constants = ((const Form *)items->data)->others;
    size_t start = choice_begin(rules);
    for (size_t i = 0; i < constants->form_count; i++) {
        Term rest = grown(*items);
        rest.bits |= UINT64_C(1) << i;
        if (rest.bits == items->bits) continue;
        TermId item = rule_text(rules, RULE_TEXT, constants->forms[i].constant);
        choice_add(rules, rule_sequence(rules, item, rule_add(rules, rest, false)));
    }
    return choice_end(rules, start);
}

static TermId next_item(Rules *rules, const Term *items) {
    const Form *array = items->data;
    if (items->count >= array->max_size) return TERM_NOTHING;
    if (array->has_unique_items) return unused_constant(rules, items);
    TermId item = rule_value(rules, item_shape(array, items->count), items->room);
    return rule_sequence(rules, item, rule_add(rules, grown(*items), false));
}

static TermId unfold_items(Rules *rules, const Term *items) {
    const Form *array = items->data;
    return more_or_close(rules, items, next_item(rules, items), items->count >= array->min_size, ']');
}

// ---- Objects ----

// `key` has its colon. After this member, the declared keys from `next` on are still to come.
static TermId member_rule(Rules *rules, const Term *members, TermId key, const Shape *shape, int32_t next) {
    Term rest = grown(*members);
    rest.at = next;
    TermId value = rule_sequence(rules, rule_value(rules, shape, members->room), rule_add(rules, rest, false));
    return rule_sequence(rules, key, rule_sequence(rules, rules->space, value));
}

// Keys come in the schema's order, and undeclared ones last. So the next is any up to the first that is required.
static TermId unfold_members(Rules *rules, const Term *members) {
    const Form *object = members->data;
    bool takes_others = takes_other_keys(object, members->room);
    int32_t required = 0, possible = 0; // of the declared keys still to come
    for (int32_t i = members->at; i < object->member_count; i++) {
        required += object->members[i].is_required;
        possible += shape_fits(object->members[i].value, members->room);
    }
    rules->steps_left -= object->member_count;

    size_t start = choice_begin(rules);
    for (int32_t i = members->at; i < object->member_count; i++) {
        Member member = object->members[i];
        if (!shape_fits(member.value, members->room)) continue;
        bool reaches_min = takes_others || members->count + possible >= object->min_size;
        bool within_max = members->count + required + !member.is_required <= object->max_size;
        if (reaches_min && within_max)
            choice_add(rules,
                       member_rule(rules, members, rule_text(rules, RULE_TEXT, member.key), member.value, i + 1));
        if (member.is_required) break;
        possible--;
    }
    if (takes_others && required == 0 && members->count < object->max_size) {
        TermId key = rule_sequence(rules, rule_string(rules, object->other_keys), rule_byte(rules, ':'));
        choice_add(rules, member_rule(rules, members, key, object->others, object->member_count));
    }
    TermId more = choice_end(rules, start);
    return more_or_close(rules, members, more, required == 0 && members->count >= object->min_size, '}');
}

TermId rule_unfold(Rules *rules, const Term *term) {
    if (term->kind == RULE_VALUE) return unfold_value(rules, term);
    return term->kind == RULE_ITEMS ? unfold_items(rules, term) : unfold_members(rules, term);
}
