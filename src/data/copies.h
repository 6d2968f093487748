// People's data often has the same example more than once. One that is held out takes its copies with it, or it would
// be trained on after all.
#pragma once

#include "base/hash.h"

// Start from {0}.
typedef struct {
    StringTable keys;
    Ints key_of_example; // an index into `keys`
    Ints count_of_key;
} Copies;

void copies_add(Copies *copies, Slice key); // for each example in turn. Copies have equal keys
void copies_free(Copies *copies);

// Returns a new flag for each example, and sets about `wanted` of them: the first in `order`, with all their copies.
// One that is too common to spare is passed over. If all are, it takes them without their copies, and says so.
bool *mark_with_copies(const Copies *copies, const Ints *order, size_t wanted);
