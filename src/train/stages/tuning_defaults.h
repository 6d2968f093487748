// Decides fine-tuning's sizes and rates, after decide_method and in this order. Every failure is a usage error.
#pragma once

#include "train/stages/tuning_settings.h"

void decide_length(TuningOptions *options, const Checkpoint *start);

typedef struct {
    int64_t examples, tokens; // to train on
    int64_t validation_tokens;
} DataSize;

// The batch and the rates, and then the run's length and how often it is validated.
bool decide_batch(TuningOptions *options, const Checkpoint *start, DataSize data);
bool decide_duration(TuningOptions *options, DataSize data, double steps_per_epoch);

// These need no data.
bool validates(const TuningOptions *options);
int64_t tokens_to_hold_out(const TuningOptions *options); // at most
