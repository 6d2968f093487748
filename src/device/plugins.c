// Where to look for a plugin, and which one to install. wheels.c does the fetching.
#include "device/plugins.h"

#include <glob.h>

#include "device/cuda_version.h"
#include "device/wheels.h"
#include "os/file.h"
#include "os/progress.h"

const Plugin PLUGINS[PLUGIN_COUNT] = {
    {.device = "tpu", .found_as = "libtpu/libtpu.so", .variable = "TPU_LIBRARY_PATH"},
    {.device = "cuda", .found_as = "jax_plugins/xla_cuda*/xla_cuda_plugin.so", .variable = "NANOCHAT_CUDA_PLUGIN"},
    {.device = "xla-cpu",
     .found_as = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so",
     .variable = "NANOCHAT_XLA_CPU_PLUGIN"},
};

const Plugin *plugin_named(const char *device) {
    for (int i = 0; i < PLUGIN_COUNT; i++)
        if (!strcmp(PLUGINS[i].device, device)) return &PLUGINS[i];
    return NULL;
}

// ---- Finding ----

// `prefix` is a Python installation's, such as /usr or a virtual environment. Of several matches it takes the last.
static char *find_under_prefix(const Plugin *plugin, const char *prefix) {
    AUTO_FREE char *pattern = format_string("%s/lib/python3*/*-packages/%s", prefix, plugin->found_as);
    glob_t found = {0};
    char *path = NULL;
    if (glob(pattern, 0, NULL, &found) == 0) path = format_string("%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return path;
}

// Any folder on the PATH may be the bin/ of a Python installation.
static char *find_beside_path(const Plugin *plugin) {
    const char *entry = environment("PATH");
    if (!entry) return NULL;
    for (;;) {
        int size = (int)strcspn(entry, ":");
        if (entry[0] == '/') {
            AUTO_FREE char *prefix = format_string("%.*s/..", size, entry);
            char *path = find_under_prefix(plugin, prefix);
            if (path) return path;
        }
        if (entry[size] == '\0') return NULL;
        entry += size + 1;
    }
}

// Looks where `pip install` and `pip install --user` would have put it, without running a Python.
static char *find_in_python(const Plugin *plugin) {
    char *path = find_beside_path(plugin);
    if (path) return path;
    const char *home = getenv("HOME");
    if (!home) return NULL;
    AUTO_FREE char *user_prefix = format_string("%s/.local", home);
    return find_under_prefix(plugin, user_prefix);
}

char *plugin_find(const Plugin *plugin) {
    const char *named = environment(plugin->variable);
    if (named) {
        if (!is_file(named)) return fail_null("%s names %s: no such file", plugin->variable, named);
        return format_string("%s", named);
    }
    const Wheels *installed = wheels_installed(plugin->device);
    if (installed) return wheels_library_path(installed);
    char *path = find_in_python(plugin);
    if (path) return path;
    return fail_null("the %s plugin is not installed: run `nanochat install %s`", plugin->device, plugin->device);
}

// ---- Installing ----

// The version asked for, or the installed one if it runs here, or else the newest that does.
static const Wheels *choose_cuda(int asked, const Wheels *installed) {
    if (asked) {
        if (!cuda_runs_here(asked)) note("This plugin will compile here, but not run: %s", error_message());
        return wheels_for("cuda", asked);
    }
    if (installed && cuda_runs_here(installed->cuda_version)) return installed;
    for (int version = NEWEST_CUDA; version > OLDEST_CUDA; version--) {
        if (cuda_runs_here(version)) return wheels_for("cuda", version);
        note("%s", error_message()); // why an older version is chosen
    }
    if (cuda_runs_here(OLDEST_CUDA)) return wheels_for("cuda", OLDEST_CUDA);
    return fail_null("%s. For `plan` alone, pass --cuda-version %d", error_message(), NEWEST_CUDA);
}

// Every command prefers the copy that the environment variable names, so a fetched one would go unused.
static char *use_named_copy(const Plugin *plugin, int cuda_version) {
    if (cuda_version) {
        fail_usage("%s names the plugin to use: unset it, or leave out --cuda-version", plugin->variable);
        return NULL;
    }
    char *path = plugin_find(plugin);
    if (path) note("Nothing is fetched: %s names the %s plugin at %s", plugin->variable, plugin->device, path);
    return path;
}

char *plugin_install(const Plugin *plugin, int cuda_version) {
    if (environment(plugin->variable)) return use_named_copy(plugin, cuda_version);
    const Wheels *installed = wheels_installed(plugin->device);
    bool is_cuda = strcmp(plugin->device, "cuda") == 0;
    const Wheels *wanted = is_cuda ? choose_cuda(cuda_version, installed) : wheels_for(plugin->device, 0);
    if (!wanted) return NULL;
    if (wanted != installed) {
        if (!wheels_install(wanted)) {
            fail_in("could not install the %s plugin (%s can name a copy you have)", plugin->device, plugin->variable);
            return NULL;
        }
        if (installed) note("It replaces %s", installed->name);
    }
    char *library = wheels_library_path(wanted);
    note("The %s plugin is at %s", plugin->device, library);
    return library;
}
