// The op that calls a grid kernel from a graph.
#pragma once

#include "xla/kernels/grid.h"

// `kernel` is the first member of a struct of `size` bytes, all of which is copied into the graph. The rest of that
// struct is for the kernel's body to read.
void op_grid(const GridKernel *kernel, size_t size, const Value *inputs, int input_count, Value *outputs);

const GridKernel *grid_kernel_of(Value node); // NULL for any other kind of node
Graph *grid_alone(Value node);                // a new program that only calls the node's kernel
