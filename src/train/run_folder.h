// The folder that a run saves into: locking it, finding the checkpoint to resume from, and pruning old ones.
#pragma once

#include "checkpoint/save.h"
#include "train/options.h"

typedef struct {
    char *path;
    bool writes;            // only the first host of a pod does
    int lock;               // a file descriptor, or -1
    Checkpoint resumed;     // its path is NULL for a fresh start
    int64_t newest_step;    // that the folder held when it was opened; -1 for none
    bool same_data;         // the resumed run read the same data, so its position in that applies
    Ints replaced;          // with --overwrite, the steps that go when the first new one is saved
    int64_t keep;           // how many checkpoints; 0 for all
    int64_t protected_step; // upstream's last, or the one named by --resume-from-step. None up to it is pruned
} RunFolder;

// Close it even if this fails.
bool run_folder_open(RunFolder *folder, Stage stage, const char *tag, const TrainOptions *options, bool writes);
void run_folder_close(RunFolder *folder);

// A recipe is a JSON object of all that decides a run's weights. A run with another recipe than the saved one's is
// refused, so that checkpoints are never mixed or replaced unasked.
bool run_folder_check_recipe(RunFolder *folder, const json_t *recipe, const TrainOptions *options);

bool run_folder_save(RunFolder *folder, const Snapshot *snapshot);
int64_t run_folder_last_step(const RunFolder *folder); // of this run; -1 if it has saved none
// For the hosts that don't write: waits until a step that has been saved shows in their own view of the folder.
bool run_folder_await(const RunFolder *folder, int64_t step);
