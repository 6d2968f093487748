// Chooses the tokens of a chunk, and runs them in one launch or a few. In these launches a row is one token.
#include "engine/prefill_batch.h"

#include "engine/admission.h"

// ---- Scheduling the chunk ----

// Schedules as many of the sequence's uncached tokens as the budget allows, and returns how many that is.
static int64_t schedule_sequence(Scheduler *scheduler, ChunkKind kind, ReplicaBatch *batch, int64_t index,
                                 int64_t token_budget) {
    Sequence *sequence = &batch->sequences[index];
    const Job *job = sequence->job;
    int64_t begin = sequence->table.length;
    int64_t end = prefill_end(job);
    if (kind == CHUNK_SHORT && sequence->is_long) return 0;
    if (kind == CHUNK_SCORES) {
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

static int64_t tokens_left(const Sequence *sequence) { return prefill_end(sequence->job) - sequence->table.length; }

// The index of the long prompt whose turn it is, or NOBODY if the batch has none.
enum { NOBODY = -1 };
static int64_t choose_long_prompt(const Scheduler *scheduler, const ReplicaBatch *batch) {
    bool takes_oldest = scheduler->long_turns % 2 == 0;
    int64_t best = NOBODY;
    for (int64_t i = 0; i < batch->count; i++) {
        if (!batch->sequences[i].is_long) continue;
        if (takes_oldest) return i;
        if (best == NOBODY || tokens_left(&batch->sequences[i]) < tokens_left(&batch->sequences[best])) best = i;
    }
    return best;
}

// Returns what is left of the chunk. It goes from the oldest sequence on, whoever is favoured, because reserving blocks
// may preempt newer ones, and those must not have been scheduled yet.
static int64_t schedule_running(Scheduler *scheduler, ChunkKind kind, ReplicaBatch *batch) {
    int64_t favoured = kind == CHUNK_LONG ? choose_long_prompt(scheduler, batch) : NOBODY;
    int64_t set_aside = favoured == NOBODY ? 0 : MIN(CHUNK_TOKENS, tokens_left(&batch->sequences[favoured]));
    int64_t token_budget = CHUNK_TOKENS - set_aside;
    for (int64_t i = 0; i < batch->count; i++) {
        if (i == favoured) token_budget += set_aside;
        token_budget -= schedule_sequence(scheduler, kind, batch, i, token_budget);
    }
    return token_budget;
}

// Returns whether any of them is ready to decode, as one that is wholly cached is at once.
static bool admit_waiting_jobs(Scheduler *scheduler, ChunkKind kind, int64_t *token_budgets) {
    bool any_ready = false;
    for (;;) {
        int chip = admit_job(scheduler, token_budgets);
        if (chip == NO_CHIP) return any_ready;
        ReplicaBatch *batch = &scheduler->batches[chip];
        int64_t newest = batch->count - 1;
        if (is_ready_to_decode(&batch->sequences[newest])) any_ready = true;
        token_budgets[chip] -= schedule_sequence(scheduler, kind, batch, newest, token_budgets[chip]);
    }
}

typedef struct {
    LaunchKind launch;
    int64_t tokens; // the most that any chip has to compute
    bool admitted_ready_job;
} Chunk;

static void add_scheduled_tokens(Chunk *chunk, const ReplicaBatch *batch) {
    int64_t tokens = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        if (scheduled_tokens(sequence) == 0) continue;
        tokens += scheduled_tokens(sequence);
        if (job_lacks_prompt_logprobs(sequence->job)) chunk->launch = LAUNCH_PREFILL_WITH_LOGPROBS;
    }
    chunk->tokens = MAX(chunk->tokens, tokens);
}

static Chunk schedule_chunk(Scheduler *scheduler, ChunkKind kind) {
    Chunk chunk = {.launch = kind == CHUNK_SCORES ? LAUNCH_SCORE : LAUNCH_PREFILL};
    AUTO_FREE int64_t *token_budgets = NEW(int64_t, scheduler->chips); // what each chip's chunk can still take
    for (int chip = 0; chip < scheduler->chips; chip++)
        token_budgets[chip] = schedule_running(scheduler, kind, &scheduler->batches[chip]);
    if (kind != CHUNK_SCORES) chunk.admitted_ready_job = admit_waiting_jobs(scheduler, kind, token_budgets);
    if (kind == CHUNK_LONG) scheduler->long_turns++;
    for (int chip = 0; chip < scheduler->chips; chip++) add_scheduled_tokens(&chunk, &scheduler->batches[chip]);
    return chunk;
}

// ---- Launching it ----

// The bucket for the next launch. It takes all the tokens if at most a quarter of it is padding. Otherwise it is a
// smaller one, and further launches take the rest.
static int64_t choose_size(const Scheduler *scheduler, LaunchKind kind, int64_t tokens) {
    const Runner *runner = scheduler->runner;
    int64_t size = bucket_above(&runner->buckets[kind], tokens);
    // An accelerator with no job waiting has arithmetic to spare, and a single launch gives the first token sooner.
    bool is_padding_free = runner->model->device->is_accelerator && !scheduler_has_waiting(scheduler);
    if (is_padding_free || 4 * tokens >= 3 * size) return size;
    return bucket_below(&runner->buckets[kind], tokens);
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
        if (job_lacks_prompt_logprobs(sequence->job))
            feed_want_top_logprobs(launch_feed(launch, chip), sequence->job->top_logprobs);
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

// `logprobs` are of the `count` tokens after position `begin`. A job that was preempted may have some of them already.
static void add_prompt_logprobs(Job *job, const Logprobs *logprobs, int64_t begin, int64_t count) {
    for (int64_t i = (int64_t)job->prompt_logprobs.count - begin; i < count; i++)
        PUSH(&job->prompt_logprobs, logprobs[i]);
    job->is_done = job->max_tokens == 0 && !job_lacks_prompt_logprobs(job);
}

// Goes through the rows as fill_feed did, and takes the computed tokens off the schedule.
static void collect_results(Scheduler *scheduler, const Launch *launch, int chip) {
    const ReplicaBatch *batch = &scheduler->batches[chip];
    int64_t row = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        Sequence *sequence = &batch->sequences[i];
        int64_t count = tokens_that_fit(launch, sequence, row);
        if (count == 0) continue;
        Job *job = sequence->job;
        int64_t first_output = chip * launch->layout.size + row;
        if (job_lacks_prompt_logprobs(job))
            add_prompt_logprobs(job, &launch->logprobs[first_output], sequence->begin, count);
        sequence->begin += count;
        if (launch->scores) {
            add_scores(job->scoring, &launch->scores[first_output], count);
            job->is_done = sequence->begin == (int64_t)job->tokens.count - 1;
        }
        row += count;
    }
    scheduler->totals.read += row;
    scheduler->totals.padding += launch->layout.size - row;
}

static bool run_launch(Scheduler *scheduler, LaunchKind kind, int64_t size) {
    Launch *launch = launch_begin(scheduler->runner, (LaunchShape){.kind = kind, .size = size, .steps = 1});
    if (!launch) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) fill_feed(launch, &scheduler->batches[chip], chip);
    if (!launch_run(launch, 1, kind == LAUNCH_PREFILL_WITH_LOGPROBS)) return false;
    for (int chip = 0; chip < scheduler->chips; chip++) collect_results(scheduler, launch, chip);
    scheduler->totals.launches++;
    return true;
}

bool run_chunk(Scheduler *scheduler, ChunkKind kind, bool *had_work) {
    Chunk chunk = schedule_chunk(scheduler, kind);
    *had_work = chunk.tokens > 0 || chunk.admitted_ready_job;
    while (chunk.tokens > 0) {
        int64_t size = choose_size(scheduler, chunk.launch, chunk.tokens);
        if (!run_launch(scheduler, chunk.launch, size)) return false;
        chunk.tokens -= size;
    }
    scheduler_retire(scheduler);
    return true;
}
