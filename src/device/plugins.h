// The PJRT plugins: where each comes from, and where it is on this machine.
#pragma once

typedef struct {
    const char *device;       // as --device spells it
    const char *requirements; // for pip: its makers' wheels, pinned
    const char *library;      // under site-packages
    const char *found_as;     // a pattern for other releases of it there
    const char *variable;     // an environment variable that may name the library
} Plugin;

enum { PLUGIN_COUNT = 3 };
extern const Plugin PLUGINS[PLUGIN_COUNT]; // in the order that `auto` prefers

const Plugin *plugin_named(const char *device); // NULL if there is none
// The library's path: the variable's, or the installed one, or one in the Python environment. NULL and an error if
// none.
char *plugin_find(const Plugin *plugin);
char *plugin_install(const Plugin *plugin); // the installed library's path, fetching it first if need be
