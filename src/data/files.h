// Finds data files on disk. splits.h decides what each is for.
#pragma once

#include "base/hash.h"
#include "os/file.h"

// Adds the path of everything under the folder that is not a folder or hidden, sorted by name.
bool list_files_under(const char *folder, Strings *files);
// That it is a regular file, is not empty, and is not Git LFS's stand-in for the data.
bool check_data_file(const char *path);

// Adds each path that is a file, and the data files under each that is a folder, sorted by name.
bool find_data_files(const Strings *paths, Strings *files);
// Adds the downloaded shards of the pretraining corpus, sorted by name: ClimbMix's, or else FineWeb-Edu's. Fails if
// there are none.
bool find_shards(Strings *files);

Fingerprint files_fingerprint(const Strings *files);
