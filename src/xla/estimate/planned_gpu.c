// A machine with GPUs that is not here. XLA's CUDA plugin compiles for it with no card and no driver.
#include "xla/estimate/gpu_cost.h"
#include "xla/estimate/planned.h"

typedef struct {
    Planned planned;
    GpuMachine machine;
} PlannedGpu;

static PJRT_NamedValue text_option(const char *name, const char *text) {
    return pjrt_option(name, (PJRT_NamedValue){.type = PJRT_NamedValue_kString, .string_value = text});
}

static bool load_topology(PlannedGpu *gpu, const char *plugin) {
    AUTO_FREE char *card = gpu_target_config(gpu->machine.gpu);
    AUTO_FREE char *shape = format_string("1x1x%d", gpu->machine.cards); // partitions x hosts x cards on each
    PJRT_NamedValue settings[] = {text_option("target_config", card), text_option("topology", shape)};
    return planned_load(&gpu->planned, plugin, "", settings, COUNT_OF(settings));
}

static bool estimate_from_dumps(Planned *planned, const char *dumps, Estimate *estimate) {
    const PlannedGpu *gpu = (PlannedGpu *)planned;
    AUTO(file_unmap) Slice hlo = {0};
    AUTO(file_unmap) Slice thunks = {0};
    return dumps && map_dump(dumps, "*gpu_after_optimizations.txt", &hlo) &&
           map_dump(dumps, "*thunk_sequence_after_thunk_passes.txt", &thunks) &&
           estimate_gpu_program(hlo, thunks, gpu->machine.gpu, planned->xla.device.replicas, estimate);
}

Device *xla_plan_for_gpus(XlaOptions options, GpuMachine machine) {
    PlannedGpu *gpu = NEW(PlannedGpu, 1);
    Planned *planned = &gpu->planned;
    planned->cost = estimate_from_dumps;
    planned->dump_flags[0] = "xla_gpu_collect_cost_model_stats=true";
    // That flag also asks for a second model's figures, which fails for any card before Hopper.
    planned->dump_flags[1] = "xla_disable_hlo_passes=sol-gpu-cost-model-stats-collection";
    planned->xla.capability = machine.gpu->capability;
    gpu->machine = machine;
    double memory_bytes = GPU_MEMORY_SHARE * machine.gpu->memory_bytes;
    bool ok = planned_start(planned, options, machine.gpu->kind, machine.cards, memory_bytes);
    if (ok && options.plugin) ok = load_topology(gpu, options.plugin);
    if (ok) return &planned->xla.device;
    device_close(&planned->xla.device);
    return NULL;
}
