// Opens a client, and decides which device runs which replica.
#include "xla/xla.h"

#include <stdio.h>

#include "base/file.h"
#include "base/system.h"
#include "xla/runtime.h"

static void xla_close(Device *device) {
    Xla *xla = (Xla *)device;
    if (xla->client) (void)PJRT_DO(xla->api, Client_Destroy, .client = xla->client);
    free(xla->local.items);
    free(xla->verdicts.items);
    free(xla->device_ids);
    text_free(&xla->identity);
    free(xla);
}

static const Backend xla_backend = {xla_write,   xla_read,  xla_release,       xla_compile,   xla_start,     xla_finish,
                                    xla_discard, xla_close, checked_attention, start_profile, finish_profile};

static bool create_client(Xla *xla, XlaOptions options) {
    PJRT_NamedValue settings[2];
    size_t count = 0;
    if (!xla->device.is_accelerator)
        settings[count++] = pjrt_option("cpu_device_count", (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64,
                                                                              .int64_value = MAX(1, options.replicas)});
    if (!strcmp(options.name, "cuda")) { // by default it takes three quarters of the card at once, and never more
        settings[count++] =
            pjrt_option("preallocate", (PJRT_NamedValue){.type = PJRT_NamedValue_kBool, .bool_value = false});
        settings[count++] =
            pjrt_option("memory_fraction", (PJRT_NamedValue){.type = PJRT_NamedValue_kFloat, .float_value = 0.92F});
    }
    PJRT_ARGUMENTS(create, Client_Create, .create_options = settings, .num_options = count);
    if (!PJRT_CALL(xla->api, Client_Create, &create)) return false;
    xla->client = create.client;
    return true;
}

typedef struct {
    int id, host;
    Slice kind;
} Facts;

static bool facts_of(const Xla *xla, PJRT_Device *device, Facts *facts) {
    PJRT_ARGUMENTS(get, Device_GetDescription, .device = device);
    if (!PJRT_CALL(xla->api, Device_GetDescription, &get)) return false;
    PJRT_ARGUMENTS(id, DeviceDescription_Id, .device_description = get.device_description);
    PJRT_ARGUMENTS(host, DeviceDescription_ProcessIndex, .device_description = get.device_description);
    PJRT_ARGUMENTS(kind, DeviceDescription_Kind, .device_description = get.device_description);
    bool ok = PJRT_CALL(xla->api, DeviceDescription_Id, &id) &&
              PJRT_CALL(xla->api, DeviceDescription_ProcessIndex, &host) &&
              PJRT_CALL(xla->api, DeviceDescription_Kind, &kind);
    *facts = (Facts){id.id, host.process_index, {kind.device_kind, kind.device_kind_size}};
    return ok;
}

// The plugin's own order follows the wiring between chips. A host's devices need not be neighbours in it.
static bool assign_replicas(Xla *xla, int wanted, Facts *facts) {
    PJRT_ARGUMENTS(all, Client_Devices, .client = xla->client);
    PJRT_ARGUMENTS(me, Client_ProcessIndex, .client = xla->client);
    if (!PJRT_CALL(xla->api, Client_Devices, &all) || !PJRT_CALL(xla->api, Client_ProcessIndex, &me)) return false;
    int found = (int)all.num_devices, replicas = xla->device.replicas = wanted ? wanted : found;
    if (!found || replicas > found) return fail("%d devices were asked for, and there are %d", MAX(1, replicas), found);
    xla->device.host = me.process_index;
    xla->device_ids = NEW(int, replicas);
    if (!PJRT_DO(xla->api, Client_DefaultDeviceAssignment, .client = xla->client, .num_replicas = replicas,
                 .num_partitions = 1, .default_assignment_size = replicas, .default_assignment = xla->device_ids))
        return false;
    for (int i = 0; i < found; i++) {
        if (!facts_of(xla, all.devices[i], facts)) return false;
        if (replicas == 1 && facts->host == me.process_index && !xla->local.count) xla->device_ids[0] = facts->id;
        if (replicas > 1) xla->device.hosts = MAX(xla->device.hosts, facts->host + 1);
        for (int replica = 0; replica < replicas && facts->host == me.process_index; replica++)
            if (xla->device_ids[replica] == facts->id) PUSH(&xla->local, (LocalDevice){all.devices[i], replica});
    }
    if (replicas == 1) xla->device.host = 0; // each host then works alone
    return xla->device.hosts == 1 || replicas == found ||
           fail_usage("on a pod, a run uses all %d devices, or 1", found);
}

static void describe(Xla *xla, XlaOptions options, Slice kind) {
    Device *device = &xla->device;
    xla->chip = chip_of_kind(kind);
    xla->attention = xla->chip && !xla->chip->has_kernels && options.attention == ATTENTION_MOSAIC ? ATTENTION_PLAIN
                                                                                                   : options.attention;
    snprintf(device->description, sizeof device->description, "%s (%d x %.*s%s)", device->name, device->replicas,
             (int)kind.size, kind.data, device->hosts > 1 ? ", on several hosts" : "");
    PJRT_ARGUMENTS(memory, Device_MemoryStats, .device = xla->local.items[0].device);
    if (!device->is_accelerator)
        device->memory_bytes = system_memory() / device->replicas;
    else if (PJRT_CALL(xla->api, Device_MemoryStats, &memory) && memory.bytes_limit_is_set)
        device->memory_bytes = memory.bytes_limit;

    PJRT_ARGUMENTS(version, Client_PlatformVersion, .client = xla->client);
    if (PJRT_CALL(xla->api, Client_PlatformVersion, &version))
        text_append(&xla->identity, version.platform_version, version.platform_version_size);
    const char *flags[] = {getenv("XLA_FLAGS"), getenv("LIBTPU_INIT_ARGS")};
    AUTO_FREE char *processor =
        device->is_accelerator ? NULL : system_processor_features(); // XLA compiles for this one
    text_printf(&xla->identity, "|%s|%d of %d|%d.%d|%lld|%s|%s|%s", device->description, device->host, device->hosts,
                xla->api->pjrt_api_version.major_version, xla->api->pjrt_api_version.minor_version,
                (long long)file_size(options.plugin), flags[0] ? flags[0] : "", flags[1] ? flags[1] : "",
                processor ? processor : "");
}

Device *xla_open(XlaOptions options) {
    bool is_tpu = !strcmp(options.name, "tpu"), is_accelerator = strcmp(options.name, "xla-cpu") != 0;
    prepare_libtpu(true); // whatever the device is called, a variable may have named libtpu
    const PJRT_Api *api = pjrt_load(options.plugin);
    if (!api) return NULL;
    Xla *xla = NEW(Xla, 1);
    xla->api = api;
    xla->device = (Device){.backend = &xla_backend,
                           .name = options.name,
                           .hosts = 1,
                           .dtype = is_accelerator ? BF16 : F32,
                           .is_accelerator = is_accelerator};
    Facts facts = {0};
    if (create_client(xla, options) && assign_replicas(xla, options.replicas, &facts) &&
        (xla->local.count || fail("the plugin %s found no device on this host", options.plugin))) {
        describe(xla, options, facts.kind);
        return &xla->device;
    }
    if (is_tpu && !xla->client)
        fail("%s\nOnly one process can hold a TPU: `sudo lsof /dev/vfio/* /dev/accel*` shows which does",
             error_message());
    xla_close(&xla->device);
    return NULL;
}
