// JSON values of a given shape. A recursive schema has no end, so these terms are unfolded one level at a time, as a
// reply reaches them.
#pragma once

#include "schema/rules.h"
#include "schema/shape.h"

// A value that nests at most `room` deep; TERM_NOTHING if there is none.
TermId rule_value(Rules *rules, const Shape *shape, int32_t room);

// What a RULE_VALUE, RULE_ITEMS or RULE_MEMBERS term stands for.
TermId rule_unfold(Rules *rules, const Term *term);
