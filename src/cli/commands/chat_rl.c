// `nanochat chat-rl`: reinforcement learning on problems whose answers can be checked. The work is in
// train/stages/rl.c.
#include "cli/commands.h"
#include "cli/grader_flags.h"
#include "cli/training.h"
#include "train/stages/rl.h"

static void free_flags(RlOptions *options) { train_options_free(&options->train); }

static void declare_flags(Flags *flags, RlOptions *options) {
    declare_start(flags, &options->train);
    declare_grader(flags, &options->grader);
    flag_integer(flags, "num-epochs", &options->epochs, 1, INT32_MAX, "passes over the problems");
    flag_integer(flags, "examples-per-step", &options->problems_per_step, 1, 1 << 16, "problems in a step");
    flag_integer(flags, "num-samples", &options->samples, 2, 1 << 16, "replies to each");
    flag_integer(flags, "max-new-tokens", &options->max_tokens, 1, 1 << 20, "most tokens in a reply");
    flag_real(flags, "temperature", &options->sampling.temperature, 0, 1000, "of the replies");
    flag_integer(flags, "top-k", &options->sampling.top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_real(flags, "init-lr-frac", &options->initial_lr_fraction, 0, 1e3, "a factor on the learning rates");
    flag_real(flags, "weight-decay", &options->weight_decay, 0, 1e3, "Muon's");
    flag_integer(flags, "eval-examples", &options->eval_problems, 1, INT32_MAX, "most problems to measure pass@k on");
    flag_integer(flags, "eval-samples", &options->eval_samples, 1, 1 << 16,
                 "its highest k (default: --device-batch-size, or 8)");
    flag_text(flags, "rollouts", &options->rollouts, "append every reply and its reward to this file, as JSON Lines");
    declare_training(flags, &options->train, STAGE_RL);
}

static bool run(Flags *flags) {
    AUTO(free_flags) RlOptions options = rl_defaults();
    declare_flags(flags, &options);
    if (!flags_parse(flags)) return false;
    if (!check_tag(options.train.tag)) return false;
    if (!check_steps(flags, &options.train)) return false;
    if (!check_grader(flags, options.grader, &options.train.data)) return false;
    options.train.start.tag = options.train.tag; // --model-tag names both the input and the output

    AUTO(train_result_free) TrainResult result = {0};
    if (!reinforce(&options, &result)) return false;
    print_train_result(flags, &result);
    return true;
}

const Command chat_rl_command = {
    .name = "chat-rl",
    .summary = "reinforce a chat model's right answers, to GSM8K or your own problems",
    .example = "nanochat chat-rl --data problems.jsonl --num-epochs 2",
    .run = run,
};
