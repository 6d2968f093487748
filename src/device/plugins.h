// Finds and installs the PJRT plugins. PJRT is XLA's C interface, and a plugin is a shared library with XLA's compiler
// and runtime for one kind of device. They are the ones that JAX uses, and come as Python wheels, but need no Python to
// run.
#pragma once

typedef struct {
    const char *device;   // as --device spells it
    const char *found_as; // a glob pattern for any release of its library, under site-packages
    const char *variable; // an environment variable that may name the library
} Plugin;

enum { PLUGIN_COUNT = 3 };
extern const Plugin PLUGINS[PLUGIN_COUNT]; // in the order that `auto` prefers

const Plugin *plugin_named(const char *device); // NULL if there is none

// Both give the library's path, which the caller frees, or NULL and an error. The environment variable comes first.

// Otherwise it is the copy that `nanochat install` fetched, or else one in a Python environment.
char *plugin_find(const Plugin *plugin);
// Otherwise it is the installed copy, which is fetched if need be. `cuda_version` is for the cuda plugin; with 0, the
// driver and the cards decide.
char *plugin_install(const Plugin *plugin, int cuda_version);
