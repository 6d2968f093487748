// The names are those that TRL's and PEFT's users know. train/stages/tuning_defaults.c chooses the defaults.
#include "cli/tuning_flags.h"

#include "model/lora.h"

void declare_tuning(Flags *flags, TuningFlags *tuning, Stage stage) {
    TuningOptions *options = &tuning->options;
    declare_start(flags, &options->train);
    flag_text(flags, "init-from", &tuning->init_from, "the same, but with a fresh optimizer");
    flag_real(flags, "num-epochs", &options->epochs, 0, 1e6, "passes over the data (default: by its size)");
    flag_integer(flags, "batch-size", &options->batch_size, 1, 1 << 20,
                 stage == STAGE_SFT ? "conversations in a step (default: 8, or more with much data)"
                                    : "pairs in a step (default: 8, or more with much data)");
    flag_real(flags, "lr", &options->lr, 0, 1e3, "the peak learning rate (default: by the model's width)");
    flag_choice(flags, "optimizer", &options->optimizer, "adamw|muon",
                stage == STAGE_SFT ? "(default: muon for nanochat's own models, else adamw)" : "(default: adamw)");
    flag_integer(flags, "lora-rank", &options->lora.rank, 0, MAX_LORA_RANK,
                 "train only an adapter of this rank; 0 for all weights (default: as the starting model was)");
    flag_real(flags, "lora-alpha", &options->lora.alpha, 0, 1e6,
              "the adapter is scaled by alpha / rank (default: twice the rank)");
}

void declare_tuning_details(Flags *flags, TuningOptions *options, Stage stage) {
    flag_real(flags, "warmup-ratio", &options->warmup_ratio, 0, 1, "the share of the run over which the rates rise");
    flag_real(flags, "weight-decay", &options->weight_decay, 0, 1e3, "of the matrices (default: none)");
    flag_real(flags, "max-grad-norm", &options->max_grad_norm, 0, 1e30,
              "adamw clips the gradient to this norm; 0 for not at all (default: 1)");
    flag_real(flags, "init-lr-frac", &options->initial_lr_fraction, 0, 1e3,
              "a factor on every rate (default: 1 with adamw, and up to 0.8 with muon)");
    flag_integer(flags, "sample-every", &options->train.sample_every, -1, INT32_MAX,
                 "steps between replies to held-out prompts; -1 for none (default: at the end)");
    declare_training(flags, &options->train, stage);
}

bool parse_tuning(Flags *flags, TuningFlags *tuning) {
    if (!flags_parse(flags)) return false;
    TrainOptions *train = &tuning->options.train;
    if (!check_tag(train->tag) || !check_steps(flags, train)) return false;
    if (tuning->init_from && train->start.path) return fail_usage("pass either --model or --init-from");
    train->start.tag = train->tag; // --model-tag names both the input and the output
    if (!tuning->init_from) return true;
    if (tuning->options.load_optimizer == 1) flags_note_ignored(flags, "load-optimizer", "with --init-from");
    train->start.path = tuning->init_from;
    tuning->options.load_optimizer = 0;
    return true;
}
