#include "device/open.h"

#include "cpu/cpu.h"
#include "device/plugins.h"
#include "xla/xla.h"

static Device *open_named(DeviceOptions options) {
    const char *name = options.name && *options.name ? options.name : getenv("NANOCHAT_DEVICE");
    if (!name || !*name || !strcmp(name, "auto") || !strcmp(name, "cpu"))
        return cpu_open((int)options.threads, getenv("NANOCHAT_KERNELS"));
    const Plugin *plugin = plugin_named(name);
    if (!plugin) {
        fail_usage("unknown device \"%s\": choose auto, cpu or xla-cpu", name);
        return NULL;
    }
    AUTO_FREE char *path = plugin_find(plugin);
    return path ? xla_open(plugin->device, path) : NULL;
}

Device *device_open(DeviceOptions options) {
    Device *device = open_named(options);
    if (!device || !options.dtype) return device;
    device->dtype = strcmp(options.dtype, "bf16") != 0 ? F32 : BF16;
    if (device->dtype == F32 || strcmp(device->name, "cpu") != 0) return device;
    device_close(device);
    fail_usage("the cpu device computes in f32: --dtype bf16 needs an XLA device");
    return NULL;
}
