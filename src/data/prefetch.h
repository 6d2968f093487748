// Reads, tokenizes and packs batches on a thread of its own, ahead of training.
#pragma once

#include "data/rows.h"

enum { PREFETCH_SLOTS = 5 }; // batches in memory

typedef struct {
    int32_t *inputs, *targets; // [rows, length]
    Ints state;                // the source's, after this batch
} Prefetched;

typedef struct Prefetcher Prefetcher;

// Makes `count` batches. Nothing else may touch the source until it is freed.
Prefetcher *prefetcher_new(RowSource *source, int64_t rows, int64_t count);
void prefetcher_free(Prefetcher *prefetcher);

// Batch `index`, from 0; NULL and the source's error if it could not be made. Asking for one frees those more than two
// before it.
const Prefetched *prefetcher_get(Prefetcher *prefetcher, int64_t index);
