// The TPU generations, and the slices that Google sells: a slice is a number of chips that are wired together, with a
// name such as v6e-8. This file needs no plugin.
#pragma once

#include "base/text.h"
#include "graph/device.h"

// A "device" is what XLA runs one replica on: a chip, or on some generations half of one.
typedef struct {
    const char *name;              // as sold
    const char *kind, *other_kind; // as PJRT reports it; `other_kind` may be NULL
    // The number in a slice's name counts chips on some generations, and cores on others, which have two to a chip.
    // This is 0 for a chip that we can't plan for.
    int units_per_chip;
    int devices_per_chip;
    bool is_cube;     // its chips are wired in three dimensions, not two
    bool has_kernels; // it can run our attention kernels, as Mosaic has bf16 matmuls for it
    MathErrors math_errors;
    int64_t kernel_vmem_bytes; // of fast memory for our kernels (see kernels/grid.h); 0 for the compiler's default
    const char *compiler_flag; // "name=value", or NULL
    // For each device. Bandwidths are in bytes a second.
    double flops;        // a second, in bf16 matmuls
    double memory_bytes; // that the compiler lets a program use
    double memory_bandwidth;
    double link_bandwidth; // in one direction of one link between chips
    double clock;          // in Hz
} Chip;

const Chip *chip_of_kind(Slice kind); // NULL if it is not a TPU that we know
MathErrors worst_tpu_math_errors(void);

typedef struct {
    const Chip *chip;
    int chips, devices;
    char topology[32]; // the shape of the chips' grid, as libtpu names it: v6e:2x4
} TpuSlice;

bool slice_named(const char *name, TpuSlice *slice); // such as v6e-8; false, with no error, for anything else
