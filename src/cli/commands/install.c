#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "device/cuda_version.h"
#include "device/plugins.h"

static bool install(Flags *flags) {
    const Plugin *plugin = plugin_named(subject_word(flags->command));
    int64_t cuda_version = 0;
    if (!strcmp(plugin->device, "cuda"))
        flag_integer(flags, "cuda-version", &cuda_version, OLDEST_CUDA, NEWEST_CUDA,
                     "12 or 13 (default: the newest that the driver and the cards can run)");
    if (!flags_parse(flags)) return false;
    AUTO_FREE char *path = plugin_install(plugin, (int)cuda_version);
    if (path && flags->json) print_json(json_pack("{s:o}", "plugin", json_from_path(path)));
    return path;
}

static const Command SUBJECTS[PLUGIN_COUNT] = {
    {"install tpu", "fetch libtpu, for TPUs and for `plan`", "nanochat install tpu", install},
    {"install cuda", "fetch the plugin for NVIDIA GPUs, with NVIDIA's libraries", "nanochat install cuda", install},
    {"install xla-cpu", "fetch XLA's own plugin for CPUs", "nanochat install xla-cpu", install},
};

static bool run(Flags *flags) { return flags_run_subject(flags, SUBJECTS, COUNT_OF(SUBJECTS)); }

const Command install_command = {"install", "fetch an XLA plugin from its makers' wheel, with pip",
                                 "nanochat install xla-cpu", run};
