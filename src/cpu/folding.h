// Work that a matrix product does on its way, so that it needs no step and no memory of its own.
#pragma once

#include "cpu/plan.h"

typedef enum {
    NOT_FOLDED,
    FOLDED_WIDENING, // a cast of a bf16 matrix that is only multiplied by: each product widens it a block at a time
    FOLDED_SUM,      // x + a b, which the product adds into x's memory
    FOLDED_PRODUCT,  // that product
} Folded;

Folded *find_folds(const Region *region, const Output *outputs, int output_count); // by node id; the caller frees it
