// How a run knows its data: by the files' whole content, so that a copy is the same data and any edit is not.
#pragma once

#include "base/hash.h"
#include "data/reading.h"
#include "formats/json.h"

// A new object for a recipe's "data": the files' fingerprint, and how they are read. Paths don't count. From this call
// on, reading one of the files fails if it has changed.
json_t *data_identity(const Strings *files, const DataReading *reading);
bool data_identity_matches(const json_t *recipe, const Strings *files, const DataReading *reading);

// Sets `reading->is_older` if `recipe` is that of a run which release 0.1.0 began on `paths`, the values of --data.
// `recipe` may be NULL. Call it before looking for the files.
void keep_older_reading(const json_t *recipe, const Strings *paths, DataReading *reading);

bool have_same_content(const char *path, const char *other_path);
