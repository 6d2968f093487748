// Opens an XLA device: loads the plugin, creates its client, and decides which chip runs which replica.
#include "xla/xla.h"

#include <math.h>
#include <stdio.h>

#include "os/file.h"
#include "os/progress.h"
#include "os/system.h"
#include "xla/buffers.h"
#include "xla/kernels/attention_check.h"
#include "xla/profiler.h"
#include "xla/runtime.h"
#include "xla/tuning.h"

enum { POD_PATIENCE_SECONDS = 10 }; // after which we say why opening a TPU is slow

static void xla_close(Device *device) {
    Xla *xla = (Xla *)device;
    if (xla->client) (void)PJRT_DO(xla->api, Client_Destroy, .client = xla->client);
    free(xla->local.items);
    xla_free_settings(xla);
    text_free(&xla->identity);
    free(xla);
}

static const Backend xla_backend = {.write = xla_write,
                                    .clear = xla_clear,
                                    .read = xla_read,
                                    .release = xla_release,
                                    .compile = xla_compile,
                                    .start = xla_start,
                                    .finish = xla_finish,
                                    .discard = xla_discard,
                                    .close = xla_close,
                                    .fused_attention = checked_attention,
                                    .start_profile = xla_start_profile,
                                    .finish_profile = xla_finish_profile};

static bool create_client(Xla *xla, XlaOptions options) {
    PJRT_NamedValue settings[2];
    size_t count = 0;
    if (!xla->device.is_accelerator) {
        settings[0] = pjrt_int_option("cpu_device_count", MAX(1, options.replicas));
        count = 1;
    } else if (!strcmp(options.name, "cuda")) {
        // Training is sized to all the memory, which would fragment if taken piece by piece. Serving may share a card.
        settings[0] = pjrt_bool_option("preallocate", options.trains);
        settings[1] = pjrt_float_option("memory_fraction", GPU_MEMORY_SHARE);
        count = 2;
    }
    LateNote *waiting = NULL;
    if (!strcmp(options.name, "tpu"))
        waiting = late_note_start(
            POD_PATIENCE_SECONDS,
            "Still opening the TPU. On a pod, this waits until the same command has started on every host");
    PJRT_ARGUMENTS(create, Client_Create, .create_options = settings, .num_options = count);
    bool ok = PJRT_CALL(xla->api, Client_Create, &create);
    late_note_cancel(waiting);
    if (ok) xla->client = create.client;
    return ok;
}

// What the plugin says about one chip.
typedef struct {
    int id;
    int host;
    Slice kind; // such as "TPU v5 lite"
    PJRT_DeviceDescription *description;
} ChipInfo;

static bool read_chip_info(const Xla *xla, PJRT_Device *device, ChipInfo *info) {
    PJRT_ARGUMENTS(get, Device_GetDescription, .device = device);
    if (!PJRT_CALL(xla->api, Device_GetDescription, &get)) return false;
    PJRT_ARGUMENTS(id, DeviceDescription_Id, .device_description = get.device_description);
    if (!PJRT_CALL(xla->api, DeviceDescription_Id, &id)) return false;
    PJRT_ARGUMENTS(host, DeviceDescription_ProcessIndex, .device_description = get.device_description);
    if (!PJRT_CALL(xla->api, DeviceDescription_ProcessIndex, &host)) return false;
    PJRT_ARGUMENTS(kind, DeviceDescription_Kind, .device_description = get.device_description);
    if (!PJRT_CALL(xla->api, DeviceDescription_Kind, &kind)) return false;
    *info = (ChipInfo){.id = id.id,
                       .host = host.process_index,
                       .kind = {kind.device_kind, kind.device_kind_size},
                       .description = get.device_description};
    return true;
}

// Adds a chip of this host to the local devices, if a replica is assigned to it.
static void add_local_device(Xla *xla, PJRT_Device *device, int id) {
    int replicas = xla->device.replicas;
    // With a single replica, each host of a pod works alone, on its own first chip.
    if (replicas == 1 && !xla->local.count) xla->device_ids[0] = id;
    for (int replica = 0; replica < replicas; replica++)
        if (xla->device_ids[replica] == id) PUSH(&xla->local, (LocalDevice){device, replica});
}

// Takes the plugin's default assignment of replicas to chips, which follows the wiring between them. One host's chips
// need not have neighbouring replicas in it. All the chips are of one kind, and `info` is left describing the last.
static bool assign_replicas(Xla *xla, int wanted, ChipInfo *info) {
    PJRT_ARGUMENTS(all, Client_Devices, .client = xla->client);
    if (!PJRT_CALL(xla->api, Client_Devices, &all)) return false;
    PJRT_ARGUMENTS(this_host, Client_ProcessIndex, .client = xla->client);
    if (!PJRT_CALL(xla->api, Client_ProcessIndex, &this_host)) return false;
    int found = (int)all.num_devices;
    int replicas = wanted ? wanted : found;
    if (!found || replicas > found) return fail("%d devices were asked for, and there are %d", MAX(1, replicas), found);

    xla->device.replicas = replicas;
    xla->device.host = replicas == 1 ? 0 : this_host.process_index;
    xla->device_ids = NEW(int, replicas);
    if (!PJRT_DO(xla->api, Client_DefaultDeviceAssignment, .client = xla->client, .num_replicas = replicas,
                 .num_partitions = 1, .default_assignment_size = replicas, .default_assignment = xla->device_ids))
        return false;
    for (int i = 0; i < found; i++) {
        if (!read_chip_info(xla, all.devices[i], info)) return false;
        if (replicas > 1) xla->device.hosts = MAX(xla->device.hosts, info->host + 1);
        if (info->host == this_host.process_index) add_local_device(xla, all.devices[i], info->id);
    }
    if (xla->device.hosts > 1 && replicas != found)
        return fail_usage("on a pod, a run uses all %d devices, or 1", found);
    return true;
}

// The CUDA plugin gives a card's compute capability as text, such as "9.0". Returns 90 for that, or 0 if it is absent.
static int read_capability(const Xla *xla, PJRT_DeviceDescription *description) {
    PJRT_ARGUMENTS(all, DeviceDescription_Attributes, .device_description = description);
    if (!PJRT_CALL(xla->api, DeviceDescription_Attributes, &all)) return 0;
    for (size_t i = 0; i < all.num_attributes; i++) {
        const PJRT_NamedValue *attribute = &all.attributes[i];
        Slice name = {attribute->name, attribute->name_size};
        if (!slice_equal(name, slice_of("compute_capability")) || attribute->type != PJRT_NamedValue_kString) continue;
        AUTO_FREE char *text = duplicate(attribute->string_value, attribute->value_size);
        return (int)lround(10 * strtod(text, NULL));
    }
    return 0;
}

// For each replica; 0 if the plugin doesn't say.
static int64_t read_memory_bytes(const Xla *xla) {
    if (!xla->device.is_accelerator) return system_memory() / xla->device.replicas;
    PJRT_ARGUMENTS(memory, Device_MemoryStats, .device = xla->local.items[0].device);
    if (!PJRT_CALL(xla->api, Device_MemoryStats, &memory)) return 0;
    return memory.bytes_limit_is_set ? memory.bytes_limit : 0;
}

static void describe_device(Xla *xla, XlaOptions options, ChipInfo info) {
    Device *device = &xla->device;
    Slice kind = info.kind;
    xla->chip = chip_of_kind(kind);
    if (!strcmp(options.name, "cuda")) xla->capability = read_capability(xla, info.description);
    if (!strcmp(options.name, "tpu") && !xla->chip)
        note("This program does not know the chip \"%.*s\", so it runs untuned, and is checked as loosely as a v2",
             (int)kind.size, kind.data);
    xla_adapt_to_chip(xla, options);
    snprintf(device->description, sizeof device->description, "%s (%d x %.*s%s)", device->name, device->replicas,
             (int)kind.size, kind.data, device->hosts > 1 ? ", on several hosts" : "");
    device->memory_bytes = read_memory_bytes(xla);
}

static const char *or_empty(const char *text) { return text ? text : ""; }

// A cached program is used only by a device with the same identity.
static void record_identity(Xla *xla, const char *plugin) {
    const Device *device = &xla->device;
    PJRT_ARGUMENTS(version, Client_PlatformVersion, .client = xla->client);
    if (PJRT_CALL(xla->api, Client_PlatformVersion, &version))
        text_append(&xla->identity, version.platform_version, version.platform_version_size);
    // The CPU plugin compiles for the very instructions that this processor has.
    AUTO_FREE char *processor = device->is_accelerator ? NULL : system_processor_features();
    text_printf(&xla->identity, "|%s|%d of %d|%d.%d|%lld|%s|%s|%s", device->description, device->host, device->hosts,
                xla->api->pjrt_api_version.major_version, xla->api->pjrt_api_version.minor_version,
                (long long)file_size(plugin), or_empty(getenv("XLA_FLAGS")), or_empty(getenv("LIBTPU_INIT_ARGS")),
                or_empty(processor));
}

static bool connect_to_chips(Xla *xla, XlaOptions options) {
    if (!create_client(xla, options)) {
        if (!strcmp(options.name, "tpu"))
            fail("%s\nOnly one process can hold a TPU: `sudo lsof /dev/vfio/* /dev/accel*` shows which does",
                 error_message());
        return false;
    }
    ChipInfo info = {0};
    if (!assign_replicas(xla, options.replicas, &info)) return false;
    if (!xla->local.count) return fail("the plugin %s found no device on this host", options.plugin);
    describe_device(xla, options, info);
    record_identity(xla, options.plugin);
    return true;
}

Device *xla_open(XlaOptions options) {
    prepare_libtpu(true); // whatever the device is called, an environment variable may name libtpu as its plugin
    const PJRT_Api *api = pjrt_load(options.plugin);
    if (!api) return NULL;
    Xla *xla = NEW(Xla, 1);
    xla->api = api;
    xla->device = (Device){.backend = &xla_backend,
                           .name = options.name,
                           .hosts = 1,
                           .is_accelerator = strcmp(options.name, "xla-cpu") != 0};
    if (!connect_to_chips(xla, options)) {
        xla_close(&xla->device);
        return NULL;
    }
    return &xla->device;
}
