#include "cli/commands.h"
#include "cli/training.h"
#include "train/stages/sft.h"

static bool run(Flags *flags) {
    SftOptions options = sft_defaults();
    TrainOptions *train = &options.train;
    AUTO(train_result_free) TrainResult result = {0};
    const char *init_from = NULL;
    declare_start(flags, train);
    flag_text(flags, "init-from", &init_from, "the same, but with a fresh optimizer");
    flag_integer(flags, "load-optimizer", &options.load_optimizer, 0, 1, "carry the optimizer's state over");
    flag_real(flags, "init-lr-frac", &options.initial_lr_fraction, 0, 1e3, "a factor on the base run's learning rates");
    flag_real(flags, "warmup-ratio", &options.warmup_ratio, 0, 1, "the share of the run over which the rates rise");
    flag_integer(flags, "mmlu-epochs", &options.mmlu_epochs, 0, 1000,
                 "without --data, passes over MMLU in the mixture");
    flag_integer(flags, "gsm8k-epochs", &options.gsm8k_epochs, 0, 1000, "and over GSM8K");
    flag_integer(flags, "chatcore-every", &train->benchmark_every, -1, INT32_MAX,
                 "steps between ChatCORE evaluations (default: 200, or none with --data)");
    flag_integer(flags, "chatcore-max-cat", &options.benchmark_choices, -1, INT32_MAX,
                 "most problems of a multiple-choice task (default: all)");
    flag_integer(flags, "chatcore-max-sample", &train->benchmark_items, -1, INT32_MAX, "and of another; -1 for all");
    declare_token_counts(flags, train);
    declare_training(flags, train);
    bool ok = flags_parse(flags) && check_tag(train->tag) &&
              (!init_from || !train->start.path || fail_usage("pass either --model or --init-from"));
    train->start.tag = train->tag;
    if (init_from) {
        train->start.path = init_from;
        options.load_optimizer = 0;
    }
    ok = ok && fine_tune(&options, &result);
    if (ok) print_train_result(flags, &result);
    train_options_free(train);
    return ok;
}

const Command chat_sft_command = {"chat-sft", "fine-tune a base model on upstream's mixture, or on your conversations",
                                  "nanochat chat-sft --data conversations.jsonl", run};
