// The inference engine: it generates replies to many prompts at once, or scores texts. `serve`, `generate`, `chat`, the
// evaluations and RL all run on it. It uses four methods:
//
//   - Continuous batching. A reply joins the batch as soon as there is space for it, and leaves as soon as it ends. No
//     reply waits for the longest one in its batch.
//   - Chunked prefill. Prompts are computed a chunk at a time, between the steps of the replies under way, so that a
//     long prompt does not stall those replies. It takes turns with short prompts too.
//   - Preemption by recomputation. When the KV cache is full, the newest replies give up their blocks and go back to
//     the queue. Whatever the cache has lost of them by their next turn is computed again.
//   - Speculative decoding. A few replies at a time may guess their next tokens, and have the model check the guesses
//     in one pass (drafting.h).
//
// Its terms:
//
//     job       What a caller asks for: one prompt and its reply, or one text to score (job.h).
//     sequence  A job while it is in the batch and holds blocks of the KV cache (scheduler.h).
//     prefill   Running the model on tokens that are already known, to fill the KV cache (prefill_batch.h).
//     decode    Running the model on each sequence's last token, to sample its next (decode_batch.h).
//     launch    One run of a compiled program on the device (runner.h).
//     bucket    One of the few sizes that programs are compiled for. A launch is padded up to one (buckets.h).
//
// Each chip of a device serves its own batch. One thread at a time may use an engine. On a pod, every host makes the
// same calls and sees every reply.
#pragma once

#include "engine/runner.h"
#include "engine/stats.h"

typedef struct Engine Engine;
// Borrows the model, and copies the rules. With NULL rules, only its length ends a reply. See also text_engine.h.
Engine *engine_new(const Model *model, const DecodingRules *rules, EngineOptions options);
void engine_free(Engine *engine);
void engine_reset_cache(Engine *engine); // needed after the weights change; the engine must be idle
// Compiles every program that replies can need. Otherwise each is compiled on its first use.
bool engine_warm_up(Engine *engine);
bool engine_warm_up_plain(Engine *engine); // only for jobs with no logprobs, constraint, bias, penalty or min-p
EngineStats engine_stats(const Engine *engine);

// ---- Step by step, for jobs that come and go ----

// Queues the job, which must stay at its address until it is done. Refuses a prompt that is empty or longer than the
// context, and ids that the model lacks.
bool engine_submit(Engine *engine, Job *job);
void engine_cancel(Engine *engine, Job *job); // does nothing if the job is done
bool engine_is_idle(const Engine *engine);    // no job is waiting or running
// Prefills a few chunks of the prompts, and then runs one decode launch. A failure cancels every job.
bool engine_step(Engine *engine);

// Steps until a submitted job is done. The listener gets each token of the reply, and returns false to cancel the job.
typedef bool (*Listener)(void *context, int32_t token);
bool engine_follow(Engine *engine, Job *job, Listener listener, void *context);

// ---- All at once. A prefix that several jobs share is computed only once ----

bool engine_run(Engine *engine, Job *jobs, size_t count); // returns when every job is done
// The same, but it calls `is_interrupted` before each step. If that returns true, it cancels the jobs and fails with
// ERROR_INTERRUPTED.
bool engine_run_unless(Engine *engine, Job *jobs, size_t count, bool (*is_interrupted)(const Device *));
bool engine_score(Engine *engine, Scoring *items, size_t count); // a text may have one token more than the context
