// Packs the tokens that are known beforehand into chunks. Within a chunk a row may already attend to an earlier row's
// tokens, as every layer writes the cache before it reads it.
#include "engine/scheduler.h"

static void schedule_row(Engine *engine, LaunchKind kind, ReplicaBatch *replica, int64_t index, int64_t *room) {
    Sequence *row = &replica->rows[index];
    const Job *job = row->job;
    int64_t begin = row->table.length;
    if (kind == LAUNCH_SCORE && (!job->scoring || begin < prefill_end(job))) return;
    int64_t end = MIN(begin + *room, kind == LAUNCH_SCORE ? (int64_t)job->tokens.count - 1 : prefill_end(job));
    if (end <= begin || !scheduler_reserve(engine, replica, index, end)) return;
    block_table_extend(replica->blocks, &row->table, job->tokens.items, end);
    row->begin = begin;
    row->end = end;
    *room -= end - begin;
}

// Returns the most tokens that any chip has.
static int64_t schedule(Engine *engine, LaunchKind kind) {
    AUTO_FREE int64_t *room = NEW(int64_t, engine->chips);
    for (int chip = 0; chip < engine->chips; chip++) {
        room[chip] = CHUNK_TOKENS;
        for (int64_t i = 0; i < engine->replicas[chip].count; i++)
            schedule_row(engine, kind, &engine->replicas[chip], i, &room[chip]);
    }
    for (int chip; kind == LAUNCH_PREFILL && (chip = scheduler_admit(engine, room)) >= 0;)
        schedule_row(engine, kind, &engine->replicas[chip], engine->replicas[chip].count - 1, &room[chip]);
    int64_t max = 0;
    for (int chip = 0; chip < engine->chips; chip++) max = MAX(max, CHUNK_TOKENS - room[chip]);
    return max;
}

static int64_t span_in(const Launch *launch, const Sequence *row, int64_t used) {
    return MIN(row->end - row->begin, launch->layout.size - used);
}

static void fill(const Launch *launch, const ReplicaBatch *replica, int chip) {
    int64_t used = 0;
    for (const Sequence *row = replica->rows; row < replica->rows + replica->count;
         used += span_in(launch, row++, used))
        if (span_in(launch, row, used))
            feed_add_span(launch_feed(launch, chip), used, &row->table, row->job->tokens.items, row->begin,
                          row->begin + span_in(launch, row, used));
}

static void collect(Engine *engine, const Launch *launch, int chip) {
    const ReplicaBatch *replica = &engine->replicas[chip];
    int64_t used = 0;
    for (Sequence *row = replica->rows; row < replica->rows + replica->count; row++) {
        int64_t count = span_in(launch, row, used), first = chip * launch->layout.size + used;
        row->begin += count;
        used += count;
        if (!launch->scores || !count) continue;
        Scoring *scoring = row->job->scoring;
        for (int64_t at = first; at < first + count; at++) {
            scoring->nats -= launch->scores[at].logprob;
            scoring->greedy_count += launch->scores[at].is_argmax > 0;
        }
        scoring->all_greedy = scoring->greedy_count == (int64_t)(scoring->tokens.count - scoring->first);
        row->job->is_done = row->begin == (int64_t)scoring->tokens.count - 1;
    }
    engine->stats.read += used;
    engine->stats.padding += launch->layout.size - used;
}

// One launch if that wastes under a quarter of it, and otherwise several smaller ones. An accelerator with nothing
// waiting has arithmetic to spare, and gives the first token sooner with one.
static int64_t choose_size(const Engine *engine, LaunchKind kind, int64_t tokens) {
    int64_t size = bucket_above(&engine->runner, kind, tokens);
    bool is_free = engine->runner.model->device->is_accelerator && !waiting_count(engine);
    return is_free || 4 * tokens >= 3 * size ? size : bucket_below(&engine->runner, kind, tokens);
}

bool run_chunk(Engine *engine, LaunchKind kind, bool *worked) {
    int64_t left = schedule(engine, kind);
    *worked = left;
    while (left > 0) {
        int64_t size = choose_size(engine, kind, left);
        Launch *launch = launch_begin(&engine->runner, (LaunchShape){.kind = kind, .size = size});
        if (!launch) return false;
        for (int chip = 0; chip < engine->chips; chip++) fill(launch, &engine->replicas[chip], chip);
        if (!launch_run(launch, 1)) return false;
        for (int chip = 0; chip < engine->chips; chip++) collect(engine, launch, chip);
        engine->stats.launches++;
        left -= size;
    }
    scheduler_retire(engine);
    return true;
}
