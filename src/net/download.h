// Downloads one file: a model's or a data set's. It takes its name only once it is whole, and until then lies under
// another, from which the next call goes on. Several processes may ask for the same file at once.
#pragma once

#include "net/http.h"

typedef struct {
    Resource resource;
    Remote remote;       // from http_describe
    const char *path;    // where it is to be
    const char *partial; // where it lies until then. Each version of a file needs its own, or halves of two could join
    const char *lock;    // a file that whoever downloads holds a lock on; it may be `partial`
    bool (*check)(const char *path); // looks inside the file; may be NULL
    Meter meter;
} Download;

// Does nothing if a file that passes the check is at `path` already.
bool download_file(const Download *download);
