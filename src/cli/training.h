// The flags and the output that the training commands share.
#pragma once

#include "cli/common.h"
#include "train/stages/recipe.h"

// What every stage takes. `stage` chooses which default learning rates the help gives.
void declare_training(Flags *flags, TrainOptions *options, Stage stage);
// The sizes that are counted in tokens, for the stages that train on packed rows: base-train and chat-sft.
void declare_token_counts(Flags *flags, TrainOptions *options);
void declare_eval_tokens(Flags *flags, TrainOptions *options); // one of those
// The checkpoint to start from, for the stages that follow another.
void declare_start(Flags *flags, TrainOptions *options);

// All of base-train's flags, which `plan` and `bench` take too.
void declare_pretraining(Flags *flags, PretrainOptions *options);
static inline void free_pretraining_flags(PretrainOptions *options) { train_options_free(&options->train); }

// The size of upstream's vocabulary, which tok-train learns by default, and `plan` and `bench` assume.
enum { DEFAULT_VOCAB_SIZE = 32768 };

bool check_tag(const char *tag); // refuses a --model-tag that is no plain folder name; NULL is allowed
bool check_steps(const Flags *flags, const TrainOptions *options); // refuses --num-iterations 0
// Prints only with --json. The training loop has already reported on standard error.
void print_train_result(const Flags *flags, const TrainResult *result);
