#include "xla/estimate/gpus.h"

enum { MAX_CARDS = 8 }; // several hosts would need a coordinator

// The H100 is the SXM card with 80 GB, and the A100 the one with 40. The L4 and T4 talk over PCIe.
static const Gpu gpus[] = {
    {"h100", "NVIDIA H100", 90, 132, 128, 2048, 50, 228, 227, 1.98e9, 85e9, 3350e9, 989e12, 450e9},
    {"a100", "NVIDIA A100", 80, 108, 64, 2048, 40, 164, 163, 1.41e9, 42e9, 1555e9, 312e12, 300e9},
    {"l4", "NVIDIA L4", 89, 58, 128, 1536, 48, 100, 99, 2.04e9, 23e9, 300e9, 121e12, 32e9},
    {"t4", "NVIDIA T4", 75, 40, 64, 1024, 4, 64, 64, 1.59e9, 15e9, 320e9, 8.1e12, 16e9},
};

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
