// JSON strings, byte by byte. A character may come as UTF-8 or as an escape, and a token may end in the middle of
// either. Such a beginning is allowed only if some character that the string can take begins that way.
#pragma once

#include "schema/automaton.h"
#include "schema/rules.h"

TermId rule_string(Rules *rules, const Automaton *automaton); // with its quotes

typedef struct {
    const Automaton *automaton; // NULL unless the state is in one string, between two of its characters
    StringPlace place;
} StringState;
StringState string_state_of(const Rules *rules, TermId state);

// For RULE_STRING, RULE_UTF8, RULE_ESCAPE and RULE_HEX.
TermId derive_string(Rules *rules, TermId id, int byte);
