// Opens a client, and decides which device runs which replica.
#include "xla/xla.h"

#include <math.h>
#include <stdio.h>

#include "os/file.h"
#include "os/progress.h"
#include "os/system.h"
#include "xla/runtime.h"

enum { POD_PATIENCE_SECONDS = 10 };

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
                                    .start_profile = start_profile,
                                    .finish_profile = finish_profile};

static bool create_client(Xla *xla, XlaOptions options) {
    PJRT_NamedValue settings[2];
    size_t count = 0;
    if (!xla->device.is_accelerator)
        settings[count++] = pjrt_option("cpu_device_count", (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64,
                                                                              .int64_value = MAX(1, options.replicas)});
    if (!strcmp(options.name, "cuda")) {
        // Training is sized to all the memory, which would fragment if taken piece by piece. Serving may share a card.
        settings[count++] =
            pjrt_option("preallocate", (PJRT_NamedValue){.type = PJRT_NamedValue_kBool, .bool_value = options.trains});
        settings[count++] = pjrt_option(
            "memory_fraction", (PJRT_NamedValue){.type = PJRT_NamedValue_kFloat, .float_value = GPU_MEMORY_SHARE});
    }
    PJRT_ARGUMENTS(create, Client_Create, .create_options = settings, .num_options = count);
    LateNote *waiting = strcmp(options.name, "tpu") != 0
                            ? NULL
                            : late_note_start(POD_PATIENCE_SECONDS,
                                              "Still opening the TPU. On a pod, this waits until the same command has "
                                              "started on every host");
    bool ok = PJRT_CALL(xla->api, Client_Create, &create);
    late_note_cancel(waiting);
    xla->client = ok ? create.client : NULL;
    return ok;
}

typedef struct {
    int id, host;
    Slice kind;
    PJRT_DeviceDescription *description;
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
    *facts = (Facts){id.id, host.process_index, {kind.device_kind, kind.device_kind_size}, get.device_description};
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

// The CUDA plugin gives it as text, such as "9.0". 0 if it doesn't say.
static int capability_of(const Xla *xla, PJRT_DeviceDescription *description) {
    PJRT_ARGUMENTS(all, DeviceDescription_Attributes, .device_description = description);
    if (!PJRT_CALL(xla->api, DeviceDescription_Attributes, &all)) return 0;
    for (const PJRT_NamedValue *at = all.attributes; at < all.attributes + all.num_attributes; at++) {
        bool is_capability = slice_equal((Slice){at->name, at->name_size}, slice_of("compute_capability"));
        if (!is_capability || at->type != PJRT_NamedValue_kString) continue;
        AUTO_FREE char *text = duplicate(at->string_value, at->value_size);
        return (int)lround(10 * strtod(text, NULL));
    }
    return 0;
}

static void describe(Xla *xla, XlaOptions options, Facts facts) {
    Device *device = &xla->device;
    Slice kind = facts.kind;
    xla->chip = chip_of_kind(kind);
    if (!strcmp(options.name, "cuda")) xla->capability = capability_of(xla, facts.description);
    if (!strcmp(options.name, "tpu") && !xla->chip)
        note("This program does not know the chip \"%.*s\", so it runs untuned, and is checked as loosely as a v2",
             (int)kind.size, kind.data);
    xla_adapt_to_chip(xla, options);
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
    xla->device = (Device){.backend = &xla_backend, .name = options.name, .hosts = 1, .is_accelerator = is_accelerator};
    Facts facts = {0};
    if (create_client(xla, options) && assign_replicas(xla, options.replicas, &facts) &&
        (xla->local.count || fail("the plugin %s found no device on this host", options.plugin))) {
        describe(xla, options, facts);
        return &xla->device;
    }
    if (is_tpu && !xla->client)
        fail("%s\nOnly one process can hold a TPU: `sudo lsof /dev/vfio/* /dev/accel*` shows which does",
             error_message());
    xla_close(&xla->device);
    return NULL;
}
