#include "cli/commands.h"
#include "cli/training.h"
#include "train/stages/rl.h"

static bool run(Flags *flags) {
    RlOptions o = rl_defaults();
    AUTO(train_result_free) TrainResult result = {0};
    declare_start(flags, &o.train);
    flag_integer(flags, "num-epochs", &o.epochs, 1, INT32_MAX, "passes over the problems");
    flag_integer(flags, "examples-per-step", &o.problems_per_step, 1, 1 << 16, "problems in a step");
    flag_integer(flags, "num-samples", &o.samples, 2, 1 << 16, "replies to each");
    flag_integer(flags, "max-new-tokens", &o.max_tokens, 1, 1 << 20, "most tokens in a reply");
    flag_real(flags, "temperature", &o.sampling.temperature, 0, 1000, "of the replies");
    flag_integer(flags, "top-k", &o.sampling.top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_real(flags, "init-lr-frac", &o.initial_lr_fraction, 0, 1e3,
              "a factor on the learning rates: by default 0.2, 0.004, 0.02 and 0.5");
    flag_real(flags, "weight-decay", &o.weight_decay, 0, 1e3, "Muon's");
    flag_integer(flags, "eval-examples", &o.eval_problems, 1, INT32_MAX, "most problems to measure pass@k on");
    flag_integer(flags, "eval-samples", &o.eval_samples, 1, 1 << 16,
                 "its highest k (default: --device-batch-size, or 8)");
    flag_text(flags, "rollouts", &o.rollouts, "append every reply and its reward to this file, as JSON Lines");
    declare_training(flags, &o.train);
    bool ok = flags_parse(flags) && check_tag(o.train.tag);
    o.train.start.tag = o.train.tag;
    ok = ok && reinforce(&o, &result);
    if (ok) print_train_result(flags, &result);
    train_options_free(&o.train);
    return ok;
}

const Command chat_rl_command = {"chat-rl", "reinforce a chat model's right answers, to GSM8K or your own problems",
                                 "nanochat chat-rl --data problems.jsonl --num-epochs 2", run};
