// oneOf asks that exactly one branch holds. It is enforced as anyOf is, which is right only if no value can satisfy
// two.
#pragma once

#include "schema/compiler.h"

// Refuses the schema's oneOf unless its branches can be proved not to overlap.
bool check_one_of(Compiler *compiler, const json_t *schema);
