// Requests, retried with back-off when the connection or the server fails. None is made while HF_HUB_OFFLINE is set.
#pragma once

#include "base/text.h"

typedef struct {
    const char *url;
    const char *token; // may be NULL; never sent on to another host. If it is refused, the request is tried without
    bool is_patient;   // part of a long job, which sits out a rate limit or half a minute with no network
} Resource;

bool http_get(Resource resource, Text *body);
long http_last_status(void); // of this thread's last request; 0 if there was no reply

// What a server says about a file before redirecting to wherever it is stored.
typedef struct {
    char etag[128]; // safe as a file's name: a tag that is not, is replaced by a hash of it. Empty if there is none
    int64_t size;   // -1 if unknown
} Remote;
bool http_describe(Resource resource, Remote *remote);

// Is told, as data arrives, how much of the file is on disk.
typedef struct {
    void (*show)(void *context, int64_t bytes);
    void *context;
} Meter;

// Goes on from whatever `path` already holds, up to `size` bytes, which may be -1. See download.h for the whole job.
bool http_download(Resource resource, int64_t size, const char *path, Meter meter);

// Whatever a server sends becomes part of a path only if it passes one of these.
bool is_plain_name(const char *text, size_t size);
bool is_hex_of_length(const char *text, size_t length);
