// Makes batches on a thread of its own, ahead of training, as the workers of PyTorch's DataLoader do. Reading,
// tokenizing and packing then overlap with the device's work.
#pragma once

#include "data/rows.h"

// The batches in memory: the newest that was asked for, the two before it, and two made ahead.
enum { PREFETCH_SLOTS = 5 };

typedef struct {
    int32_t *inputs, *targets; // [rows, length]
    // The source's state just after this batch. A checkpoint saves this one, since the source itself has run ahead.
    Ints state;
} Prefetched;

typedef struct Prefetcher Prefetcher;

// Starts making `count` batches of `rows` rows, and more only if they are asked for. Nothing else may touch the source
// until the prefetcher is freed.
Prefetcher *prefetcher_new(RowSource *source, int64_t rows, int64_t count);
void prefetcher_free(Prefetcher *prefetcher);

// Waits for batch `index`, counted from 0. It stays valid until one more than two after it is asked for. Returns NULL,
// with the source's error, if the batch could not be made.
const Prefetched *prefetcher_get(Prefetcher *prefetcher, int64_t index);
