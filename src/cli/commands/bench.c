// `nanochat bench`: measures speed. The subjects `train` and `loader` are here, and `infer` and `batch` are in
// bench_engine.c.
#include "cli/commands.h"
#include "cli/commands/bench_engine.h"
#include "cli/output.h"
#include "cli/training.h"
#include "measure/training_speed.h"
#include "model/stats.h"
#include "os/system.h"
#include "train/stages/pretrain.h"

// Without --num-iterations.
enum { TRAIN_STEPS = 3, LOADER_STEPS = 20 };

static bool bench_train(Flags *flags) {
    AUTO(free_pretraining_flags) PretrainOptions options = pretrain_defaults();
    int64_t vocab_size = DEFAULT_VOCAB_SIZE;
    declare_pretraining(flags, &options);
    flag_integer(flags, "vocab-size", &vocab_size, 1, MAX_VOCAB_SIZE, "tokens in the vocabulary");
    if (!flags_parse(flags)) return false;
    if (options.train.steps <= 0) options.train.steps = TRAIN_STEPS;

    Recipe recipe;
    if (!recipe_decide(&recipe, &options, vocab_size, NULL)) return false;
    Device *device = device_open(recipe.options.train.device);
    if (!device) return false;
    note_idle_threads(flags, device);
    double tokens_per_second;
    bool is_measured = measure_training(&recipe, device, &tokens_per_second);
    device_close(device);
    if (!is_measured) return false;
    double flops_per_second = tokens_per_second * model_stats(&recipe.config).flops_per_token;
    json_int_t peak_bytes = (json_int_t)system_peak_memory();

    if (flags->json)
        print_json(json_pack("{s:f, s:f, s:I}", "tokens_per_second", tokens_per_second, "flops_per_second",
                             flops_per_second, "peak_memory_bytes", peak_bytes));
    else
        printf("%.0f tokens/s, %.0f GFLOP/s, %.2f GB at most\n", tokens_per_second, flops_per_second / 1e9,
               (double)peak_bytes / 1e9);
    return true;
}

static bool bench_loader(Flags *flags) {
    AUTO(free_pretraining_flags) PretrainOptions options = pretrain_defaults();
    declare_pretraining(flags, &options);
    if (!flags_parse(flags)) return false;
    if (options.train.steps <= 0) options.train.steps = LOADER_STEPS;

    double tokens_per_second;
    if (!measure_loader(&options, &tokens_per_second)) return false;

    if (flags->json)
        print_json(json_pack("{s:f}", "tokens_per_second", tokens_per_second));
    else
        printf("%.0f tokens/s\n", tokens_per_second);
    return true;
}

static const Command SUBJECTS[] = {
    {
        .name = "bench train",
        .summary = "measure training steps, on random tokens",
        .example = "nanochat bench train --depth 6 --head-dim 64 --max-seq-len 512 --total-batch-size 16384",
        .run = bench_train,
    },
    {
        .name = "bench infer",
        .summary = "measure prefill and decoding",
        .example = "nanochat bench infer --depth 12 --quant int8",
        .run = bench_infer,
    },
    {
        .name = "bench batch",
        .summary = "measure the engine on prompts of mixed lengths",
        .example = "nanochat bench batch --depth 4 --prompts 50",
        .run = bench_batch,
    },
    {
        .name = "bench loader",
        .summary = "measure reading, tokenizing and packing text",
        .example = "nanochat bench loader --data books/",
        .run = bench_loader,
    },
};

static bool run(Flags *flags) { return flags_run_subject(flags, SUBJECTS, COUNT_OF(SUBJECTS)); }

const Command bench_command = {
    .name = "bench",
    .summary = "measure the speed of `train`, `infer`, a ragged `batch` or the data `loader`",
    .example = "nanochat bench train --depth 6 --head-dim 64 --max-seq-len 512 --total-batch-size 16384",
    .run = run,
};
