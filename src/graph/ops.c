// The shape rule of each primitive op.
#include "graph/ops.h"

#define SHAPE_OF(value) shape_name((value)->type).text

Value op_constant(Graph *graph, Type type, double value) {
    return graph_add(graph, OP_CONSTANT, type, NULL, 0, (Attributes){.constant = value});
}

Value op_scalar_like(Value like, double value) { return op_constant(like->graph, SCALAR(like->type.dtype), value); }

Value op_iota(Graph *graph, int64_t count) {
    return graph_add(graph, OP_IOTA, TYPE(I32, count), NULL, 0, NO_ATTRIBUTES);
}

Value op_reshape(Value x, Type shape) {
    shape.dtype = x->type.dtype;
    if (type_count(shape) != type_count(x->type))
        return graph_fail(x->graph, "cannot reshape %s to %s", SHAPE_OF(x), shape_name(shape).text);
    if (same_shape(shape, x->type)) return x;
    if (x->op == OP_CONSTANT) return op_constant(x->graph, shape, x->attributes.constant);
    return graph_add(x->graph, OP_RESHAPE, shape, INPUTS(x), NO_ATTRIBUTES);
}

Value op_transpose(Value x, const int *order, int rank) {
    Type type = x->type;
    Attributes attributes = {.order = {0}};
    unsigned seen = 0;
    for (int axis = 0; axis < rank && rank == type.rank && order[axis] >= 0 && order[axis] < rank; axis++) {
        seen |= 1U << order[axis];
        type.dims[axis] = x->type.dims[order[axis]];
        attributes.order[axis] = order[axis];
    }
    if (seen + 1 != 1U << type.rank) return graph_fail(x->graph, "not an order of the axes of %s", SHAPE_OF(x));
    return graph_add(x->graph, OP_TRANSPOSE, type, INPUTS(x), attributes);
}

static Type with_leading_ones(Type type, int rank) {
    Type wide = {type.dtype, rank, {0}};
    int added = rank - type.rank;
    for (int axis = 0; axis < rank; axis++) wide.dims[axis] = axis < added ? 1 : type.dims[axis - added];
    return wide;
}

Value op_broadcast(Value x, Type shape) {
    shape.dtype = x->type.dtype;
    bool fits = x->type.rank <= shape.rank;
    Type aligned = fits ? with_leading_ones(x->type, shape.rank) : shape;
    for (int axis = 0; axis < shape.rank; axis++)
        fits = fits && (aligned.dims[axis] == 1 || aligned.dims[axis] == shape.dims[axis]);
    if (!fits) return graph_fail(x->graph, "cannot broadcast %s to %s", SHAPE_OF(x), shape_name(shape).text);
    if (same_shape(aligned, shape)) return op_reshape(x, shape);
    if (x->op == OP_CONSTANT) return op_constant(x->graph, shape, x->attributes.constant);
    return graph_add(x->graph, OP_BROADCAST, shape, INPUTS(op_reshape(x, aligned)), NO_ATTRIBUTES);
}

static bool has_axis(Value x, int axis) { return axis >= 0 && axis < x->type.rank; }

static bool holds_range(Value x, int axis, int64_t begin, int64_t size) {
    if (has_axis(x, axis) && begin >= 0 && begin + size <= x->type.dims[axis]) return true;
    graph_fail(x->graph, "axis %d of %s has no range of %lld from %lld", axis, SHAPE_OF(x), (long long)size,
               (long long)begin);
    return false;
}

static bool is_index(Value begin) {
    if (same_type(begin->type, SCALAR(I32))) return true;
    graph_fail(begin->graph, "a slice must begin at a scalar i32");
    return false;
}

Value op_slice(Value x, int axis, int64_t begin, int64_t size) {
    if (!holds_range(x, axis, begin, size)) return x->graph->placeholder;
    if (size == x->type.dims[axis]) return x;
    return graph_add(x->graph, OP_SLICE, with_dim(x->type, axis, size), INPUTS(x),
                     (Attributes){.slice = {axis, begin}});
}

Value op_element(Value x, int64_t index) { return op_reshape(op_slice(x, 0, index, 1), SCALAR(F32)); }

Value op_slice_at(Value x, int axis, Value begin, int64_t size) {
    if (!holds_range(x, axis, 0, size) || !is_index(begin)) return x->graph->placeholder;
    return graph_add(x->graph, OP_SLICE_AT, with_dim(x->type, axis, size), INPUTS(x, begin),
                     (Attributes){.slice = {axis, 0}});
}

static bool differ_only_along(Value a, Value b, int axis) {
    if (has_axis(a, axis) && same_type(with_dim(a->type, axis, 1), with_dim(b->type, axis, 1))) return true;
    graph_fail(a->graph, "%s and %s must have one type, apart from axis %d", SHAPE_OF(a), SHAPE_OF(b), axis);
    return false;
}

Value op_update_slice(Value x, int axis, Value begin, Value update) {
    if (!differ_only_along(x, update, axis) || !holds_range(x, axis, 0, update->type.dims[axis]) || !is_index(begin))
        return x->graph->placeholder;
    return graph_add(x->graph, OP_UPDATE_SLICE, x->type, INPUTS(x, begin, update), (Attributes){.slice = {axis, 0}});
}

Value op_set_slot(Value x, Value i, Value j, Value row) {
    if (!is_index(i) || !is_index(j)) return x->graph->placeholder;
    int64_t count = row->type.dims[0];
    if (x->type.rank != 3 || !same_type(row->type, TYPE(x->type.dtype, count, 1, x->type.dims[2])) ||
        count > x->type.dims[0])
        return graph_fail(x->graph, "cannot put %s in a slot of %s", SHAPE_OF(row), SHAPE_OF(x));
    return graph_add(x->graph, OP_SET_SLOT, x->type, INPUTS(x, i, j, row), NO_ATTRIBUTES);
}

Value op_concat(const Value *parts, int count, int axis) {
    Graph *graph = parts[0]->graph;
    int64_t size = 0;
    for (int i = 0; i < count; i++) {
        if (!differ_only_along(parts[0], parts[i], axis)) return graph->placeholder;
        size += parts[i]->type.dims[axis];
    }
    if (count == 1) return parts[0];
    return graph_add(graph, OP_CONCAT, with_dim(parts[0]->type, axis, size), parts, count,
                     (Attributes){.slice = {axis, 0}});
}

Value op_pad(Value x, int axis, int64_t before, int64_t after, double value) {
    if (!holds_range(x, axis, 0, 1)) return x->graph->placeholder;
    Value parts[3];
    int count = 0;
    if (before) parts[count++] = op_constant(x->graph, with_dim(x->type, axis, before), value);
    parts[count++] = x;
    if (after) parts[count++] = op_constant(x->graph, with_dim(x->type, axis, after), value);
    return op_concat(parts, count, axis);
}

static Type rows_type(Value table, Value ids) {
    if (table->type.rank < 2 || ids->type.rank != 1 || ids->type.dtype != I32)
        graph_fail(table->graph, "rows need a matrix and a vector of i32, not %s and %s", SHAPE_OF(table),
                   SHAPE_OF(ids));
    return with_dim(table->type, 0, ids->type.dims[0]);
}

Value op_gather_rows(Value table, Value ids) {
    return graph_add(table->graph, OP_GATHER_ROWS, rows_type(table, ids), INPUTS(table, ids), NO_ATTRIBUTES);
}

static Value scatter(Op op, Value table, Value ids, Value rows) {
    bool takes_type = is_float(rows->type.dtype) || (op == OP_SET_ROWS && rows->type.dtype == I32);
    if (table->type.rank != 2 || !same_type(rows->type, rows_type(table, ids)) || !takes_type)
        return graph_fail(table->graph, "cannot put the rows %s in %s", SHAPE_OF(rows), SHAPE_OF(table));
    return graph_add(table->graph, op, table->type, INPUTS(table, ids, rows), NO_ATTRIBUTES);
}

Value op_scatter_add_rows(Value table, Value ids, Value rows) { return scatter(OP_SCATTER_ADD_ROWS, table, ids, rows); }
Value op_set_rows(Value table, Value ids, Value rows) { return scatter(OP_SET_ROWS, table, ids, rows); }

static bool map_accepts(Map map, DType dtype) {
    switch (map) {
    case MAP_SELECT: return true;
    case MAP_AND:
    case MAP_XOR: return dtype == I32 || dtype == BOOL;
    case MAP_SHIFT_RIGHT: return dtype == I32;
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MUL:
    case MAP_MAX:
    case MAP_MIN:
    case MAP_LESS:
    case MAP_LESS_EQUAL:
    case MAP_EQUAL: return dtype != BOOL;
    default: return is_float(dtype);
    }
}

static Type widest_shape(Type a, Type b) {
    int rank = MAX(a.rank, b.rank);
    a = with_leading_ones(a, rank);
    b = with_leading_ones(b, rank);
    for (int axis = 0; axis < rank; axis++) a.dims[axis] = MAX(a.dims[axis], b.dims[axis]);
    return a;
}

static bool is_one(Value x) { return x->op == OP_CONSTANT && x->attributes.constant == 1; }

Value op_map(Map map, Value a, Value b, Value c) {
    Value operands[] = {a, b, c};
    int count = c ? 3 : b ? 2 : 1;
    DType dtype = operands[count - 1]->type.dtype;
    Type type = a->type;
    for (int i = 0; i < count; i++) {
        DType expected = map == MAP_SELECT && i == 0 ? BOOL : dtype;
        if (operands[i]->type.dtype != expected || !map_accepts(map, dtype))
            return graph_fail(a->graph, "an element-wise op cannot take %s here", dtype_name(operands[i]->type.dtype));
        type = widest_shape(type, operands[i]->type);
    }
    for (int i = 0; i < count; i++) operands[i] = op_broadcast(operands[i], type);
    if (map == MAP_MUL && count == 2 && is_one(operands[1])) return operands[0];
    type.dtype = map == MAP_LESS || map == MAP_LESS_EQUAL || map == MAP_EQUAL ? BOOL : dtype;
    return graph_add(a->graph, OP_MAP, type, operands, count, (Attributes){.map = map});
}

Value op_cast(Value x, DType dtype) {
    if (x->type.dtype == dtype) return x;
    if (dtype == BOOL) return graph_fail(x->graph, "a bool comes from a comparison, not a cast");
    return graph_add(x->graph, OP_MAP, with_dtype(x->type, dtype), INPUTS(x), (Attributes){.map = MAP_CAST});
}

Value op_bitcast(Value x, DType dtype) {
    if (dtype_size(dtype) != 4 || dtype_size(x->type.dtype) != 4) return graph_fail(x->graph, "bitcast takes 32 bits");
    return graph_add(x->graph, OP_MAP, with_dtype(x->type, dtype), INPUTS(x), (Attributes){.map = MAP_BITCAST});
}

// Integers have no gradients.
Value op_detach(Value x) { return op_cast(op_bitcast(op_bitcast(op_cast(x, F32), I32), F32), x->type.dtype); }

Value op_reduce(Reduction kind, Value x, int first_axis, int end_axis) {
    if (first_axis < 0 || first_axis > end_axis || end_axis > x->type.rank || !is_float(x->type.dtype))
        return graph_fail(x->graph, "cannot reduce axes %d to %d of %s %s", first_axis, end_axis,
                          dtype_name(x->type.dtype), SHAPE_OF(x));
    if (type_span(x->type, first_axis, end_axis) == 1) return x;
    Type type = with_dtype(x->type, F32); // a long sum in bf16 would stop growing
    for (int axis = first_axis; axis < end_axis; axis++) type.dims[axis] = 1;
    Attributes attributes = {.reduce = {kind, first_axis, end_axis}};
    return op_cast(graph_add(x->graph, OP_REDUCE, type, INPUTS(op_cast(x, F32)), attributes), x->type.dtype);
}

Value op_reduce_unrolled(Reduction kind, Value x, int axis) {
    Value all = op_slice(x, axis, 0, 1);
    for (int64_t i = 1; i < x->type.dims[axis]; i++)
        all = op_map(kind == REDUCE_SUM ? MAP_ADD : MAP_MAX, all, op_slice(x, axis, i, 1), NULL);
    return all;
}

Value op_sum_all(Value x) { return op_reshape(op_reduce(REDUCE_SUM, x, 0, x->type.rank), SCALAR(F32)); }

Value op_any(Value test) {
    Value count = op_sum_all(op_cast(test, F32));
    return op_less(op_scalar_like(count, 0), count);
}

Value op_matmul(Value a, Value b, int flags) {
    bool transpose_a = flags & TRANSPOSE_A, transpose_b = flags & TRANSPOSE_B;
    int batch_rank = a->type.rank - 2;
    bool fits = batch_rank >= 0 && a->type.rank == b->type.rank && a->type.dtype == b->type.dtype &&
                is_float(a->type.dtype) && !memcmp(a->type.dims, b->type.dims, batch_rank * sizeof(int64_t)) &&
                a->type.dims[batch_rank + !transpose_a] == b->type.dims[batch_rank + transpose_b];
    if (!fits) return graph_fail(a->graph, "cannot multiply the matrices %s and %s", SHAPE_OF(a), SHAPE_OF(b));
    Type type = with_dtype(a->type, flags & RESULT_F32 ? F32 : a->type.dtype);
    type.dims[batch_rank] = a->type.dims[batch_rank + transpose_a];
    type.dims[batch_rank + 1] = b->type.dims[batch_rank + !transpose_b];
    bool is_symmetric = flags & RESULT_SYMMETRIC;
    if (is_symmetric && type.dims[batch_rank] != type.dims[batch_rank + 1])
        return graph_fail(a->graph, "the product of %s and %s cannot be symmetric", SHAPE_OF(a), SHAPE_OF(b));
    Attributes attributes = {.matmul = {transpose_a, transpose_b, is_symmetric}};
    return graph_add(a->graph, OP_MATMUL, type, INPUTS(a, b), attributes);
}

static Value collective(Op op, Value x, Type type, int replicas) {
    return replicas == 1 ? x : graph_add(x->graph, op, type, INPUTS(x), (Attributes){.replicas = replicas});
}

static Type part_type(Value x, int replicas) {
    if (!x->type.rank || x->type.dims[0] % replicas)
        graph_fail(x->graph, "%s does not divide among %d devices", SHAPE_OF(x), replicas);
    return with_dim(x->type, 0, x->type.dims[0] / replicas);
}

Value op_all_reduce(Value x, int replicas) { return collective(OP_ALL_REDUCE, x, x->type, replicas); }

Value op_reduce_scatter(Value x, int replicas) {
    return collective(OP_REDUCE_SCATTER, x, part_type(x, replicas), replicas);
}

Value op_all_gather(Value x, int replicas) {
    return collective(OP_ALL_GATHER, x, with_dim(x->type, 0, x->type.dims[0] * replicas), replicas);
}

Value op_own_part(Value x, int replicas) {
    if (replicas == 1) return x;
    int64_t size = part_type(x, replicas).dims[0];
    Value replica = graph_add(x->graph, OP_REPLICA, SCALAR(I32), NULL, 0, NO_ATTRIBUTES);
    return op_slice_at(x, 0, op_scale(replica, (double)size), size);
}

void op_barrier(Value *values, int count) {
    AUTO_FREE Type *types = NEW(Type, count);
    for (int i = 0; i < count; i++) types[i] = values[i]->type;
    graph_add_results(graph_add(values[0]->graph, OP_BARRIER, SCALAR(F32), values, count, NO_ATTRIBUTES), types, values,
                      count);
}
