// A TPU kernel: one body that runs for each cell of a grid, as a Triton kernel runs once for each program id.
//
// A TPU keeps tensors in HBM, its large main memory, but computes on VMEM, a small and fast memory on the chip. So a
// kernel's operands are cut into blocks. For each cell, the inputs' blocks are copied into VMEM, the body runs on them,
// and the outputs' blocks are copied back.
//
// The body is ordinary graph code. For a TPU, mosaic.h prints it. It can also be emulated, as a loop over the same grid
// on any device, which is how its numbers are tested without a TPU. grid_op.h adds a kernel to a graph.
#pragma once

#include "xla/mlir.h"

enum { MAX_GRID_OPERANDS = 8 };
// A TPU's vector register holds a matrix of this many rows and columns. A block is a whole number of registers.
enum { SUBLANES = 8, LANES = 128 };

// Every operand is a matrix of equal blocks. Cell (row, column) writes the block (row, column) of each output.
typedef struct GridKernel GridKernel;
struct GridKernel {
    CustomCall call;       // the caller sets `call.info.differentiate`, and op_grid the rest
    char name[64];         // tells apart the kernels of one program
    int64_t rows, columns; // of the grid
    Type block;            // its dtype is the outputs'
    // Cell (row, column) reads the block (row, column / divisor) of each input, so `divisor` neighbouring cells share a
    // block. A divisor of 0 means that the input is a single block, which every cell reads.
    int64_t divisors[MAX_GRID_OPERANDS];
    int output_count;
    void (*body)(const GridKernel *kernel, const Value *inputs, Value *outputs); // from blocks to blocks
    bool emulated;
    int64_t vmem_bytes; // how much it may use; 0 for the compiler's default
};

// In both of these, `node` is the call of the kernel, and has its operands.

// Whether the blocks are whole registers, and the grid's blocks tile each operand exactly.
bool grid_is_sound(const GridKernel *kernel, Value node);
// Builds the node's results from ordinary ops.
void grid_emulate(const GridKernel *kernel, Value node, Value *results);
