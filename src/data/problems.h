// Reads whole files of problems (see tasks.h) into an array.
#pragma once

#include "data/tasks.h"

// Appends the files' problems to the array `problems`, in the order of NumPy's permutation for that seed.
bool problems_read(const ChatTask *task, const Strings *files, uint64_t seed, json_t *problems);

// Appends the problems of a user's files, in their order. Those of OWN_PROMPTS also have "record" as the file has it
// (a line of text as {"prompt": line}), "file" and "line".
bool own_problems_read(const ChatTask *task, const Strings *files, const DataReading *reading, json_t *problems);

// Leaves out of `training` the problems that are in `validation` too, and says so. If that would be all of them, it
// empties `validation` instead, for the caller to hold some out.
void problems_drop_overlap(json_t *training, json_t *validation);

void problems_shuffle(json_t *problems, uint64_t seed); // by NumPy's permutation
