// A stream of tokens in a temporary file, and its rows in a shuffled order.
//
// Shuffling in a buffer can't mix the start of a large sorted corpus with its end. On disk, any row can be read at any
// time, so every batch is a fair sample of the whole, and the place in the data is just a count of rows.
#pragma once

#include <stdio.h>

#include "data/rows.h"

// Start from {0}.
typedef struct {
    FILE *stream; // NULL while it is empty
    int64_t count;
} TokenFile;

bool token_file_append(TokenFile *file, const Ints *tokens);
bool token_file_finish(TokenFile *file); // before it is read
void token_file_close(TokenFile *file);

// The stream is cut into rows as by PACKING_SPLIT (packing.h), so an epoch has every token as a target. For training,
// each epoch has its own order and its own cuts, for ever. With `one_pass`, for validation, the rows end after one.
// It borrows the file, which must not be empty.
RowSource *shuffled_rows(const TokenFile *file, int64_t length, uint64_t seed, bool one_pass);
