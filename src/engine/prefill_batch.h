// Chunked prefill. Prefill runs the model on tokens that are already known, to put their keys and values in the KV
// cache. A chunk is up to CHUNK_TOKENS such tokens on each chip, from any of its sequences, packed end to end. So a
// long prompt is spread over several chunks, and short prompts share one.
#pragma once

#include "engine/scheduler.h"

// What a chunk is spent on. All but the last admit waiting jobs to fill it.
typedef enum {
    CHUNK_IN_ORDER, // the oldest prompts first
    CHUNK_SHORT,    // the same, but of the prompts that are not long (Sequence.is_long)
    CHUNK_LONG,     // one long prompt first: by turns the oldest, and the one with least left
    CHUNK_SCORES,   // the tokens to be scored, of the jobs whose prefill is complete
} ChunkKind;

// Schedules one chunk and computes it. `had_work` gets whether it computed any token, or made a job ready to decode.
bool run_chunk(Scheduler *scheduler, ChunkKind kind, bool *had_work);
