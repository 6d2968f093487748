// The engine's main loop, and the ways to drive it. step() is the place to start reading.
#include "engine/engine.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/admission.h"
#include "engine/decode_batch.h"
#include "engine/prefill_batch.h"

enum { CHUNKS_BETWEEN_DECODES = 2 }; // more would read prompts sooner, and make the replies under way pause longer

struct Engine {
    Runner runner;
    Scheduler scheduler;
};

Engine *engine_new(const Model *model, const DecodingRules *rules, EngineOptions options) {
    Engine *engine = NEW(Engine, 1);
    engine->runner = runner_new(model, rules, options);
    engine->scheduler = scheduler_new(&engine->runner);
    return engine;
}

void engine_free(Engine *engine) {
    if (!engine) return;
    scheduler_free(&engine->scheduler);
    runner_free(&engine->runner);
    free(engine);
}

void engine_reset_cache(Engine *engine) { scheduler_reset_cache(&engine->scheduler); }
bool engine_warm_up(Engine *engine) { return runner_warm_up(&engine->runner, false); }
bool engine_warm_up_plain(Engine *engine) { return runner_warm_up(&engine->runner, true); }
EngineStats engine_stats(const Engine *engine) { return scheduler_stats(&engine->scheduler); }

// ---- Step by step ----

// Penalties and biases index tables with these ids.
static bool check_ids(const Job *job, int64_t vocab_size) {
    for (size_t i = 0; i < job->tokens.count; i++)
        if (job->tokens.items[i] < 0 || job->tokens.items[i] >= vocab_size)
            return fail("the prompt has token %d, and the model has %lld tokens", job->tokens.items[i],
                        (long long)vocab_size);
    for (size_t i = 0; i < job->bias_count; i++)
        if (job->biases[i].token < 0 || job->biases[i].token >= vocab_size)
            return fail("there is a bias for token %d, and the model has %lld tokens", job->biases[i].token,
                        (long long)vocab_size);
    return true;
}

bool engine_submit(Engine *engine, Job *job) {
    int64_t context = engine->runner.model->config.context;
    // The last token of a text to score is only a target, so it takes no position.
    int64_t max_length = job->scoring ? context + 1 : context;
    if (job->tokens.count == 0) return fail("the prompt is empty");
    if ((int64_t)job->tokens.count > max_length)
        return fail("the prompt has %zu tokens, and the model's context is %lld", job->tokens.count,
                    (long long)context);
    if (!check_ids(job, engine->runner.model->config.vocab_size)) return false;

    job->prompt_size = job->tokens.count;
    bool has_work = job->max_tokens > 0 || job_lacks_prompt_logprobs(job);
    if (job->scoring) has_work = job->scoring->first < job->tokens.count;
    job->end_token = UNUSED_TOKEN;
    job->finish = FINISH_LENGTH;
    job->is_done = !has_work;
    if (has_work) job_queue_push_back(&engine->scheduler.waiting, job);
    return true;
}

void engine_cancel(Engine *engine, Job *job) { scheduler_cancel(&engine->scheduler, job); }
bool engine_is_idle(const Engine *engine) { return scheduler_is_idle(&engine->scheduler); }

// Score launches compute the tokens whose log-probabilities are wanted. Each job has few of those.
static bool score_all_ready(Scheduler *scheduler) {
    bool had_tokens = true;
    while (had_tokens)
        if (!run_chunk(scheduler, CHUNK_SCORES, &had_tokens)) return false;
    return true;
}

static bool has_long_prompt(const Scheduler *scheduler) {
    for (int chip = 0; chip < scheduler->chips; chip++)
        if (count_long_prompts(&scheduler->batches[chip]) > 0) return true;
    return false;
}

// While a long prompt is under way, a step has one chunk, and short prompts may have every other one. So a request that
// comes meanwhile waits for one of the long prompt's chunks, and gets its first token before the next.
static bool prefill_one_turn(Scheduler *scheduler) {
    bool had_work = false;
    if (!scheduler->is_long_prompts_turn && !run_chunk(scheduler, CHUNK_SHORT, &had_work)) return false;
    scheduler->is_long_prompts_turn = had_work;
    return had_work || run_chunk(scheduler, CHUNK_LONG, &had_work);
}

// Turns are for callers who watch the replies come. For one who waits for all of them, full chunks in order are faster.
static bool step(Scheduler *scheduler, bool takes_turns) {
    if (takes_turns && has_long_prompt(scheduler)) return prefill_one_turn(scheduler) && run_decode(scheduler);
    scheduler->is_long_prompts_turn = false;
    bool had_work = true;
    for (int chunk = 0; chunk < CHUNKS_BETWEEN_DECODES && had_work; chunk++) {
        if (!run_chunk(scheduler, CHUNK_IN_ORDER, &had_work)) return false;
        if (takes_turns && has_long_prompt(scheduler)) break;
    }
    // Scoring waits until prefill can do no more, so that enough jobs are ready to fill a chunk.
    if (!had_work && !score_all_ready(scheduler)) return false;
    return run_decode(scheduler);
}

bool engine_step(Engine *engine) {
    if (step(&engine->scheduler, true)) return true;
    scheduler_cancel_all(&engine->scheduler);
    return false;
}

bool engine_follow(Engine *engine, Job *job, Listener listener, void *context) {
    size_t delivered = job->prompt_size; // the listener has had the reply's tokens before this index
    for (;;) {
        while (delivered < job->tokens.count) {
            int32_t token = job->tokens.items[delivered];
            delivered++;
            if (!listener(context, token)) {
                engine_cancel(engine, job);
                job->finish = FINISH_CANCELLED;
                job->tokens.count = delivered; // the last launch may have sampled further
                return true;
            }
        }
        if (job->is_done) return true;
        if (!engine_step(engine)) return false;
    }
}

// ---- All at once ----

static bool submit_and_finish(Engine *engine, Job *jobs, size_t count, bool (*is_interrupted)(const Device *)) {
    for (size_t i = 0; i < count; i++)
        if (!engine_submit(engine, &jobs[i])) return false;
    while (!engine_is_idle(engine)) {
        if (is_interrupted && is_interrupted(engine->runner.model->device)) return fail_interrupted();
        if (!step(&engine->scheduler, false)) return false;
    }
    return true;
}

bool engine_run_unless(Engine *engine, Job *jobs, size_t count, bool (*is_interrupted)(const Device *)) {
    if (submit_and_finish(engine, jobs, count, is_interrupted)) return true;
    scheduler_cancel_all(&engine->scheduler);
    return false;
}

bool engine_run(Engine *engine, Job *jobs, size_t count) { return engine_run_unless(engine, jobs, count, NULL); }

bool engine_score(Engine *engine, Scoring *items, size_t count) {
    AUTO_FREE Job *jobs = NEW(Job, count + 1);
    for (size_t i = 0; i < count; i++) {
        assert(items[i].first > 0);
        scoring_reset(&items[i]);
        jobs[i] = (Job){.tokens = items[i].tokens, .scoring = &items[i]}; // borrows the tokens
    }
    return engine_run(engine, jobs, count);
}
