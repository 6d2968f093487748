// The table of wheels, and the run of pip that installs them.
#include "device/wheels.h"

#include <assert.h>
#include <unistd.h>

#include "base/embed.h"
#include "os/file.h"
#include "os/progress.h"
#include "os/system.h"

EMBED(tpu_pins, "src/device/requirements/tpu.txt");
EMBED(cuda13_pins, "src/device/requirements/cuda13.txt");
EMBED(cuda12_pins, "src/device/requirements/cuda12.txt");
EMBED(xla_cpu_pins, "src/device/requirements/xla-cpu.txt");

static const Wheels WHEELS[] = {
    {
        .device = "tpu",
        .name = "libtpu",
        .library = "libtpu/libtpu.so",
        .requirements = tpu_pins,
        .requirements_end = tpu_pins_end,
    },
    // The two for CUDA find NVIDIA's libraries in nvidia/, beside jax_plugins/.
    {
        .device = "cuda",
        .cuda_version = 13,
        .name = "XLA's plugin for CUDA 13",
        .library = "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
        .requirements = cuda13_pins,
        .requirements_end = cuda13_pins_end,
    },
    {
        .device = "cuda",
        .cuda_version = 12,
        .name = "XLA's plugin for CUDA 12",
        .library = "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
        .requirements = cuda12_pins,
        .requirements_end = cuda12_pins_end,
    },
    {
        .device = "xla-cpu",
        .name = "XLA's plugin for CPUs",
        .library = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so",
        .requirements = xla_cpu_pins,
        .requirements_end = xla_cpu_pins_end,
    },
};

const Wheels *wheels_for(const char *device, int cuda_version) {
    const Wheels *found = NULL;
    for (size_t i = 0; i < COUNT_OF(WHEELS); i++)
        if (!strcmp(WHEELS[i].device, device) && WHEELS[i].cuda_version == cuda_version) found = &WHEELS[i];
    assert(found);
    return found;
}

char *wheels_library_path(const Wheels *wheels) {
    AUTO_FREE char *folder = data_dir_path(wheels->device);
    return path_join(folder, wheels->library);
}

const Wheels *wheels_installed(const char *device) {
    for (size_t i = 0; i < COUNT_OF(WHEELS); i++) {
        if (strcmp(WHEELS[i].device, device) != 0) continue;
        AUTO_FREE char *library = wheels_library_path(&WHEELS[i]);
        if (is_file(library)) return &WHEELS[i];
    }
    return NULL;
}

// Some wheels are tagged for one version of Python, though the library in them needs none. So pip is told which version
// to assume, whatever this machine has.
static bool run_pip(const char *requirements, const char *target) {
    const char *pip[] = {"python3",
                         "-m",
                         "pip",
                         "install",
                         "--quiet",
                         "--no-deps",
                         "--require-hashes",
                         "--only-binary=:all:",
                         "--python-version=3.12",
                         "--ignore-requires-python",
                         "--no-compile",
                         "--no-warn-conflicts",
                         "--target",
                         target,
                         "--requirement",
                         requirements,
                         NULL};
    // pip warns root against changing the system's Python, but nothing goes there.
    setenv("PIP_ROOT_USER_ACTION", "ignore", 0);
    return system_run(pip);
}

// cuDNN 9.10 compiles its attention with NVRTC, and looks for that in nvidia/nvrtc. NVRTC's wheel has another name.
static bool link_nvrtc(const char *target) {
    AUTO_FREE char *link = path_join(target, "nvidia/nvrtc");
    if (symlink("cuda_nvrtc", link) != 0) return cannot("write", link);
    return true;
}

// Installs under `staging`, and then moves the result to `folder`, so that a failed download leaves `folder` as it was.
static bool fetch(const Wheels *wheels, const char *staging, const char *folder) {
    AUTO_FREE char *requirements = path_join(staging, "requirements.txt");
    AUTO_FREE char *target = path_join(staging, "packages");
    AUTO_FREE char *library = path_join(target, wheels->library);
    Slice pins = {wheels->requirements, (uintptr_t)wheels->requirements_end - (uintptr_t)wheels->requirements};
    if (!write_file(requirements, pins)) return false;
    if (!run_pip(requirements, target)) return fail_in("fetching it takes python3 with pip");
    if (!is_file(library)) return fail("its wheel has no %s", wheels->library);
    if (wheels->cuda_version == 12 && !link_nvrtc(target)) return false;
    remove_tree(folder);
    if (rename(target, folder) != 0) return fail_errno("cannot write %s", folder);
    return true;
}

bool wheels_install(const Wheels *wheels) {
    AUTO_FREE char *folder = data_dir_path(wheels->device);
    AUTO_FREE char *parent = path_folder(folder);
    AUTO_FREE char *staging = make_temporary_folder(parent);
    if (!staging) return false;
    note("Fetching %s with pip", wheels->name);
    bool ok = fetch(wheels, staging, folder);
    remove_tree(staging);
    return ok;
}
