// Which examples each step gets. Every epoch has an order of its own, which follows from the seed.
#pragma once

#include "train/batch_source.h"

// `batch_size` of them, and at the end of an epoch those that are left. It borrows `all`.
BatchSource *batches_of_examples(const ExampleList *all, int64_t batch_size, uint64_t seed);
// Those that pack_chats puts in the next `rows` rows. It takes over `packer`, whose conversations are `all`.
BatchSource *batches_of_packed_chats(const ExampleList *all, RowSource *packer, int64_t rows);

// Of batches_of_examples.
Ints epoch_order(size_t count, uint64_t seed, int64_t epoch); // the first epoch is 0
int64_t examples_taken(const BatchSource *batches);           // so far, in all epochs
