// How Parquet writes the values of one page. Each decoder sets `cursor->broken` on malformed data.
#pragma once

#include <jansson.h>

#include "formats/cursor.h"
#include "os/memory_info.h"

typedef enum { P_BOOLEAN, P_INT32, P_INT64, P_INT96, P_FLOAT, P_DOUBLE, P_BYTE_ARRAY, P_FIXED_BYTES } Physical;

// The hybrid of run lengths and bit packing that holds levels and dictionary indices.
void decode_runs(Cursor *cursor, int bit_width, size_t count, int32_t *out);

// Appends `count` values to the JSON array `out`. `dictionary` is NULL until the column has had a dictionary page.
// `memory` is asked for text that is not in the page itself.
bool decode_values(Cursor *cursor, Physical type, int64_t encoding, size_t count, const json_t *dictionary, json_t *out,
                   MemoryBudget *memory);
