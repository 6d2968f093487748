// Chooses the tokens of a chunk, and runs them in one launch or a few. In these launches a row is one token.
#include "engine/prefill_batch.h"

// ---- Scheduling the chunk ----

// Schedules as many of the sequence's uncached tokens as the budget allows, and returns how many that is.
static int64_t schedule_sequence(Scheduler *scheduler, LaunchKind kind, ReplicaBatch *batch, int64_t index,
                                 int64_t token_budget) {
    Sequence *sequence = &batch->sequences[index];
    const Job *job = sequence->job;
    int64_t begin = sequence->table.length;
    int64_t end = prefill_end(job);
    if (kind == LAUNCH_SCORE) {
        if (!job->scoring || begin < prefill_end(job)) return 0;
        end = (int64_t)job->tokens.count - 1; // the last token is only a target
    }
    end = MIN(end, begin + token_budget);
    if (end <= begin) return 0;
    if (!scheduler_reserve(scheduler, batch, index, end)) return 0;

    // The tokens count as cached from now on, so a later sequence in this same chunk can share them. That is safe
    // because every layer writes all its keys and values to the cache before it attends to any.
    block_table_extend(batch->cache, &sequence->table, job->tokens.items, end);
    sequence->begin = begin;
    sequence->end = end;
    return end - begin;
}

static void admit_waiting_jobs(Scheduler *scheduler, int64_t *token_budgets) {
    for (;;) {
        int chip = scheduler_admit(scheduler, token_budgets);
        if (chip == NO_CHIP) return;
        ReplicaBatch *batch = &scheduler->batches[chip];
        int64_t newest = batch->count - 1;
        token_budgets[chip] -= schedule_sequence(scheduler, LAUNCH_PREFILL, batch, newest, token_budgets[chip]);
    }
}

// Running sequences come first, the oldest first. Returns the most tokens that any chip has to compute.
static int64_t schedule_chunk(Scheduler *scheduler, LaunchKind kind) {
    AUTO_FREE int64_t *token_budgets = NEW(int64_t, scheduler->chips); // what each chip's chunk can still take
    for (int chip = 0; chip < scheduler->chips; chip++) {
        ReplicaBatch *batch = &scheduler->batches[chip];
        token_budgets[chip] = CHUNK_TOKENS;
        for (int64_t i = 0; i < batch->count; i++)
            token_budgets[chip] -= schedule_sequence(scheduler, kind, batch, i, token_budgets[chip]);
    }
    if (kind == LAUNCH_PREFILL) admit_waiting_jobs(scheduler, token_budgets);

    int64_t max_tokens = 0;
    for (int chip = 0; chip < scheduler->chips; chip++)
        max_tokens = MAX(max_tokens, CHUNK_TOKENS - token_budgets[chip]);
    return max_tokens;
}

// ---- Launching it ----

// The bucket for the next launch. It takes all the tokens if at most a quarter of it is padding. Otherwise it is a
// smaller one, and further launches take the rest.
static int64_t choose_size(const Scheduler *scheduler, int64_t tokens) {
    const Runner *runner = scheduler->runner;
    int64_t size = bucket_above(&runner->prefill_buckets, tokens);
    // An accelerator with no job waiting has arithmetic to spare, and a single launch gives the first token sooner.
    bool is_padding_free = runner->model->device->is_accelerator && !scheduler_has_waiting(scheduler);
    if (is_padding_free || 4 * tokens >= 3 * size) return size;
    return bucket_below(&runner->prefill_buckets, tokens);
}

// How many of the sequence's scheduled tokens fit in the launch, if they start at `first_row`.
static int64_t tokens_that_fit(const Launch *launch, const Sequence *sequence, int64_t first_row) {
    return MIN(scheduled_tokens(sequence), launch->layout.size - first_row);
}

static void fill_feed(const Launch *launch, const ReplicaBatch *batch, int chip) {
    int64_t row = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        int64_t count = tokens_that_fit(launch, sequence, row);
        if (count == 0) continue;
        feed_add_span(launch_feed(launch, chip), row, &sequence->table, sequence->job->tokens.items, sequence->begin,
                      sequence->begin + count);
        row += count;
    }
}

static void add_scores(Scoring *scoring, const TokenScore *scores, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        scoring->nats -= scores[i].logprob;
        if (scores[i].is_argmax > 0) scoring->greedy_count++;
    }
    scoring->all_greedy = scoring->greedy_count == (int64_t)(scoring->tokens.count - scoring->first);
}

// Goes through the rows as fill_feed did, and takes the computed tokens off the schedule.
static void collect_results(Scheduler *scheduler, const Launch *launch, int chip) {
    const ReplicaBatch *batch = &scheduler->batches[chip];
    int64_t row = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        int64_t count = tokens_that_fit(launch, sequence, row);
        if (count == 0) continue;
        sequence->begin += count;
        if (launch->scores) {
            Job *job = sequence->job;
            add_scores(job->scoring, &launch->scores[chip * launch->layout.size + row], count);
            job->is_done = sequence->begin == (int64_t)job->tokens.count - 1;
        }
        row += count;
    }
    scheduler->totals.read += row;
    scheduler->totals.padding += launch->layout.size - row;
}

static bool run_launch(Scheduler *scheduler, LaunchKind kind, int64_t size) {
    Launch *launch = launch_begin(scheduler->runner, (LaunchShape){.kind = kind, .size = size});
    if (!launch) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) fill_feed(launch, &scheduler->batches[chip], chip);
    if (!launch_run(launch, 1)) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) collect_results(scheduler, launch, chip);
    scheduler->totals.launches++;
    return true;
}

bool run_chunk(Scheduler *scheduler, LaunchKind kind, bool *had_tokens) {
    int64_t tokens_left = schedule_chunk(scheduler, kind);
    *had_tokens = tokens_left > 0;
    while (tokens_left > 0) {
        int64_t size = choose_size(scheduler, tokens_left);
        if (!run_launch(scheduler, kind, size)) return false;
        tokens_left -= size;
    }
    scheduler_retire(scheduler);
    return true;
}
