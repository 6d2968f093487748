// Fetches a plugin's wheels with pip, into a folder of our own. The files in requirements/ pin each wheel by version
// and hash, and are built into the program.
#pragma once

#include <stdbool.h>

// One plugin's library, with all that it loads. A device has one such set installed at a time.
typedef struct {
    const char *device;                          // as --device spells it
    int cuda_version;                            // 0 for the other devices
    const char *name;                            // for messages
    const char *library;                         // under the device's folder, which is laid out as site-packages
    const char *requirements, *requirements_end; // the text of a file in requirements/
} Wheels;

const Wheels *wheels_for(const char *device, int cuda_version); // there must be such a set
const Wheels *wheels_installed(const char *device);             // NULL if none is
char *wheels_library_path(const Wheels *wheels);                // the caller frees it
// The set that was installed for the device is removed only once the new one is complete.
bool wheels_install(const Wheels *wheels);
