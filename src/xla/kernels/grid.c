// What a grid kernel means, apart from any TPU: which blocks its cells take, and a loop that computes the same results.
#include "xla/kernels/grid.h"

#include "graph/op_table.h"
#include "graph/ops.h"

static bool blocks_tile(const GridKernel *kernel, Type operand, int64_t divisor) {
    if (divisor == 0) return same_shape(operand, kernel->block);
    if (divisor < 0 || kernel->columns % divisor != 0) return false;
    int64_t height = kernel->block.dims[0], width = kernel->block.dims[1];
    return same_shape(operand, TYPE(F32, kernel->rows * height, kernel->columns / divisor * width));
}

bool grid_is_sound(const GridKernel *kernel, Value node) {
    Type block = kernel->block;
    if (kernel->rows <= 0 || kernel->columns <= 0) return false;
    if (block.rank != 2 || block.dims[0] % SUBLANES != 0 || block.dims[1] % LANES != 0) return false;
    if (node->input_count > MAX_GRID_OPERANDS || node->result_count != kernel->output_count) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!blocks_tile(kernel, node->inputs[i]->type, kernel->divisors[i])) return false;
    for (int i = 0; i < node->result_count; i++)
        if (!blocks_tile(kernel, node->results[i]->type, 1)) return false;
    return true;
}

// The graph has no integer division. For small numbers f32 will do: adding a half keeps rounding from changing the
// floor.
static Value floor_divide(Value dividend, int64_t divisor) {
    return op_cast(op_scale(op_offset(op_cast(dividend, F32), 0.5), 1 / (double)divisor), I32);
}

// The block of an input that the cell (row, column) reads.
static Value read_block(const GridKernel *kernel, Value input, int64_t divisor, Value row, Value column) {
    if (divisor == 0) return input;
    int64_t height = kernel->block.dims[0], width = kernel->block.dims[1];
    Value left = op_scale(floor_divide(column, divisor), (double)width);
    Value top = op_scale(row, (double)height);
    Value strip = op_slice_at(input, 0, top, height); // [height, all columns]
    return op_slice_at(strip, 1, left, width);
}

static Value write_block(Value output, Value top, Value left, Value block) {
    Value strip = op_slice_at(output, 0, top, block->type.dims[0]); // [height, all columns]
    strip = op_update_slice(strip, 1, left, block);
    return op_update_slice(output, 0, top, strip);
}

void grid_emulate(const GridKernel *kernel, Value node, Value *results) {
    // The loop carries its condition, the number of the cell in row-major order, and the outputs so far.
    enum { CONTINUES, CELL, FIRST_OUTPUT };
    Value state[FIRST_OUTPUT + MAX_COARSE_RESULTS] = {0};
    Value *outputs = state + FIRST_OUTPUT;
    state[CONTINUES] = op_constant(node->graph, SCALAR(BOOL), 1);
    state[CELL] = op_constant(node->graph, SCALAR(I32), 0);
    for (int i = 0; i < node->result_count; i++) outputs[i] = op_constant(node->graph, node->results[i]->type, 0);

    Region *loop = while_begin(state, FIRST_OUTPUT + node->result_count);
    Value row = floor_divide(state[CELL], kernel->columns);
    Value column = op_sub(state[CELL], op_scale(row, (double)kernel->columns));
    Value input_blocks[MAX_GRID_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        input_blocks[i] = read_block(kernel, node->inputs[i], kernel->divisors[i], row, column);
    Value output_blocks[MAX_COARSE_RESULTS];
    kernel->body(kernel, input_blocks, output_blocks);
    Value top = op_scale(row, (double)kernel->block.dims[0]);
    Value left = op_scale(column, (double)kernel->block.dims[1]);
    for (int i = 0; i < node->result_count; i++) outputs[i] = write_block(outputs[i], top, left, output_blocks[i]);
    state[CELL] = op_offset(state[CELL], 1);
    state[CONTINUES] = op_less(state[CELL], op_scalar_like(row, (double)(kernel->rows * kernel->columns)));
    region_end(loop, state);

    memcpy(results, outputs, node->result_count * sizeof(Value));
}
