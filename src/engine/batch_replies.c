// Chooses the rows of a decoding launch, and hands their jobs what it sampled.
#include "engine/scheduler.h"

static bool is_ready(const Row *row) { return !row->job->scoring && row->chain.length == prefill_end(row->job); }

typedef struct {
    int64_t most_ready;        // on any chip
    int64_t shortest, longest; // of their replies
    bool more_will_come;
} Readiness;

static Readiness readiness_of(const Engine *engine) {
    Readiness found = {.shortest = INT64_MAX, .more_will_come = waiting_count(engine)};
    for (const Lane *lane = engine->lanes; lane < engine->lanes + engine->chips; lane++) {
        int64_t ready = 0;
        for (const Row *row = lane->rows; row < lane->rows + lane->count; row++) {
            found.more_will_come |= !is_ready(row);
            if (!is_ready(row)) continue;
            found.most_ready = MAX(found.most_ready, ready + 1);
            found.shortest = MIN(found.shortest, job_reply_size(row->job));
            found.longest = MAX(found.longest, job_reply_size(row->job));
            ready++;
        }
    }
    return found;
}

// While other work is waiting, time spent on padding is taken from it, so some rows sit this launch out instead.
static int64_t choose_size(const Engine *engine, Readiness ready) {
    int64_t size = shape_above(&engine->launcher, LAUNCH_DECODE, ready.most_ready);
    if (!ready.more_will_come || 8 * ready.most_ready >= 7 * size) return size;
    return shape_below(&engine->launcher, LAUNCH_DECODE, ready.most_ready);
}

// A first token is handed over at once. Launches then grow with the replies, so that a short one wastes little.
static int64_t choose_steps(const EngineOptions *options, Readiness ready) {
    if (options->exit == EXIT_LOSSLESS) return options->steps;
    return ready.shortest ? MIN(options->steps, ready.longest) : 1;
}

// Those that have waited longest go first. Returns whether any wants its odds.
static bool choose_rows(Engine *engine, Lane *lane, int64_t size, int64_t steps) {
    for (int64_t chosen = 0; chosen < size; chosen++) {
        Row *next = NULL;
        for (Row *row = lane->rows; row < lane->rows + lane->count; row++)
            if (!row->end && is_ready(row) && (!next || row->served_at < next->served_at)) next = row;
        if (!next) break;
        next->begin = next->chain.length;
        next->end = next->begin + MIN(steps, job_room(next->job, engine_context(engine)));
    }
    bool wants_odds = false;
    for (int64_t i = 0; i < lane->count; i++)
        if (lane->rows[i].end && roster_reserve(engine, lane, i, lane->rows[i].end))
            wants_odds |= lane->rows[i].job->wants_odds;
    return wants_odds;
}

// Of the rows that were chosen.
static int64_t most_blocks(const Engine *engine) {
    int64_t most = 0;
    for (const Lane *lane = engine->lanes; lane < engine->lanes + engine->chips; lane++)
        for (const Row *row = lane->rows; row < lane->rows + lane->count; row++)
            if (row->end) most = MAX(most, (int64_t)row->chain.extents.count);
    return most;
}

// Returns how many tokens the row got, or -1 on failure.
static int64_t collect_row(Engine *engine, const Launch *launch, Lane *lane, Row *row, int64_t index) {
    int64_t count = 0;
    for (; count < row->end - row->begin; count++) {
        int64_t at = count * engine->chips * launch->layout.size + index;
        int32_t token = launch->tokens[at];
        if (token < 0) break;
        if (!job_accept(row->job, engine->tokenizer, engine_context(engine), token & ~EXITED,
                        launch->odds ? &launch->odds[at] : NULL))
            return -1;
        engine->stats.exited += token >= EXITED;
    }
    chain_extend(lane->blocks, &row->chain, row->job->tokens.items, row->begin + count);
    row->served_at = engine->stats.launches;
    return count;
}

static bool collect(Engine *engine, const Launch *launch, int chip) {
    Lane *lane = &engine->lanes[chip];
    int64_t index = chip * launch->layout.size, sampled = 0, steps_run = 0;
    for (Row *row = lane->rows; row < lane->rows + lane->count; row++) {
        int64_t count = row->end ? collect_row(engine, launch, lane, row, index++) : 0;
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
    if (!ready.most_ready) return true;
    int64_t size = choose_size(engine, ready), steps = choose_steps(&engine->launcher.options, ready), fetched = 0;
    bool wants_odds = false;
    for (int chip = 0; chip < engine->chips; chip++)
        wants_odds |= choose_rows(engine, &engine->lanes[chip], size, steps);
    LaunchKind kind = wants_odds ? LAUNCH_DECODE_WITH_ODDS : LAUNCH_DECODE;
    Launch *launch = launch_begin(&engine->launcher, launch_shape(&engine->launcher, kind, size, most_blocks(engine)));
    if (!launch) return false;
    for (int chip = 0; chip < engine->chips; chip++) {
        const Lane *lane = &engine->lanes[chip];
        int64_t index = 0;
        for (const Row *row = lane->rows; row < lane->rows + lane->count; row++) {
            if (row->end)
                feed_add_row(launch_feed(launch, chip), index++, &row->chain, row->job, row->end - row->begin);
            fetched = MAX(fetched, row->end - row->begin);
        }
    }
    engine->stats.launches++;
    if (!launch_run(launch, fetched)) return false;
    for (int chip = 0; chip < engine->chips; chip++)
        if (!collect(engine, launch, chip)) return false;
    roster_settle(engine);
    return true;
}
