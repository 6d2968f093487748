// `nanochat base-train`: pretraining. Its flags are in cli/training.c, and the work in train/stages/pretrain.c.
#include "cli/commands.h"
#include "cli/training.h"
#include "os/progress.h"
#include "os/system.h"
#include "train/stages/pretrain.h"

static void note_given_flags(const Flags *flags, PretrainOptions *options) {
    options->given.data_ratio = flag_was_given(flags, "target-param-data-ratio") && options->data_ratio > 0;
    options->given.weight_decay = flag_was_given(flags, "weight-decay");
    options->given.warmup_steps = flag_was_given(flags, "warmup-steps");
    options->given.warmdown_ratio = flag_was_given(flags, "warmdown-ratio");
    options->given.final_lr_fraction = flag_was_given(flags, "final-lr-frac");
    options->given.eval_every = flag_was_given(flags, "eval-every");
    options->given.eval_tokens = flag_was_given(flags, "eval-tokens");
}

static bool run(Flags *flags) {
    AUTO(free_pretraining_flags) PretrainOptions options = pretrain_defaults();
    options.started_at = seconds_now();
    flag_real(flags, "minutes", &options.minutes, 0.001, 1e6, "size the model and the run to end within this time");
    declare_pretraining(flags, &options);
    flag_switch(flags, "no-shuffle", &options.keeps_order, "read --data in order, and hold out its end");
    if (!flags_parse(flags)) return false;
    note_given_flags(flags, &options);
    if (!check_tag(options.train.tag)) return false;
    if (!check_steps(flags, &options.train)) return false;
    if (options.asks_for_fp8) note("fp8 is not supported, so training uses the usual precision");

    AUTO(train_result_free) TrainResult result = {0};
    if (!pretrain(&options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command base_train_command = {
    .name = "base-train",
    .summary = "pretrain a model on text",
    .example = "nanochat base-train --data books/ --minutes 10",
    .run = run,
};
