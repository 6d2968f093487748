// Preempts, retires and cancels jobs.
#include "engine/scheduler.h"

#include <assert.h>

static int64_t window_of(const Scheduler *scheduler, LayerKind kind) {
    return window_of_kind(&scheduler->runner->model->config, kind);
}

Scheduler scheduler_new(Runner *runner) {
    int chips = runner->model->device->replicas;
    Scheduler scheduler = {.runner = runner, .batches = NEW(ReplicaBatch, chips), .chips = chips};
    for (int chip = 0; chip < chips; chip++) scheduler.batches[chip].sequences = NEW(Sequence, runner->options.rows);
    scheduler_reset_cache(&scheduler);
    return scheduler;
}

void scheduler_free(Scheduler *scheduler) {
    scheduler_cancel_all(scheduler);
    for (int chip = 0; chip < scheduler->chips; chip++) {
        prefix_cache_free(scheduler->batches[chip].cache);
        free(scheduler->batches[chip].sequences);
    }
    free(scheduler->batches);
    job_queue_free(&scheduler->waiting);
}

void scheduler_reset_cache(Scheduler *scheduler) {
    assert(scheduler_is_idle(scheduler));
    for (int chip = 0; chip < scheduler->chips; chip++) {
        ReplicaBatch *batch = &scheduler->batches[chip];
        prefix_cache_free(batch->cache);
        batch->cache = prefix_cache_new(scheduler->runner->blocks, window_of(scheduler, LAYERS_SHORT));
    }
}

// ---- Preemption by recomputation ----

// The job keeps its tokens, and goes to the front of the queue. When it is admitted again, its prompt and its reply so
// far are prefilled like any prompt. Its blocks stay in the prefix cache until they are taken, so some may be reused.
static void preempt_newest(Scheduler *scheduler, ReplicaBatch *batch) {
    batch->count--;
    Sequence *newest = &batch->sequences[batch->count];
    block_table_close(batch->cache, &newest->table);
    job_queue_push_front(&scheduler->waiting, newest->job);
    scheduler->totals.evictions++;
}

bool scheduler_reserve(Scheduler *scheduler, ReplicaBatch *batch, int64_t index, int64_t length) {
    while (index < batch->count) {
        if (block_table_reserve(batch->cache, &batch->sequences[index].table, length)) return true;
        preempt_newest(scheduler, batch);
    }
    return false;
}

// ---- Leaving the batch ----

static void retire_from(ReplicaBatch *batch) {
    int64_t kept = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        if (sequence->job->is_done) {
            block_table_close(batch->cache, &sequence->table);
            continue;
        }
        block_table_slide(batch->cache, &sequence->table);
        if (sequence->table.length >= prefill_end(sequence->job)) sequence->is_long = false;
        sequence->begin = 0;
        sequence->end = 0;
        batch->sequences[kept] = *sequence;
        kept++;
    }
    batch->count = kept;
}

void scheduler_retire(Scheduler *scheduler) {
    for (int chip = 0; chip < scheduler->chips; chip++) retire_from(&scheduler->batches[chip]);
}

void scheduler_cancel(Scheduler *scheduler, Job *job) {
    if (job->is_done) return;
    job_mark_cancelled(job);
    job_queue_remove(&scheduler->waiting, job);
    scheduler_retire(scheduler);
}

void scheduler_cancel_all(Scheduler *scheduler) {
    while (scheduler_has_waiting(scheduler)) job_mark_cancelled(job_queue_take(&scheduler->waiting, 0));
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        for (int64_t i = 0; i < batch->count; i++) job_mark_cancelled(batch->sequences[i].job);
    }
    scheduler_retire(scheduler);
    scheduler_reset_cache(scheduler);
}

// ---- Its state ----

static int64_t running_count(const Scheduler *scheduler) {
    int64_t count = 0;
    for (int chip = 0; chip < scheduler->chips; chip++) count += scheduler->batches[chip].count;
    return count;
}

bool scheduler_is_idle(const Scheduler *scheduler) {
    return !scheduler_has_waiting(scheduler) && running_count(scheduler) == 0;
}

EngineStats scheduler_stats(const Scheduler *scheduler) {
    const Runner *runner = scheduler->runner;
    EngineStats stats = scheduler->totals;
    stats.device = runner->model->device->stats;
    stats.rows = scheduler->chips * runner->options.rows;
    stats.running = running_count(scheduler);
    stats.waiting = job_queue_size(&scheduler->waiting);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (runner->blocks[kind] == 0) continue;
        int64_t window = window_of(scheduler, kind);
        for (int chip = 0; chip < scheduler->chips; chip++) {
            const ReplicaBatch *batch = &scheduler->batches[chip];
            stats.blocks[kind] += runner->blocks[kind];
            stats.blocks_in_use[kind] += blocks_in_use(batch->cache, kind);
            for (int64_t i = 0; i < batch->count; i++)
                stats.live_tokens[kind] += MIN(window, batch->sequences[i].table.length);
        }
    }
    return stats;
}
