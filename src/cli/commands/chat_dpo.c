// `nanochat chat-dpo`: learns from pairs of a chosen and a rejected reply. The work is in train/stages/dpo.c.
#include "cli/commands.h"
#include "cli/tuning_flags.h"
#include "train/stages/dpo.h"

static bool run(Flags *flags) {
    AUTO(tuning_flags_free) TuningFlags tuning = {.options = tuning_options_new(STAGE_SFT)};
    TuningOptions *options = &tuning.options;
    options->beta = 0.1;
    declare_tuning(flags, &tuning, STAGE_DPO);
    flag_real(flags, "beta", &options->beta, 0, 1e3, "higher keeps the model closer to the starting one");
    declare_tuning_details(flags, options, STAGE_DPO);
    declare_eval_tokens(flags, &options->train);
    if (!parse_tuning(flags, &tuning)) return false;
    if (!options->train.data.count)
        return fail_usage("pass --data: records with a prompt, \"chosen\" and \"rejected\"");
    if (options->beta == 0) return fail_usage("with --beta 0 the loss is constant, so nothing would be learned");

    AUTO(train_result_free) TrainResult result = {0};
    if (!tune_on_preferences(options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command chat_dpo_command = {
    .name = "chat-dpo",
    .summary = "teach a chat model which of two replies you prefer",
    .example = "nanochat chat-dpo --data pairs.jsonl --beta 0.1",
    .run = run,
};
