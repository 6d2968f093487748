// Downloads a set of files, several at a time. A file takes its name only once it is whole, and until then lies under a
// hidden one, from which the next call goes on.
#pragma once

#include "os/file.h"

typedef struct {
    Strings urls, paths; // in pairs
    char *token;         // may be NULL
    int workers;
    bool (*check)(const char *path); // looks inside a file; one that is there already and passes is not fetched
    size_t fetched;                  // out: how many were not there already
} Fetch;

void fetch_add(Fetch *fetch, char *url, char *path); // takes over both
bool fetch_run(Fetch *fetch);                        // after a failure, no further file is started
void fetch_free(Fetch *fetch);
