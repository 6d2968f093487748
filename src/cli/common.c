// Declares the flags for the seed, the device and quantization.
#include "cli/common.h"

#include "model/quantized.h"

void declare_threads(Flags *flags, int64_t *threads) {
    flag_integer(flags, "threads", threads, 1, 1024, "threads for the cpu device and the data (default: one per core)");
}

void declare_seed(Flags *flags, int64_t *seed) {
    flag_integer(flags, "seed", seed, 0, MAX_EXACT_INTEGER, "for every random draw");
}

void declare_device(Flags *flags, DeviceOptions *device) {
    flag_text(flags, "device|device-type", &device->name,
              "auto, cpu, xla-cpu, cuda or tpu (default: $NANOCHAT_DEVICE, else auto)");
    flag_hints(flags, "auto|cpu|xla-cpu|cuda|tpu");
    flag_choice(flags, "dtype", &device->dtype, "f32|bf16",
                "of activations, or on cpu of training's products (default: bf16 on a TPU or GPU, else f32)");
    flag_integer(flags, "num-devices", &device->replicas, 1, 1 << 13,
                 "chips to use (default: all, but one to generate or measure decoding)");
    flag_choice(flags, "attention", &device->attention, "fused|plain|emulated",
                "in bf16: the chip's kernel, plain ops, or the TPU kernel's arithmetic");
    declare_threads(flags, &device->threads);
}

void note_idle_threads(const Flags *flags, const Device *device) {
    if (strcmp(device->name, "cpu") != 0)
        flags_note_ignored(flags, "threads", "on an XLA device, which chooses its own");
}

void declare_storage(Flags *flags, StorageFlags *given) {
    flag_choice(flags, "quant", &given->quant, "bf16|int8|int4", "round the weights to this as they are loaded");
    flag_choice(flags, "cache-dtype", &given->cache_dtype, "f32|bf16|int8",
                "of the KV cache (default: bf16 with --quant on cpu, else as --dtype)");
    flag_integer(flags, "context", &given->context, 2, 1 << 20,
                 "most tokens in a sequence (default: the model's, or less if that KV cache is too large)");
}

ModelOptions inference_options(StorageFlags given, const DeviceOptions *device) {
    ModelOptions options = {
        .inference_only = true, .weight_bits = quantized_bits(given.quant), .threads = (int)device->threads};
    options.context = given.context ? given.context : CONTEXT_TO_FIT;
    if (given.cache_dtype)
        options.cache_bits = strcmp(given.cache_dtype, "f32") == 0 ? 32 : quantized_bits(given.cache_dtype);
    return options;
}
