// `nanochat devices`: lists the devices that can be opened here, or checks that one of them computes correctly.
#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "device/plugins.h"
#include "graph/ops.h"
#include "measure/golden.h"

// ---- The list ----

// Opens the device and closes it again. The entry has its description, or else the reason why it would not open.
static json_t *try_device(const char *name, DeviceOptions options) {
    const Plugin *plugin = plugin_named(name);
    AUTO_FREE char *plugin_path = plugin ? plugin_find(plugin) : NULL;
    options.name = name;
    options.attention = NULL;
    options.inference_only = true; // or it would take all of a GPU's memory
    Device *device = device_open(options);

    json_t *entry = json_pack("{s:s, s:b}", "name", name, "available", device != NULL);
    if (device)
        json_object_set_new(entry, "description", json_from_path(device->description));
    else
        json_object_set_new(entry, "reason", json_from_path(error_message()));
    if (plugin_path) json_object_set_new(entry, "plugin", json_from_path(plugin_path));
    device_close(device);
    return entry;
}

static void print_entry(const json_t *entry) {
    bool is_available = json_is_true(json_object_get(entry, "available"));
    const char *detail = json_text(entry, is_available ? "description" : "reason");
    printf("%-8s %-4s %s\n", json_text(entry, "name"), is_available ? "yes" : "no", detail);
    const char *plugin_path = json_text(entry, "plugin");
    if (*plugin_path) printf("%14splugin: %s\n", "", plugin_path);
}

static void list_devices(const Flags *flags, DeviceOptions options) {
    AUTO_JSON json_t *entries = json_array();
    for (int i = 0; i < PLUGIN_COUNT; i++) json_array_append_new(entries, try_device(PLUGINS[i].device, options));
    json_array_append_new(entries, try_device("cpu", options));

    if (flags->json) {
        print_json(json_pack("{s:O}", "devices", entries));
    } else {
        for (size_t i = 0; i < json_array_size(entries); i++) print_entry(json_array_get(entries, i));
    }
}

// ---- The checks ----

// Asks the device for its fused attention kernel, on a layer like nanochat's. The device compares the kernel with plain
// attention before it agrees to use it.
static bool uses_fused_attention(Device *device) {
    enum { T = 1024, H = 2, D = 128 }; // tokens, query heads, and channels in a head
    Graph *graph = graph_new("probe");
    Value q = graph_feed(graph, TYPE(device->dtype, 1, T, H, D));
    Value kv = op_slice(q, 2, 0, 1); // [1, T, 1, D]
    Value angles = graph_feed(graph, TYPE(F32, T, D / 2));
    RotaryAttention attention = {
        .q = q,
        .k = kv,
        .v = kv,
        .cos = angles,
        .sin = angles,
        .norm = {.epsilon = 1e-7F, .gain = 1.2F},
        .options = {.window = T / 4, .scale = 0.088F}, // 1 / sqrt(D)
    };
    bool is_fused = device_fused_attention(device, &attention) != NULL;
    graph_free(graph);
    return is_fused;
}

static bool check_device(const Flags *flags, Device *device) {
    GoldenErrors limits = golden_limits(device);
    GoldenErrors errors;
    if (!measure_golden_errors(device, &errors)) return false;
    bool passed = golden_is_within(errors, limits);
    bool is_fused = uses_fused_attention(device);

    if (flags->json) {
        print_json(json_pack("{s:s, s:b, s:o, s:o, s:o, s:f, s:f, s:f, s:b}", "device", device->description, "passed",
                             passed, "logit_error", json_from_double(errors.logits), "loss_error",
                             json_from_double(errors.loss), "gradient_error", json_from_double(errors.gradients),
                             "logit_limit", limits.logits, "loss_limit", limits.loss, "gradient_limit",
                             limits.gradients, "fused_attention", is_fused));
    } else {
        printf("%s, in f32, against PyTorch: %s\n", device->description, passed ? "passed" : "FAILED");
        printf("  logits %.1e (limit %.1e), loss %.1e (%.1e), gradients %.1e (%.1e)\n", errors.logits, limits.logits,
               errors.loss, limits.loss, errors.gradients, limits.gradients);
        if (is_fused) puts("  its fused attention matches plain attention");
    }
    if (!passed) return fail("%s does not reproduce PyTorch's numbers", device->description);
    return true;
}

// If the device has a kernel that can't be used, training would go on with plain attention. Here that is a failure.
static bool check_attention(const Flags *flags, Device *device) {
    bool has_kernel = device->fuses_attention && device->dtype == BF16;
    bool is_fused = has_kernel && uses_fused_attention(device);
    bool passed = is_fused || !has_kernel;

    if (flags->json)
        print_json(
            json_pack("{s:s, s:b, s:b}", "device", device->description, "passed", passed, "fused_attention", is_fused));
    else if (is_fused)
        printf("%s: its fused attention matches plain attention\n", device->description);
    else if (!has_kernel)
        printf("%s: it uses plain attention, so there is nothing to check\n", device->description);
    if (!passed) return fail_in("the fused attention of %s can't be used", device->description);
    return true;
}

static bool run(Flags *flags) {
    DeviceOptions options = {0};
    bool checks_device = false;
    bool checks_attention = false;
    flag_switch(flags, "check", &checks_device, "compare --device with numbers recorded from PyTorch");
    flag_switch(flags, "check-attention", &checks_attention, "only compare its fused attention with plain attention");
    declare_device(flags, &options);
    if (!flags_parse(flags)) return false;
    if (checks_device && checks_attention) return fail_usage("pass either --check or --check-attention");

    if (!checks_device && !checks_attention) {
        list_devices(flags, options);
        return true;
    }
    Device *device = device_open(options);
    if (!device) return false;
    note_idle_threads(flags, device);
    bool ok = checks_device ? check_device(flags, device) : check_attention(flags, device);
    device_close(device);
    return ok;
}

const Command devices_command = {
    .name = "devices",
    .summary = "show which devices can be used, and why not the rest",
    .example = "nanochat devices --check",
    .run = run,
};
