// How an engine is set up. {0} gives the defaults.
#pragma once

#include "engine/programs/programs.h"

enum {
    DEFAULT_ENGINE_ROWS = 64,
    MAX_STEPS = 16, // of one decode launch
    // Of one that checks drafts. From 8 on, the cpu device attends as it does for a prompt, which rounds differently.
    MAX_VERIFIED_STEPS = 7,
    CHUNK_TOKENS = 256, // the most that one prefill launch computes on each chip
};

typedef struct {
    int64_t rows;            // the batch size: the most sequences at once on each chip; 0 for the default
    int64_t cache_tokens;    // the KV cache's size on each chip, raised to one whole context; 0 to fit the memory
    int64_t steps;           // the most tokens that a sequence samples in one launch; 0 to suit the device
    ExitMode exit;           // what decode does with the model's early exit
    double confidence;       // the probability that the early exit must exceed
    bool drafts_from_prompt; // where that pays (prompt_lookup.h); never with EXIT_CONFIDENT
    bool never_backs_off;    // drafts whether or not it pays, to test or to measure that
    bool is_brief;           // the engine will see few prompts, so a compilation costs more than padding does
} EngineOptions;
