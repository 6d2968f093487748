#include "device/plugins.h"

#include <glob.h>

#include "device/cuda_version.h"
#include "device/wheels.h"
#include "os/file.h"
#include "os/progress.h"

const Plugin PLUGINS[PLUGIN_COUNT] = {
    {"tpu", "libtpu/libtpu.so", "TPU_LIBRARY_PATH"},
    {"cuda", "jax_plugins/xla_cuda*/xla_cuda_plugin.so", "NANOCHAT_CUDA_PLUGIN"},
    {"xla-cpu", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "NANOCHAT_XLA_CPU_PLUGIN"},
};

const Plugin *plugin_named(const char *device) {
    for (int i = 0; i < PLUGIN_COUNT; i++)
        if (!strcmp(PLUGINS[i].device, device)) return &PLUGINS[i];
    return NULL;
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
    const Wheels *installed = wheels_installed(plugin->device);
    char *path = installed ? wheels_library_path(installed) : find_in_python(plugin);
    return path
               ? path
               : fail_null("the %s plugin is not installed: run `nanochat install %s`", plugin->device, plugin->device);
}

// The version asked for, or the installed one if it runs here, or else the newest that does.
static const Wheels *choose_cuda(int asked, const Wheels *installed) {
    if (asked) {
        if (!cuda_runs_here(asked)) note("This plugin will compile here, but not run: %s", error_message());
        return wheels_for("cuda", asked);
    }
    if (installed && cuda_runs_here(installed->cuda_version)) return installed;
    for (int version = NEWEST_CUDA; version > OLDEST_CUDA; version--) {
        if (cuda_runs_here(version)) return wheels_for("cuda", version);
        note("%s", error_message());
    }
    if (cuda_runs_here(OLDEST_CUDA)) return wheels_for("cuda", OLDEST_CUDA);
    return fail_null("%s. For `plan` alone, pass --cuda-version %d", error_message(), NEWEST_CUDA);
}

// Every command prefers the variable's copy, so a fetched one would go unused.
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
    const Wheels *wanted =
        strcmp(plugin->device, "cuda") != 0 ? wheels_for(plugin->device, 0) : choose_cuda(cuda_version, installed);
    if (!wanted) return NULL;
    if (wanted != installed && !wheels_install(wanted)) {
        fail_in("could not install the %s plugin (%s can name a copy you have)", plugin->device, plugin->variable);
        return NULL;
    }
    if (installed && wanted != installed) note("It replaces %s", installed->name);
    char *library = wheels_library_path(wanted);
    note("The %s plugin is at %s", plugin->device, library);
    return library;
}
