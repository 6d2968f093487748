// How long a program is estimated to take on a chip that is not here.
#pragma once

#include "base/memory.h"

typedef enum {
    PART_FUSIONS,
    PART_KERNELS, // attention's
    PART_COLLECTIVES,
    PART_GATHERS,
    PART_COPIES,
    // Only a GPU's estimate tells these apart, or counts them.
    PART_PRODUCTS,
    PART_LAUNCHES,
    PART_WAITS,
    PART_COUNT
} CostPart;

typedef struct {
    char what[160]; // ops that look alike are counted together
    CostPart part;
    double count, seconds;
} Cost;

// What a compiled GPU program is made of. A loop's body counts once.
typedef struct {
    int kernels, copies, loops, branches;
    int command_buffers; // runs of work that the host launches as one CUDA graph
    int host_waits;      // loops and branches at whose tests the host waits for the card
} GpuCounts;

typedef struct {
    ARRAY(Cost) costs;
    GpuCounts counts;           // all 0 for a TPU
    double hidden_copy_seconds; // of the copies that are taken to run beside other work, and so are in no cost
} Estimate;

extern const char *const COST_PART_NAMES[PART_COUNT];

void estimate_add(Estimate *estimate, Cost cost);
void estimate_add_all(Estimate *estimate, const Estimate *other, double times);
double estimate_seconds(const Estimate *estimate, CostPart part); // PART_COUNT for all
void estimate_sort(Estimate *estimate);                           // costliest first
void estimate_free(Estimate *estimate);
