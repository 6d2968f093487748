// `nanochat base-train`: pretraining. Its flags are in cli/training.c, and the work in train/stages/pretrain.c.
#include "cli/commands.h"
#include "cli/training.h"
#include "os/progress.h"
#include "train/stages/pretrain.h"

static bool run(Flags *flags) {
    AUTO(free_pretraining_flags) PretrainOptions options = pretrain_defaults();
    declare_pretraining(flags, &options);
    if (!flags_parse(flags)) return false;
    if (!check_tag(options.train.tag)) return false;
    if (!check_steps(flags, &options.train)) return false;
    if (options.asks_for_fp8) note("fp8 is not supported, so training uses the usual precision");
    flags_note_ignored(flags, "fp8-recipe", "here, as fp8 is not supported");

    AUTO(train_result_free) TrainResult result = {0};
    if (!pretrain(&options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command base_train_command = {
    .name = "base-train",
    .summary = "pretrain a model on text",
    .example =
        "nanochat base-train --data books/ --depth 4 --max-seq-len 256 --total-batch-size 4096 --num-iterations 500",
    .run = run,
};
