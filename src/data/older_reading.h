// How release 0.1.0 read a user's data. It misread some records and folders, but a run that it began must go on with
// the same batches, so those rules stay for such a run alone. Never correct them.
#pragma once

#include "base/hash.h"
#include "formats/json.h"

// Adds each path that is a file, and every file of a known ending under each folder, whatever its split.
bool older_data_files(const Strings *paths, Strings *files);
bool older_is_record_file(const char *path); // by its ending alone. CSV was plain text

// A hash of the files' sizes and first bytes.
Fingerprint older_fingerprint(const Strings *files);

// A new record that holds only what that release read of this one, which today's rules then read in the same way.
json_t *older_record(const json_t *record);
