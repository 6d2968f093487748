// Chunked prefill. Prefill runs the model on tokens that are already known, to put their keys and values in the KV
// cache. A chunk is up to CHUNK_TOKENS such tokens on each chip, from any of its sequences, packed end to end. So a
// long prompt is spread over several chunks, and short prompts share one.
#pragma once

#include "engine/scheduler.h"

// Schedules one chunk and computes it. `had_tokens` gets whether there was anything to compute.
//
// With LAUNCH_PREFILL, waiting jobs are admitted to fill the chunk. With LAUNCH_SCORE, the chunk has the tokens to be
// scored, of the jobs whose prefill is complete.
bool run_chunk(Scheduler *scheduler, LaunchKind kind, bool *had_tokens);
