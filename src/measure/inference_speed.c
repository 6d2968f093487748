#include "measure/inference_speed.h"

#include <math.h>

#include "os/system.h"

enum { SHORTEST_PROMPT = 5 };

Ints random_prompt(const Model *model, int64_t count, Random *random) {
    Ints ids = {0};
    for (int64_t i = 0; i < MIN(count, model->config.context); i++)
        PUSH(&ids, (int32_t)random_below(random, model->config.vocab_size));
    return ids;
}

static Job greedy_job(const int32_t *prompt, size_t count, int64_t max_tokens) {
    Job job = {.sampling = {.top_p = 1}, .max_tokens = max_tokens};
    ints_append(&job.tokens, prompt, count);
    return job;
}

static bool same_tokens(const Job *a, const Job *b) {
    return a->tokens.count == b->tokens.count &&
           !memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof(int32_t));
}

static bool time_jobs(Engine *engine, const Model *model, int64_t count, int64_t prompt_tokens, int64_t new_tokens,
                      double *speed) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    Random random = {0};
    for (int64_t i = 0; i < count; i++)
        jobs[i] = (Job){random_prompt(model, prompt_tokens, &random), {.top_p = 1}, .max_tokens = new_tokens};
    engine_reset_cache(engine);
    double started = seconds_now(), tokens = 0;
    bool ok = engine_run(engine, jobs, count);
    for (int64_t i = 0; i < count; i++) tokens += (double)jobs[i].tokens.count - 1;
    *speed = tokens / (seconds_now() - started);
    for (int64_t i = 0; i < count; i++) job_free(&jobs[i]);
    return ok;
}

bool measure_inference(Workload workload, double *prefill, double *decode) {
    const Model *model = workload.model;
    Engine *engine = engine_new(model, NULL, workload.options);
    bool ok = true;
    // The first round compiles, on XLA for each bucket of lengths.
    for (int round = 0; round < 2 && ok; round++)
        ok = time_jobs(engine, model, 1, workload.prompt_tokens, 1, prefill) &&
             time_jobs(engine, model, workload.options.rows * model->device->replicas, 1,
                       round || !model->device->compiles_quickly ? workload.new_tokens : 1, decode);
    engine_free(engine);
    return ok;
}

// Adds the time from the first token on.
static bool time_reply(Engine *engine, Job *job, double *seconds) {
    bool ok = engine_submit(engine, job);
    while (ok && !job_reply_size(job)) ok = engine_step(engine);
    double started = seconds_now();
    while (ok && !job->is_done) ok = engine_step(engine);
    *seconds += seconds_now() - started;
    return ok;
}

bool measure_exit(Workload workload, const Ints *prompts, size_t count, ExitReport *report) {
    Engine *early = engine_new(workload.model, NULL, workload.options);
    workload.options.exit = EXIT_NEVER;
    Engine *plain = engine_new(workload.model, NULL, workload.options);
    double seconds = 0, plain_seconds = 0, tokens = 0, agreeing = 0, identical = 0;
    bool ok = engine_warm_up(early) && engine_warm_up(plain);
    for (size_t i = 0; i < count && ok; i++) {
        AUTO(job_free) Job job = greedy_job(prompts[i].items, prompts[i].count, workload.new_tokens);
        AUTO(job_free) Job reference = greedy_job(prompts[i].items, prompts[i].count, workload.new_tokens);
        ok = time_reply(early, &job, &seconds) && time_reply(plain, &reference, &plain_seconds);
        Scoring scoring = {.tokens = job.tokens, .first = job.prompt_size};
        ok = ok && engine_score(plain, &scoring, 1);
        tokens += (double)job_reply_size(&job);
        agreeing += (double)scoring.greedy_count;
        identical += same_tokens(&job, &reference);
    }
    double timed = tokens - (double)count;
    *report = (ExitReport){timed / seconds, timed / plain_seconds, (double)engine_stats(early).exited / tokens,
                           agreeing / tokens, identical / (double)count};
    engine_free(early);
    engine_free(plain);
    return ok;
}

static bool run_watching_blocks(Engine *engine, Job *jobs, size_t count, BatchReport *report) {
    for (size_t i = 0; i < count; i++)
        if (!engine_submit(engine, &jobs[i])) return false;
    while (!engine_is_idle(engine)) {
        if (!engine_step(engine)) return false;
        EngineStats now = engine_stats(engine);
        for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
            if (now.live_tokens[kind])
                report->excess_blocks =
                    fmax(report->excess_blocks, (double)((now.blocks_in_use[kind] - now.running) * CACHE_BLOCK) /
                                                        (double)now.live_tokens[kind] -
                                                    1);
    }
    return true;
}

static bool differs_alone(Engine *engine, const Job *job, int64_t *differing) {
    AUTO(job_free) Job alone = greedy_job(job->tokens.items, job->prompt_size, job->max_tokens);
    engine_reset_cache(engine);
    if (!engine_run(engine, &alone, 1)) return false;
    *differing += !same_tokens(job, &alone);
    return true;
}

bool measure_batching(Workload workload, size_t count, bool checks, BatchReport *report) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    Random random = {0};
    for (size_t i = 0; i < count; i++) {
        int64_t length =
            SHORTEST_PROMPT + (int64_t)random_below(&random, MAX(1, workload.prompt_tokens + 1 - SHORTEST_PROMPT));
        jobs[i] = (Job){random_prompt(workload.model, length, &random), {.top_p = 1}, .max_tokens = 1};
        jobs[i].max_tokens += (int64_t)random_below(&random, workload.new_tokens);
    }
    *report = (BatchReport){0};
    Engine *engine = engine_new(workload.model, NULL, workload.options);
    bool ok = engine_warm_up(engine);
    double started = seconds_now();
    ok = ok && run_watching_blocks(engine, jobs, count, report);
    EngineStats stats = engine_stats(engine);
    report->tokens_per_second = (double)(stats.read + stats.sampled) / (seconds_now() - started);
    report->padding = (double)stats.padding / (double)(stats.read + stats.sampled + stats.padding);
    report->compilations = workload.model->device->stats.compilations;
    for (size_t i = 0; i < count && ok && checks; i++) ok = differs_alone(engine, &jobs[i], &report->differing);
    engine_free(engine);
    for (size_t i = 0; i < count; i++) job_free(&jobs[i]);
    return ok;
}
