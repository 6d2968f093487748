#include "device/open.h"

#include "cpu/cpu.h"
#include "device/plugins.h"
#include "xla/xla.h"

Device *device_open(DeviceOptions options) {
    const char *name = options.name && *options.name ? options.name : getenv("NANOCHAT_DEVICE");
    if (!name || !*name || !strcmp(name, "auto") || !strcmp(name, "cpu"))
        return cpu_open(options.threads, getenv("NANOCHAT_KERNELS"));
    const Plugin *plugin = plugin_named(name);
    if (!plugin) {
        fail_usage("unknown device \"%s\": choose auto, cpu or xla-cpu", name);
        return NULL;
    }
    AUTO_FREE char *path = plugin_find(plugin);
    return path ? xla_open(plugin->device, path) : NULL;
}
