// The forms of one case (conjunction.h) that are neither arrays nor objects.
#pragma once

#include "schema/compiler.h"

typedef ARRAY(Form) Forms;

// The case's strings that also match `regex`. NULL if there are none, or the compiler has failed.
const Automaton *case_strings(Compiler *compiler, const Schemas *all, TermId regex);

// For a case with no enum or const.
void add_scalar_forms(Compiler *compiler, const Schemas *all, Forms *forms);
// For those of the case's constants that meet its other keywords.
void add_scalar_constants(Compiler *compiler, const Schemas *all, const json_t *constants, Forms *forms);

// The one way that a reply may write a scalar, and then `suffix`. It is in the compiler's arena.
Slice constant_text(Compiler *compiler, const json_t *value, const char *suffix);
