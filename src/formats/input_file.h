// A data file that is open for reading, and must not change while it is in use. It is read, never mapped: touching a
// mapping of a file that has shrunk kills the process.
#pragma once

#include "base/text.h"

// What shows that a file was written to.
typedef struct {
    int64_t size;
    int64_t modified; // in nanoseconds
} FileStamp;

// Start from {0}.
typedef struct {
    char *path; // NULL unless it is open
    int descriptor;
    FileStamp stamp;
} InputFile;

// A run opens its files again in each epoch. From this call on, opening or reading the file fails if it has changed.
void watch_file(const char *path);

bool input_file_open(InputFile *file, const char *path);
bool input_file_open_stdin(InputFile *file);
void input_file_close(InputFile *file);

// Fails, naming the file, if it has changed. Call it after reading from the descriptor, and before using those bytes.
bool input_file_check(const InputFile *file);
// Replaces `bytes` with that part of the file, which must lie within its size.
bool input_file_read(const InputFile *file, int64_t offset, size_t size, Text *bytes);
