#include "cli/commands.h"
#include "cli/training.h"
#include "train/sft.h"

static bool run(Flags *flags) {
    SftOptions options = sft_defaults();
    TrainOptions *train = &options.train;
    AUTO(train_result_free) TrainResult result = {0};
    const char *init_from = NULL;
    flag_text(flags, "model-tag", &train->tag,
              "the base run to start from (default: the deepest), and the output's name");
    flag_integer(flags, "model-step|step", &train->start.step, -1, INT32_MAX, "its step (default: the last)");
    flag_text(flags, "model", &train->start.path, "or a checkpoint's file or folder");
    flag_text(flags, "init-from", &init_from, "the same, but with a fresh optimizer");
    flag_integer(flags, "load-optimizer", &options.load_optimizer, 0, 1, "carry the optimizer's state over");
    flag_real(flags, "init-lr-frac", &options.initial_lr_fraction, 0, 1e3, "a factor on the base run's learning rates");
    flag_real(flags, "warmup-ratio", &options.warmup_ratio, 0, 1, "the share of the run over which the rates rise");
    declare_training(flags, train);
    declare_unused(flags, "chatcore-every|chatcore-max-cat|chatcore-max-sample",
                   "upstream's; ChatCORE is not evaluated");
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

const Command chat_sft_command = {"chat-sft", "fine-tune a base model on conversations",
                                  "nanochat chat-sft --data conversations.jsonl", run};
