// A planned machine with GPUs. XLA's CUDA plugin compiles for it with no card and no driver.
#include "os/file.h"
#include "xla/estimate/gpu_cost.h"
#include "xla/estimate/planned.h"
#include "xla/xla.h"

typedef struct {
    Planned planned;
    GpuMachine machine;
} PlannedGpu;

static bool load_topology(PlannedGpu *gpu, const char *plugin) {
    AUTO_FREE char *card = gpu_target_config(gpu->machine.gpu);
    AUTO_FREE char *shape = format_string("1x1x%d", gpu->machine.cards); // partitions x hosts x cards on each
    PJRT_NamedValue settings[] = {pjrt_text_option("target_config", card), pjrt_text_option("topology", shape)};
    return planned_load(&gpu->planned, plugin, "", settings, COUNT_OF(settings));
}

static bool estimate_from_dumps(Planned *planned, const char *dumps, Estimate *estimate) {
    const PlannedGpu *gpu = (PlannedGpu *)planned;
    if (!dumps) return false;
    AUTO(file_unmap) Slice hlo = {0};
    if (!map_dump(dumps, "*gpu_after_optimizations.txt", &hlo)) return false;
    AUTO(file_unmap) Slice thunks = {0};
    if (!map_dump(dumps, "*thunk_sequence_after_thunk_passes.txt", &thunks)) return false;
    return estimate_gpu_program(hlo, thunks, gpu->machine.gpu, planned->xla.device.replicas, estimate);
}

static bool start_planning(PlannedGpu *gpu, XlaOptions options) {
    GpuMachine machine = gpu->machine;
    double memory_bytes = GPU_MEMORY_SHARE * machine.gpu->memory_bytes;
    if (!planned_start(&gpu->planned, options, machine.gpu->kind, machine.cards, memory_bytes)) return false;
    if (!options.plugin) return true;
    return load_topology(gpu, options.plugin);
}

Device *xla_plan_for_gpus(XlaOptions options, GpuMachine machine) {
    PlannedGpu *gpu = NEW(PlannedGpu, 1);
    gpu->machine = machine;
    Planned *planned = &gpu->planned;
    planned->xla.capability = machine.gpu->capability;
    planned->after_compiling = estimate_from_dumps;
    // The first flag puts the compiler's estimates in its dump. It also asks for a second model's, which fails for any
    // card before Hopper, so the other flag turns that model's pass off.
    planned->dump_flags[0] = "xla_gpu_collect_cost_model_stats=true";
    planned->dump_flags[1] = "xla_disable_hlo_passes=sol-gpu-cost-model-stats-collection";
    if (!start_planning(gpu, options)) {
        device_close(&planned->xla.device);
        return NULL;
    }
    return &planned->xla.device;
}
