// `nanochat chat-sft`: supervised fine-tuning on conversations. The work is in train/stages/sft.c.
#include "cli/commands.h"
#include "cli/tuning_flags.h"
#include "train/stages/sft.h"

static void declare_upstreams_flags(Flags *flags, TuningOptions *options) {
    TrainOptions *train = &options->train;
    flag_integer(flags, "load-optimizer", &options->load_optimizer, 0, 1,
                 "carry muon's state over (default: 1, if the batch is counted in tokens)");
    flag_integer(flags, "mmlu-epochs", &options->mmlu_epochs, 0, 1000,
                 "without --data, passes over MMLU in the mixture");
    flag_integer(flags, "gsm8k-epochs", &options->gsm8k_epochs, 0, 1000, "and over GSM8K");
    flag_integer(flags, "chatcore-every", &train->benchmark_every, -1, INT32_MAX,
                 "steps between ChatCORE evaluations (default: 200, or none with --data)");
    flag_integer(flags, "chatcore-max-cat", &options->benchmark_choices, -1, INT32_MAX,
                 "most problems of a multiple-choice task (default: all)");
    flag_integer(flags, "chatcore-max-sample", &train->benchmark_items, -1, INT32_MAX, "and of another; -1 for all");
    declare_token_counts(flags, train);
}

static bool run(Flags *flags) {
    AUTO(tuning_flags_free) TuningFlags tuning = {.options = tuning_options_new(STAGE_BASE)};
    declare_tuning(flags, &tuning, STAGE_SFT);
    declare_tuning_details(flags, &tuning.options, STAGE_SFT);
    declare_upstreams_flags(flags, &tuning.options);
    if (!parse_tuning(flags, &tuning)) return false;

    AUTO(train_result_free) TrainResult result = {0};
    if (!fine_tune(&tuning.options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command chat_sft_command = {
    .name = "chat-sft",
    .summary = "fine-tune a model on your conversations, or on upstream's mixture",
    .example = "nanochat chat-sft --init-from HuggingFaceTB/SmolLM2-135M-Instruct --data examples.csv",
    .run = run,
};
