// Free text that goes on until a trigger appears in it, such as reasoning until </think>.
#pragma once

#include "schema/rules.h"

// Start from {.may_end}. The state is the longest beginning of a trigger that the text so far ends with.
typedef struct {
    bool may_end;
    StringTable beginnings;
    Ints next; // for each of those: what follows it if it is a whole trigger, or else -1
    bool is_in_a_trigger[256];
} FreeText;
void free_text_add_trigger(FreeText *text, Rules *rules, Slice trigger, TermId next);
void free_text_free(FreeText *text);

// It borrows the text, which must have all its triggers.
TermId rule_free_text(Rules *rules, const FreeText *text);

// By one byte, or by a special token's name, within which no trigger may end early.
TermId derive_free_text(Rules *rules, const Term *term, Slice bytes);
