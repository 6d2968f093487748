// The table of TPU generations, and the reading of a slice's name.
#include "xla/estimate/chips.h"

#include <stdio.h>

#define GIB 0x1p30

enum { KERNEL_VMEM = 48 << 20, CHIPS_PER_HOST = 4, MAX_UNITS = 1 << 13 };

// How much VMEM, the chip's fast memory, each fusion may use. Of 32, 64 and 96 MiB, this gives depth 24 the best
// estimate.
static const char V6E_FLAG[] = "xla_tpu_scoped_vmem_limit_kib=65536";

// From the table of f32 functions in JAX's page on numerical accuracy. It has none for TPU 8, which gets 7x's.
#define MATH_TO_V5E                                                                                                    \
    { .tanh = 1365.5, .log = 4030.5, .exp = 116 }
#define MATH_OF_V5P                                                                                                    \
    { .tanh = 92, .log = 62, .exp = 109.5 }
#define MATH_FROM_V6E                                                                                                  \
    { .tanh = 1.5, .log = 2.5, .exp = 65 }

// clang-format off
static const Chip chips[] = {
    {.name = "v2", .kind = "TPU v2", .units_per_chip = 2, .devices_per_chip = 2,
     .math_errors = MATH_TO_V5E,
     .flops = 23e12, .memory_bytes = 7.48 * GIB, .memory_bandwidth = 358e9, .link_bandwidth = 31e9, .clock = 0.70e9},
    {.name = "v3", .kind = "TPU v3", .units_per_chip = 2, .devices_per_chip = 2,
     .math_errors = MATH_TO_V5E,
     .flops = 61.5e12, .memory_bytes = 15.48 * GIB, .memory_bandwidth = 412e9, .link_bandwidth = 41e9, .clock = 0.94e9},
    {.name = "v4", .kind = "TPU v4", .units_per_chip = 2, .devices_per_chip = 1, .is_cube = true,
     .has_kernels = true, .math_errors = MATH_TO_V5E,
     .flops = 275e12, .memory_bytes = 30.75 * GIB, .memory_bandwidth = 1230e9, .link_bandwidth = 45e9, .clock = 1.05e9},
    {.name = "v5e", .kind = "TPU v5 lite", .other_kind = "TPU v5e", .units_per_chip = 1, .devices_per_chip = 1,
     .has_kernels = true, .kernel_vmem_bytes = KERNEL_VMEM, .math_errors = MATH_TO_V5E,
     .flops = 197e12, .memory_bytes = 15.75 * GIB, .memory_bandwidth = 820e9, .link_bandwidth = 45e9, .clock = 1.5e9},
    {.name = "v5p", .kind = "TPU v5", .other_kind = "TPU v5p", .units_per_chip = 2, .devices_per_chip = 1, .is_cube = true,
     .has_kernels = true, .kernel_vmem_bytes = KERNEL_VMEM, .math_errors = MATH_OF_V5P,
     .flops = 459e12, .memory_bytes = 95 * GIB, .memory_bandwidth = 2460e9, .link_bandwidth = 90e9, .clock = 1.75e9},
    {.name = "v6e", .kind = "TPU v6 lite", .other_kind = "TPU v6e", .units_per_chip = 1, .devices_per_chip = 1,
     .has_kernels = true, .kernel_vmem_bytes = KERNEL_VMEM, .math_errors = MATH_FROM_V6E, .compiler_flag = V6E_FLAG,
     .flops = 918e12, .memory_bytes = 31.24 * GIB, .memory_bandwidth = 1640e9, .link_bandwidth = 90e9, .clock = 1.75e9},
    {.name = "tpu7x", .kind = "TPU7x", .other_kind = "TPU7", .units_per_chip = 2, .devices_per_chip = 2, .is_cube = true,
     .has_kernels = true, .kernel_vmem_bytes = KERNEL_VMEM, .math_errors = MATH_FROM_V6E,
     .flops = 1155e12, .memory_bytes = 94 * GIB, .memory_bandwidth = 3700e9, .link_bandwidth = 45e9, .clock = 2.2e9},
    // These can be run on, but we have no figures to plan with.
    {.name = "v4i", .kind = "TPU v4 lite",
     .has_kernels = true, .math_errors = MATH_TO_V5E},
    {.name = "tpu8", .kind = "TPU8i", .other_kind = "TPU8t",
     .has_kernels = true, .kernel_vmem_bytes = KERNEL_VMEM, .math_errors = MATH_FROM_V6E},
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

// The chips form the most even grid that they can, with its longer sides last. One host's four chips are always 2x2x1.
static void name_topology(TpuSlice *slice) {
    const Chip *chip = slice->chip;
    int rank = chip->is_cube && slice->chips > CHIPS_PER_HOST ? 3 : 2;
    int sides[3] = {1, 1, 1};
    int axis = rank - 1;
    for (int count = 1; count < slice->chips; count *= 2) { // double each side in turn, from the last
        sides[axis] *= 2;
        axis = axis == 0 ? rank - 1 : axis - 1;
    }
    if (chip->is_cube)
        snprintf(slice->topology, sizeof slice->topology, "%s:%dx%dx%d", chip->name, sides[0], sides[1], sides[2]);
    else
        snprintf(slice->topology, sizeof slice->topology, "%s:%dx%d", chip->name, sides[0], sides[1]);
}

// NULL unless it is a generation that we can plan for.
static const Chip *chip_named(Slice name) {
    if (slice_equal(name, slice_of("v5litepod"))) name = slice_of("v5e"); // Google's other name for it
    for (const Chip *chip = chips; chip < chips + COUNT_OF(chips); chip++)
        if (chip->units_per_chip && slice_equal(name, slice_of(chip->name))) return chip;
    return NULL;
}

static bool is_power_of_two(long n) { return n > 0 && (n & (n - 1)) == 0; }

bool slice_named(const char *name, TpuSlice *slice) {
    const char *dash = strchr(name, '-');
    if (!dash) return false;
    const Chip *chip = chip_named((Slice){name, (size_t)(dash - name)});
    char *end;
    long units = strtol(dash + 1, &end, 10);
    if (!chip || *end != '\0' || !is_power_of_two(units) || units > MAX_UNITS) return false;

    // A slice has at least a host's chips, but the generations that count whole chips are also sold singly.
    int count = (int)units / chip->units_per_chip;
    bool is_single_chip = count == 1 && chip->units_per_chip == 1;
    if (count < CHIPS_PER_HOST && !is_single_chip) return false;
    *slice = (TpuSlice){.chip = chip, .chips = count, .devices = count * chip->devices_per_chip};
    name_topology(slice);
    return true;
}
