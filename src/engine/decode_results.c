// Accepts a launch's tokens one by one, and counts them.
#include "engine/decode_results.h"

#include "engine/drafting.h"

// One sequence's outputs.
typedef struct {
    const Launch *launch;
    int64_t first, stride; // in [S, chips, N]
} RowOutputs;

static int32_t output_at(RowOutputs row, int64_t step) { return row.launch->tokens[row.first + step * row.stride]; }

// The device takes each step without the host. Its token stands only if the host would have asked for the same step.
static bool is_next_step_valid(const Sequence *sequence, LaunchKind kind, int64_t steps_taken) {
    const Job *job = sequence->job;
    if (job->is_done || steps_taken == scheduled_tokens(sequence)) return false;
    if (job->allowed != ALLOW_ANY) return false; // it needs a mask
    int64_t position = sequence->begin + steps_taken;
    if (position != (int64_t)job->tokens.count - 1) return false; // tokens were forced
    return kind != LAUNCH_VERIFY || job->tokens.items[position] == sequence->lookup.drafts[steps_taken - 1];
}

// `taken` gets the number of steps whose tokens were valid.
static bool accept_tokens(Scheduler *scheduler, RowOutputs row, const Sequence *sequence, int64_t *taken) {
    const Runner *runner = scheduler->runner;
    const Launch *launch = row.launch;
    *taken = 0;
    do {
        int32_t output = output_at(row, *taken);
        if (output < 0) break; // the device stopped the row
        const Logprobs *logprobs = launch->logprobs ? &launch->logprobs[row.first + *taken * row.stride] : NULL;
        if (!job_accept(sequence->job, &runner->rules, &runner->model->config, output & ~EXITED, logprobs))
            return false;
        if (output & EXITED) scheduler->totals.exited++;
        *taken += 1;
    } while (is_next_step_valid(sequence, launch->layout.kind, *taken));
    return true;
}

// With those that followed a wrong draft.
static int64_t steps_run(RowOutputs row, const Sequence *sequence) {
    int64_t steps = 0;
    while (steps < scheduled_tokens(sequence) && output_at(row, steps) != NO_TOKEN) steps++;
    return steps;
}

static bool collect_row(Scheduler *scheduler, RowOutputs row, PrefixCache *cache, Sequence *sequence,
                        LaunchOutcome *outcome) {
    const Ints *tokens = &sequence->job->tokens;
    size_t old_count = tokens->count;
    int64_t taken;
    if (!accept_tokens(scheduler, row, sequence, &taken)) return false;
    prompt_lookup_learn(&sequence->lookup, tokens->items + old_count, (int64_t)(tokens->count - old_count));
    // Each step cached its input token. If the rules then forced more tokens, the sequence needs prefill again.
    block_table_extend(cache, &sequence->table, tokens->items, sequence->begin + taken);
    sequence->last_decoded_at = scheduler->totals.launches;

    int64_t steps = steps_run(row, sequence);
    if (has_drafts(row.launch->layout.kind)) { // every step but the first had a draft as its input
        scheduler->totals.drafted += steps - 1;
        scheduler->totals.accepted += taken - 1;
    }
    outcome->sequences++;
    outcome->tokens += taken;
    outcome->steps_run = MAX(outcome->steps_run, steps);
    outcome->length = MAX(outcome->length, sequence->begin);
    return true;
}

bool collect_decoded(Scheduler *scheduler, const Launch *launch) {
    int64_t all_rows = scheduler->chips * launch->layout.size;
    LaunchOutcome outcome = {0};
    for (int chip = 0; chip < scheduler->chips; chip++) {
        ReplicaBatch *batch = &scheduler->batches[chip];
        RowOutputs row = {.launch = launch, .first = chip * launch->layout.size, .stride = all_rows};
        for (int64_t i = 0; i < batch->count; i++) {
            if (scheduled_tokens(&batch->sequences[i]) == 0) continue;
            if (!collect_row(scheduler, row, batch->cache, &batch->sequences[i], &outcome)) return false;
            row.first++;
        }
    }
    scheduler->totals.sampled += outcome.tokens;
    scheduler->totals.padding += outcome.steps_run * all_rows - outcome.tokens;
    settle_exit_account(scheduler, &launch->layout, outcome);
    return true;
}
