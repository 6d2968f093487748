// Which files a run reads.
#pragma once

#include "base/hash.h"
#include "os/file.h"

// Adds each path that is a file, and the data files under each that is a folder, sorted by name.
bool find_data_files(const Strings *paths, Strings *files);
// The shards in upstream's layout, sorted by name: ClimbMix's, or else FineWeb-Edu's. That there are none is an error.
bool find_shards(Strings *files);

bool is_record_file(const char *path);               // JSON or Parquet, as opposed to plain text
Fingerprint files_fingerprint(const Strings *files); // of their sizes and first bytes, wherever they lie
