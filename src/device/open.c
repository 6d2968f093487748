// Chooses a back end, and opens it.
#include "device/open.h"

#include "cpu/cpu.h"
#include "device/plugins.h"
#include "os/file.h"
#include "os/progress.h"
#include "xla/xla.h"

static bool equals(const char *text, const char *word) { return text && strcmp(text, word) == 0; } // text may be NULL

// By the driver's device file: on Linux, or under WSL.
static bool gpu_is_attached(void) { return file_size("/dev/nvidiactl") >= 0 || file_size("/dev/dxg") >= 0; }

static FusedAttention choose_attention(const char *asked, const Plugin *plugin) {
    if (equals(asked, "plain")) return ATTENTION_PLAIN;
    if (equals(asked, "emulated")) return ATTENTION_EMULATED;
    if (equals(plugin->device, "tpu")) return ATTENTION_MOSAIC;
    if (equals(plugin->device, "cuda")) return ATTENTION_CUDNN;
    return ATTENTION_PLAIN;
}

static XlaOptions xla_options(DeviceOptions options, const Plugin *plugin, const char *path) {
    return (XlaOptions){
        .name = plugin->device,
        .plugin = path,
        .replicas = (int)options.replicas,
        .attention = choose_attention(options.attention, plugin),
        .trains = !options.inference_only,
        .dump_folder = options.dump_folder ? options.dump_folder : environment("NANOCHAT_DUMP_PROGRAMS"),
    };
}

static Device *open_plugin(DeviceOptions options, const char *name) {
    const Plugin *plugin = plugin_named(name);
    if (!plugin) {
        fail_usage("unknown device \"%s\": choose auto, cpu, xla-cpu, cuda or tpu", name);
        return NULL;
    }
    if (equals(name, "cuda") && !gpu_is_attached() && !environment(plugin->variable))
        return fail_null("this machine has no NVIDIA GPU, or no driver for it");

    // libtpu is tried even if we see no TPU, since it may know a chip that is newer than this program.
    AUTO_FREE char *path = plugin_find(plugin);
    Device *device = path ? xla_open(xla_options(options, plugin, path)) : NULL;
    if (!device && equals(name, "tpu") && !tpu_is_attached())
        fail_in("this machine has no TPU that we know of (`nanochat plan` compiles for one without it)");
    return device;
}

static Device *open_cpu(DeviceOptions options) {
    if (options.replicas > 1) {
        fail_usage("the cpu device is a single one: --num-devices needs an XLA device");
        return NULL;
    }
    bool wants_bf16 = equals(options.dtype, "bf16");
    if (wants_bf16 && options.inference_only) {
        fail_usage("on the cpu device --dtype bf16 is only for training: here --quant bf16 halves the weights");
        return NULL;
    }
    Device *device = cpu_open((int)options.threads, getenv("NANOCHAT_KERNELS"));
    if (device && wants_bf16 && !cpu_multiply_in_bf16(device))
        note("%s has no bf16 dot products, so it trains in f32, which is faster there", device->description);
    return device;
}

// A TPU that fails to open is an error, since nobody rents one in order to run on its host. A GPU that fails gives way
// to the cpu, since many people have one that they have not set up.
static Device *open_auto(DeviceOptions options) {
    if (tpu_is_attached()) return open_plugin(options, "tpu");
    if (gpu_is_attached()) {
        Device *gpu = open_plugin(options, "cuda");
        if (gpu) return gpu;
        note("Using the cpu, not the GPU: %s", error_message());
    }
    return open_cpu(options);
}

static Device *open_named(DeviceOptions options, const char *name) {
    if (!name || equals(name, "auto")) return open_auto(options);
    if (equals(name, "cpu")) return open_cpu(options);
    return open_plugin(options, name);
}

// An accelerator opens in bf16 if it has that.
static void apply_dtype(Device *device, const char *asked) {
    if (equals(device->name, "cpu")) return; // whose activations are always f32
    if (asked)
        device->dtype = equals(asked, "bf16") ? BF16 : F32;
    else if (device->is_accelerator && device->dtype == F32)
        note("%s is older than compute capability 8.0, so it runs in f32, with plain attention", device->description);
}

Device *device_open(DeviceOptions options) {
    bool is_named = options.name && *options.name;
    Device *device = open_named(options, is_named ? options.name : environment("NANOCHAT_DEVICE"));
    if (!device) return NULL;
    apply_dtype(device, options.dtype);
    if (options.attention && !equals(options.attention, "plain") && device->dtype != BF16)
        note("--attention has no effect in f32 or on the cpu device, where attention is always plain");
    return device;
}

bool device_open_planned(DeviceOptions options, const char *topology, bool compiles, PlannedDevice *planned) {
    TpuSlice slice = {0};
    GpuMachine machine = {0};
    bool is_tpu = slice_named(topology, &slice);
    if (!is_tpu && !gpu_machine_named(topology, &machine))
        return fail_usage("unknown topology \"%s\": name a TPU slice as Google sells it, such as v2-8, v3-8, v4-8, "
                          "v5e-1, v5e-8, v5p-8, v6e-16 or tpu7x-8; or 1, 2, 4 or 8 GPUs, such as h100-8, a100-8, l4-1 "
                          "or t4-1",
                          topology);
    const Plugin *plugin = plugin_named(is_tpu ? "tpu" : "cuda");
    AUTO_FREE char *path = NULL;
    if (compiles) {
        path = plugin_find(plugin);
        if (!path) return false;
    }
    XlaOptions xla = xla_options(options, plugin, path);
    Device *device = is_tpu ? xla_plan_for_tpus(xla, slice) : xla_plan_for_gpus(xla, machine);
    if (!device) return false;
    apply_dtype(device, options.dtype);
    double flops_each = is_tpu ? slice.chip->flops : machine.gpu->flops;
    *planned = (PlannedDevice){
        .device = device,
        .chips = is_tpu ? slice.chips : machine.cards,
        .peak_flops = flops_each * device->replicas,
    };
    return true;
}
