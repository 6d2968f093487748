#include "engine/engine.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/scheduler.h"

enum { CHUNKS_BETWEEN_DECODES = 2 }; // so that a long prompt does not stall the replies under way

Engine *engine_new(const Model *model, const DecodingRules *rules, EngineOptions options) {
    Engine *engine = NEW(Engine, 1);
    *engine = (Engine){.runner = runner_new(model, rules, options), .chips = model->device->replicas};
    engine->replicas = NEW(ReplicaBatch, engine->chips);
    for (int chip = 0; chip < engine->chips; chip++)
        engine->replicas[chip].rows = NEW(Sequence, engine->runner.options.rows);
    engine_reset_cache(engine);
    return engine;
}

void engine_reset_cache(Engine *engine) {
    assert(engine_is_idle(engine));
    for (ReplicaBatch *replica = engine->replicas; replica < engine->replicas + engine->chips; replica++) {
        prefix_cache_free(replica->blocks);
        replica->blocks =
            prefix_cache_new(engine->runner.blocks, window_of_kind(&engine->runner.model->config, LAYERS_SHORT));
    }
}

static void mark_cancelled(Job *job) {
    if (!job->is_done) job->finish = FINISH_CANCELLED;
    job->is_done = true;
}

// The cache is forgotten too, as it may list tokens that a failed launch never computed.
static void cancel_all(Engine *engine) {
    while (waiting_count(engine)) mark_cancelled(engine->queue.items[engine->queue_head++]);
    for (ReplicaBatch *replica = engine->replicas; replica < engine->replicas + engine->chips; replica++)
        for (int64_t i = 0; i < replica->count; i++) mark_cancelled(replica->rows[i].job);
    scheduler_retire(engine);
    engine_reset_cache(engine);
}

void engine_free(Engine *engine) {
    if (!engine) return;
    cancel_all(engine);
    for (int chip = 0; chip < engine->chips; chip++) {
        prefix_cache_free(engine->replicas[chip].blocks);
        free(engine->replicas[chip].rows);
    }
    runner_free(&engine->runner);
    free(engine->replicas);
    free(engine->queue.items);
    free(engine);
}

// Compiles this size for every bucket of lengths, if it has any. Returns the last, or NULL on failure.
static Launch *warm_up_size(Runner *runner, LaunchKind kind, int64_t size) {
    LaunchShape shape = launch_shape(runner, kind, size, 1);
    for (;;) {
        Launch *launch = launch_begin(runner, shape);
        LaunchShape longer = launch_shape(runner, kind, size, shape.row_blocks + 1);
        if (!launch || !shape.row_blocks || longer.row_blocks == shape.row_blocks) return launch;
        shape = longer;
    }
}

// The smallest also runs, on padding alone, so that a cache too large for the memory shows now.
static bool warm_up_kind(Runner *runner, LaunchKind kind) {
    for (int64_t size = 0, next; (next = bucket_above(runner, kind, size + 1)) > size; size = next) {
        Launch *launch = warm_up_size(runner, kind, next);
        if (!launch || (!size && !launch_run(launch, 1))) return false;
    }
    return true;
}

bool engine_warm_up(Engine *engine) {
    return warm_up_kind(&engine->runner, LAUNCH_PREFILL) && warm_up_kind(&engine->runner, LAUNCH_DECODE);
}

bool engine_submit(Engine *engine, Job *job) {
    if (!job->tokens.count) return fail("the prompt is empty");
    if ((int64_t)job->tokens.count > engine_context(engine) + (job->scoring != NULL))
        return fail("the prompt has %zu tokens, and the model's context is %lld", job->tokens.count,
                    (long long)engine_context(engine));
    job->prompt_size = job->tokens.count;
    job->finish = FINISH_LENGTH;
    job->is_done = job->scoring ? job->scoring->first >= job->tokens.count : job->max_tokens <= 0;
    if (!job->is_done) PUSH(&engine->queue, job);
    return true;
}

void engine_cancel(Engine *engine, Job *job) {
    if (job->is_done) return;
    mark_cancelled(job);
    size_t kept = engine->queue_head;
    for (size_t i = kept; i < engine->queue.count; i++)
        if (engine->queue.items[i] != job) engine->queue.items[kept++] = engine->queue.items[i];
    engine->queue.count = kept;
    scheduler_retire(engine);
}

static int64_t running_count(const Engine *engine) {
    int64_t count = 0;
    for (int chip = 0; chip < engine->chips; chip++) count += engine->replicas[chip].count;
    return count;
}

bool engine_is_idle(const Engine *engine) { return !waiting_count(engine) && !running_count(engine); }

static bool step(Engine *engine) {
    bool worked = true;
    for (int chunk = 0; chunk < CHUNKS_BETWEEN_DECODES && worked; chunk++)
        if (!run_chunk(engine, LAUNCH_PREFILL, &worked)) return false;
    for (bool scored = !worked; scored;) // only once no prompt can be read, so that its few tokens fill a chunk
        if (!run_chunk(engine, LAUNCH_SCORE, &scored)) return false;
    return run_decode(engine);
}

bool engine_step(Engine *engine) {
    if (step(engine)) return true;
    cancel_all(engine);
    return false;
}

bool engine_follow(Engine *engine, Job *job, Listener listener, void *context) {
    for (size_t heard = job->prompt_size; heard < job->tokens.count || !job->is_done;) {
        if (heard == job->tokens.count) {
            if (!engine_step(engine)) return false;
        } else if (!listener(context, job->tokens.items[heard++])) {
            engine_cancel(engine, job);
            job->finish = FINISH_CANCELLED;
            job->tokens.count = heard; // without what a launch added that nobody heard
        }
    }
    return true;
}

bool engine_run_unless(Engine *engine, Job *jobs, size_t count, bool (*is_interrupted)(const Device *)) {
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) ok = engine_submit(engine, &jobs[i]);
    while (ok && !engine_is_idle(engine))
        ok = is_interrupted && is_interrupted(engine->runner.model->device) ? fail_interrupted() : step(engine);
    if (!ok) cancel_all(engine);
    return ok;
}

bool engine_run(Engine *engine, Job *jobs, size_t count) { return engine_run_unless(engine, jobs, count, NULL); }

bool engine_score(Engine *engine, Scoring *items, size_t count) {
    AUTO_FREE Job *jobs = NEW(Job, count + 1);
    for (size_t i = 0; i < count; i++) {
        assert(items[i].first > 0);
        items[i] = (Scoring){.tokens = items[i].tokens, .first = items[i].first, .all_greedy = true};
        jobs[i] = (Job){.tokens = items[i].tokens, .scoring = &items[i]};
    }
    return engine_run(engine, jobs, count);
}

EngineStats engine_stats(const Engine *engine) {
    EngineStats stats = engine->stats;
    stats.device = engine->runner.model->device->stats;
    stats.rows = engine->chips * engine->runner.options.rows;
    stats.running = running_count(engine);
    stats.waiting = waiting_count(engine);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        int64_t window = window_of_kind(&engine->runner.model->config, kind);
        stats.blocks[kind] = engine->chips * engine->runner.blocks[kind];
        for (const ReplicaBatch *replica = engine->replicas;
             replica < engine->replicas + engine->chips && stats.blocks[kind]; replica++) {
            stats.blocks_in_use[kind] += blocks_in_use(replica->blocks, kind);
            for (int64_t i = 0; i < replica->count; i++)
                stats.live_tokens[kind] += MIN(window, replica->rows[i].table.length);
        }
    }
    return stats;
}
