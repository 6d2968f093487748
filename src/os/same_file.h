// Tells whether two paths lead to one file or folder, through whatever links and dots.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

// False if either leads nowhere.
static inline bool is_same_file(const char *path, const char *other_path) {
    struct stat file, other;
    if (stat(path, &file) != 0 || stat(other_path, &other) != 0) return false;
    return file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}
