// Several schemas may apply to one value, through $ref and allOf, and anyOf and oneOf choose which. Following all that
// gives the value's cases. A case is a list of schema objects whose own keywords all hold, and the functions here read
// those keywords together.
#pragma once

#include "schema/compiler.h"

// Returns false to stop the search.
typedef bool CaseVisitor(Compiler *compiler, const Schemas *all, void *state);

// Calls `visit` for each case, taking oneOf as anyOf. False if that stopped it, or the compiler has failed.
bool for_each_case(Compiler *compiler, const Schemas *schemas, CaseVisitor *visit, void *state);

// The first of a case's schemas that has this keyword, or NULL.
const json_t *schema_with(const Schemas *all, const char *keyword);

unsigned case_types(const Schemas *all); // JsonTypes

typedef struct {
    int32_t min, max;
} Sizes;
Sizes case_sizes(const Schemas *all, const char *min_keyword, const char *max_keyword);

bool case_number_range(Compiler *compiler, const Schemas *all, NumberRange *range);

// The values that every enum and const of the case has, and that have one of its types. NULL if it has neither keyword.
json_t *case_constants(Compiler *compiler, const Schemas *all);

// These append the schemas for one part of the value.
size_t case_prefix_size(const Schemas *all); // how many items have schemas of their own
void case_item_schemas(const Schemas *all, size_t index, Schemas *out);
void case_property_schemas(const Schemas *all, const Slice *name, Schemas *out); // NULL for an undeclared key

void case_required_names(Compiler *compiler, const Schemas *all, JsonList *names); // strings, perhaps repeated
