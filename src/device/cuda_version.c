#include "device/cuda_version.h"

#include <assert.h>
#include <dlfcn.h>

#include "base/text.h"

// From JAX's installation guide. Here a capability of 7.5 is 75.
static const struct { int driver, capability; } NEEDS[NEWEST_CUDA + 1] = {[12] = {525, 52}, [13] = {580, 75}};

// The calls of cuda.h that we need. Each returns 0 if it worked.
typedef struct {
    int (*get_version)(int *version); // of the newest CUDA that it runs: 12040 for 12.4
    int (*initialize)(unsigned flags);
    int (*count_cards)(int *count);
    int (*get_card)(int *card, int index);
    int (*get_attribute)(int *value, int attribute, int card);
} Driver;
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 }; // attributes

static bool find_call(void *library, const char *name, void *call) {
    void *symbol = dlsym(library, name);
    memcpy(call, &symbol, sizeof symbol);
    return symbol;
}

// Asking the library that the plugin will load also covers containers, WSL and NVIDIA's compatibility packages.
// It starts threads of its own, so it is never closed.
static bool load_driver(Driver *driver) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return library && find_call(library, "cuDriverGetVersion", &driver->get_version) &&
           find_call(library, "cuInit", &driver->initialize) &&
           find_call(library, "cuDeviceGetCount", &driver->count_cards) &&
           find_call(library, "cuDeviceGet", &driver->get_card) &&
           find_call(library, "cuDeviceGetAttribute", &driver->get_attribute);
}

// Of the oldest card, because a run uses them all. 0 if the driver shows none.
static int min_capability(const Driver *driver) {
    int count = 0, min = 0;
    if (driver->initialize(0) || driver->count_cards(&count)) return 0;
    for (int i = 0; i < count; i++) {
        int card, major, minor;
        if (driver->get_card(&card, i) || driver->get_attribute(&major, CAPABILITY_MAJOR, card) ||
            driver->get_attribute(&minor, CAPABILITY_MINOR, card))
            continue;
        int capability = 10 * major + minor;
        if (!min || capability < min) min = capability;
    }
    return min;
}

bool cuda_runs_here(int version) {
    assert(version >= OLDEST_CUDA && version <= NEWEST_CUDA);
    Driver driver;
    int newest = 0;
    if (!load_driver(&driver) || driver.get_version(&newest) || !newest) return true;
    if (newest / 1000 < version)
        return fail("CUDA %d takes NVIDIA's driver %d or later, and this machine's runs only CUDA %d.%d", version,
                    NEEDS[version].driver, newest / 1000, newest % 1000 / 10);
    int capability = min_capability(&driver), needed = NEEDS[version].capability;
    if (capability && capability < needed)
        return fail("CUDA %d takes cards of compute capability %d.%d or more, and one here has %d.%d", version,
                    needed / 10, needed % 10, capability / 10, capability % 10);
    return true;
}
