// Reinforcement learning (RL) by policy gradient. The model answers each problem several times, and moves towards the
// replies that did better than that problem's mean. It is GRPO with no KL term, no clipping and no division by the
// rewards' deviation, which leaves REINFORCE with a baseline.
#pragma once

#include "train/options.h"
#include "train/stages/rollouts.h"

typedef struct {
    TrainOptions train;
    Grader grader; // whose marks are the rewards
    int64_t epochs;
    int64_t problems_per_step;
    int64_t samples; // replies to each problem
    Sampling sampling;
    int64_t max_tokens; // in a reply
    double initial_lr_fraction, weight_decay;
    int64_t eval_problems;
    int64_t eval_samples; // pass@k's highest k; 0 to choose
    const char *rollouts; // a file to append every reply to, with its reward; may be NULL
} RlOptions;

RlOptions rl_defaults(void);
bool reinforce(const RlOptions *options, TrainResult *result);
