#include "base/system.h"
#include "cli/commands.h"
#include "cli/training.h"
#include "train/measure.h"
#include "train/pretrain.h"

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
    double flops = speed * census_of(&recipe.config).flops_per_token;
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

static bool open_random_model(Loaded *loaded, const PretrainOptions *options, int64_t vocab_size) {
    Recipe recipe;
    if (!recipe_decide(&recipe, options, vocab_size, NULL)) return false;
    loaded->device_options.replicas = 1;
    loaded->device = device_open(loaded->device_options);
    loaded->model = loaded->device ? model_new(&recipe.config, loaded->device) : NULL;
    return loaded->model && model_initialize(loaded->model, 0);
}

static bool bench_infer(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base"};
    PretrainOptions dial = pretrain_defaults();
    int64_t vocab_size = 32768, prompt_tokens = 512, new_tokens = 128;
    dial.train.steps = 1;
    flag_integer(flags, "depth", &dial.depth, 1, 256, "measure random weights of this depth, not a saved model");
    flag_integer(flags, "vocab-size", &vocab_size, 2, MAX_VOCAB_SIZE, "and this vocabulary");
    flag_integer(flags, "prompt-tokens", &prompt_tokens, 1, 1 << 20, "to prefill");
    flag_integer(flags, "max-tokens", &new_tokens, 1, 1 << 20, "to decode, from an empty context");
    declare_model(flags, &loaded);
    declare_device(flags, &loaded.device_options);
    double prefill, decode;
    if (!flags_parse(flags) ||
        !(dial.depth ? open_random_model(&loaded, &dial, vocab_size) : loaded_open(&loaded, false)) ||
        !measure_inference(loaded.model, prompt_tokens, new_tokens, &prefill, &decode))
        return false;
    if (flags->json)
        print_json(json_pack("{s:f, s:f}", "prefill_tokens_per_second", prefill, "decode_tokens_per_second", decode));
    else
        printf("prefill %.1f tokens/s, decode %.1f tokens/s\n", prefill, decode);
    return true;
}

static bool run(Flags *flags) {
    const char *subject = flags_subject(flags);
    if (subject && !strcmp(subject, "train")) return bench_train(flags);
    if (subject && !strcmp(subject, "infer")) return bench_infer(flags);
    if (subject && !strcmp(subject, "loader")) return bench_loader(flags);
    return (subject || flags_parse(flags) || !flags->helped) &&
           fail_usage("say what to measure: train, infer or loader");
}

const Command bench_command = {
    "bench", "measure the speed of `train`, `infer` or the data `loader`",
    "nanochat bench train --depth 6 --head-dim 64 --max-seq-len 512 --total-batch-size 16384", run};
