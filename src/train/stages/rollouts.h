// The batch source of reinforcement learning. A rollout is one reply that the model samples to a problem. Each step's
// rollouts are given rewards, and become the rows of its batch.
#pragma once

#include "train/batch_source.h"

typedef struct {
    const json_t *problem; // borrowed
    Ints ids;              // its question, up to where the reply begins
} Prompt;
typedef ARRAY(Prompt) Prompts;

// Keeps those of `problems` whose prompts have at most `max_tokens`, and says how many that leaves out.
bool prompts_render(Prompts *prompts, const json_t *problems, const Tokenizer *tokenizer, int64_t max_tokens);
int64_t longest_prompt(const Prompts *prompts);
void prompts_free(Prompts *prompts);

typedef struct {
    int64_t problems_per_step;
    int64_t samples; // rollouts of each problem, which are called its group
    Sampling sampling;
    int64_t max_tokens; // in a reply
    int64_t seed;
    Grader grader;        // its marks are the rewards, of which only the differences within a group matter
    int64_t threads;      // for its command
    const char *log_path; // gets a line of JSON for every rollout; may be NULL
} RolloutOptions;

// Steps take the prompts in order, and wrap around. It borrows them.
BatchSource *batches_of_rollouts(const Prompts *prompts, RolloutOptions options);
