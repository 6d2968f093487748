// Times the engine. It is given no tokenizer, so no stop token cuts a reply short.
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

static Job greedy_job(Ints prompt, int64_t max_tokens) { // takes over the prompt
    return (Job){.tokens = prompt, .sampling = {.temperature = 0, .top_p = 1}, .max_tokens = max_tokens};
}

static Ints copy_of(const int32_t *ids, size_t count) {
    Ints copy = {0};
    ints_append(&copy, ids, count);
    return copy;
}

static bool same_tokens(const Job *a, const Job *b) {
    if (a->tokens.count != b->tokens.count) return false;
    return memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof(int32_t)) == 0;
}

// ---- Prefill and decoding ----

// Runs `count` jobs at once. Their prompts are the same at each call, and are not computed again if they are cached.
// `speed` gets the tokens that went through the model in a second.
static bool time_jobs(Engine *engine, Workload workload, int64_t count, double *speed) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    Random random = {0};
    for (int64_t i = 0; i < count; i++)
        jobs[i] = greedy_job(random_prompt(workload.model, workload.prompt_tokens, &random), workload.new_tokens);

    double started = seconds_now();
    bool ok = engine_run(engine, jobs, count);
    double seconds = seconds_now() - started;

    double tokens = 0;
    for (int64_t i = 0; i < count; i++) {
        tokens += (double)jobs[i].tokens.count - 1 - (double)jobs[i].reused; // the last token is never an input
        job_free(&jobs[i]);
    }
    *speed = tokens / seconds;
    return ok;
}

static bool time_prefill(Engine *engine, Workload workload, double *speed) {
    workload.new_tokens = 1;
    engine_reset_cache(engine);
    return time_jobs(engine, workload, 1, speed);
}

static bool time_decode(Engine *engine, Workload workload, double *speed) {
    int64_t count = workload.options.rows * workload.model->device->replicas;
    workload.prompt_tokens = MAX(1, workload.filled_tokens);
    Workload only_prompts = workload;
    only_prompts.new_tokens = 1;
    engine_reset_cache(engine);
    if (workload.filled_tokens > 0 && !time_jobs(engine, only_prompts, count, speed)) return false;

    EngineStats before = engine_stats(engine);
    if (!time_jobs(engine, workload, count, speed)) return false;
    if (workload.filled_tokens > 0 && engine_stats(engine).read > before.read)
        return fail_usage("the KV cache cannot hold --filled-tokens for the whole batch: raise --cache-tokens");
    return true;
}

bool measure_inference(Workload workload, double *prefill, double *decode) {
    // XLA compiles a program for each bucket of lengths, so its warm-up needs whole replies.
    Workload warm_up = workload;
    if (workload.model->device->compiles_quickly) {
        warm_up.new_tokens = 1;
        warm_up.filled_tokens = 0;
    }

    Engine *engine = engine_new(workload.model, NULL, workload.options);
    bool ok = time_prefill(engine, warm_up, prefill) && time_decode(engine, warm_up, decode) &&
              time_prefill(engine, workload, prefill) && time_decode(engine, workload, decode);
    engine_free(engine);
    return ok;
}

// ---- The early exit ----

// Adds the time from the reply's first token to its last, which leaves prefill out.
static bool time_reply(Engine *engine, Job *job, double *seconds) {
    if (!engine_submit(engine, job)) return false;
    while (job_reply_size(job) == 0)
        if (!engine_step(engine)) return false;
    double started = seconds_now();
    while (!job->is_done)
        if (!engine_step(engine)) return false;
    *seconds += seconds_now() - started;
    return true;
}

typedef struct {
    Engine *with_exit, *plain;
    // Summed over the prompts so far.
    double seconds, plain_seconds;
    double tokens;
    double agreeing_tokens;
    double identical_replies;
} ExitComparison;

static bool compare_on_prompt(ExitComparison *comparison, const Ints *prompt, int64_t new_tokens) {
    AUTO(job_free) Job job = greedy_job(copy_of(prompt->items, prompt->count), new_tokens);
    AUTO(job_free) Job plain_job = greedy_job(copy_of(prompt->items, prompt->count), new_tokens);
    if (!time_reply(comparison->with_exit, &job, &comparison->seconds)) return false;
    if (!time_reply(comparison->plain, &plain_job, &comparison->plain_seconds)) return false;

    // Teacher forcing: the whole model reads the exit's reply, and says at each token whether it agrees.
    Scoring scoring = {.tokens = job.tokens, .first = job.prompt_size};
    if (!engine_score(comparison->plain, &scoring, 1)) return false;
    comparison->tokens += (double)job_reply_size(&job);
    comparison->agreeing_tokens += (double)scoring.greedy_count;
    if (same_tokens(&job, &plain_job)) comparison->identical_replies++;
    return true;
}

bool measure_exit(Workload workload, const Ints *prompts, size_t count, ExitReport *report) {
    EngineOptions plain_options = workload.options;
    plain_options.exit = EXIT_NEVER;
    ExitComparison comparison = {0};
    comparison.with_exit = engine_new(workload.model, NULL, workload.options);
    comparison.plain = engine_new(workload.model, NULL, plain_options);
    bool ok = engine_warm_up_plain(comparison.with_exit) && engine_warm_up_plain(comparison.plain);
    for (size_t i = 0; i < count && ok; i++) ok = compare_on_prompt(&comparison, &prompts[i], workload.new_tokens);

    double timed_tokens = comparison.tokens - (double)count; // each reply's first token comes before its clock starts
    *report = (ExitReport){
        .speed = timed_tokens / comparison.seconds,
        .plain_speed = timed_tokens / comparison.plain_seconds,
        .exit_rate = (double)engine_stats(comparison.with_exit).exited / comparison.tokens,
        .agreement = comparison.agreeing_tokens / comparison.tokens,
        .identical = comparison.identical_replies / (double)count,
    };
    engine_free(comparison.with_exit);
    engine_free(comparison.plain);
    return ok;
}

// ---- Batching ----

static Job job_of_random_lengths(Workload workload, Random *random) {
    int64_t possible_lengths = MAX(1, workload.prompt_tokens + 1 - SHORTEST_PROMPT);
    int64_t length = SHORTEST_PROMPT + (int64_t)random_below(random, possible_lengths);
    Ints prompt = random_prompt(workload.model, length, random);
    return greedy_job(prompt, 1 + (int64_t)random_below(random, workload.new_tokens));
}

// At present, for the kind of layer where it is worst. BatchReport defines it.
static double excess_blocks(const Engine *engine) {
    EngineStats stats = engine_stats(engine);
    double worst = 0;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (stats.live_tokens[kind] == 0) continue;
        int64_t slots = (stats.blocks_in_use[kind] - stats.running) * CACHE_BLOCK;
        worst = fmax(worst, (double)slots / (double)stats.live_tokens[kind] - 1);
    }
    return worst;
}

static bool time_batch(Engine *engine, Job *jobs, size_t count, BatchReport *report) {
    if (!engine_warm_up_plain(engine)) return false;
    double started = seconds_now();
    for (size_t i = 0; i < count; i++)
        if (!engine_submit(engine, &jobs[i])) return false;
    while (!engine_is_idle(engine)) {
        if (!engine_step(engine)) return false;
        report->excess_blocks = fmax(report->excess_blocks, excess_blocks(engine));
    }
    EngineStats stats = engine_stats(engine);
    int64_t useful_tokens = stats.read + stats.sampled;
    report->tokens_per_second = (double)useful_tokens / (seconds_now() - started);
    report->padding = (double)stats.padding / (double)(useful_tokens + stats.padding);
    return true;
}

// Runs each job again, alone and from an empty cache.
static bool count_differing_replies(Engine *engine, const Job *jobs, size_t count, int64_t *differing) {
    for (size_t i = 0; i < count; i++) {
        const Job *job = &jobs[i];
        AUTO(job_free) Job alone = greedy_job(copy_of(job->tokens.items, job->prompt_size), job->max_tokens);
        engine_reset_cache(engine);
        if (!engine_run(engine, &alone, 1)) return false;
        if (!same_tokens(job, &alone)) *differing += 1;
    }
    return true;
}

bool measure_batching(Workload workload, size_t count, bool checks, BatchReport *report) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    Random random = {0};
    for (size_t i = 0; i < count; i++) jobs[i] = job_of_random_lengths(workload, &random);

    *report = (BatchReport){0};
    Engine *engine = engine_new(workload.model, NULL, workload.options);
    bool ok = time_batch(engine, jobs, count, report);
    report->compilations = workload.model->device->stats.compilations;
    if (ok && checks) ok = count_differing_replies(engine, jobs, count, &report->differing);
    engine_free(engine);
    for (size_t i = 0; i < count; i++) job_free(&jobs[i]);
    return ok;
}
