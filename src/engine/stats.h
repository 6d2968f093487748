// What an engine has done so far, and how full it is.
#pragma once

#include "model/kv_cache.h"

typedef struct {
    // Totals since the engine was made.
    int64_t read;      // tokens computed by prefill and by scoring
    int64_t reused;    // tokens of prompts that were found in the prefix cache
    int64_t sampled;   // tokens that decode sampled
    int64_t exited;    // the sampled tokens that came from the early exit
    int64_t drafted;   // guesses at a token that the model checked, from the prompt or from the early exit
    int64_t accepted;  // those that were right, each of which saved a step
    int64_t padding;   // tokens computed only to fill a bucket, or in vain
    int64_t launches;  // programs run
    int64_t evictions; // times that a sequence was preempted because the cache was full
    DeviceStats device;

    // The present state, summed over the chips.
    int64_t rows;                       // the most sequences that can run at once
    int64_t running, waiting;           // jobs in the batch, and in the queue
    int64_t blocks[LAYER_KINDS];        // the KV cache's size
    int64_t blocks_in_use[LAYER_KINDS]; // the blocks that running sequences hold
    int64_t live_tokens[LAYER_KINDS];   // the running sequences' tokens that are within the attention window
} EngineStats;
