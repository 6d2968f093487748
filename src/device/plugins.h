// The PJRT plugins: finding each on this machine, and deciding what to install.
#pragma once

typedef struct {
    const char *device;   // as --device spells it
    const char *found_as; // a pattern for any release of its library, under site-packages
    const char *variable; // an environment variable that may name the library
} Plugin;

enum { PLUGIN_COUNT = 3 };
extern const Plugin PLUGINS[PLUGIN_COUNT]; // in the order that `auto` prefers

const Plugin *plugin_named(const char *device); // NULL if there is none
// The library's path: the variable's, or the installed one, or one in the Python environment. NULL and an error if
// none.
char *plugin_find(const Plugin *plugin);
// The library's path: the variable's, or else the installed one, which is fetched if need be. `cuda_version` is for the
// cuda plugin; with 0, the driver and the cards decide.
char *plugin_install(const Plugin *plugin, int cuda_version);
