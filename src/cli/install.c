#include "cli/commands.h"
#include "cli/common.h"
#include "device/plugins.h"

static bool run(Flags *flags) {
    const char *device = flags_subject(flags);
    if (!flags_parse(flags)) return false;
    const Plugin *plugin = device ? plugin_named(device) : NULL;
    if (!plugin) return fail_usage("name the plugin to install: tpu, cuda or xla-cpu");
    AUTO_FREE char *path = plugin_install(plugin);
    if (path && flags->json) print_json(json_pack("{s:o}", "plugin", json_from_path(path)));
    return path;
}

const Command install_command = {"install", "fetch an XLA plugin from its makers' wheel, with pip",
                                 "nanochat install xla-cpu", run};
