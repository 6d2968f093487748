// Chooses the rows of a decoding launch, and hands their jobs what it sampled.
#include "engine/scheduler.h"

static bool is_ready(const Sequence *row) { return !row->job->scoring && row->table.length == prefill_end(row->job); }

typedef struct {
    int64_t max_ready;         // on any chip
    int64_t shortest, longest; // of their replies
    bool more_will_come;
} Readiness;

static Readiness readiness_of(const Engine *engine) {
    Readiness found = {.shortest = INT64_MAX, .more_will_come = waiting_count(engine)};
    for (const ReplicaBatch *replica = engine->replicas; replica < engine->replicas + engine->chips; replica++) {
        int64_t ready = 0;
        for (const Sequence *row = replica->rows; row < replica->rows + replica->count; row++) {
            found.more_will_come |= !is_ready(row);
            if (!is_ready(row)) continue;
            found.max_ready = MAX(found.max_ready, ready + 1);
            found.shortest = MIN(found.shortest, job_reply_size(row->job));
            found.longest = MAX(found.longest, job_reply_size(row->job));
            ready++;
        }
    }
    return found;
}

// While other work is waiting, time spent on padding is taken from it, so some rows sit this launch out instead.
static int64_t choose_size(const Engine *engine, Readiness ready) {
    int64_t size = bucket_above(&engine->runner, LAUNCH_DECODE, ready.max_ready);
    if (!ready.more_will_come || 8 * ready.max_ready >= 7 * size) return size;
    return bucket_below(&engine->runner, LAUNCH_DECODE, ready.max_ready);
}

// A first token is handed over at once. Launches then grow with the replies, so that a short one wastes little.
static int64_t choose_steps(const EngineOptions *options, Readiness ready) {
    if (options->exit == EXIT_LOSSLESS) return options->steps;
    return ready.shortest ? MIN(options->steps, ready.longest) : 1;
}

// Those that have waited longest go first. Returns whether any wants its odds.
static bool choose_rows(Engine *engine, ReplicaBatch *replica, int64_t size, int64_t steps) {
    for (int64_t chosen = 0; chosen < size; chosen++) {
        Sequence *next = NULL;
        for (Sequence *row = replica->rows; row < replica->rows + replica->count; row++)
            if (!row->end && is_ready(row) && (!next || row->served_at < next->served_at)) next = row;
        if (!next) break;
        next->begin = next->table.length;
        next->end = next->begin + MIN(steps, job_tokens_left(next->job, engine_context(engine)));
    }
    bool wants_logprobs = false;
    for (int64_t i = 0; i < replica->count; i++)
        if (replica->rows[i].end && scheduler_reserve(engine, replica, i, replica->rows[i].end))
            wants_logprobs |= replica->rows[i].job->wants_logprobs;
    return wants_logprobs;
}

// Of the rows that were chosen.
static int64_t max_blocks(const Engine *engine) {
    int64_t max = 0;
    for (const ReplicaBatch *replica = engine->replicas; replica < engine->replicas + engine->chips; replica++)
        for (const Sequence *row = replica->rows; row < replica->rows + replica->count; row++)
            if (row->end) max = MAX(max, (int64_t)row->table.extents.count);
    return max;
}

// Returns how many tokens the row got, or -1 on failure.
static int64_t collect_row(Engine *engine, const Launch *launch, ReplicaBatch *replica, Sequence *row, int64_t index) {
    int64_t count = 0;
    for (; count < row->end - row->begin; count++) {
        int64_t at = count * engine->chips * launch->layout.size + index;
        int32_t token = launch->tokens[at];
        if (token < 0) break;
        if (!job_accept(row->job, &engine->runner.rules, engine_context(engine), token & ~EXITED,
                        launch->logprobs ? &launch->logprobs[at] : NULL))
            return -1;
        engine->stats.exited += token >= EXITED;
    }
    block_table_extend(replica->blocks, &row->table, row->job->tokens.items, row->begin + count);
    row->served_at = engine->stats.launches;
    return count;
}

static bool collect(Engine *engine, const Launch *launch, int chip) {
    ReplicaBatch *replica = &engine->replicas[chip];
    int64_t index = chip * launch->layout.size, sampled = 0, steps_run = 0;
    for (Sequence *row = replica->rows; row < replica->rows + replica->count; row++) {
        int64_t count = row->end ? collect_row(engine, launch, replica, row, index++) : 0;
        if (count < 0) return false;
        sampled += count;
        steps_run = MAX(steps_run, count);
    }
    engine->stats.sampled += sampled;
    engine->stats.padding += steps_run * launch->layout.size - sampled;
    return true;
}

bool run_decode(Engine *engine) {
    Readiness ready = readiness_of(engine);
    if (!ready.max_ready) return true;
    int64_t size = choose_size(engine, ready), steps = choose_steps(&engine->runner.options, ready), fetched = 0;
    bool wants_logprobs = false;
    for (int chip = 0; chip < engine->chips; chip++)
        wants_logprobs |= choose_rows(engine, &engine->replicas[chip], size, steps);
    LaunchKind kind = wants_logprobs ? LAUNCH_DECODE_WITH_LOGPROBS : LAUNCH_DECODE;
    Launch *launch = launch_begin(&engine->runner, launch_shape(&engine->runner, kind, size, max_blocks(engine)));
    if (!launch) return false;
    for (int chip = 0; chip < engine->chips; chip++) {
        const ReplicaBatch *replica = &engine->replicas[chip];
        int64_t index = 0;
        for (const Sequence *row = replica->rows; row < replica->rows + replica->count; row++) {
            if (row->end)
                feed_add_row(launch_feed(launch, chip), index++, &row->table, row->job, row->end - row->begin);
            fetched = MAX(fetched, row->end - row->begin);
        }
    }
    engine->stats.launches++;
    if (!launch_run(launch, fetched)) return false;
    for (int chip = 0; chip < engine->chips; chip++)
        if (!collect(engine, launch, chip)) return false;
    scheduler_retire(engine);
    return true;
}
