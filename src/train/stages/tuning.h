// What supervised fine-tuning (sft.c) and DPO (dpo.c) share: from options and a starting model to a Run.
#pragma once

#include "data/pairs.h"
#include "data/splits.h"
#include "train/run.h"
#include "train/stages/tuning_defaults.h"

typedef struct {
    Stage stage;
    TuningOptions options;
    Checkpoint start;
    Tokenizer *tokenizer;
    json_t *saved; // the recipe of the run that this one resumes; NULL if there is none

    DataSplits files;
    Pairs training, validation; // for supervised fine-tuning, they have only `chosen`
    int64_t held_out_tokens;    // the most that were moved from one to the other

    ExampleList examples, validation_examples;
    PackingOptions packing;
    json_t *sample_prompts;
    Run run; // its stage_data is this
} Tuning;

// Checks the options, and opens the starting model. Close it even if this fails.
bool tuning_open(Tuning *tuning, Stage stage, const TuningOptions *options);
void tuning_close(Tuning *tuning);

bool tuning_read_data(Tuning *tuning); // --data, or failing that upstream's mixture; tuning_data.c has it
bool tuning_plan_run(Tuning *tuning);  // decides the other settings, and fills in `run`
