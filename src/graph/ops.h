// The primitive ops. Axes count from 0. Element-wise ops broadcast their operands as NumPy does.
#pragma once

#include "graph/graph.h"

Value op_constant(Graph *graph, Type type, double value);
Value op_scalar_like(Value like, double value); // a scalar of the same element type
Value op_iota(Graph *graph, int64_t count);     // i32: 0, 1, 2...

Value op_reshape(Value x, Type shape); // only the shape of `shape` counts, here and in op_broadcast
#define RESHAPE(x, ...) op_reshape(x, TYPE(F32, __VA_ARGS__))
Value op_transpose(Value x, const int *order, int rank);
#define TRANSPOSE(x, ...) op_transpose(x, (int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})))
Value op_broadcast(Value x, Type shape);
Value op_slice(Value x, int axis, int64_t begin, int64_t size);
Value op_element(Value x, int64_t index); // one element of a vector, as a scalar
// `begin` is a scalar i32, clamped so that the slice lies inside x.
Value op_slice_at(Value x, int axis, Value begin, int64_t size);
Value op_update_slice(Value x, int axis, Value begin, Value update);
// x[i : i + N, j] = row, for x [I, J, C] and row [N, 1, C]. i and j are clamped likewise.
Value op_set_slot(Value x, Value i, Value j, Value row);
Value op_concat(const Value *parts, int count, int axis);
Value op_pad(Value x, int axis, int64_t before, int64_t after, double value);

Value op_gather_rows(Value table, Value ids);                  // [V, ...], [N] -> [N, ...]; ids are clamped
Value op_scatter_add_rows(Value table, Value ids, Value rows); // [V, C]; ids outside it add nothing
Value op_set_rows(Value table, Value ids, Value rows);         // the same, replacing rows. Ids inside it must differ

Value op_map(Map map, Value a, Value b, Value c); // NULL for the operands that `map` doesn't take
Value op_cast(Value x, DType dtype);              // to an integer, it rounds toward zero
Value op_bitcast(Value x, DType dtype);           // between f32 and i32
Value op_detach(Value x);                         // x, but no gradient flows back through it
static inline Value op_negate(Value x) { return op_map(MAP_NEGATE, x, NULL, NULL); }
static inline Value op_exp(Value x) { return op_map(MAP_EXP, x, NULL, NULL); }
static inline Value op_log(Value x) { return op_map(MAP_LOG, x, NULL, NULL); }
static inline Value op_tanh(Value x) { return op_map(MAP_TANH, x, NULL, NULL); }
static inline Value op_sigmoid(Value x) { return op_map(MAP_SIGMOID, x, NULL, NULL); }
static inline Value op_sqrt(Value x) { return op_map(MAP_SQRT, x, NULL, NULL); }
static inline Value op_rsqrt(Value x) { return op_map(MAP_RSQRT, x, NULL, NULL); }
static inline Value op_relu_squared(Value x) { return op_map(MAP_RELU_SQUARED, x, NULL, NULL); }
static inline Value op_add(Value a, Value b) { return op_map(MAP_ADD, a, b, NULL); } // integers wrap
static inline Value op_sub(Value a, Value b) { return op_map(MAP_SUB, a, b, NULL); }
static inline Value op_mul(Value a, Value b) { return op_map(MAP_MUL, a, b, NULL); }
static inline Value op_div(Value a, Value b) { return op_map(MAP_DIV, a, b, NULL); }
static inline Value op_max(Value a, Value b) { return op_map(MAP_MAX, a, b, NULL); }
static inline Value op_min(Value a, Value b) { return op_map(MAP_MIN, a, b, NULL); }
static inline Value op_less(Value a, Value b) { return op_map(MAP_LESS, a, b, NULL); }
static inline Value op_less_equal(Value a, Value b) { return op_map(MAP_LESS_EQUAL, a, b, NULL); }
static inline Value op_equal(Value a, Value b) { return op_map(MAP_EQUAL, a, b, NULL); }
static inline Value op_and(Value a, Value b) { return op_map(MAP_AND, a, b, NULL); }
static inline Value op_xor(Value a, Value b) { return op_map(MAP_XOR, a, b, NULL); }
static inline Value op_not(Value test) { return op_xor(test, op_scalar_like(test, 1)); }
static inline Value op_shift_right(Value a, Value b) { return op_map(MAP_SHIFT_RIGHT, a, b, NULL); } // zero fill
static inline Value op_select(Value test, Value a, Value b) { return op_map(MAP_SELECT, test, a, b); }
static inline Value op_scale(Value x, double factor) { return op_mul(x, op_scalar_like(x, factor)); }
static inline Value op_offset(Value x, double term) { return op_add(x, op_scalar_like(x, term)); }
static inline Value op_at_least(Value x, double floor) { return op_max(x, op_scalar_like(x, floor)); }
static inline Value op_keep(Value test, Value x, double otherwise) {
    return op_select(test, x, op_scalar_like(x, otherwise));
}

// Floats only. The axes from `first_axis` up to `end_axis` stay, with size 1.
Value op_reduce(Reduction kind, Value x, int first_axis, int end_axis);
static inline Value op_sum(Value x, int axis) { return op_reduce(REDUCE_SUM, x, axis, axis + 1); }
static inline Value op_reduce_max(Value x, int axis) { return op_reduce(REDUCE_MAX, x, axis, axis + 1); }
// Over a short axis, written out element by element, so that it can join the kernel that uses it.
Value op_reduce_unrolled(Reduction kind, Value x, int axis);
Value op_sum_all(Value x); // a scalar
Value op_any(Value test);  // a scalar bool

// [..., M, K] times [..., K, N], with equal leading axes. A flag says that the operand's last two axes are swapped.
// RESULT_SYMMETRIC promises that the result is its own transpose, so that a back end may compute only half of it.
enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, RESULT_F32 = 4, RESULT_SYMMETRIC = 8 };
Value op_matmul(Value a, Value b, int flags);

// Across the `replicas` devices that run the program. With one device, none of these adds a node.
Value op_all_reduce(Value x, int replicas);     // the sum
Value op_reduce_scatter(Value x, int replicas); // this device's part of the sum, along axis 0
Value op_all_gather(Value x, int replicas);     // all the parts, joined along axis 0
Value op_own_part(Value x, int replicas);       // this device's part of something that all of them have

void op_barrier(Value *values, int count); // replaces them
