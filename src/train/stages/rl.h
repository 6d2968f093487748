// Reinforcement learning: the model answers each problem several times, and moves towards the replies that did better
// than that problem's mean.
#pragma once

#include "engine/engine.h"
#include "train/options.h"

typedef struct {
    TrainOptions train;
    int64_t epochs, problems_per_step, samples; // the last of each problem
    Sampling sampling;
    int64_t max_tokens;
    double initial_lr_fraction, weight_decay;
    int64_t eval_problems, eval_samples; // the second is pass@k's highest k; 0 to choose
    const char *rollouts;                // a file to append every reply to, with its reward; may be NULL
} RlOptions;

RlOptions rl_defaults(void);
bool reinforce(const RlOptions *options, TrainResult *result);
