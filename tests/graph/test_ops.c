// The primitive ops.
#include "support/op_check.h"

static Type any_type(Trial *t) { return awkward_type(t, (int)pick(t, 1, 4)); }
static Value any_floats(Trial *t) { return floats(t, any_type(t), -2, 2); }
static Value positive_floats(Trial *t) { return floats(t, any_type(t), 0.5, 4); }
static int any_axis(Trial *t, Value x) { return (int)pick(t, 0, x->type.rank - 1); }

static Type stretchable_to(Trial *t, Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (!pick(t, 0, 2)) type.dims[axis] = 1;
    return type;
}

static Value negate(Trial *t) { return op_negate(any_floats(t)); }
static Value exponential(Trial *t) { return op_exp(any_floats(t)); }
static Value logarithm(Trial *t) { return op_log(positive_floats(t)); }
static Value hyperbolic_tangent(Trial *t) { return op_tanh(any_floats(t)); }
static Value sigmoid(Trial *t) { return op_sigmoid(any_floats(t)); }
static Value square_root(Trial *t) { return op_sqrt(positive_floats(t)); }
static Value inverse_root(Trial *t) { return op_rsqrt(positive_floats(t)); }
static Value relu_squared(Trial *t) { return op_relu_squared(any_floats(t)); }

static Value binary(Trial *t, Map map) {
    Value a = positive_floats(t);
    return op_map(map, a, floats(t, stretchable_to(t, a->type), 0.5, 4), NULL);
}
static Value add(Trial *t) { return binary(t, MAP_ADD); }
static Value subtract(Trial *t) { return binary(t, MAP_SUB); }
static Value multiply(Trial *t) { return binary(t, MAP_MUL); }
static Value divide(Trial *t) { return binary(t, MAP_DIV); }

static Value largest_and_smallest(Trial *t) {
    Value a = any_floats(t), b = floats(t, a->type, -2, 2);
    return op_add(op_max(a, b), op_scale(op_min(a, b), 3));
}

static Value selection(Trial *t) {
    Value a = any_floats(t), b = floats(t, stretchable_to(t, a->type), -2, 2);
    return op_select(op_less(fixed_floats(t, stretchable_to(t, a->type), -1, 1), op_scalar_like(a, 0)), a, b);
}

static Value comparisons(Trial *t) { // each result is one bit
    Value a = integers(t, any_type(t), -2, 2), b = integers(t, a->type, -2, 2), bits = op_scalar_like(a, 0);
    Value x = op_cast(a, F32), y = op_cast(b, F32);
    Value tests[] = {op_less(a, b),
                     op_less_equal(a, b),
                     op_equal(a, b),
                     op_less(x, y),
                     op_less_equal(x, y),
                     op_equal(x, y),
                     op_and(op_less(a, b), op_less(bits, a)),
                     op_xor(op_less(a, b), op_less(bits, a))};
    for (int i = 0; i < COUNT_OF(tests); i++) bits = op_add(op_scale(bits, 2), op_cast(tests[i], I32));
    return bits;
}

static Value integer_arithmetic(Trial *t) {
    Value a = integers(t, any_type(t), INT32_MIN, INT32_MAX), b = integers(t, a->type, INT32_MIN, INT32_MAX);
    Value parts[] = {op_add(a, b), op_sub(a, b), op_mul(a, b), op_max(a, b),
                     op_min(a, b), op_and(a, b), op_xor(a, b), op_shift_right(a, integers(t, a->type, 0, 40))};
    return op_concat(parts, COUNT_OF(parts), 0);
}

static Value casts(Trial *t) {
    Value x = fixed_floats(t, any_type(t), -1000, 1000), bits = op_bitcast(x, I32);
    return op_concat((Value[]){op_cast(x, I32), bits, op_cast(op_bitcast(bits, F32), I32)}, 3, 0);
}

static Value iota_and_constants(Trial *t) {
    Value x = op_iota(t->graph, awkward_size(t, 1031));
    return op_add(x, op_constant(t->graph, TYPE(I32, 3, x->type.dims[0]), -7));
}

static Value shuffled(Trial *t, Value x) {
    int32_t order[] = {0, 1, 2, 3, 4};
    random_shuffle(&t->random, order, x->type.rank);
    return op_transpose(x, order, x->type.rank);
}
static Value transpose(Trial *t) { return shuffled(t, floats(t, awkward_type(t, (int)pick(t, 2, 5)), -2, 2)); }

static Value reshape(Trial *t) {
    Value x = transpose(t);
    return RESHAPE(x, x->type.dims[1], type_count(x->type) / x->type.dims[1]);
}

static Value broadcast(Trial *t) {
    Type type = any_type(t);
    return op_broadcast(floats(t, stretchable_to(t, type), -2, 2), type);
}

static Value sliced(Trial *t, Value x) {
    int axis = any_axis(t, x);
    int64_t size = pick(t, 1, x->type.dims[axis]);
    return op_slice(x, axis, pick(t, 0, x->type.dims[axis] - size), size);
}
static Value slice(Trial *t) { return sliced(t, any_floats(t)); }
static Value view_of_views(Trial *t) { return op_tanh(sliced(t, shuffled(t, sliced(t, broadcast(t))))); }

static Value slice_at(Trial *t) { // sometimes out of range, to be clamped
    Value x = any_floats(t);
    int axis = any_axis(t, x);
    return op_slice_at(x, axis, integers(t, SCALAR(I32), -2, x->type.dims[axis]), pick(t, 1, x->type.dims[axis]));
}

static Value update_slice(Trial *t) {
    Value x = any_floats(t);
    int axis = any_axis(t, x);
    Value update = floats(t, with_dim(x->type, axis, pick(t, 1, x->type.dims[axis])), -2, 2);
    return op_update_slice(x, axis, integers(t, SCALAR(I32), -2, x->type.dims[axis]), update);
}

static Value set_slot(Trial *t) {
    Value x = fixed_floats(t, awkward_type(t, 3), -2, 2);
    Value row = fixed_floats(t, TYPE(F32, pick(t, 1, x->type.dims[0]), 1, x->type.dims[2]), -2, 2);
    Value i = integers(t, SCALAR(I32), -1, x->type.dims[0]);
    return op_set_slot(x, i, integers(t, SCALAR(I32), -1, x->type.dims[1]), row);
}

static Value concat_and_pad(Trial *t) {
    Value a = transpose(t);
    int axis = any_axis(t, a);
    Value b = floats(t, with_dim(a->type, axis, awkward_size(t, 9)), -2, 2);
    return op_pad(op_concat((Value[]){a, b, a}, 3, axis), axis, 1, 2, 0.5);
}

static Value gather_rows(Trial *t) {
    Value table = floats(t, awkward_type(t, 2), -2, 2);
    return op_gather_rows(table, integers(t, awkward_type(t, 1), -1, table->type.dims[0]));
}

static Value gather_blocks(Trial *t) {
    Value table = fixed_floats(t, awkward_type(t, 3), -1, 1);
    return op_gather_rows(table, integers(t, awkward_type(t, 1), -1, table->type.dims[0]));
}

static Value set_rows(Trial *t) { // every other row, from before the table to past its end
    Value table = fixed_floats(t, awkward_type(t, 2), -1, 1);
    Value ids = op_offset(op_scale(op_iota(t->graph, table->type.dims[0] / 2 + 3), 2), -2);
    return op_set_rows(table, ids, fixed_floats(t, with_dim(table->type, 0, ids->type.dims[0]), -1, 1));
}

static Value scatter_add_rows(Trial *t) {
    Value table = floats(t, awkward_type(t, 2), -2, 2),
          ids = integers(t, TYPE(I32, awkward_size(t, 257)), -1, table->type.dims[0]);
    return op_scatter_add_rows(table, ids, floats(t, with_dim(table->type, 0, ids->type.dims[0]), -1, 1));
}

static Value reduced(Trial *t, Reduction kind, Value x) {
    int first = any_axis(t, x);
    return op_reduce(kind, x, first, (int)pick(t, first + 1, x->type.rank));
}
static Value sum(Trial *t) { return reduced(t, REDUCE_SUM, floats(t, any_type(t), -0.5, 0.5)); }
static Value largest(Trial *t) {
    return reduced(t, REDUCE_MAX, floats(t, awkward_type(t, (int)pick(t, 1, 4)), -9, -1));
}
static Value sum_of_a_long_chain(Trial *t) {
    Value x = fixed_floats(t, TYPE(F32, awkward_size(t, 97), 1031), 0, 1), y = x;
    for (int i = 0; i < 30; i++) y = op_tanh(op_add(y, x)); // more than one fused step holds
    return op_sum_all(y);
}

static Value matmul_with(Trial *t, Type shape, int64_t max) {
    int flags = (int)pick(t, 0, 3), m = shape.rank;
    int64_t rows = awkward_size(t, max), columns = awkward_size(t, max), depth = awkward_size(t, max);
    shape.rank += 2;
    Type a = with_dim(with_dim(shape, m + (flags & 1), rows), m + !(flags & 1), depth);
    Type b = with_dim(with_dim(shape, m + flags / 2, depth), m + !(flags / 2), columns);
    Value left = floats(t, a, -0.5, 0.5);
    return op_matmul(left, floats(t, b, -0.5, 0.5), flags);
}
static Value matmul(Trial *t) { return matmul_with(t, SCALAR(F32), 513); }
static Value batched_matmul(Trial *t) { return matmul_with(t, TYPE(F32, 2, 3), 65); }

static Value matmul_of_views(Trial *t) {
    Value a = sliced(t, shuffled(t, floats(t, awkward_type(t, 3), -1, 1)));
    return op_matmul(
        a,
        op_broadcast(floats(t, TYPE(F32, a->type.dims[2], 1), -1, 1), TYPE(F32, a->type.dims[0], a->type.dims[2], 5)),
        0);
}

static Value branch(Trial *t) {
    Value x = fixed_floats(t, any_type(t), -2, 2), values[] = {op_exp(x), x};
    Region *body = if_begin(op_less(fixed_floats(t, SCALAR(F32), -1, 1), op_scalar_like(x, 0)), values, 2);
    values[0] = op_mul(values[0], x);
    region_end(body, values);
    return op_add(values[0], values[1]);
}

// The two values trade places each round, and one has a row rewritten, inside a branch.
static Value loop(Trial *t) {
    Value a = fixed_floats(t, awkward_type(t, 2), -1, 1), b = fixed_floats(t, a->type, -1, 1);
    Value rounds = integers(t, SCALAR(I32), 0, 5), zero = op_scalar_like(rounds, 0);
    Value state[] = {op_less(zero, rounds), zero, a, b};
    Region *body = while_begin(state, 4);
    Value old_a = state[2];
    Region *inner = if_begin(op_less(zero, state[1]), &state[3], 1);
    state[3] = op_update_slice(state[3], 0, state[1], op_slice(op_mul(a, old_a), 0, 0, 1));
    region_end(inner, &state[3]);
    state[2] = state[3];
    state[3] = old_a;
    state[1] = op_offset(state[1], 1);
    state[0] = op_less(state[1], rounds);
    region_end(body, state);
    return op_concat(state + 2, 2, 1);
}

RUN_TESTS(OP_TEST(negate), OP_TEST(exponential), OP_TEST(logarithm), OP_TEST(hyperbolic_tangent), OP_TEST(sigmoid),
          OP_TEST(square_root), OP_TEST(inverse_root), OP_TEST(relu_squared), OP_TEST(add), OP_TEST(subtract),
          OP_TEST(multiply), OP_TEST(divide), OP_TEST(largest_and_smallest), OP_TEST(selection), OP_TEST(comparisons),
          OP_TEST(integer_arithmetic), OP_TEST(casts), OP_TEST(iota_and_constants), OP_TEST(transpose),
          OP_TEST(reshape), OP_TEST(broadcast), OP_TEST(slice), OP_TEST(view_of_views), OP_TEST(slice_at),
          OP_TEST(update_slice), OP_TEST(set_slot), OP_TEST(concat_and_pad), OP_TEST(gather_rows),
          OP_TEST(gather_blocks), OP_TEST(set_rows), OP_TEST(scatter_add_rows), OP_TEST(sum), OP_TEST(largest),
          OP_TEST(sum_of_a_long_chain), OP_TEST(matmul), OP_TEST(batched_matmul), OP_TEST(matmul_of_views),
          OP_TEST(branch), OP_TEST(loop))
