// The depth dial: from one number, a model's size, its training horizon, and its schedules.
#pragma once

#include "train/options.h"
#include "train/step.h"

typedef struct {
    TrainOptions train;
    int64_t depth, aspect_ratio, head_dim, kv_heads; // 0 for the default, or for the starting model's
    const char *window_pattern;                      // NULL likewise
    double target_flops, data_ratio;                 // not above 0 for unused
    double weight_decay;
    int64_t warmup_steps;
    bool asks_for_fp8;
    bool trains_exit;
    const char *packing; // split, crop, or NULL for crop on upstream's shards only
} PretrainOptions;

PretrainOptions pretrain_defaults(void);

typedef struct {
    PretrainOptions options; // with every size decided
    Config config;
    BatchShape shape;
    double lr_scale, weight_decay; // for this batch size and horizon
} Recipe;

// `start` is the configuration of the weights to begin from, or NULL. Every failure is a usage error.
bool recipe_decide(Recipe *recipe, const PretrainOptions *options, int64_t vocab_size, const Config *start);
bool recipe_check(const PretrainOptions *options); // as much of that as needs no vocabulary or model
StepSettings recipe_settings(const Recipe *recipe, int64_t step);
