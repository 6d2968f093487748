// Finds data files on disk. splits.h decides what each is for.
#pragma once

#include "os/file.h"

// Adds the path of everything under the folder that is not a folder or hidden, sorted by name.
bool list_files_under(const char *folder, Strings *files);
// That it is a regular file, is not empty, and is not Git LFS's stand-in for the data.
bool check_data_file(const char *path);

// Adds the downloaded shards of the pretraining corpus, sorted by name: ClimbMix's, or else FineWeb-Edu's. Fails if
// there are none.
bool find_shards(Strings *files);
