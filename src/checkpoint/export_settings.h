// The small files of an export for Transformers. A model that came from Transformers gets back the ones that it came
// with (tokenizer/transformers_settings.h), and ours only fill the gaps.
#pragma once

#include "checkpoint/export.h"

// A new object with a member for each file: its JSON, or its text. `precision` is the weights', such as "bfloat16".
json_t *settings_for_transformers(Export job, const char *precision);
json_t *settings_for_adapter(Export job); // the same without config.json, which is the base's
