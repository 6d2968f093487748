// Saves on a thread of its own, one step at a time, so that training waits only for a copy to the host's memory.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "train/run_folder.h"

// Start from {.folder}. Nothing else may touch the folder while a save is under way.
typedef struct {
    RunFolder *folder;
    enum { COPY_UNDECIDED, COPY_FITS, COPY_TOO_LARGE } copy; // of a snapshot, in the host's memory
    Snapshot snapshot;
    pthread_t thread;
    bool has_thread; // that is yet to be joined
    atomic_bool is_done;
    char *error; // of a save that failed, until it is reported
} Saver;

// Takes over the snapshot, once any earlier save is over. If memory is short for a copy, it saves before it returns.
bool saver_start(Saver *saver, Snapshot snapshot, bool in_background);
bool saver_finish(Saver *saver); // waits for the save under way, and fails if that did
bool saver_check(Saver *saver);  // never waits; fails if a save has failed
void saver_close(Saver *saver);  // waits, and leaves the calling thread's error alone
