// What an engine has done so far, and how full it is.
#pragma once

#include "model/kv_cache.h"

typedef struct {
    // Since the start, in tokens.
    int64_t read, reused;        // of prompts: computed, and found in the cache
    int64_t sampled, exited;     // of replies
    int64_t padding;             // computed only to fill a shape
    int64_t launches, evictions; // of jobs, which are put back in the queue when the cache is full
    // At present, over all chips.
    int64_t rows, running, waiting;
    int64_t blocks[LAYER_KINDS], blocks_in_use[LAYER_KINDS], live_tokens[LAYER_KINDS]; // the last, within the window
    DeviceStats device;
} EngineStats;
