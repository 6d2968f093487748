// A plain JSON Schema validator, as a second opinion on what the masks let through.
#pragma once

#include "formats/json.h"

// For a schema that compiled. It skips formats, and says false if it can't tell.
bool is_surely_invalid(const json_t *schema, const json_t *value);
