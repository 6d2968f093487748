#include "device/open.h"

#include "base/file.h"
#include "base/progress.h"
#include "cpu/cpu.h"
#include "device/plugins.h"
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
    return (XlaOptions){plugin->device, path, (int)options.replicas, attention};
}

static Device *open_plugin(DeviceOptions options, const char *name) {
    const Plugin *plugin = plugin_named(name);
    if (!plugin) {
        fail_usage("unknown device \"%s\": choose auto, cpu, xla-cpu, cuda or tpu", name);
        return NULL;
    }
    if (is(name, "tpu") && !tpu_is_attached())
        return fail_null("this machine has no TPU; `nanochat plan` compiles for one without it");
    if (is(name, "cuda") && !gpu_is_attached()) return fail_null("this machine has no NVIDIA GPU, or no driver for it");
    AUTO_FREE char *path = plugin_find(plugin);
    return path ? xla_open(xla_options(options, plugin, path)) : NULL;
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
    device->only_infers = options.only_infers;
    device->host_threads = (int)options.threads;
    if (options.quant) device->weight_bits = is(options.quant, "int4") ? 4 : is(options.quant, "int8") ? 8 : 16;
    if (options.cache_dtype) device->cache_bits = is(options.cache_dtype, "bf16") ? 16 : 32;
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

bool device_open_planned(DeviceOptions options, const char *topology, PlannedDevice *planned) {
    TpuSlice slice;
    if (!slice_named(topology, &slice)) return false;
    const Plugin *plugin = plugin_named("tpu");
    AUTO_FREE char *path = plugin_find(plugin);
    Device *device = path ? with_precision(xla_open_planned(xla_options(options, plugin, path), slice), options) : NULL;
    if (device) *planned = (PlannedDevice){device, slice.chips, slice.chip->flops * device->replicas};
    return device;
}
