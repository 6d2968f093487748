// The depth dial: from one number, the count of layers, follow a model's other sizes, how many tokens it trains on (its
// horizon), its batch size, and its schedules. The rules are upstream's.
#pragma once

#include "train/options.h"
#include "train/step.h"

enum { REFERENCE_BATCH = 1 << 19, UPSTREAM_DATA_RATIO = 12, DEFAULT_DEPTH = 20 };
// The best batch size grows as this power of the tokens trained on (Bergsma et al., Power Lines, 2025).
#define BATCH_EXPONENT 0.383

typedef struct {
    TrainOptions train;

    // The model. Each is 0 or NULL for the default, or for the starting model's.
    const char *architecture;
    int64_t depth;
    int64_t aspect_ratio; // width for each layer
    int64_t head_dim, kv_heads;
    const char *window_pattern;
    bool trains_exit;

    // The horizon comes from the first of train.steps, target_flops and data_ratio that is above 0.
    double target_flops;
    double data_ratio; // tokens for each scaling parameter

    double weight_decay; // Muon's, at depth 12
    int64_t warmup_steps;
    bool asks_for_fp8;
    const char *packing; // split, crop, or NULL for crop on upstream's shards only
    bool keeps_order;    // of the user's text, which is otherwise shuffled

    double minutes;    // that the command may take; 0 for no limit
    double started_at; // when it did, by seconds_now()
    // These options have defaults above, which a run that is sized to its corpus (sizing.h) replaces unless they were
    // given.
    struct {
        bool data_ratio, weight_decay, warmup_steps, warmdown_ratio, final_lr_fraction, eval_every, eval_tokens;
    } given;
} PretrainOptions;

PretrainOptions pretrain_defaults(void);

typedef struct {
    PretrainOptions options; // with every size and rate decided
    Config config;
    BatchShape shape;
    double lr_scale;     // on the options' rates, for this batch size
    double weight_decay; // for this batch size and horizon
} Recipe;

// `start` is the configuration of the weights to begin from, or NULL. Every failure is a usage error.
bool recipe_decide(Recipe *recipe, const PretrainOptions *options, int64_t vocab_size, const Config *start);
bool recipe_model(const PretrainOptions *options, int64_t vocab_size, const Config *start, Config *config); // only that
bool recipe_check(const PretrainOptions *options); // as much of that as needs no vocabulary or starting model
StepSettings recipe_settings(const Recipe *recipe, int64_t step);
