// `nanochat install`: fetches the PJRT plugin, XLA's compiler and runtime, for one kind of device.
#include "cli/commands.h"
#include "cli/output.h"
#include "device/cuda_version.h"
#include "device/plugins.h"

// Every subject runs this. The subject's word is the device's name.
static bool install(Flags *flags) {
    const Plugin *plugin = plugin_named(subject_word(flags->command));
    int64_t cuda_version = 0;
    if (strcmp(plugin->device, "cuda") == 0)
        flag_integer(flags, "cuda-version", &cuda_version, OLDEST_CUDA, NEWEST_CUDA,
                     "12 or 13 (default: the newest that the driver and the cards can run)");
    if (!flags_parse(flags)) return false;

    AUTO_FREE char *path = plugin_install(plugin, (int)cuda_version);
    if (!path) return false;
    if (flags->json) print_json(json_pack("{s:o}", "plugin", json_from_path(path)));
    return true;
}

static const Command SUBJECTS[PLUGIN_COUNT] = {
    {
        .name = "install tpu",
        .summary = "fetch libtpu, for TPUs and for `plan`",
        .example = "nanochat install tpu",
        .run = install,
    },
    {
        .name = "install cuda",
        .summary = "fetch the plugin for NVIDIA GPUs, with NVIDIA's libraries",
        .example = "nanochat install cuda",
        .run = install,
    },
    {
        .name = "install xla-cpu",
        .summary = "fetch XLA's own plugin for CPUs",
        .example = "nanochat install xla-cpu",
        .run = install,
    },
};

static bool run(Flags *flags) { return flags_run_subject(flags, SUBJECTS, COUNT_OF(SUBJECTS)); }

const Command install_command = {
    .name = "install",
    .summary = "fetch an XLA plugin from its makers' wheel, with pip",
    .example = "nanochat install xla-cpu",
    .run = run,
};
