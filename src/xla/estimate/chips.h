// TPU generations and the slices that Google sells. This file needs no plugin.
#pragma once

#include "base/text.h"
#include "graph/device.h"

// A "device" is what XLA runs one replica on: a chip, or on some generations half of one.
typedef struct {
    const char *name;                     // as sold
    const char *kind, *other_kind;        // as PJRT reports it; the second may be NULL
    int units_per_chip, devices_per_chip; // a slice's name counts units. 0 if it is not sold in slices
    bool is_cube;                         // its chips are wired in three dimensions
    bool has_kernels;                     // Mosaic takes its bf16 products
    MathErrors math_errors;
    // For each device:
    double flops, memory_bytes, memory_bandwidth, link_bandwidth, clock;
    int64_t kernel_memory_bytes; // 0 for the compiler's default
    const char *tuning;          // a flag for the compiler, or NULL
} Chip;

const Chip *chip_of_kind(Slice kind); // NULL if it is not a TPU that we know
MathErrors worst_tpu_math_errors(void);

typedef struct {
    const Chip *chip;
    int chips, devices;
    char topology[32]; // as libtpu names it
} TpuSlice;

bool slice_named(const char *name, TpuSlice *slice); // such as v6e-8; false, with no error, for anything else

bool is_tpu_pci_id(long vendor, long device);
bool tpu_is_attached(void);
// Call it before loading libtpu. With no chip in use, libtpu would otherwise ask a cloud metadata server for ever.
void prepare_libtpu(bool uses_chip);
