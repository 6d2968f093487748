// The scheduler of continuous batching: which jobs wait, and which run on each chip with which blocks of its KV cache.
//
//              admit                     retire
//     waiting ------> running on a chip -------> done
//             <------
//             preempt
//
// admission.h admits. prefill_batch.h and decode_batch.h choose what the running jobs compute in each launch.
#pragma once

#include "engine/job_queue.h"
#include "engine/prompt_lookup.h"
#include "engine/runner.h"
#include "engine/stats.h"

// A sequence is a running job, with its blocks of the cache.
typedef struct {
    Job *job;
    BlockTable table;
    int64_t last_decoded_at; // when it last took part in a decode, counted in launches
    int64_t begin, end;      // the positions that it is scheduled to compute; equal if there are none
    bool is_long;            // it came with over LONG_PROMPT tokens to prefill, and has some left
    PromptLookup lookup;
} Sequence;
enum { LONG_PROMPT = 2 * CHUNK_TOKENS };
static inline int64_t scheduled_tokens(const Sequence *sequence) { return sequence->end - sequence->begin; }

// What one chip is running. Each chip has a replica of the model, and a KV cache of its own.
typedef struct {
    PrefixCache *cache;
    Sequence *sequences; // in the order of their admission
    int64_t count;
} ReplicaBatch;

typedef struct {
    Runner *runner;
    JobQueue waiting;
    ReplicaBatch *batches; // one for each chip
    int chips;
    EngineStats totals; // only the totals are kept here: scheduler_stats adds the rest
    int64_t long_turns; // chunks that long prompts have had (prefill_batch.h)
    bool is_long_prompts_turn;
    double exit_account; // see drafting.h
} Scheduler;

Scheduler scheduler_new(Runner *runner);          // borrows it
void scheduler_free(Scheduler *scheduler);        // cancels the jobs that are not done
void scheduler_reset_cache(Scheduler *scheduler); // it must be idle
bool scheduler_is_idle(const Scheduler *scheduler);
static inline bool scheduler_has_waiting(const Scheduler *scheduler) { return job_queue_size(&scheduler->waiting) > 0; }
EngineStats scheduler_stats(const Scheduler *scheduler);

// Prefill computes no logits. So it stops before the first position whose logits are wanted: the job's last token, or
// the token before the first that is scored.
static inline int64_t prefill_end(const Job *job) {
    size_t first_predicted = job->scoring ? job->scoring->first : job->tokens.count;
    return (int64_t)first_predicted - 1;
}

// A sequence is ready to decode when all its tokens but the last are in the cache.
static inline bool is_ready_to_decode(const Sequence *sequence) {
    return !sequence->job->scoring && sequence->table.length == prefill_end(sequence->job);
}

// Gives the batch's sequence at `index` enough blocks for `length` tokens. While the cache is too full for that, it
// preempts the batch's newest sequence. Returns false if the sequence at `index` was itself preempted.
bool scheduler_reserve(Scheduler *scheduler, ReplicaBatch *batch, int64_t index, int64_t length);

// Call it after launches. Sequences whose jobs are done leave their batches, and nothing is scheduled for the others.
void scheduler_retire(Scheduler *scheduler);

void scheduler_cancel(Scheduler *scheduler, Job *job); // does nothing if the job is done
// Also empties the prefix cache, which may list tokens that a failed launch never computed.
void scheduler_cancel_all(Scheduler *scheduler);
