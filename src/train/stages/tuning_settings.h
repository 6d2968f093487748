// The settings of fine-tuning, for chat-sft and chat-dpo: what the user gave, and how the rest is chosen from the
// starting model and the size of the data.
#pragma once

#include "checkpoint/checkpoint.h"
#include "train/options.h"

enum { NOT_GIVEN = -1 };

// Whatever is negative or NULL is for the stage to choose.
typedef struct {
    TrainOptions train;
    double epochs;
    int64_t batch_size; // conversations or pairs in a step. Once decided, it is 0 if train.step_tokens sets the batch
    double beta;        // DPO's; 0 for supervised fine-tuning

    const char *optimizer; // adamw or muon
    LoraOptions lora;      // a rank of 0 trains every weight
    double lr, weight_decay, max_grad_norm;
    double initial_lr_fraction; // a factor on every rate
    double warmup_ratio;        // the first part of the run, over which the rates rise
    int64_t load_optimizer;     // 1 to carry the starting model's optimizer state over, or 0

    int64_t mmlu_epochs, gsm8k_epochs; // in upstream's mixture, which is trained on when there is no other data
    int64_t benchmark_choices; // the most problems from each of ChatCORE's multiple-choice tasks; 0 or less for all

    // Upstream's packing and defaults, whatever the data's size: for its mixture, and for a run of release 0.1.0.
    bool is_as_upstream;
} TuningOptions;

TuningOptions tuning_options_new(Stage starts_from); // with nothing given

// Every failure of these two is a usage error.
bool check_tuning_flags(const TuningOptions *options); // refuses those that contradict each other
bool decide_method(TuningOptions *options, const Checkpoint *start);

bool uses_adamw(const TuningOptions *options);
bool asks_for_upstreams_recipe(const TuningOptions *options); // by its flags, while none of them is decided
bool was_pretrained_with_muon(const Checkpoint *start);

// These need every setting to be decided; see tuning_defaults.h.
TrainMethod tuning_method(const TuningOptions *options);
StepSettings tuning_step_settings(const TuningOptions *options, int64_t step);
void add_tuning_recipe(const TuningOptions *options, json_t *recipe);
void note_tuning_settings(const TuningOptions *options);
