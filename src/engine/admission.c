// Chooses the next job to start and its chip, and opens its block table.
#include "engine/admission.h"

enum {
    MAX_LONG_PROMPTS = 2,  // at once on a chip. More would only hold rows and blocks while they wait for their turns
    MAX_PASSED_OVER = 256, // how far into the queue a job may be admitted from
};

// How many of its tokens a job may take from the prefix cache, which has no log-probabilities.
static int64_t reusable_tokens(const Job *job) {
    return job_lacks_prompt_logprobs(job) ? (int64_t)job->prompt_logprobs.count : prefill_end(job);
}

int64_t count_long_prompts(const ReplicaBatch *batch) {
    int64_t count = 0;
    for (int64_t i = 0; i < batch->count; i++) count += batch->sequences[i].is_long;
    return count;
}

// Those that the prompts under way will take. A prompt is given its blocks a chunk at a time.
static int64_t promised_blocks(const ReplicaBatch *batch) {
    int64_t blocks = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        blocks += divide_up(MAX(0, prefill_end(sequence->job) - sequence->table.length), CACHE_BLOCK);
    }
    return blocks;
}

// Preemption throws work away. So a job is admitted only if the cache can hold all its tokens, and one more block for
// each running sequence.
static bool has_space_for(const Scheduler *scheduler, const ReplicaBatch *batch, const Job *job) {
    const Runner *runner = scheduler->runner;
    if (batch->count == runner->options.rows) return false;
    if (batch->count == 0) return true; // the cache always holds one whole context
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (runner->blocks[kind] == 0) continue; // the model has no layer of this kind
        int64_t tokens_held = (int64_t)job->tokens.count;
        if (kind == LAYERS_SHORT)
            tokens_held = MIN(tokens_held, window_of_kind(&runner->model->config, kind) + CHUNK_TOKENS);
        int64_t needed = max_blocks_for(tokens_held) + batch->count;
        int64_t available = runner->blocks[kind] - blocks_in_use(batch->cache, kind);
        if (kind == LAYERS_LONG) available -= promised_blocks(batch);
        if (needed > available) return false;
    }
    return true;
}

// The sequence is about to compute a block or more that the job could then share.
static bool will_compute_for(const Sequence *sequence, const Job *job) {
    int64_t shared = sequence->table.length + CACHE_BLOCK;
    if (shared > MIN(prefill_end(sequence->job), reusable_tokens(job))) return false;
    return memcmp(sequence->job->tokens.items, job->tokens.items, shared * sizeof(int32_t)) == 0;
}

// A long job should not start while it could soon share more, or while enough long prompts are taking turns.
static bool would_only_wait(const ReplicaBatch *batch, const Job *job) {
    int64_t long_prompts = count_long_prompts(batch);
    if (long_prompts == 0 || prefill_end(job) <= LONG_PROMPT) return false;
    for (int64_t i = 0; i < batch->count; i++)
        if (will_compute_for(&batch->sequences[i], job)) return true;
    if (long_prompts < MAX_LONG_PROMPTS) return false;
    return prefill_end(job) - prefix_cache_match(batch->cache, job->tokens.items, reusable_tokens(job)) > LONG_PROMPT;
}

// Cache-aware routing: a job goes to the chip that has most of its prompt cached, unless that chip is much busier. One
// running sequence counts against a chip as much as one cached block counts for it.
static int choose_chip(const Scheduler *scheduler, const Job *job, const int64_t *token_budgets) {
    int best = NO_CHIP;
    int64_t min_cost = INT64_MAX;
    for (int chip = 0; chip < scheduler->chips; chip++) {
        const ReplicaBatch *batch = &scheduler->batches[chip];
        if (token_budgets[chip] <= 0 || !has_space_for(scheduler, batch, job)) continue;
        if (would_only_wait(batch, job)) continue;
        if (scheduler->chips == 1) return chip; // with no choice to make, the search of the cache is saved
        int64_t cached_tokens = prefix_cache_match(batch->cache, job->tokens.items, reusable_tokens(job));
        int64_t cost = batch->count * CACHE_BLOCK - cached_tokens;
        if (cost < min_cost) {
            best = chip;
            min_cost = cost;
        }
    }
    return best;
}

static void start_sequence(Scheduler *scheduler, ReplicaBatch *batch, Job *job) {
    BlockTable table = block_table_open(batch->cache, job->tokens.items, reusable_tokens(job));
    bool is_long = prefill_end(job) - table.length > LONG_PROMPT;
    batch->sequences[batch->count] = (Sequence){.job = job, .table = table, .is_long = is_long};
    batch->count++;

    // The job may be back from a preemption. What it then finds cached is its own work, which is not reuse. A text that
    // was partly scored is scored again from its start.
    if (job->scoring) scoring_reset(job->scoring);
    if (job->was_admitted) return;
    job->was_admitted = true;
    job->reused = table.length;
    scheduler->totals.reused += table.length;
    job_ask_constraint(job, &scheduler->runner->rules, scheduler->runner->model->config.vocab_size);
}

// It would gain nothing by starting now, on any chip.
static bool should_let_others_pass(const Scheduler *scheduler, const Job *job) {
    for (int chip = 0; chip < scheduler->chips; chip++)
        if (!would_only_wait(&scheduler->batches[chip], job)) return false;
    return true;
}

// Any other job holds up the queue while it waits for space, or small jobs could take that space for ever.
int admit_job(Scheduler *scheduler, const int64_t *token_budgets) {
    int64_t most_budget = 0;
    for (int chip = 0; chip < scheduler->chips; chip++) most_budget = MAX(most_budget, token_budgets[chip]);
    if (most_budget == 0) return NO_CHIP;
    int64_t candidates = MIN(job_queue_size(&scheduler->waiting), MAX_PASSED_OVER);
    for (int64_t index = 0; index < candidates; index++) {
        const Job *job = job_queue_at(&scheduler->waiting, index);
        int chip = choose_chip(scheduler, job, token_budgets);
        if (chip == NO_CHIP && should_let_others_pass(scheduler, job)) continue;
        if (chip != NO_CHIP)
            start_sequence(scheduler, &scheduler->batches[chip], job_queue_take(&scheduler->waiting, index));
        return chip;
    }
    return NO_CHIP;
}
