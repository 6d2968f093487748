#include "cli/common.h"

#include "model/exit.h"
#include "model/quantized.h"
#include "os/memory_info.h"
#include "os/progress.h"

void declare_threads(Flags *flags, int64_t *threads) {
    flag_integer(flags, "threads", threads, 1, 1024, "threads for the cpu device and the data (default: one per core)");
}

void declare_seed(Flags *flags, int64_t *seed) {
    flag_integer(flags, "seed", seed, 0, 0x1p53, "for every random draw");
}

void declare_device(Flags *flags, DeviceOptions *device) {
    flag_text(flags, "device|device-type", &device->name,
              "auto, cpu, xla-cpu, cuda or tpu (default: $NANOCHAT_DEVICE, else auto)");
    flag_hints(flags, "auto|cpu|xla-cpu|cuda|tpu");
    flag_choice(flags, "dtype", &device->dtype, "f32|bf16", "of activations (default: bf16 on a TPU or GPU, else f32)");
    flag_integer(flags, "num-devices", &device->replicas, 1, 1 << 13,
                 "chips to use (default: all, but one to generate or measure decoding)");
    flag_choice(flags, "attention", &device->attention, "fused|plain|emulated",
                "in bf16: the chip's kernel, plain ops, or the TPU kernel's arithmetic");
    declare_threads(flags, &device->threads);
}

void declare_quantization(Flags *flags, QuantizationFlags *given) {
    flag_choice(flags, "quant", &given->quant, "bf16|int8|int4", "round the weights to this as they are loaded");
    flag_choice(flags, "cache-dtype", &given->cache_dtype, "f32|bf16",
                "of the KV cache (default: bf16 with --quant on cpu, else as --dtype)");
}

ModelOptions inference_options(QuantizationFlags given, const DeviceOptions *device) {
    ModelOptions options = {
        .inference_only = true, .weight_bits = quantized_bits(given.quant), .threads = (int)device->threads};
    if (given.cache_dtype) options.cache_bits = strcmp(given.cache_dtype, "bf16") == 0 ? 16 : 32;
    return options;
}

void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens, int64_t *seed) {
    *sampling = (Sampling){.temperature = 0.6, .top_k = 50, .top_p = 1};
    *max_tokens = 256;

    flag_integer(flags, "max-tokens", max_tokens, 1, INT32_MAX, "most new tokens in a reply");
    flag_real(flags, "temperature|t", &sampling->temperature, 0, 1000, "0 always takes the likeliest token");
    flag_integer(flags, "top-k|k", &sampling->top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_real(flags, "top-p", &sampling->top_p, 0, 1, "sample among the likeliest tokens that hold this probability");
    if (!seed) return;
    *seed = 42;
    declare_seed(flags, seed);
}

void declare_exit(Flags *flags, EngineFlags *engine) {
    engine->options.confidence = -1;
    flag_real(flags, "early-exit", &engine->options.confidence, 0, 1,
              "skip the later layers for a token whose probability at the exit is above this");
    flag_switch(flags, "lossless", &engine->is_lossless, "only draft from the exit, and give the whole model's tokens");
}

void declare_engine(Flags *flags, EngineFlags *engine) {
    flag_integer(flags, "batch-size", &engine->options.rows, 1, 1024,
                 "replies at once on each chip (at most 64 unless given)");
    flag_integer(flags, "cache-tokens", &engine->options.cache_tokens, 1, 1 << 28,
                 "the KV cache's size on each chip (default: chosen to fit)");
    flag_integer(flags, "launch-steps", &engine->options.steps, 1, MAX_STEPS,
                 "most tokens a reply gets from one launch (default: 1 on cpu, else 8)");
    declare_exit(flags, engine);
}

bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options) {
    static const double DRAFT_CONFIDENCE = 0.3; // a wrong draft costs only time
    *options = engine.options;
    // The device counts the cache itself, but only after the host has made its index, at about 6 bytes a token.
    if (!memory_check(memory_now(), 6 * (double)options->cache_tokens, "the index of --cache-tokens")) return false;
    options->exit = engine.is_lossless ? EXIT_LOSSLESS : options->confidence >= 0 ? EXIT_CONFIDENT : EXIT_NEVER;
    if (options->confidence < 0) options->confidence = DRAFT_CONFIDENCE;
    if (options->exit == EXIT_NEVER) return true;
    if (!check_can_exit(config)) return false;
    if (!config->has_exit) note("This model was not trained with --train-exit, so its exit will seldom pay");
    return true;
}
