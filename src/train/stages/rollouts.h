// One step's replies in reinforcement learning, and the batch that they make.
#pragma once

#include "train/loop.h"
#include "train/stages/rl.h"

// Start from {0}.
typedef struct {
    json_t *problems;
    Ints tokens; // every prompt's
    ARRAY(size_t) ends;
    int64_t longest;
} Prompts;

// Keeps those of `problems` whose prompts have at most `max_tokens`, and says how many that leaves out.
bool prompts_render(Prompts *prompts, const json_t *problems, const Tokenizer *tokenizer, int64_t max_tokens);
void prompts_free(Prompts *prompts);

// Steps take the problems in order, and wrap. Each reply is a row; one that has no advantage is left out, as it would
// add nothing. If `log` is not NULL, it gets a line of JSON for every reply.
bool roll_out(const Prompts *prompts, const RlOptions *options, EvalModel eval_model, int64_t step,
              RolloutBatch *rollouts, json_t *metrics, Text *log);
