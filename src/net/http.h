// Downloads, retried with back-off when the connection or the server fails.
#pragma once

#include "base/text.h"

typedef struct {
    const char *url;
    const char *token; // may be NULL; never sent on to another host
} Resource;

bool http_get(Resource resource, Text *body);
long http_last_status(void); // of this thread's last request; 0 if there was no reply

// What a server says about a file before redirecting to wherever it is stored.
typedef struct {
    char etag[128];
    int64_t size; // -1 if unknown
} Remote;
bool http_describe(Resource resource, Remote *remote);

// Goes on from whatever `path` already holds, showing progress under `name`.
bool http_download(Resource resource, const char *path, int64_t size, const char *name);
