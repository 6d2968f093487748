// Decides whether a decode launch drafts, and from what. No choice here changes a token, only the speed.
//
// Drafts from the prompt (prompt_lookup.h) are known before the launch, so they are used if they are expected to pay.
// The early exit's are known only afterwards. So it has an account, to which each launch adds the tokens that it gave
// less its cost. While that is in debt the engine decodes plainly, which pays the debt off slowly.
#pragma once

#include "engine/scheduler.h"

typedef struct {
    LaunchKind kind; // LAUNCH_VERIFY or LAUNCH_SPECULATE to draft, or else LAUNCH_DECODE
    int64_t steps;   // if it drafts
} DraftPlan;

// For the sequences that are ready to decode, of which a chip has at most `rows`. It leaves each one's drafts in its
// `lookup`.
DraftPlan plan_drafts(Scheduler *scheduler, int64_t rows);

// What a decode launch did, summed over the chips.
typedef struct {
    int64_t sequences, tokens;
    int64_t steps_run; // the most for any row, with those after a wrong draft
    int64_t length;    // of the longest sequence
} LaunchOutcome;
void settle_exit_account(Scheduler *scheduler, const Layout *layout, LaunchOutcome outcome);
