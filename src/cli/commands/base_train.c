#include "cli/commands.h"
#include "cli/training.h"
#include "os/progress.h"
#include "train/stages/pretrain.h"

static bool run(Flags *flags) {
    PretrainOptions options = pretrain_defaults();
    AUTO(train_result_free) TrainResult result = {0};
    declare_pretraining(flags, &options);
    bool ok = flags_parse(flags) && check_tag(options.train.tag);
    if (ok && options.asks_for_fp8) note("fp8 is not supported, so training uses the usual precision");
    ok = ok && pretrain(&options, &result);
    if (ok) print_train_result(flags, &result);
    train_options_free(&options.train);
    return ok;
}

const Command base_train_command = {
    "base-train", "pretrain a model on text",
    "nanochat base-train --data books/ --depth 4 --max-seq-len 256 --total-batch-size 4096 --num-iterations 500", run};
