// Supervised fine-tuning (SFT): next-token prediction on conversations, with a loss on the assistant's replies alone.
#pragma once

#include "train/options.h"

typedef struct {
    TrainOptions train;                // sizes and rates that are left open come from the starting model's run
    double initial_lr_fraction;        // a factor on those rates
    double warmup_ratio;               // the first part of the run, over which they rise
    int64_t load_optimizer;            // 1 to carry the starting model's optimizer state over, or 0
    int64_t mmlu_epochs, gsm8k_epochs; // in upstream's mixture, which is trained on when there is no other data
    int64_t benchmark_choices; // the most problems from each of ChatCORE's multiple-choice tasks; 0 or less for all
} SftOptions;

SftOptions sft_defaults(void);
StepSettings sft_settings(const SftOptions *options, int64_t step); // once every size and rate is decided
bool fine_tune(const SftOptions *options, TrainResult *result);
