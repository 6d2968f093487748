// Continuous batching: jobs join and leave between launches, and each of a device's chips serves its own batch.
// One thread at a time may use an engine. On a pod, every host makes the same calls and sees every reply.
#pragma once

#include "engine/runner.h"
#include "engine/stats.h"

typedef struct Engine Engine;
// Borrows the model, and copies the rules. If those are NULL, only its length ends a reply. See also text_engine.h.
Engine *engine_new(const Model *model, const DecodingRules *rules, EngineOptions options);
void engine_free(Engine *engine);
void engine_reset_cache(Engine *engine); // needed after the weights change; it must be idle
bool engine_warm_up(Engine *engine);     // compiles now every shape that plain replies can need

// The job must stay where it is until it is done. A prompt that is empty or longer than the context is refused.
bool engine_submit(Engine *engine, Job *job);
void engine_cancel(Engine *engine, Job *job); // does nothing if it is done
bool engine_is_idle(const Engine *engine);
// Reads some of the prompts and adds some tokens to the replies. A failure cancels every job.
bool engine_step(Engine *engine);

// Steps until this job, which is submitted, is done. The listener hears each token of its reply, and returns false to
// cancel it.
typedef bool (*Listener)(void *context, int32_t token);
bool engine_follow(Engine *engine, Job *job, Listener listener, void *context);

// These two run them all to their ends. Those that start alike share that work.
bool engine_run(Engine *engine, Job *jobs, size_t count);
bool engine_score(Engine *engine, Scoring *items, size_t count); // each has at most one token more than the context
// As engine_run, but asks before each step. If so, it cancels the jobs, with ERROR_INTERRUPTED.
bool engine_run_unless(Engine *engine, Job *jobs, size_t count, bool (*is_interrupted)(const Device *));

EngineStats engine_stats(const Engine *engine);
