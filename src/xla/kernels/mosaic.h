// Prints a grid kernel in Mosaic, the language of TPU kernels.
#pragma once

#include "xla/kernels/grid.h"

// The body may use maps, sums along rows, transposes and products of matrices. It must take its inputs through slices
// of rows, and give each output as a concatenation of rows: those become loads and stores.
void print_mosaic(Value node, Text *out);

// Without libtpu, only jaxlib can verify a kernel, and it looks at neither the grid, the blocks' bounds nor a load's.
// So the printer asserts this, and that each load and store lies inside its block. Every operand gets an index map of
// the grid's two axes.
bool grid_is_sound(Value node);
