#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "device/plugins.h"
#include "graph/ops.h"
#include "measure/golden.h"

static json_t *try_device(const char *name, DeviceOptions options) {
    const Plugin *plugin = plugin_named(name);
    AUTO_FREE char *path = plugin ? plugin_find(plugin) : NULL;
    options.name = name;
    options.inference_only = true; // or it would take all of a GPU's memory
    Device *device = device_open(options);
    json_t *entry = json_pack(
        "{s:s, s:b, s:o, s:o*}", "name", name, "available", device != NULL, device ? "description" : "reason",
        json_from_path(device ? device->description : error_message()), "plugin", path ? json_from_path(path) : NULL);
    device_close(device);
    return entry;
}

static bool list_devices(const Flags *flags, DeviceOptions options) {
    AUTO_JSON json_t *list = json_array();
    for (int i = 0; i <= PLUGIN_COUNT; i++)
        json_array_append_new(list, try_device(i < PLUGIN_COUNT ? PLUGINS[i].device : "cpu", options));
    if (flags->json) print_json(json_pack("{s:O}", "devices", list));
    for (size_t i = 0; i < json_array_size(list) && !flags->json; i++) {
        const json_t *entry = json_array_get(list, i);
        bool available = json_is_true(json_object_get(entry, "available"));
        printf("%-8s %-4s %s\n", json_text(entry, "name"), available ? "yes" : "no",
               json_text(entry, available ? "description" : "reason"));
        if (*json_text(entry, "plugin")) printf("%14splugin: %s\n", "", json_text(entry, "plugin"));
    }
    return true;
}

// The device compares its kernel with plain attention before it agrees to use it.
static bool uses_fused_attention(Device *device) {
    enum { LENGTH = 1024, SIZE = 128 };
    Graph *graph = graph_new("probe");
    Value q = graph_feed(graph, TYPE(device->dtype, 1, LENGTH, 2, SIZE)), kv = op_slice(q, 2, 0, 1);
    Value angles = graph_feed(graph, TYPE(F32, LENGTH, SIZE / 2));
    RotaryAttention attention = {q, kv, kv, angles, angles, {1e-7F, 1.2F}, {LENGTH / 4, 0.088F}};
    bool fused = device_fused_attention(device, &attention);
    graph_free(graph);
    return fused;
}

static bool check_device(const Flags *flags, Device *device) {
    GoldenErrors errors, limits = golden_limits(device);
    if (!measure_golden_errors(device, &errors)) return false;
    bool passed = golden_is_within(errors, limits);
    bool fused = uses_fused_attention(device);
    if (flags->json)
        print_json(json_pack("{s:s, s:b, s:o, s:o, s:o, s:f, s:f, s:f, s:b}", "device", device->description, "passed",
                             passed, "logit_error", json_from_double(errors.logits), "loss_error",
                             json_from_double(errors.loss), "gradient_error", json_from_double(errors.gradients),
                             "logit_limit", limits.logits, "loss_limit", limits.loss, "gradient_limit",
                             limits.gradients, "fused_attention", fused));
    else
        printf("%s, in f32, against PyTorch: %s\n"
               "  logits %.1e (limit %.1e), loss %.1e (%.1e), gradients %.1e (%.1e)\n%s",
               device->description, passed ? "passed" : "FAILED", errors.logits, limits.logits, errors.loss,
               limits.loss, errors.gradients, limits.gradients,
               fused ? "  its fused attention matches plain attention\n" : "");
    return passed || fail("%s does not reproduce PyTorch's numbers", device->description);
}

// Training would go on with plain attention. Here a kernel that can't be used is a failure.
static bool check_attention(const Flags *flags, Device *device) {
    bool has_kernel = device->fuses_attention && device->dtype == BF16;
    bool fused = has_kernel && uses_fused_attention(device);
    bool passed = fused || !has_kernel;
    if (flags->json)
        print_json(
            json_pack("{s:s, s:b, s:b}", "device", device->description, "passed", passed, "fused_attention", fused));
    else if (passed)
        printf("%s: %s\n", device->description,
               fused ? "its fused attention matches plain attention"
                     : "it uses plain attention, so there is nothing to check");
    return passed || fail_in("the fused attention of %s can't be used", device->description);
}

static bool run(Flags *flags) {
    DeviceOptions options = {0};
    bool checks = false, checks_attention = false;
    flag_switch(flags, "check", &checks, "compare --device with numbers recorded from PyTorch");
    flag_switch(flags, "check-attention", &checks_attention, "only compare its fused attention with plain attention");
    declare_device(flags, &options);
    if (!flags_parse(flags)) return false;
    if (checks && checks_attention) return fail_usage("pass either --check or --check-attention");
    if (!checks && !checks_attention) return list_devices(flags, options);
    Device *device = device_open(options);
    bool ok = device && (checks ? check_device(flags, device) : check_attention(flags, device));
    device_close(device);
    return ok;
}

const Command devices_command = {"devices", "show which devices can be used, and why not the rest",
                                 "nanochat devices --check", run};
