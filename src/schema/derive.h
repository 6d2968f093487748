// Moves a reply's state on. The derivative of a term by a byte is the term for what may follow that byte.
#pragma once

#include "schema/rules.h"

TermId derive_by_byte(Rules *rules, TermId term, uint8_t byte);
TermId derive_by_special_token(Rules *rules, TermId term, int32_t token, Slice name);
