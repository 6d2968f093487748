// Weighs the tokens that drafts give against what they cost.
#include "engine/drafting.h"

#include <math.h>

#include "engine/draft_costs.h"

static const double MIN_SPEEDUP = 1.1; // that drafts from the prompt must promise, since both sides are estimates

// Drafts that must first be compiled for need a reply that is plainly copying, and may go on for a while.
static const double MIN_ACCEPTED_TO_COMPILE = 4; // of MAX_DRAFTS
enum { MIN_ROOM_TO_COMPILE = 64 };               // tokens

// For the early exit's account, in steps of plain decoding.
static const double REPAID_PER_STEP = 0.01; // so an exit that never pays costs 1% of the time
static const double MAX_SAVINGS = 8;        // so that old gains don't pay for a long run of losses

// The ready sequences, over all chips.
typedef struct {
    int64_t count;
    int64_t length, room;            // the most tokens that any has, and that any may yet draft
    int64_t masked;                  // those whose next token is constrained, and which therefore can't draft
    double accepted[MAX_DRAFTS + 1]; // how many drafts are expected to be, if each sequence has that many
} Prospects;

static void add_prospects(Prospects *prospects, Sequence *sequence, const Runner *runner) {
    const Job *job = sequence->job;
    prospects->count++;
    prospects->length = MAX(prospects->length, sequence->table.length);
    if (job->allowed != ALLOW_ANY) {
        prospects->masked++;
        return;
    }
    if (!runner_verifies(runner)) return;
    prompt_lookup_draft(&sequence->lookup, &job->tokens);
    int64_t room = job_tokens_left(job, runner->model->config.context) - 1;
    prospects->room = MAX(prospects->room, room);
    for (int64_t drafts = 1; drafts <= MAX_DRAFTS; drafts++)
        prospects->accepted[drafts] += prompt_lookup_expected(&sequence->lookup, MIN(drafts, room));
}

static Prospects prospects_of(Scheduler *scheduler) {
    Prospects prospects = {0};
    for (int chip = 0; chip < scheduler->chips; chip++) {
        ReplicaBatch *batch = &scheduler->batches[chip];
        for (int64_t i = 0; i < batch->count; i++)
            if (is_ready_to_decode(&batch->sequences[i]))
                add_prospects(&prospects, &batch->sequences[i], scheduler->runner);
    }
    return prospects;
}

// The number of steps that promises the most tokens for its cost, or 0 if none promises enough.
static int64_t best_verified_steps(const Runner *runner, const Prospects *prospects, int64_t rows) {
    BatchSize batch = {.rows = rows, .length = prospects->length};
    int64_t best_steps = 0;
    double best_speedup = MIN_SPEEDUP;
    for (size_t i = 0; i < runner->verified_steps.count; i++) {
        int64_t steps = runner->verified_steps.items[i];
        if (!can_check_exactly(runner->model->device, rows, steps)) break;
        double tokens_each = 1 + prospects->accepted[steps - 1] / (double)prospects->count;
        double speedup = tokens_each;
        if (!runner->options.never_backs_off) speedup /= verify_cost(runner->model, batch, steps);
        if (speedup <= best_speedup) continue;
        best_steps = steps;
        best_speedup = speedup;
    }
    return best_steps;
}

// A brief engine has not warmed up, so on XLA its first drafts hold the reply up for a compilation.
static bool is_worth_compiling(const Scheduler *scheduler, const Prospects *prospects) {
    const Runner *runner = scheduler->runner;
    bool would_stall =
        runner->options.is_brief && !runner->model->device->compiles_quickly && scheduler->totals.drafted == 0;
    bool is_copying = prospects->accepted[MAX_DRAFTS] >= MIN_ACCEPTED_TO_COMPILE * (double)prospects->count;
    return !would_stall || (is_copying && prospects->room >= MIN_ROOM_TO_COMPILE);
}

DraftPlan plan_drafts(Scheduler *scheduler, int64_t rows) {
    const Runner *runner = scheduler->runner;
    const DraftPlan no_drafts = {.kind = LAUNCH_DECODE};
    if (rows > FEW_ROWS) return no_drafts; // a larger batch already shares the reading of the weights

    Prospects prospects = prospects_of(scheduler);
    if (rows <= largest_bucket(&runner->buckets[LAUNCH_VERIFY]) && is_worth_compiling(scheduler, &prospects)) {
        int64_t steps = best_verified_steps(runner, &prospects, rows);
        if (steps > 0) return (DraftPlan){.kind = LAUNCH_VERIFY, .steps = steps};
    }
    if (runner->options.exit != EXIT_LOSSLESS || prospects.masked > 0) return no_drafts;
    if (!can_check_exactly(runner->model->device, rows, runner->speculated_steps)) return no_drafts;
    if (scheduler->exit_account < 0 && !runner->options.never_backs_off) return no_drafts;
    return (DraftPlan){.kind = LAUNCH_SPECULATE, .steps = runner->speculated_steps};
}

void settle_exit_account(Scheduler *scheduler, const Layout *layout, LaunchOutcome outcome) {
    if (scheduler->runner->options.exit != EXIT_LOSSLESS || outcome.sequences == 0) return;
    double tokens_each = (double)outcome.tokens / (double)outcome.sequences;
    if (layout->kind != LAUNCH_SPECULATE) {
        if (scheduler->exit_account < 0) scheduler->exit_account += REPAID_PER_STEP * tokens_each;
        return;
    }
    BatchSize batch = {.rows = layout->size, .length = outcome.length};
    double cost = speculate_cost(scheduler->runner->model, batch, layout->steps, outcome.steps_run);
    scheduler->exit_account = fmin(scheduler->exit_account + tokens_each - cost, MAX_SAVINGS);
}
