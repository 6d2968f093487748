// Asks NVIDIA's driver, if there is one, about itself and the cards. It is loaded at run time: building needs no CUDA.
#include "device/cuda_version.h"

#include <assert.h>
#include <dlfcn.h>

#include "base/text.h"

// What each version of CUDA needs, from JAX's installation guide. Here a compute capability of 7.5 is written 75.
static const struct {
    int min_driver;
    int min_capability;
} NEEDS[NEWEST_CUDA + 1] = {
    [12] = {.min_driver = 525, .min_capability = 52},
    [13] = {.min_driver = 580, .min_capability = 75},
};

// The calls of cuda.h that we need. Each returns 0 if it worked.
typedef struct {
    int (*get_version)(int *version); // of the newest CUDA that it runs: 12040 for 12.4
    int (*initialize)(unsigned flags);
    int (*count_cards)(int *count);
    int (*get_card)(int *card, int index);
    int (*get_attribute)(int *value, int attribute, int card);
} Driver;
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 }; // cuda.h's numbers for these attributes

// `function` points to a function pointer. ISO C has no cast from void * to one, so its bytes are copied.
static bool find_function(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

// This is the library that the plugin will load, so its answers also hold in containers, under WSL and with NVIDIA's
// compatibility packages. It starts threads of its own, so it is never closed.
static bool load_driver(Driver *driver) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return false;
    if (!find_function(library, "cuDriverGetVersion", &driver->get_version)) return false;
    if (!find_function(library, "cuInit", &driver->initialize)) return false;
    if (!find_function(library, "cuDeviceGetCount", &driver->count_cards)) return false;
    if (!find_function(library, "cuDeviceGet", &driver->get_card)) return false;
    return find_function(library, "cuDeviceGetAttribute", &driver->get_attribute);
}

static int card_capability(const Driver *driver, int index) { // 0 if the driver doesn't say
    int card;
    int major, minor;
    if (driver->get_card(&card, index) != 0) return 0;
    if (driver->get_attribute(&major, CAPABILITY_MAJOR, card) != 0) return 0;
    if (driver->get_attribute(&minor, CAPABILITY_MINOR, card) != 0) return 0;
    return 10 * major + minor;
}

// The oldest card decides, because a run uses them all. 0 if the driver shows none.
static int oldest_capability(const Driver *driver) {
    int count = 0;
    if (driver->initialize(0) != 0) return 0;
    if (driver->count_cards(&count) != 0) return 0;
    int oldest = 0;
    for (int i = 0; i < count; i++) {
        int capability = card_capability(driver, i);
        if (capability == 0) continue;
        if (oldest == 0 || capability < oldest) oldest = capability;
    }
    return oldest;
}

bool cuda_runs_here(int version) {
    assert(version >= OLDEST_CUDA && version <= NEWEST_CUDA);
    Driver driver;
    if (!load_driver(&driver)) return true;
    int newest = 0;
    if (driver.get_version(&newest) != 0 || newest == 0) return true; // as good as no driver

    int major = newest / 1000, minor = newest % 1000 / 10;
    if (major < version)
        return fail("CUDA %d takes NVIDIA's driver %d or later, and this machine's runs only CUDA %d.%d", version,
                    NEEDS[version].min_driver, major, minor);

    int capability = oldest_capability(&driver);
    int needed = NEEDS[version].min_capability;
    if (capability != 0 && capability < needed)
        return fail("CUDA %d takes cards of compute capability %d.%d or more, and one here has %d.%d", version,
                    needed / 10, needed % 10, capability / 10, capability % 10);
    return true;
}
