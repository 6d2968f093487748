// Files and folders. Every error names its path.
#pragma once

#include <stdio.h>

#include "base/hash.h"

bool is_file(const char *path);
bool is_folder(const char *path);
int64_t file_size(const char *path); // -1 if there is none

const char *environment(const char *name); // NULL if it is unset or empty
const char *home_folder(void);

// The caller frees each of these strings.
char *path_join(const char *folder, const char *name);
char *path_folder(const char *path);
char *base_dir_path(const char *name); // under $NANOCHAT_BASE_DIR, by default ~/.cache/nanochat
char *data_dir_path(const char *name); // under $XDG_DATA_HOME/nanochat, by default ~/.local/share/nanochat
const char *path_name(const char *path);

typedef ARRAY(char *) Strings; // owns its strings
void strings_free(Strings *strings);

// Fails with "cannot `verb` `path`", errno's reason, and what to do about a disk that is full or read-only.
bool cannot(const char *verb, const char *path);

bool make_folders(const char *path);
bool make_writable_folder(const char *path);        // and tries it, so that long work doesn't end in a refusal
bool list_folder(const char *path, Strings *names); // sorted, leaving out hidden names
void remove_tree(const char *path);
char *make_temporary_folder(const char *parent);                   // NULL for the system's; the caller removes it
bool read_stream(FILE *stream, const char *name, Text *out);       // all of it, up to a limit
bool read_stream_line(FILE *stream, const char *name, Text *line); // with its line end; empty at the end of the stream

// Maps a whole file, read-only. An empty file is an error.
bool file_map(const char *path, Slice *contents);
void file_unmap(Slice *contents);

bool file_fingerprint(const char *path, Fingerprint *fingerprint); // of all its bytes, read in little memory

// A file that appears under its name only once it is whole. Write errors are kept until new_file_finish.
typedef struct {
    char *path, *temporary;
    FILE *stream;
    int error;
    Hasher *hasher; // if the caller puts one here, it is given all that is written. Closing the file frees it
} NewFile;
bool new_file_open(NewFile *file, const char *path);               // makes the folders above it
void new_file_write(NewFile *file, const void *data, size_t size); // does nothing if it was never opened
bool new_file_finish(NewFile *file); // everything is on disk, still under the temporary name
bool new_file_commit(NewFile *file); // finishes if need be, then takes the name
void new_file_close(NewFile *file);  // always call it; drops what was not committed
bool write_file(const char *path, Slice contents);
void remove_partial_files(const char *folder); // those that a killed process never committed

// While a group is open, this thread's new files wait for their names, so that a failure replaces none of the old ones.
typedef ARRAY(NewFile) FileGroup;
void file_group_open(FileGroup *group);
bool file_group_commit(FileGroup *group); // in the order that they were written
void file_group_close(FileGroup *group);  // always call it

// Syncs and closes the file, since only closing it sends it to a mounted bucket. A failure leaves it as it was.
bool append_file(const char *path, Slice contents);
