// Prints a grid kernel in Mosaic, the MLIR language of TPU kernels. It is what JAX's Pallas kernels are compiled to.
#pragma once

#include "xla/kernels/grid.h"

// `node` is the call of the kernel. Its body may use sums along rows, transposes, matmuls, and the element-wise ops
// that mosaic.c lists; another kind of op gives false and an error. The body must take its inputs through slices of
// rows, and give each output as a concatenation of rows: those become loads and stores.
//
// Without libtpu, only jaxlib can verify a kernel, and it checks neither the grid nor any bounds. So this asserts
// grid_is_sound, and that each load and store lies inside its block.
bool print_mosaic(const GridKernel *kernel, Value node, Text *out);
