// Finds the data files that a run reads.
#pragma once

#include "base/hash.h"
#include "os/file.h"

// Adds each path that is a file, and the data files under each that is a folder, sorted by name.
bool find_data_files(const Strings *paths, Strings *files);
// Adds the downloaded shards of the pretraining corpus, sorted by name: ClimbMix's, or else FineWeb-Edu's. Fails if
// there are none.
bool find_shards(Strings *files);

bool is_record_file(const char *path); // JSON or Parquet, as opposed to plain text

// A hash of the files' sizes and first bytes, to tell whether a run resumes on the data that it began with. Paths don't
// count, so the files may be moved.
Fingerprint files_fingerprint(const Strings *files);
