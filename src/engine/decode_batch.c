// Chooses the sequences of a decode launch, and the program for them. In this launch a row is one sequence.
#include "engine/decode_batch.h"

#include "engine/decode_results.h"
#include "engine/drafting.h"

static bool is_scheduled(const Sequence *sequence) { return scheduled_tokens(sequence) > 0; }

static int64_t context_of(const Scheduler *scheduler) { return scheduler->runner->model->config.context; }

// ---- Choosing the launch's size and steps ----

typedef struct {
    int64_t max_ready;                     // the most ready sequences on any one chip
    int64_t shortest_reply, longest_reply; // so far, of the ready sequences
    bool has_other_work;                   // some job is waiting, or is running but not ready
    bool has_masks;                        // the next token of some ready sequence is constrained
    bool needs_general;                    // some ready sequence needs more than the plain program has
} Readiness;

static Readiness readiness_of(const Scheduler *scheduler) {
    Readiness readiness = {.shortest_reply = INT64_MAX, .has_other_work = scheduler_has_waiting(scheduler)};
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        int64_t ready = 0;
        for (int64_t i = 0; i < batch->count; i++) {
            if (!is_ready_to_decode(&batch->sequences[i])) continue;
            ready++;
            const Job *job = batch->sequences[i].job;
            if (job->allowed != ALLOW_ANY) readiness.has_masks = true;
            if (!job_is_plain(job)) readiness.needs_general = true;
            int64_t reply_size = job_reply_size(job);
            readiness.shortest_reply = MIN(readiness.shortest_reply, reply_size);
            readiness.longest_reply = MAX(readiness.longest_reply, reply_size);
        }
        readiness.max_ready = MAX(readiness.max_ready, ready);
        if (ready < batch->count) readiness.has_other_work = true;
    }
    return readiness;
}

// Time spent on padding is taken from any other work. So if there is some, and over an eighth of the bucket would be
// padding, the launch takes a smaller bucket and some sequences sit it out, though never most of them.
static int64_t choose_size(const Buckets *buckets, Readiness readiness) {
    int64_t size = bucket_above(buckets, readiness.max_ready);
    if (!readiness.has_other_work || 8 * readiness.max_ready >= 7 * size) return size;
    int64_t smaller = bucket_below(buckets, readiness.max_ready);
    return 2 * smaller >= readiness.max_ready ? smaller : size;
}

// The host sees no token until the launch ends. So a reply's first token gets a launch of one step, and later launches
// grow with the replies, which wastes little on a short one. A mask holds for one token, and its row would sit out any
// further steps, so it too gets a launch of one.
static int64_t choose_steps(const EngineOptions *options, Readiness readiness) {
    if (readiness.shortest_reply == 0 || readiness.has_masks) return 1;
    return MIN(options->steps, readiness.longest_reply);
}

typedef struct {
    LaunchKind kind;
    int64_t size, steps;
} DecodePlan;

static DecodePlan plan_launch(Scheduler *scheduler, Readiness readiness) {
    const Runner *runner = scheduler->runner;
    DraftPlan drafts = plan_drafts(scheduler, readiness.max_ready);
    if (has_drafts(drafts.kind)) {
        int64_t size = bucket_above(&runner->buckets[drafts.kind], readiness.max_ready);
        return (DecodePlan){.kind = drafts.kind, .size = size, .steps = drafts.steps};
    }
    DecodePlan plan = {.kind = readiness.needs_general ? LAUNCH_DECODE_GENERAL : LAUNCH_DECODE};
    plan.size = choose_size(&runner->buckets[plan.kind], readiness);
    plan.steps = choose_steps(&runner->options, readiness);
    return plan;
}

// ---- Choosing its sequences ----

// Of the ready sequences that are not scheduled yet. NULL if there is none.
static Sequence *least_recently_decoded(const ReplicaBatch *batch) {
    Sequence *best = NULL;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        if (is_scheduled(sequence) || !is_ready_to_decode(sequence)) continue;
        if (!best || sequence->last_decoded_at < best->last_decoded_at) best = sequence;
    }
    return best;
}

// Schedules as many sequences as the launch has rows, each for up to its steps. If more are ready, they take turns.
static void schedule_batch(Scheduler *scheduler, ReplicaBatch *batch, DecodePlan plan) {
    for (int64_t chosen = 0; chosen < plan.size; chosen++) {
        Sequence *sequence = least_recently_decoded(batch);
        if (!sequence) break;
        int64_t tokens_left = job_tokens_left(sequence->job, context_of(scheduler));
        bool lacks_drafts = plan.kind == LAUNCH_VERIFY && sequence->lookup.match == 0;
        sequence->begin = sequence->table.length;
        sequence->end = sequence->begin + (lacks_drafts ? 1 : MIN(plan.steps, tokens_left));
    }
    // Blocks are reserved from the oldest sequence on. A preempted sequence leaves the batch, and so the launch too.
    for (int64_t i = 0; i < batch->count; i++)
        if (is_scheduled(&batch->sequences[i])) scheduler_reserve(scheduler, batch, i, batch->sequences[i].end);
}

// What the scheduled sequences need of the launch. All chips run the same program.
typedef struct {
    int64_t blocks; // of the longest sequence
    int64_t steps;  // the most that any sequence may take
    bool logprobs;
} LaunchNeeds;

static LaunchNeeds needs_of(const Scheduler *scheduler) {
    LaunchNeeds needs = {0};
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        for (int64_t i = 0; i < batch->count; i++) {
            const Sequence *sequence = &batch->sequences[i];
            if (!is_scheduled(sequence)) continue;
            needs.blocks = MAX(needs.blocks, (int64_t)sequence->table.extents.count);
            needs.steps = MAX(needs.steps, scheduled_tokens(sequence));
            if (sequence->job->wants_logprobs) needs.logprobs = true;
        }
    }
    return needs;
}

// ---- Running it ----

static void fill_inputs(Launch *launch, const ReplicaBatch *batch, int chip) {
    const Layout *layout = &launch->layout;
    HostFeed feed = launch_feed(launch, chip);
    int64_t row = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        if (!is_scheduled(sequence)) continue;
        int64_t steps = scheduled_tokens(sequence);
        feed_add_row(feed, row, &sequence->table, sequence->job, steps);
        if (layout->kind == LAUNCH_VERIFY) feed_add_drafts(feed, row, sequence->lookup.drafts, steps - 1);
        if (is_general(layout->kind)) token_tables_set_row(&launch->tables, chip * layout->size + row, sequence->job);
        row++;
    }
}

bool run_decode(Scheduler *scheduler) {
    Runner *runner = scheduler->runner;
    Readiness readiness = readiness_of(scheduler);
    if (readiness.max_ready == 0) return true;
    DecodePlan plan = plan_launch(scheduler, readiness);
    for (int chip = 0; chip < scheduler->chips; chip++) schedule_batch(scheduler, &scheduler->batches[chip], plan);

    LaunchNeeds needs = needs_of(scheduler);
    LaunchShape shape = launch_shape(runner, plan.kind, plan.size, needs.blocks);
    if (plan.kind == LAUNCH_VERIFY) shape.steps = plan.steps;
    Launch *launch = launch_begin(runner, shape);
    if (!launch) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) fill_inputs(launch, &scheduler->batches[chip], chip);
    scheduler->totals.launches++;
    if (!launch_run(launch, needs.steps, needs.logprobs)) return false;

    if (!collect_decoded(scheduler, launch)) return false;
    scheduler_retire(scheduler);
    return true;
}
