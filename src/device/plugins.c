#include "device/plugins.h"

#include <errno.h>
#include <ftw.h>

#include "base/file.h"
#include "base/progress.h"
#include "base/system.h"

static const Plugin plugins[] = {
    {"xla-cpu",
     "xla-cpu-pjrt==0.0.1"
     " --hash=sha256:55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc"  // x86-64
     " --hash=sha256:8f613be6e891858f40d64f9799319502fff42689661944fc18a6ffd8210b30c9", // Arm64
     "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "NANOCHAT_XLA_CPU_PLUGIN"},
};

const Plugin *plugin_named(const char *device) {
    for (int i = 0; i < COUNT_OF(plugins); i++)
        if (!strcmp(plugins[i].device, device)) return &plugins[i];
    return NULL;
}

static char *installed_library(const Plugin *plugin) {
    AUTO_FREE char *folder = data_dir_path(plugin->device);
    return path_join(folder, plugin->library);
}

char *plugin_find(const Plugin *plugin) {
    const char *named = getenv(plugin->variable);
    if (named && *named)
        return is_file(named) ? format_string("%s", named)
                              : fail_null("%s names %s: no such file", plugin->variable, named);
    char *path = installed_library(plugin);
    if (is_file(path)) return path;
    fail("the %s plugin is not installed (no %s): run `nanochat install %s`", plugin->device, path, plugin->device);
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_tree(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static bool fetch(const Plugin *plugin, const char *staging, const char *folder) {
    AUTO_FREE char *requirements = path_join(staging, "requirements.txt");
    AUTO_FREE char *target = path_join(staging, "packages");
    AUTO_FREE char *library = path_join(target, plugin->library);
    if (!write_file(requirements, slice_of(plugin->requirement))) return false;
    const char *pip[] = {"python3",  "-m",   "pip",           "install",    "--quiet", "--only-binary=:all:",
                         "--target", target, "--requirement", requirements, NULL};
    setenv("PIP_ROOT_USER_ACTION", "ignore", 0); // nothing goes into the system's Python
    if (!system_run(pip)) return fail_in("could not fetch the %s plugin, which takes python3 with pip", plugin->device);
    if (!is_file(library)) return fail("the %s wheel has no %s", plugin->device, plugin->library);
    remove_tree(folder);
    return !rename(target, folder) || fail_errno("cannot write %s", folder);
}

static bool install(const Plugin *plugin) {
    AUTO_FREE char *folder = data_dir_path(plugin->device);
    AUTO_FREE char *staging = data_dir_path(".install-XXXXXX");
    AUTO_FREE char *parent = path_folder(staging);
    if (!make_folders(parent)) return false;
    if (!mkdtemp(staging)) return fail_errno("cannot write in %s", parent);
    note("Fetching %.*s with pip", (int)strcspn(plugin->requirement, " "), plugin->requirement);
    bool ok = fetch(plugin, staging, folder);
    remove_tree(staging);
    return ok;
}

char *plugin_install(const Plugin *plugin) {
    AUTO_FREE char *library = installed_library(plugin);
    if (!is_file(library) && !install(plugin)) return NULL;
    note("The %s plugin is at %s", plugin->device, library);
    return format_string("%s", library);
}
