// `nanochat chat-sft`: supervised fine-tuning on conversations. The work is in train/stages/sft.c.
#include "cli/commands.h"
#include "cli/training.h"
#include "train/stages/sft.h"

static void free_flags(SftOptions *options) { train_options_free(&options->train); }

static void declare_flags(Flags *flags, SftOptions *options, const char **init_from) {
    TrainOptions *train = &options->train;
    declare_start(flags, train);
    flag_text(flags, "init-from", init_from, "the same, but with a fresh optimizer");
    flag_integer(flags, "load-optimizer", &options->load_optimizer, 0, 1, "carry the optimizer's state over");
    flag_real(flags, "init-lr-frac", &options->initial_lr_fraction, 0, 1e3,
              "a factor on the base run's learning rates");
    flag_real(flags, "warmup-ratio", &options->warmup_ratio, 0, 1, "the share of the run over which the rates rise");
    flag_integer(flags, "mmlu-epochs", &options->mmlu_epochs, 0, 1000,
                 "without --data, passes over MMLU in the mixture");
    flag_integer(flags, "gsm8k-epochs", &options->gsm8k_epochs, 0, 1000, "and over GSM8K");
    flag_integer(flags, "chatcore-every", &train->benchmark_every, -1, INT32_MAX,
                 "steps between ChatCORE evaluations (default: 200, or none with --data)");
    flag_integer(flags, "chatcore-max-cat", &options->benchmark_choices, -1, INT32_MAX,
                 "most problems of a multiple-choice task (default: all)");
    flag_integer(flags, "chatcore-max-sample", &train->benchmark_items, -1, INT32_MAX, "and of another; -1 for all");
    declare_token_counts(flags, train);
    declare_training(flags, train, STAGE_SFT);
}

static bool run(Flags *flags) {
    AUTO(free_flags) SftOptions options = sft_defaults();
    const char *init_from = NULL;
    declare_flags(flags, &options, &init_from);
    if (!flags_parse(flags)) return false;

    TrainOptions *train = &options.train;
    if (!check_tag(train->tag)) return false;
    if (init_from && train->start.path) return fail_usage("pass either --model or --init-from");
    train->start.tag = train->tag; // --model-tag names both the input and the output
    if (init_from) {
        train->start.path = init_from;
        options.load_optimizer = 0;
    }

    AUTO(train_result_free) TrainResult result = {0};
    if (!fine_tune(&options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command chat_sft_command = {
    .name = "chat-sft",
    .summary = "fine-tune a base model on upstream's mixture, or on your conversations",
    .example = "nanochat chat-sft --data conversations.jsonl",
    .run = run,
};
