#include "xla/chips.h"

#include <glob.h>
#include <stdio.h>

enum { KERNEL_MEMORY = 48 << 20, MOST_UNITS = 1 << 13 };

// Of 32, 64 and 96 MiB of fast memory for each fusion, this gives depth 24 the best estimate.
static const char V6E_TUNING[] = "xla_tpu_scoped_vmem_limit_kib=65536";

// Memory is what the compiler lets a program use. The link is one direction of one link between chips.
static const Chip chips[] = {
    {"v2", "TPU v2", 2, 2, false, false, 23e12, 7.48 * 0x1p30, 358e9, 31e9, 0.70e9, 0, NULL},
    {"v3", "TPU v3", 2, 2, false, false, 61.5e12, 15.48 * 0x1p30, 412e9, 41e9, 0.94e9, 0, NULL},
    {"v4", "TPU v4", 2, 1, true, true, 275e12, 30.75 * 0x1p30, 1230e9, 45e9, 1.05e9, 0, NULL},
    {"v5e", "TPU v5 lite", 1, 1, false, true, 197e12, 15.75 * 0x1p30, 820e9, 45e9, 1.5e9, KERNEL_MEMORY, NULL},
    {"v5p", "TPU v5", 2, 1, true, true, 459e12, 95 * 0x1p30, 2460e9, 90e9, 1.75e9, KERNEL_MEMORY, NULL},
    {"v6e", "TPU v6 lite", 1, 1, false, true, 918e12, 31.24 * 0x1p30, 1640e9, 90e9, 1.75e9, KERNEL_MEMORY, V6E_TUNING},
    {"tpu7x", "TPU7x", 2, 2, true, true, 1155e12, 94 * 0x1p30, 3700e9, 45e9, 2.2e9, KERNEL_MEMORY, NULL},
};

const Chip *chip_of_kind(Slice kind) {
    for (int i = 0; i < COUNT_OF(chips); i++)
        if (slice_equal(kind, slice_of(chips[i].kind))) return &chips[i];
    return NULL;
}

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
        if (!slice_equal(generation, slice_of(chip->name)) || units > MOST_UNITS || units & (units - 1)) continue;
        int count = (int)units / chip->units_per_chip;
        if (count < 4 && !(count == 1 && chip->units_per_chip == 1)) continue;
        *slice = (TpuSlice){.chip = chip, .chips = count, .devices = count * chip->devices_per_chip};
        name_topology(slice);
        return true;
    }
    return fail_usage(
        "unknown topology \"%s\": name one as Google sells it, such as v2-8, v3-8, v4-8, v5e-1, v5e-8, v5p-8, "
        "v6e-16 or tpu7x-8",
        name);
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

bool tpu_is_attached(void) {
    static const long google = 0x1ae0, tpus[] = {0x0027, 0x005e, 0x0062, 0x0063, 0x006f, 0x0076};
    glob_t devices = {0};
    bool found = false;
    glob("/sys/bus/pci/devices/*", 0, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        long id = read_hex(devices.gl_pathv[i], "vendor") == google ? read_hex(devices.gl_pathv[i], "device") : 0;
        for (int kind = 0; kind < COUNT_OF(tpus); kind++) found |= id == tpus[kind];
    }
    globfree(&devices);
    return found;
}

void prepare_libtpu(bool uses_chip) {
    if (uses_chip && tpu_is_attached()) return;
    setenv("TPU_SKIP_MDS_QUERY", "1", 1);
    setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1", 1);
    setenv("TPU_LOG_DIR", "disabled", 0);
    // It warns about each of these that is missing. Their values don't matter to the compiler.
    setenv("TPU_WORKER_HOSTNAMES", "localhost", 0);
    setenv("TPU_WORKER_ID", "0", 0);
    setenv("TPU_ACCELERATOR_TYPE", "v6e-8", 0);
}
