#include "device/open.h"

#include "cpu/cpu.h"
#include "device/plugins.h"
#include "os/file.h"
#include "os/progress.h"
#include "xla/xla.h"

static bool is(const char *text, const char *word) { return text && !strcmp(text, word); }

static bool gpu_is_attached(void) { return file_size("/dev/nvidiactl") >= 0 || file_size("/dev/dxg") >= 0; }

static XlaOptions xla_options(DeviceOptions options, const Plugin *plugin, const char *path) {
    FusedAttention own = is(plugin->device, "tpu")    ? ATTENTION_MOSAIC
                         : is(plugin->device, "cuda") ? ATTENTION_CUDNN
                                                      : ATTENTION_PLAIN;
    FusedAttention attention = is(options.attention, "plain")      ? ATTENTION_PLAIN
                               : is(options.attention, "emulated") ? ATTENTION_EMULATED
                                                                   : own;
    const char *dump_folder = options.dump_folder ? options.dump_folder : environment("NANOCHAT_DUMP_PROGRAMS");
    return (XlaOptions){plugin->device, path, (int)options.replicas, attention, !options.inference_only, dump_folder};
}

static Device *open_plugin(DeviceOptions options, const char *name) {
    const Plugin *plugin = plugin_named(name);
    if (!plugin) {
        fail_usage("unknown device \"%s\": choose auto, cpu, xla-cpu, cuda or tpu", name);
        return NULL;
    }
    if (is(name, "cuda") && !gpu_is_attached() && !environment(plugin->variable))
        return fail_null("this machine has no NVIDIA GPU, or no driver for it");
    AUTO_FREE char *path = plugin_find(plugin);
    Device *device = path ? xla_open(xla_options(options, plugin, path)) : NULL;
    // libtpu is tried even so, since it may know a chip that is newer than this program.
    if (!device && is(name, "tpu") && !tpu_is_attached())
        fail_in("this machine has no TPU that we know of (`nanochat plan` compiles for one without it)");
    return device;
}

static Device *open_cpu(DeviceOptions options) {
    if (options.replicas > 1)
        fail_usage("the cpu device is a single one: --num-devices needs an XLA device");
    else if (is(options.dtype, "bf16"))
        fail_usage(
            "the cpu device computes in f32: --dtype bf16 needs an XLA device, but --quant bf16 halves the weights");
    else
        return cpu_open((int)options.threads, getenv("NANOCHAT_KERNELS"));
    return NULL;
}

// Nobody rents a TPU to run on its host, but many have a GPU that they have not set up.
static Device *open_best(DeviceOptions options) {
    if (tpu_is_attached()) return open_plugin(options, "tpu");
    Device *gpu = gpu_is_attached() ? open_plugin(options, "cuda") : NULL;
    if (!gpu && gpu_is_attached()) note("Using the cpu, not the GPU: %s", error_message());
    return gpu ? gpu : open_cpu(options);
}

static Device *with_precision(Device *device, DeviceOptions options) {
    if (!device) return NULL;
    if (!options.dtype && device->is_accelerator && device->dtype == F32)
        note("%s is older than compute capability 8.0, so it runs in f32, with plain attention", device->description);
    if (options.dtype) device->dtype = is(options.dtype, "bf16") ? BF16 : F32;
    return device;
}

Device *device_open(DeviceOptions options) {
    const char *name = options.name && *options.name ? options.name : getenv("NANOCHAT_DEVICE");
    bool is_auto = !name || !*name || is(name, "auto");
    return with_precision(is_auto           ? open_best(options)
                          : is(name, "cpu") ? open_cpu(options)
                                            : open_plugin(options, name),
                          options);
}

bool device_open_planned(DeviceOptions options, const char *topology, bool compiles, PlannedDevice *planned) {
    TpuSlice slice = {0};
    GpuMachine machine = {0};
    if (!slice_named(topology, &slice) && !gpu_machine_named(topology, &machine))
        return fail_usage("unknown topology \"%s\": name a TPU slice as Google sells it, such as v2-8, v3-8, v4-8, "
                          "v5e-1, v5e-8, v5p-8, v6e-16 or tpu7x-8; or 1, 2, 4 or 8 GPUs, such as h100-8, a100-8, l4-1 "
                          "or t4-1",
                          topology);
    const Plugin *plugin = plugin_named(machine.gpu ? "cuda" : "tpu");
    AUTO_FREE char *path = compiles ? plugin_find(plugin) : NULL;
    if (compiles && !path) return false;
    XlaOptions xla = xla_options(options, plugin, path);
    Device *device = machine.gpu ? xla_plan_for_gpus(xla, machine) : xla_plan_for_tpus(xla, slice);
    if (!with_precision(device, options)) return false;
    if (machine.gpu)
        *planned = (PlannedDevice){device, machine.cards, machine.gpu->flops * device->replicas};
    else
        *planned = (PlannedDevice){device, slice.chips, slice.chip->flops * device->replicas};
    return true;
}
