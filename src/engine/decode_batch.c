// Chooses the sequences of a decode launch, and hands their jobs what it sampled. In this launch a row is one sequence.
#include "engine/decode_batch.h"

// A sequence is ready to decode when all its tokens but the last are in the cache.
static bool is_ready(const Sequence *sequence) {
    return !sequence->job->scoring && sequence->table.length == prefill_end(sequence->job);
}

static bool is_scheduled(const Sequence *sequence) { return scheduled_tokens(sequence) > 0; }

static int64_t context_of(const Scheduler *scheduler) { return scheduler->runner->model->config.context; }

// ---- Choosing the launch's size and steps ----

typedef struct {
    int64_t max_ready;                     // the most ready sequences on any one chip
    int64_t shortest_reply, longest_reply; // so far, of the ready sequences
    bool has_other_work;                   // some job is waiting, or is running but not ready
} Readiness;

static Readiness readiness_of(const Scheduler *scheduler) {
    Readiness readiness = {.shortest_reply = INT64_MAX, .has_other_work = scheduler_has_waiting(scheduler)};
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        int64_t ready = 0;
        for (int64_t i = 0; i < batch->count; i++) {
            if (!is_ready(&batch->sequences[i])) continue;
            ready++;
            int64_t reply_size = job_reply_size(batch->sequences[i].job);
            readiness.shortest_reply = MIN(readiness.shortest_reply, reply_size);
            readiness.longest_reply = MAX(readiness.longest_reply, reply_size);
        }
        readiness.max_ready = MAX(readiness.max_ready, ready);
        if (ready < batch->count) readiness.has_other_work = true;
    }
    return readiness;
}

// Time spent on padding is taken from any other work. So if there is some, and over an eighth of the bucket would be
// padding, the launch takes a smaller bucket and some sequences sit it out.
static int64_t choose_size(const Buckets *buckets, Readiness readiness) {
    int64_t size = bucket_above(buckets, readiness.max_ready);
    if (!readiness.has_other_work || 8 * readiness.max_ready >= 7 * size) return size;
    return bucket_below(buckets, readiness.max_ready);
}

// The host sees no token until the launch ends. So a reply's first token gets a launch of one step, and later launches
// grow with the replies, which wastes little on a short one.
static int64_t choose_steps(const EngineOptions *options, Readiness readiness) {
    if (options->exit == EXIT_LOSSLESS) return options->steps; // speculative decoding drafts in those steps
    if (readiness.shortest_reply == 0) return 1;
    return MIN(options->steps, readiness.longest_reply);
}

// ---- Choosing its sequences ----

// Of the ready sequences that are not scheduled yet. NULL if there is none.
static Sequence *least_recently_decoded(const ReplicaBatch *batch) {
    Sequence *best = NULL;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        if (is_scheduled(sequence) || !is_ready(sequence)) continue;
        if (!best || sequence->last_decoded_at < best->last_decoded_at) best = sequence;
    }
    return best;
}

// Schedules up to `size` sequences, for up to `steps` tokens each. If more are ready, they take turns.
static void schedule_batch(Scheduler *scheduler, ReplicaBatch *batch, int64_t size, int64_t steps) {
    for (int64_t chosen = 0; chosen < size; chosen++) {
        Sequence *sequence = least_recently_decoded(batch);
        if (!sequence) break;
        int64_t tokens_left = job_tokens_left(sequence->job, context_of(scheduler));
        sequence->begin = sequence->table.length;
        sequence->end = sequence->begin + MIN(steps, tokens_left);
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

static void fill_feed(const Launch *launch, const ReplicaBatch *batch, int chip) {
    int64_t row = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        if (!is_scheduled(sequence)) continue;
        feed_add_row(launch_feed(launch, chip), row, &sequence->table, sequence->job, scheduled_tokens(sequence));
        row++;
    }
}

// Gives the sequence's job the tokens that its row sampled. `sampled` gets their number, which is less than was
// scheduled if the row met a stop token or a wrong draft.
static bool accept_tokens(Scheduler *scheduler, const Launch *launch, int chip, int64_t row, Sequence *sequence,
                          int64_t *sampled) {
    *sampled = 0;
    for (int64_t step = 0; step < scheduled_tokens(sequence) && !sequence->job->is_done; step++) {
        int64_t at = (step * scheduler->chips + chip) * launch->layout.size + row; // in [S, chips, N]
        int32_t output = launch->tokens[at];
        if (output < 0) break; // NO_TOKEN
        int32_t token = output & ~EXITED;
        const Logprobs *logprobs = launch->logprobs ? &launch->logprobs[at] : NULL;
        if (!job_accept(sequence->job, &scheduler->runner->rules, context_of(scheduler), token, logprobs)) return false;
        if (output & EXITED) scheduler->totals.exited++;
        *sampled += 1;
    }
    return true;
}

// Goes through the rows as fill_feed did.
static bool collect_results(Scheduler *scheduler, const Launch *launch, int chip) {
    ReplicaBatch *batch = &scheduler->batches[chip];
    int64_t row = 0;
    int64_t total_sampled = 0;
    int64_t steps_run = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        if (!is_scheduled(sequence)) continue;
        int64_t sampled;
        if (!accept_tokens(scheduler, launch, chip, row, sequence, &sampled)) return false;
        // Each step cached its input token. If the rules then forced more tokens, the sequence needs prefill again.
        block_table_extend(batch->cache, &sequence->table, sequence->job->tokens.items, sequence->begin + sampled);
        sequence->last_decoded_at = scheduler->totals.launches;
        total_sampled += sampled;
        steps_run = MAX(steps_run, sampled);
        row++;
    }
    scheduler->totals.sampled += total_sampled;
    scheduler->totals.padding += steps_run * launch->layout.size - total_sampled;
    return true;
}

bool run_decode(Scheduler *scheduler) {
    Runner *runner = scheduler->runner;
    Readiness readiness = readiness_of(scheduler);
    if (readiness.max_ready == 0) return true;
    int64_t size = choose_size(&runner->decode_buckets, readiness);
    int64_t steps = choose_steps(&runner->options, readiness);
    for (int chip = 0; chip < scheduler->chips; chip++)
        schedule_batch(scheduler, &scheduler->batches[chip], size, steps);

    LaunchNeeds needs = needs_of(scheduler);
    LaunchKind kind = needs.logprobs ? LAUNCH_DECODE_WITH_LOGPROBS : LAUNCH_DECODE;
    Launch *launch = launch_begin(runner, launch_shape(runner, kind, size, needs.blocks));
    if (!launch) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) fill_feed(launch, &scheduler->batches[chip], chip);
    scheduler->totals.launches++;
    if (!launch_run(launch, needs.steps)) return false;

    for (int chip = 0; chip < scheduler->chips; chip++)
        if (!collect_results(scheduler, launch, chip)) return false;
    scheduler_retire(scheduler);
    return true;
}
