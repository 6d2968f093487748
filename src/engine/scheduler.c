#include "engine/scheduler.h"

// Enough for the whole prompt, and for every row to grow by a block: an eviction throws work away.
static bool has_room(const Engine *engine, const Lane *lane, const Job *job) {
    const Launcher *launcher = &engine->launcher;
    if (lane->count == launcher->options.rows) return false;
    for (LayerKind kind = 0; kind < LAYER_KINDS && lane->count; kind++) {
        int64_t tokens = (int64_t)job->tokens.count;
        if (kind == LAYERS_SHORT) tokens = MIN(tokens, window_of_kind(&launcher->model->config, kind) + CHUNK_TOKENS);
        if (launcher->blocks[kind] &&
            blocks_in_use(lane->blocks, kind) + most_blocks_for(tokens) + lane->count > launcher->blocks[kind])
            return false;
    }
    return true;
}

// A job goes where its prompt is cached, unless that chip is much busier: a row counts as much as a block.
static int choose_chip(const Engine *engine, const Job *job, const int64_t *room) {
    int best = -1;
    int64_t least_cost = INT64_MAX;
    for (int chip = 0; chip < engine->chips; chip++) {
        const Lane *lane = &engine->lanes[chip];
        if (room[chip] <= 0 || !has_room(engine, lane, job)) continue;
        int64_t cost = lane->count * CACHE_BLOCK;
        if (engine->chips > 1) cost -= blocks_match(lane->blocks, job->tokens.items, prefill_end(job));
        if (cost < least_cost) best = chip;
        least_cost = MIN(least_cost, cost);
    }
    return best;
}

int roster_admit(Engine *engine, const int64_t *room) {
    if (!waiting_count(engine)) return -1;
    Job *job = engine->queue.items[engine->queue_head];
    int chip = choose_chip(engine, job, room);
    if (chip < 0) return -1;
    engine->queue_head++;
    Lane *lane = &engine->lanes[chip];
    Chain chain = chain_open(lane->blocks, job->tokens.items, prefill_end(job));
    lane->rows[lane->count++] = (Row){.job = job, .chain = chain};
    if (!job_reply_size(job)) engine->stats.reused += job->reused = chain.length;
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

bool roster_reserve(Engine *engine, Lane *lane, int64_t row, int64_t length) {
    while (row < lane->count && !chain_reserve(lane->blocks, &lane->rows[row].chain, length)) {
        Row *newest = &lane->rows[--lane->count];
        chain_close(lane->blocks, &newest->chain);
        requeue(engine, newest->job);
        engine->stats.evictions++;
    }
    return row < lane->count;
}

void roster_settle(Engine *engine) {
    for (Lane *lane = engine->lanes; lane < engine->lanes + engine->chips; lane++) {
        int64_t kept = 0;
        for (Row *row = lane->rows; row < lane->rows + lane->count; row++) {
            row->begin = row->end = 0;
            if (row->job->is_done) {
                chain_close(lane->blocks, &row->chain);
            } else {
                chain_slide(lane->blocks, &row->chain);
                lane->rows[kept++] = *row;
            }
        }
        lane->count = kept;
    }
    if (engine->queue_head <= engine->queue.count / 2) return;
    engine->queue.count -= engine->queue_head;
    memmove(engine->queue.items, engine->queue.items + engine->queue_head, engine->queue.count * sizeof(Job *));
    engine->queue_head = 0;
}
