// The term for free text. `data` is the FreeText, and `at` is the index of a trigger's beginning.
#include "schema/free_text.h"

enum { NOT_BEGUN = -1, NOT_WHOLE = -1 };

void free_text_add_trigger(FreeText *text, Rules *rules, Slice trigger, TermId next) {
    for (size_t size = 1; size <= trigger.size; size++) {
        text->is_in_a_trigger[(unsigned char)trigger.data[size - 1]] = true;
        int32_t index = string_table_add(&text->beginnings, (Slice){trigger.data, size});
        if ((size_t)index == text->next.count) PUSH(&text->next, NOT_WHOLE);
        if (size < trigger.size) continue;
        TermId *known = &text->next.items[index];
        *known = *known == NOT_WHOLE ? next : rule_either(rules, *known, next);
    }
}

void free_text_free(FreeText *text) {
    string_table_free(&text->beginnings);
    ints_free(&text->next);
}

static TermId free_text_at(Rules *rules, const FreeText *text, int32_t beginning) {
    Traits traits = {.is_nullable = text->may_end, .takes_special = true, .plain_room = PLAIN_UNKNOWN};
    return rule_add_with_traits(rules, (Term){.kind = RULE_FREE_TEXT, .data = text, .at = beginning}, traits);
}

TermId rule_free_text(Rules *rules, const FreeText *text) {
    bool has_a_way_out = text->may_end;
    for (size_t i = 0; i < text->next.count; i++) has_a_way_out |= text->next.items[i] > TERM_NOTHING;
    return has_a_way_out ? free_text_at(rules, text, NOT_BEGUN) : TERM_NOTHING;
}

static bool is_whole(const FreeText *text, int32_t beginning) {
    return beginning != NOT_BEGUN && text->next.items[beginning] != NOT_WHOLE;
}

// The whole trigger that the text ends with after one more byte, or failing that the longest beginning.
static int32_t advance(const FreeText *text, int32_t beginning, char byte) {
    if (!text->is_in_a_trigger[(unsigned char)byte]) return NOT_BEGUN;
    AUTO(text_free) Text ending = {0};
    if (beginning != NOT_BEGUN) {
        Slice begun = text->beginnings.keys.items[beginning];
        text_append(&ending, begun.data, begun.size);
    }
    text_append(&ending, &byte, 1);
    int32_t longest = NOT_BEGUN;
    for (size_t start = 0; start < ending.count; start++) {
        int32_t found = string_table_find(&text->beginnings, (Slice){ending.items + start, ending.count - start});
        if (is_whole(text, found)) return found;
        if (longest == NOT_BEGUN) longest = found;
    }
    return longest;
}

TermId derive_free_text(Rules *rules, const Term *term, Slice bytes) {
    const FreeText *text = term->data;
    int32_t beginning = term->at;
    for (size_t i = 0; i < bytes.size; i++) {
        if (is_whole(text, beginning)) return TERM_NOTHING;
        beginning = advance(text, beginning, bytes.data[i]);
    }
    return is_whole(text, beginning) ? text->next.items[beginning] : free_text_at(rules, text, beginning);
}
