// Unpacks zip archives. Entries become plain files, and none can land outside the folder.
#pragma once

#include <stdbool.h>

bool archive_check(const char *path); // every entry's name and checksum; errors do not name the archive

// Writes the entries whose names start with `prefix` under `folder`, without that prefix. The entry `last`, named
// without it too, must exist and is written after the others, so that it shows that they are all there.
bool archive_extract(const char *path, const char *prefix, const char *last, const char *folder);

bool stays_inside(const char *name); // of a path that an archive gives, relative to its folder
