// The table of cards that we can plan for, and their description for XLA's compiler.
#include "xla/estimate/gpus.h"

enum { MAX_CARDS = 8 }; // of one host; several hosts would need a coordinating service

// The H100 is the SXM card with 80 GB, and the A100 the one with 40. The L4 and T4 talk over PCIe.
// clang-format off
static const Gpu gpus[] = {
    {.name = "h100", .kind = "NVIDIA H100", .capability = 90, .cores = 132, .fpus_per_core = 128, .threads_per_core = 2048,
     .l2_mib = 50, .shared_kib_per_core = 228, .shared_kib_per_block = 227,
     .clock = 1.98e9, .memory_bytes = 85e9, .memory_bandwidth = 3350e9, .flops = 989e12, .link_bandwidth = 450e9},
    {.name = "a100", .kind = "NVIDIA A100", .capability = 80, .cores = 108, .fpus_per_core = 64, .threads_per_core = 2048,
     .l2_mib = 40, .shared_kib_per_core = 164, .shared_kib_per_block = 163,
     .clock = 1.41e9, .memory_bytes = 42e9, .memory_bandwidth = 1555e9, .flops = 312e12, .link_bandwidth = 300e9},
    {.name = "l4", .kind = "NVIDIA L4", .capability = 89, .cores = 58, .fpus_per_core = 128, .threads_per_core = 1536,
     .l2_mib = 48, .shared_kib_per_core = 100, .shared_kib_per_block = 99,
     .clock = 2.04e9, .memory_bytes = 23e9, .memory_bandwidth = 300e9, .flops = 121e12, .link_bandwidth = 32e9},
    {.name = "t4", .kind = "NVIDIA T4", .capability = 75, .cores = 40, .fpus_per_core = 64, .threads_per_core = 1024,
     .l2_mib = 4, .shared_kib_per_core = 64, .shared_kib_per_block = 64,
     .clock = 1.59e9, .memory_bytes = 15e9, .memory_bandwidth = 320e9, .flops = 8.1e12, .link_bandwidth = 16e9},
};
// clang-format on

bool gpu_machine_named(const char *name, GpuMachine *machine) {
    for (const Gpu *gpu = gpus; gpu < gpus + COUNT_OF(gpus); gpu++) {
        for (int cards = 1; cards <= MAX_CARDS; cards *= 2) {
            AUTO_FREE char *candidate = format_string("%s-%d", gpu->name, cards);
            if (strcmp(name, candidate) != 0) continue;
            *machine = (GpuMachine){gpu, cards};
            return true;
        }
    }
    return false;
}

// XLA reads a missing field as 0, and then divides by it or silently emits other code. So every limit is given.
char *gpu_target_config(const Gpu *gpu) {
    static const char same_on_every_card[] =
        "threads_per_warp: 32 threads_per_block_limit: 1024 shared_memory_per_block: 49152 "
        "registers_per_core_limit: 65536 registers_per_block_limit: 65536 "
        "block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535 "
        "thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64 "
        "driver_version: \"13.0.0\" runtime_version: \"13.0.0\" dnn_version: \"9.10.0\"";
    Text text = {0};
    text_printf(&text, "platform_name: \"CUDA\" device_description_str: \"%s\" gpu_device_info { ", gpu->kind);
    text_printf(&text, "cuda_compute_capability { major: %d minor: %d %s } ", gpu->capability / 10,
                gpu->capability % 10, gpu->capability >= HOPPER ? "feature_extension: ACCELERATED_FEATURES" : "");
    text_printf(&text, "core_count: %d fpus_per_core: %d threads_per_core_limit: %d clock_rate_ghz: %g ", gpu->cores,
                gpu->fpus_per_core, gpu->threads_per_core, gpu->clock / 1e9);
    text_printf(&text, "device_memory_size: %.0f memory_bandwidth: %.0f l2_cache_size: %d ", gpu->memory_bytes,
                gpu->memory_bandwidth, gpu->l2_mib << 20);
    text_printf(&text, "shared_memory_per_core: %d shared_memory_per_block_optin: %d %s }",
                gpu->shared_kib_per_core << 10, gpu->shared_kib_per_block << 10, same_on_every_card);
    return text.items;
}
