// The PJRT plugins: where each comes from, and where it is on this machine.
#pragma once

typedef struct {
    const char *device;      // as --device spells it
    const char *requirement; // for pip: its makers' wheel, pinned
    const char *library;     // inside the wheel
    const char *variable;    // an environment variable that may name the library
} Plugin;

const Plugin *plugin_named(const char *device); // NULL if there is none
char *plugin_find(const Plugin *plugin);        // the library's path, or NULL and an error
char *plugin_install(const Plugin *plugin);     // the same, fetching it first if it is not installed
