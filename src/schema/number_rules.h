// JSON numbers, byte by byte. A digit is allowed only if some number in the range begins that way. A number has at most
// 19 digits before its point and 18 after, and 2 in its exponent. An integer has neither point nor exponent.
#pragma once

#include "schema/number_range.h"
#include "schema/rules.h"

TermId rule_number(Rules *rules, const NumberRange *range); // which must be writable

TermId derive_number(Rules *rules, const Term *number, int byte);
TermId derive_exponent(Rules *rules, const Term *exponent, int byte);
