// A kernel that runs one body on each cell of a grid, with blocks of its operands in fast memory.
//
// The body is ordinary graph code. For a TPU it is printed as Mosaic. It can also be emulated, as a loop over the same
// grid on any device, which is how its numbers are tested without a TPU.
#pragma once

#include "xla/mlir.h"

enum { MAX_GRID_OPERANDS = 8 };
enum { SUBLANES = 8, LANES = 128 }; // a TPU's register, of which a block is a whole number

// Every operand is a matrix of equal blocks. Cell (row, column) gets the block (row, column / divisor) of each input,
// or with a divisor of 0 its only block, and writes the block (row, column) of each output.
typedef struct GridKernel GridKernel;
struct GridKernel {
    CustomCall call; // op_grid fills this in, but for its gradient
    char name[64];   // tells apart the kernels of one program
    int64_t rows, columns;
    Type block; // its dtype is the outputs'
    int64_t divisors[MAX_GRID_OPERANDS];
    int output_count;
    void (*body)(const GridKernel *kernel, const Value *inputs, Value *outputs);
    bool emulated;
    int64_t fast_memory_bytes; // 0 for the compiler's default
};

// `kernel` is the first member of a struct of `size` bytes, all of which is copied.
void op_grid(const GridKernel *kernel, size_t size, const Value *inputs, int input_count, Value *outputs);

const GridKernel *grid_kernel_of(Value node); // NULL for any other node
Graph *grid_alone(Value node);                // a new program that only calls the node's kernel
