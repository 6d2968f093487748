// Prints a grid kernel in Mosaic, the language of TPU kernels.
#pragma once

#include "xla/grid.h"

// The body may use maps, sums along rows, transposes and products of matrices. It must take its inputs through slices
// of rows, and give each output as a concatenation of rows: those become loads and stores.
void print_mosaic(Value node, Text *out);
