#include "xla/estimate/chips.h"

#include <glob.h>
#include <stdio.h>

enum { KERNEL_MEMORY = 48 << 20, MAX_UNITS = 1 << 13 };

// Of 32, 64 and 96 MiB of fast memory for each fusion, this gives depth 24 the best estimate.
static const char V6E_TUNING[] = "xla_tpu_scoped_vmem_limit_kib=65536";

// From the table of f32 functions in JAX's page on numerical accuracy. It has none for TPU 8, which gets 7x's.
#define MATH_TO_V5E                                                                                                    \
    { .tanh = 1365.5, .log = 4030.5, .exp = 116 }
#define MATH_OF_V5P                                                                                                    \
    { .tanh = 92, .log = 62, .exp = 109.5 }
#define MATH_FROM_V6E                                                                                                  \
    { .tanh = 1.5, .log = 2.5, .exp = 65 }

// Memory is what the compiler lets a program use. The link is one direction of one link between chips.
// clang-format off
static const Chip chips[] = {
    // name, kinds, units, devices, cube, kernels, math, FLOP/s, memory, its bandwidth, link, clock
    {"v2", "TPU v2", NULL, 2, 2, false, false, MATH_TO_V5E, 23e12, 7.48 * 0x1p30, 358e9, 31e9, 0.70e9, 0, NULL},
    {"v3", "TPU v3", NULL, 2, 2, false, false, MATH_TO_V5E, 61.5e12, 15.48 * 0x1p30, 412e9, 41e9, 0.94e9, 0, NULL},
    {"v4", "TPU v4", NULL, 2, 1, true, true, MATH_TO_V5E, 275e12, 30.75 * 0x1p30, 1230e9, 45e9, 1.05e9, 0, NULL},
    {"v5e", "TPU v5 lite", "TPU v5e", 1, 1, false, true, MATH_TO_V5E, 197e12, 15.75 * 0x1p30, 820e9, 45e9, 1.5e9,
     KERNEL_MEMORY, NULL},
    {"v5p", "TPU v5", "TPU v5p", 2, 1, true, true, MATH_OF_V5P, 459e12, 95 * 0x1p30, 2460e9, 90e9, 1.75e9,
     KERNEL_MEMORY, NULL},
    {"v6e", "TPU v6 lite", "TPU v6e", 1, 1, false, true, MATH_FROM_V6E, 918e12, 31.24 * 0x1p30, 1640e9, 90e9, 1.75e9,
     KERNEL_MEMORY, V6E_TUNING},
    {"tpu7x", "TPU7x", "TPU7", 2, 2, true, true, MATH_FROM_V6E, 1155e12, 94 * 0x1p30, 3700e9, 45e9, 2.2e9,
     KERNEL_MEMORY, NULL},
    // These can be run on, but we have no figures to plan with.
    {"v4i", "TPU v4 lite", .has_kernels = true, .math_errors = MATH_TO_V5E},
    {"tpu8", "TPU8i", "TPU8t", .has_kernels = true, .math_errors = MATH_FROM_V6E, .kernel_memory_bytes = KERNEL_MEMORY},
};
// clang-format on

const Chip *chip_of_kind(Slice kind) {
    for (const Chip *chip = chips; chip < chips + COUNT_OF(chips); chip++) {
        if (slice_equal(kind, slice_of(chip->kind))) return chip;
        if (chip->other_kind && slice_equal(kind, slice_of(chip->other_kind))) return chip;
    }
    return NULL;
}

MathErrors worst_tpu_math_errors(void) { return (MathErrors)MATH_TO_V5E; }

// The most even grid, with its longer sides last, but that a host's four chips are 2x2x1.
static void name_topology(TpuSlice *slice) {
    int sides[3] = {1, 1, 1}, rank = slice->chip->is_cube && slice->chips > 4 ? 3 : 2;
    for (int left = slice->chips, axis = rank - 1; left > 1; left /= 2, axis = (axis + rank - 1) % rank)
        sides[axis] *= 2;
    snprintf(slice->topology, sizeof slice->topology, slice->chip->is_cube ? "%s:%dx%dx%d" : "%s:%dx%d",
             slice->chip->name, sides[0], sides[1], sides[2]);
}

bool slice_named(const char *name, TpuSlice *slice) {
    const char *dash = strchr(name, '-');
    Slice generation = starts_with(name, "v5litepod-") ? slice_of("v5e") : (Slice){name, strcspn(name, "-")};
    char *end = NULL;
    long units = dash ? strtol(dash + 1, &end, 10) : 0;
    for (const Chip *chip = chips; chip < chips + COUNT_OF(chips) && end && !*end; chip++) {
        if (!slice_equal(generation, slice_of(chip->name)) || units > MAX_UNITS || units & (units - 1)) continue;
        if (!chip->units_per_chip) continue;
        int count = (int)units / chip->units_per_chip;
        if (count < 4 && !(count == 1 && chip->units_per_chip == 1)) continue;
        *slice = (TpuSlice){.chip = chip, .chips = count, .devices = count * chip->devices_per_chip};
        name_topology(slice);
        return true;
    }
    return false;
}

static long read_hex(const char *folder, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    char line[32] = "";
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    long value = fgets(line, sizeof line, file) ? strtol(line, NULL, 16) : 0;
    fclose(file);
    return value;
}

bool is_tpu_pci_id(long vendor, long device) {
    static const long google = 0x1ae0;
    static const long tpus[] = {0x0027, 0x0056, 0x005e, 0x0062, 0x0063, 0x006f, 0x0076, 0x007c, 0x0083};
    for (int i = 0; i < COUNT_OF(tpus); i++)
        if (vendor == google && device == tpus[i]) return true;
    return false;
}

bool tpu_is_attached(void) {
    glob_t devices = {0};
    bool found = false;
    glob("/sys/bus/pci/devices/*", 0, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++)
        found |= is_tpu_pci_id(read_hex(devices.gl_pathv[i], "vendor"), read_hex(devices.gl_pathv[i], "device"));
    globfree(&devices);
    return found;
}

void prepare_libtpu(bool uses_chip) {
    if (uses_chip && tpu_is_attached()) return;
    setenv("TPU_SKIP_MDS_QUERY", "1", 1);
    if (uses_chip) return; // it may yet find a chip that we don't know, which the settings below would misname
    setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1", 1);
    setenv("TPU_LOG_DIR", "disabled", 0);
    // It warns about each of these that is missing. Their values don't matter to the compiler.
    setenv("TPU_WORKER_HOSTNAMES", "localhost", 0);
    setenv("TPU_WORKER_ID", "0", 0);
    setenv("TPU_ACCELERATOR_TYPE", "v6e-8", 0);
}
