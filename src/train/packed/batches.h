// Which examples each step gets. Every epoch has an order of its own, which follows from the seed.
#pragma once

#include "train/batch_source.h"

// `batch_size` of them, and at the end of an epoch those that are left. It borrows `all`.
BatchSource *batches_of_examples(const Examples *all, int64_t batch_size, uint64_t seed);
// Those that pack_chats puts in the next `rows` rows. It takes over `packer`, whose conversations are `all`.
BatchSource *batches_of_packed_chats(const Examples *all, RowSource *packer, int64_t rows);

Ints epoch_order(size_t count, uint64_t seed, int64_t epoch); // of batches_of_examples; the first epoch is 0
