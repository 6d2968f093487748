// Reads whole files of problems (see tasks.h) into an array.
#pragma once

#include "data/dataset_folder.h"
#include "data/tasks.h"

// Appends the files' problems to the array `problems`, in the order of NumPy's permutation for that seed.
bool problems_read(const ChatTask *task, const Strings *files, uint64_t seed, json_t *problems);

// Appends the problems of a user's files, in their order. Those of OWN_PROMPTS also have "record" as the file has it
// (a line of text as {"prompt": line}), "file" and "line".
bool own_problems_read(const ChatTask *task, const Strings *files, const DataReading *reading, json_t *problems);

// Leaves out of `training` the problems that are in `held_out` too, and says so. If that would be all of them, it
// empties `held_out` instead, for the caller to hold some out.
void problems_drop_overlap(json_t *training, json_t *held_out, Purpose purpose);

// Returns a new flag for each problem, and sets about `wanted` of them: the last, with their copies (copies.h).
bool *problems_mark_last(const json_t *problems, size_t wanted);

void problems_shuffle(json_t *problems, uint64_t seed); // by NumPy's permutation
