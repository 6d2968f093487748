// How long a program is estimated to take on a chip that is not here.
#pragma once

#include "base/memory.h"

typedef enum { PART_FUSIONS, PART_KERNELS, PART_COLLECTIVES, PART_GATHERS, PART_COPIES, PART_COUNT } CostPart;

typedef struct {
    char what[160]; // ops that look alike are counted together
    CostPart part;
    double count, seconds;
} Cost;

typedef struct {
    ARRAY(Cost) costs;
    double hidden_copy_seconds; // of the copies that are taken to run beside other work, and so are in no cost
} Estimate;

extern const char *const COST_PART_NAMES[PART_COUNT];

void estimate_add(Estimate *estimate, Cost cost);
void estimate_add_all(Estimate *estimate, const Estimate *other, double times);
double estimate_seconds(const Estimate *estimate, CostPart part); // PART_COUNT for all
void estimate_sort(Estimate *estimate);                           // costliest first
void estimate_free(Estimate *estimate);
