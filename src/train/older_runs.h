// Two defaults of release 0.1.0 were wrong for a model that is not nanochat's, and have been corrected:
//
// - base-train gave it nanochat's learning rates.
// - Trained on rows longer than its context, a Llama kept the old context as a sliding window.
//
// And chat-sft packed a user's conversations as upstream's are, and validated on the last of them.
//
// The same command must still carry on a run that was saved with them, to the same losses.
#pragma once

#include "checkpoint/checkpoint.h"
#include "data/chats.h"

// `saved` is the checkpoint that a run resumes from. Each of these changes its last argument only if the saved run has
// exactly what that release would have chosen.
void keep_older_rates(const Checkpoint *saved, LearningRates given, LearningRates *decided);
void keep_older_windows(const Checkpoint *saved, const Config *start, Config *config);

// Leaves as many conversations as the saved run trained on, by its recipe's "data", whatever --eval-tokens is now. The
// others go to `held_out`, the last first, unless that is NULL.
void keep_older_split(const json_t *saved_data, Chats *chats, Chats *held_out);
