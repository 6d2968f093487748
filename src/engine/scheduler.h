// Which jobs wait, and which run on each chip with what part of its cache. The files of the engine share this.
#pragma once

#include "engine/runner.h"
#include "engine/stats.h"

typedef struct {
    Job *job;
    BlockTable table;
    int64_t served_at;  // the launch that last sampled for it
    int64_t begin, end; // the positions that the launches being made up will compute
} Sequence;

typedef struct {
    PrefixCache *blocks;
    Sequence *rows; // oldest first
    int64_t count;
} ReplicaBatch;

typedef struct Engine {
    Runner runner;
    ReplicaBatch *replicas; // one for each chip
    int chips;
    ARRAY(Job *) queue;
    size_t queue_head;
    EngineStats stats;
} Engine;

static inline int64_t engine_context(const Engine *engine) { return engine->runner.model->config.context; }
static inline int64_t waiting_count(const Engine *engine) {
    return (int64_t)(engine->queue.count - engine->queue_head);
}

// Prefill takes a job up to the first token whose logits are wanted.
static inline int64_t prefill_end(const Job *job) {
    return (int64_t)(job->scoring ? job->scoring->first : job->tokens.count) - 1;
}

// Gives the first waiting job a row, on one of the chips whose `room` is above 0. Returns that chip, or -1.
int scheduler_admit(Engine *engine, const int64_t *room);

// Gets the row blocks up to `length`. When the cache is full, the lane's newest rows go back to the queue, and will be
// computed again from whatever is left of them. False if this row was one of them.
bool scheduler_reserve(Engine *engine, ReplicaBatch *replica, int64_t row, int64_t length);

// After launches: the rows whose jobs are done leave, and the others' windows slide.
void scheduler_retire(Engine *engine);

// Each runs the launches for one batch, if there is any.
bool run_chunk(Engine *engine, LaunchKind kind, bool *worked); // prefill or score
bool run_decode(Engine *engine);
