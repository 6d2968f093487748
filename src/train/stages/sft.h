// Supervised fine-tuning on conversations.
#pragma once

#include "train/options.h"

typedef struct {
    TrainOptions train; // sizes and rates that are left open come from the starting model's run
    double initial_lr_fraction, warmup_ratio;
    int64_t load_optimizer;            // 0 or 1
    int64_t mmlu_epochs, gsm8k_epochs; // in the mixture that is trained on when there is no other data
    int64_t benchmark_choices; // most problems from each of ChatCORE's multiple-choice tasks; not above 0 for all
} SftOptions;

SftOptions sft_defaults(void);
StepSettings sft_settings(const SftOptions *options, int64_t step); // once every size and rate is decided
bool fine_tune(const SftOptions *options, TrainResult *result);
