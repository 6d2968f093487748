// Finds TPUs by their ids on the PCI bus, and sets the environment variables that libtpu reads as it loads.
#include "xla/libtpu.h"

#include <glob.h>
#include <stdio.h>

#include "base/text.h"

// A PCI device's "vendor" or "device" id, from its folder in /sys; 0 if it can't be read.
static long read_pci_id(const char *folder, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    char line[32] = "";
    long id = fgets(line, sizeof line, file) ? strtol(line, NULL, 16) : 0;
    fclose(file);
    return id;
}

bool is_tpu_pci_id(long vendor, long device) {
    static const long google = 0x1ae0;
    static const long tpus[] = {0x0027, 0x0056, 0x005e, 0x0062, 0x0063, 0x006f, 0x0076, 0x007c, 0x0083};
    if (vendor != google) return false;
    for (int i = 0; i < COUNT_OF(tpus); i++)
        if (device == tpus[i]) return true;
    return false;
}

bool tpu_is_attached(void) {
    glob_t devices = {0};
    glob("/sys/bus/pci/devices/*", 0, NULL, &devices);
    bool found = false;
    for (size_t i = 0; i < devices.gl_pathc && !found; i++) {
        const char *folder = devices.gl_pathv[i];
        found = is_tpu_pci_id(read_pci_id(folder, "vendor"), read_pci_id(folder, "device"));
    }
    globfree(&devices);
    return found;
}

void prepare_libtpu(bool uses_chip) {
    if (uses_chip && tpu_is_attached()) return;
    setenv("TPU_SKIP_MDS_QUERY", "1", 1); // MDS is the metadata server
    if (uses_chip) return; // libtpu may yet find a chip that we don't know, which the settings below would misname
    setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1", 1);
    setenv("TPU_LOG_DIR", "disabled", 0);
    // libtpu warns about each of these that is missing. Their values don't matter to the compiler.
    setenv("TPU_WORKER_HOSTNAMES", "localhost", 0);
    setenv("TPU_WORKER_ID", "0", 0);
    setenv("TPU_ACCELERATOR_TYPE", "v6e-8", 0);
}
