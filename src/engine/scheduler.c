#include "engine/scheduler.h"

// Enough for the whole prompt, and for every row to grow by a block: an eviction throws work away.
static bool has_room(const Engine *engine, const ReplicaBatch *replica, const Job *job) {
    const Runner *runner = &engine->runner;
    if (replica->count == runner->options.rows) return false;
    for (LayerKind kind = 0; kind < LAYER_KINDS && replica->count; kind++) {
        int64_t tokens = (int64_t)job->tokens.count;
        if (kind == LAYERS_SHORT) tokens = MIN(tokens, window_of_kind(&runner->model->config, kind) + CHUNK_TOKENS);
        if (runner->blocks[kind] &&
            blocks_in_use(replica->blocks, kind) + max_blocks_for(tokens) + replica->count > runner->blocks[kind])
            return false;
    }
    return true;
}

// A job goes where its prompt is cached, unless that chip is much busier: a row counts as much as a block.
static int choose_chip(const Engine *engine, const Job *job, const int64_t *room) {
    int best = -1;
    int64_t min_cost = INT64_MAX;
    for (int chip = 0; chip < engine->chips; chip++) {
        const ReplicaBatch *replica = &engine->replicas[chip];
        if (room[chip] <= 0 || !has_room(engine, replica, job)) continue;
        int64_t cost = replica->count * CACHE_BLOCK;
        if (engine->chips > 1) cost -= prefix_cache_match(replica->blocks, job->tokens.items, prefill_end(job));
        if (cost < min_cost) best = chip;
        min_cost = MIN(min_cost, cost);
    }
    return best;
}

int scheduler_admit(Engine *engine, const int64_t *room) {
    if (!waiting_count(engine)) return -1;
    Job *job = engine->queue.items[engine->queue_head];
    int chip = choose_chip(engine, job, room);
    if (chip < 0) return -1;
    engine->queue_head++;
    ReplicaBatch *replica = &engine->replicas[chip];
    BlockTable table = block_table_open(replica->blocks, job->tokens.items, prefill_end(job));
    replica->rows[replica->count++] = (Sequence){.job = job, .table = table};
    if (!job_reply_size(job)) engine->stats.reused += job->reused = table.length;
    if (job->scoring) *job->scoring = (Scoring){.tokens = job->scoring->tokens, .first = job->scoring->first};
    return chip;
}

static void requeue(Engine *engine, Job *job) {
    if (!engine->queue_head) {
        PUSH(&engine->queue, NULL);
        memmove(engine->queue.items + 1, engine->queue.items, (engine->queue.count - 1) * sizeof(Job *));
        engine->queue_head++;
    }
    engine->queue.items[--engine->queue_head] = job;
}

bool scheduler_reserve(Engine *engine, ReplicaBatch *replica, int64_t row, int64_t length) {
    while (row < replica->count && !block_table_reserve(replica->blocks, &replica->rows[row].table, length)) {
        Sequence *newest = &replica->rows[--replica->count];
        block_table_close(replica->blocks, &newest->table);
        requeue(engine, newest->job);
        engine->stats.evictions++;
    }
    return row < replica->count;
}

void scheduler_retire(Engine *engine) {
    for (ReplicaBatch *replica = engine->replicas; replica < engine->replicas + engine->chips; replica++) {
        int64_t kept = 0;
        for (Sequence *row = replica->rows; row < replica->rows + replica->count; row++) {
            row->begin = row->end = 0;
            if (row->job->is_done) {
                block_table_close(replica->blocks, &row->table);
            } else {
                block_table_slide(replica->blocks, &row->table);
                replica->rows[kept++] = *row;
            }
        }
        replica->count = kept;
    }
    if (engine->queue_head <= engine->queue.count / 2) return;
    engine->queue.count -= engine->queue_head;
    memmove(engine->queue.items, engine->queue.items + engine->queue_head, engine->queue.count * sizeof(Job *));
    engine->queue_head = 0;
}
