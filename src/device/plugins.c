#include "device/plugins.h"

#include <glob.h>

#include "base/file.h"
#include "base/progress.h"
#include "base/system.h"

const Plugin PLUGINS[PLUGIN_COUNT] = {
    {"tpu", "libtpu==0.0.55 --hash=sha256:78729acd20070c9fa7dbfd2fd74e74cdbf9ffc711fe34e4ab33a79d0a6bba2b6",
     "libtpu/libtpu.so", "libtpu/libtpu.so", "TPU_LIBRARY_PATH"},
    // The plugin finds NVIDIA's libraries beside it, as they lie in site-packages.
    {"cuda", "jax-cuda13-plugin[with-cuda]==0.11.2\njax-cuda13-pjrt==0.11.2",
     "jax_plugins/xla_cuda13/xla_cuda_plugin.so", "jax_plugins/xla_cuda*/xla_cuda_plugin.so", "NANOCHAT_CUDA_PLUGIN"},
    {"xla-cpu",
     "xla-cpu-pjrt==0.0.1"
     " --hash=sha256:55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc"  // x86-64
     " --hash=sha256:8f613be6e891858f40d64f9799319502fff42689661944fc18a6ffd8210b30c9", // Arm64
     "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "NANOCHAT_XLA_CPU_PLUGIN"},
};

const Plugin *plugin_named(const char *device) {
    for (int i = 0; i < PLUGIN_COUNT; i++)
        if (!strcmp(PLUGINS[i].device, device)) return &PLUGINS[i];
    return NULL;
}

static char *installed_library(const Plugin *plugin) {
    AUTO_FREE char *folder = data_dir_path(plugin->device);
    return path_join(folder, plugin->library);
}

static char *find_under(const Plugin *plugin, const char *prefix, int prefix_size, const char *middle) {
    AUTO_FREE char *pattern =
        format_string("%.*s%s/lib/python3*/*-packages/%s", prefix_size, prefix, middle, plugin->found_as);
    glob_t found = {0};
    char *path = glob(pattern, 0, NULL, &found) ? NULL : format_string("%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return path;
}

// Looks where pip would have put it for any Python on the PATH, and for the user, without running one.
static char *find_in_python(const Plugin *plugin) {
    char *path = NULL;
    for (const char *at = getenv("PATH"); at && *at && !path; at += *at == ':') {
        int size = (int)strcspn(at, ":");
        if (*at == '/') path = find_under(plugin, at, size, "/..");
        at += size;
    }
    const char *home = getenv("HOME");
    return path || !home ? path : find_under(plugin, home, (int)strlen(home), "/.local");
}

char *plugin_find(const Plugin *plugin) {
    const char *named = getenv(plugin->variable);
    if (named && *named)
        return is_file(named) ? format_string("%s", named)
                              : fail_null("%s names %s: no such file", plugin->variable, named);
    AUTO_FREE char *installed = installed_library(plugin);
    char *path = is_file(installed) ? format_string("%s", installed) : find_in_python(plugin);
    return path
               ? path
               : fail_null("the %s plugin is not installed: run `nanochat install %s`", plugin->device, plugin->device);
}

// Some wheels are tagged for one Python, though the library in them needs none.
static bool fetch(const Plugin *plugin, const char *staging, const char *folder) {
    AUTO_FREE char *requirements = path_join(staging, "requirements.txt");
    AUTO_FREE char *target = path_join(staging, "packages");
    AUTO_FREE char *library = path_join(target, plugin->library);
    if (!write_file(requirements, slice_of(plugin->requirements))) return false;
    const char *pip[] = {"python3",
                         "-m",
                         "pip",
                         "install",
                         "--quiet",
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
    setenv("PIP_ROOT_USER_ACTION", "ignore", 0); // nothing goes into the system's Python
    if (!system_run(pip))
        return fail_in("could not fetch the %s plugin, which takes python3 with pip (%s can name a copy you have)",
                       plugin->device, plugin->variable);
    if (!is_file(library)) return fail("the %s wheel has no %s", plugin->device, plugin->library);
    remove_tree(folder);
    return !rename(target, folder) || fail_errno("cannot write %s", folder);
}

static bool install(const Plugin *plugin) {
    AUTO_FREE char *folder = data_dir_path(plugin->device);
    AUTO_FREE char *parent = path_folder(folder);
    AUTO_FREE char *staging = make_temporary_folder(parent);
    if (!staging) return false;
    note("Fetching %.*s with pip", (int)strcspn(plugin->requirements, " \n"), plugin->requirements);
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
