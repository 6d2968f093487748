// The forms of one case (conjunction.h) that are arrays or objects. The shapes of their parts are built later.
#pragma once

#include "schema/compile_scalars.h"

void add_array_form(Compiler *compiler, const Schemas *all, Forms *forms);
void add_object_form(Compiler *compiler, const Schemas *all, Forms *forms);

// For those of the case's constants that are arrays or objects.
void add_container_constants(Compiler *compiler, const Schemas *all, const json_t *constants, Forms *forms);

// Once the items' shape is built: refuses uniqueItems unless they are a few constants, and drops any repeats of those.
bool check_unique_items(Compiler *compiler, UniqueItems unique);
