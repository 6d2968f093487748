// The folder that a run saves into: claiming it, deciding whether to carry on from what it holds, and pruning it.
#pragma once

#include "checkpoint/save.h"
#include "train/options.h"

typedef struct {
    char *path;
    bool writes; // only the first host does
    int lock;
    Checkpoint resumed;     // its path is NULL for a fresh start
    bool same_data;         // the resumed checkpoint's place in the data applies
    Ints replaced;          // steps that go when the first new one is saved
    int64_t keep;           // 0 for all
    int64_t protected_step; // upstream's last, or the one that the user named to resume from; never pruned, nor those
                            // before it
} RunFolder;

// `recipe` holds all that decides the run's weights. Checkpoints made to another recipe are never replaced unasked.
bool run_folder_open(RunFolder *folder, Stage stage, const char *tag, const json_t *recipe, const TrainOptions *options,
                     bool writes);
void run_folder_close(RunFolder *folder);
bool run_folder_save(RunFolder *folder, const Snapshot *snapshot);
int64_t run_folder_last_step(const RunFolder *folder); // of this run; -1 if it has saved none
// For the hosts that don't write: waits until a step that has been saved shows in their own view of the folder.
bool run_folder_await(const RunFolder *folder, int64_t step);
