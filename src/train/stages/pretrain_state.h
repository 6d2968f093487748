// The state of pretraining, which its two files share: pretrain.c describes the run to the training loop, and
// pretrain_plan.c finds the run to resume, and decides what the flags leave open.
#pragma once

#include "train/stages/pacing.h"
#include "train/stages/pretrain_data.h"
#include "train/stages/sizing.h"

typedef struct {
    const PretrainOptions *given;
    Checkpoint start; // with --init-from
    const Architecture *architecture;
    Tokenizer *tokenizer;
    PretrainData data;
    json_t *saved; // the recipe of the run that this may resume; NULL if there is none

    // For a planned run.
    bool is_planned;
    bool keeps_saved_steps; // so that its pace is not measured again
    PretrainOptions open;   // the flags, with what they leave to the plan marked
    Budget budget;
    json_t *plan;
    Pace pace;
    int64_t eval_tokens; // for every validation but the first; see start_pace

    Recipe recipe;
    bool lacks_core; // its data could not be had
    Run run;
} Pretraining;

static inline const Config *start_config(const Pretraining *stage) {
    return stage->start.path ? &stage->start.config : NULL;
}

static inline bool has_horizon(const PretrainOptions *options) {
    return options->train.steps > 0 || options->target_flops > 0 || options->given.data_ratio;
}

bool open_data_and_saved_run(Pretraining *stage);
bool needs_plan(const Pretraining *stage);
bool make_plan(Pretraining *stage, PretrainOptions *options);            // opens the device and the tokenizer too
bool open_tokenizer(Pretraining *stage, const PretrainOptions *options); // unless the stage has one

// Once the run is described.
void start_pace(Pretraining *stage);
void announce_plan(const Pretraining *stage);
void explain_missed_time(const Pretraining *stage); // after a run that kept a pace, if it ended far from its time
