#include "cli/commands.h"
#include "cli/commands/bench_engine.h"
#include "cli/output.h"
#include "cli/training.h"
#include "measure/training_speed.h"
#include "model/stats.h"
#include "os/system.h"
#include "train/stages/pretrain.h"

static bool bench_train(Flags *flags) {
    PretrainOptions options = pretrain_defaults();
    int64_t vocab_size = 32768;
    declare_pretraining(flags, &options);
    flag_integer(flags, "vocab-size", &vocab_size, 1, MAX_VOCAB_SIZE, "tokens in the vocabulary");
    bool ok = flags_parse(flags);
    if (options.train.steps <= 0) options.train.steps = 3;
    Recipe recipe;
    double speed;
    ok = ok && recipe_decide(&recipe, &options, vocab_size, NULL) && measure_training(&recipe, &speed);
    train_options_free(&options.train);
    if (!ok) return false;
    double flops = speed * model_stats(&recipe.config).flops_per_token;
    if (flags->json)
        print_json(json_pack("{s:f, s:f, s:I}", "tokens_per_second", speed, "flops_per_second", flops,
                             "peak_memory_bytes", (json_int_t)system_peak_memory()));
    else
        printf("%.0f tokens/s, %.0f GFLOP/s, %.2f GB at most\n", speed, flops / 1e9,
               (double)system_peak_memory() / 1e9);
    return true;
}

static bool bench_loader(Flags *flags) {
    PretrainOptions options = pretrain_defaults();
    double speed;
    declare_pretraining(flags, &options);
    bool ok = flags_parse(flags);
    if (options.train.steps <= 0) options.train.steps = 20;
    ok = ok && measure_loader(&options, &speed);
    train_options_free(&options.train);
    if (ok && flags->json)
        print_json(json_pack("{s:f}", "tokens_per_second", speed));
    else if (ok)
        printf("%.0f tokens/s\n", speed);
    return ok;
}

static const Command SUBJECTS[] = {
    {"bench train", "measure training steps, on random tokens",
     "nanochat bench train --depth 6 --head-dim 64 --max-seq-len 512 --total-batch-size 16384", bench_train},
    {"bench infer", "measure prefill and decoding", "nanochat bench infer --depth 12 --quant int8", bench_infer},
    {"bench batch", "measure the engine on prompts of mixed lengths", "nanochat bench batch --depth 4 --prompts 50",
     bench_batch},
    {"bench loader", "measure reading, tokenizing and packing text", "nanochat bench loader --data books/",
     bench_loader},
};

static bool run(Flags *flags) { return flags_run_subject(flags, SUBJECTS, COUNT_OF(SUBJECTS)); }

const Command bench_command = {
    "bench", "measure the speed of `train`, `infer`, a ragged `batch` or the data `loader`",
    "nanochat bench train --depth 6 --head-dim 64 --max-seq-len 512 --total-batch-size 16384", run};
