// Admits, preempts, retires and cancels jobs.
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

// ---- Admission ----

// Preemption throws work away. So a job is admitted only if the cache can hold all its tokens, and one more block for
// each running sequence.
static bool has_space_for(const Scheduler *scheduler, const ReplicaBatch *batch, const Job *job) {
    const Runner *runner = scheduler->runner;
    if (batch->count == runner->options.rows) return false;
    if (batch->count == 0) return true; // the cache always holds one whole context
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (runner->blocks[kind] == 0) continue; // the model has no layer of this kind
        int64_t tokens_held = (int64_t)job->tokens.count;
        if (kind == LAYERS_SHORT) tokens_held = MIN(tokens_held, window_of(scheduler, kind) + CHUNK_TOKENS);
        int64_t needed = max_blocks_for(tokens_held) + batch->count;
        int64_t available = runner->blocks[kind] - blocks_in_use(batch->cache, kind);
        if (needed > available) return false;
    }
    return true;
}

// Cache-aware routing: a job goes to the chip that has most of its prompt cached, unless that chip is much busier. One
// running sequence counts against a chip as much as one cached block counts for it.
static int choose_chip(const Scheduler *scheduler, const Job *job, const int64_t *token_budgets) {
    int best = NO_CHIP;
    int64_t min_cost = INT64_MAX;
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        if (token_budgets[chip] <= 0 || !has_space_for(scheduler, batch, job)) continue;
        if (scheduler->chips == 1) return chip; // with no choice to make, the search of the cache is saved
        int64_t cached_tokens = prefix_cache_match(batch->cache, job->tokens.items, prefill_end(job));
        int64_t cost = batch->count * CACHE_BLOCK - cached_tokens;
        if (cost < min_cost) {
            best = chip;
            min_cost = cost;
        }
    }
    return best;
}

int scheduler_admit(Scheduler *scheduler, const int64_t *token_budgets) {
    if (!scheduler_has_waiting(scheduler)) return NO_CHIP;
    int chip = choose_chip(scheduler, job_queue_front(&scheduler->waiting), token_budgets);
    if (chip == NO_CHIP) return NO_CHIP;

    Job *job = job_queue_pop_front(&scheduler->waiting);
    ReplicaBatch *batch = &scheduler->batches[chip];
    BlockTable table = block_table_open(batch->cache, job->tokens.items, prefill_end(job));
    batch->sequences[batch->count] = (Sequence){.job = job, .table = table};
    batch->count++;

    // The job may be back from a preemption. In mid-reply, what it finds cached is its own work, which is not reuse.
    // A text that was partly scored is scored again from its start.
    if (job_reply_size(job) == 0) {
        job->reused = table.length;
        scheduler->totals.reused += table.length;
    }
    if (job->scoring) scoring_reset(job->scoring);
    return chip;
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
    while (scheduler_has_waiting(scheduler)) job_mark_cancelled(job_queue_pop_front(&scheduler->waiting));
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
