// The table of ops, and the gradient rules that it lists.
#include "graph/op_table.h"

#include "graph/backward.h"
#include "graph/definitions.h"
#include "graph/layers.h"
#include "graph/ops.h"

static void reshape_rule(Backward *backward, Value node, Value dy) {
    backward_add(backward, node->inputs[0], op_reshape(dy, node->inputs[0]->type));
}

static void transpose_rule(Backward *backward, Value node, Value dy) {
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < node->type.rank; axis++) inverse[node->attributes.order[axis]] = axis;
    backward_add(backward, node->inputs[0], op_transpose(dy, inverse, node->type.rank));
}

static void broadcast_rule(Backward *backward, Value node, Value dy) {
    Type type = node->inputs[0]->type;
    for (int end = type.rank, first; end > 0; end = first - 1) { // one reduction for each run of stretched axes
        for (first = end; first > 0 && type.dims[first - 1] == 1;) first--;
        dy = op_reduce(REDUCE_SUM, dy, first, end);
    }
    backward_add(backward, node->inputs[0], dy);
}

static void slice_rule(Backward *backward, Value node, Value dy) {
    Value x = node->inputs[0];
    int axis = node->attributes.slice.axis;
    int64_t begin = node->attributes.slice.begin;
    backward_add(backward, x, op_pad(dy, axis, begin, x->type.dims[axis] - begin - dy->type.dims[axis], 0));
}

static void slice_at_rule(Backward *backward, Value node, Value dy) {
    Value x = node->inputs[0], zeros = op_constant(node->graph, x->type, 0);
    backward_add(backward, x, op_update_slice(zeros, node->attributes.slice.axis, node->inputs[1], dy));
}

static void update_slice_rule(Backward *backward, Value node, Value dy) {
    Value begin = node->inputs[1], update = node->inputs[2];
    int axis = node->attributes.slice.axis;
    backward_add(backward, update, op_slice_at(dy, axis, begin, update->type.dims[axis]));
    backward_add(backward, node->inputs[0],
                 op_update_slice(dy, axis, begin, op_constant(node->graph, update->type, 0)));
}

static void concat_rule(Backward *backward, Value node, Value dy) {
    int axis = node->attributes.slice.axis;
    int64_t begin = 0;
    for (int i = 0; i < node->input_count; i++) {
        int64_t size = node->inputs[i]->type.dims[axis];
        backward_add(backward, node->inputs[i], op_slice(dy, axis, begin, size));
        begin += size;
    }
}

// The rows go straight into the sum so far: a table of zeros to add afterwards would cost more than the lookup.
static void gather_rows_rule(Backward *backward, Value node, Value dy) {
    Value table = node->inputs[0], ids = node->inputs[1], sum = backward_take(backward, table);
    ids = op_min(op_at_least(ids, 0), op_scalar_like(ids, (double)table->type.dims[0] - 1));
    backward_add(backward, table, op_scatter_add_rows(sum, ids, op_cast(dy, sum->type.dtype)));
}

static void scatter_add_rows_rule(Backward *backward, Value node, Value dy) {
    Value ids = node->inputs[1];
    Value inside = op_and(op_less_equal(op_scalar_like(ids, 0), ids),
                          op_less(ids, op_scalar_like(ids, (double)node->type.dims[0])));
    backward_add(backward, node->inputs[2], op_keep(RESHAPE(inside, ids->type.dims[0], 1), op_gather_rows(dy, ids), 0));
    backward_add(backward, node->inputs[0], dy);
}

static Value one_minus(Value x) { return op_sub(op_scalar_like(x, 1), x); }

// For y = relu(x)². A mask would be slow on a TPU. The root of y gives it back, exactly in f32, so x need not be kept.
// A GPU has the time for that root in bf16 too, where it is as near as x's own rounding.
static Value relu_of_input(Value y) {
    return y->type.dtype == F32 || y->graph->is_for_gpu ? op_sqrt(y) : op_at_least(y->inputs[0], 0);
}

static Value unary_gradient(Value y, Value dy) {
    Value x = y->inputs[0];
    switch (y->attributes.map) {
    case MAP_NEGATE: return op_negate(dy);
    case MAP_EXP: return op_mul(dy, y);
    case MAP_LOG: return op_div(dy, x);
    case MAP_TANH: return op_mul(dy, one_minus(op_mul(y, y)));
    case MAP_SIGMOID: return op_mul(dy, op_mul(y, one_minus(y)));
    case MAP_SQRT: return op_div(op_scale(dy, 0.5), y);
    case MAP_RSQRT: return op_div(op_scale(op_mul(dy, y), -0.5), x);
    case MAP_RELU_SQUARED: return op_mul(dy, op_scale(relu_of_input(y), 2));
    case MAP_CAST: return dy;
    default: return graph_fail(y->graph, "bitcast has no gradient");
    }
}

static void route(Backward *backward, Value test, Value a, Value b, Value dy) {
    backward_add(backward, a, op_keep(test, dy, 0));
    backward_add(backward, b, op_select(test, op_scalar_like(dy, 0), dy));
}

static void map_rule(Backward *backward, Value node, Value dy) {
    Value a = node->inputs[0];
    if (node->input_count == 1) {
        backward_add(backward, a, unary_gradient(node, dy));
        return;
    }
    Value b = node->inputs[1];
    switch (node->attributes.map) {
    case MAP_ADD:
    case MAP_SUB:
        backward_add(backward, a, dy);
        backward_add(backward, b, node->attributes.map == MAP_ADD ? dy : op_negate(dy));
        break;
    case MAP_MUL:
        backward_add(backward, a, op_mul(dy, b));
        backward_add(backward, b, op_mul(dy, a));
        break;
    case MAP_DIV:
        backward_add(backward, a, op_div(dy, b));
        backward_add(backward, b, op_negate(op_div(op_mul(dy, node), b)));
        break;
    case MAP_MAX: route(backward, op_less_equal(b, a), a, b, dy); break;
    case MAP_MIN: route(backward, op_less_equal(a, b), a, b, dy); break;
    default: route(backward, a, b, node->inputs[2], dy); // select: the other maps give no floats
    }
}

static void reduce_rule(Backward *backward, Value node, Value dy) {
    Value x = node->inputs[0];
    if (node->attributes.reduce.kind == REDUCE_MAX) { // ties share the gradient
        Value is_largest = op_cast(op_equal(x, node), F32);
        Value ties =
            op_reduce(REDUCE_SUM, is_largest, node->attributes.reduce.first_axis, node->attributes.reduce.end_axis);
        dy = op_mul(is_largest, op_div(dy, ties));
    }
    backward_add(backward, x, op_broadcast(dy, x->type));
}

static void matmul_rule(Backward *backward, Value node, Value dy) {
    Value a = node->inputs[0], b = node->inputs[1];
    bool ta = node->attributes.matmul.transpose_a, tb = node->attributes.matmul.transpose_b;
    dy = op_cast(dy, a->type.dtype);
    backward_add(backward, b,
                 tb ? op_matmul(dy, a, TRANSPOSE_A | (ta ? TRANSPOSE_B : 0)) : op_matmul(a, dy, ta ? 0 : TRANSPOSE_A));
    backward_add(backward, a,
                 ta ? op_matmul(b, dy, TRANSPOSE_B | (tb ? TRANSPOSE_A : 0)) : op_matmul(dy, b, tb ? 0 : TRANSPOSE_B));
}

static void rms_norm_rule(Backward *backward, Value node, Value dy) {
    backward_add(backward, node->inputs[0], op_rms_norm_gradient(node->inputs[0], dy, node->attributes.norm));
}

static void rope_rule(Backward *backward, Value node, Value dy) { // turn back; the angles are not learned
    backward_add(backward, node->inputs[0], op_rope(dy, node->inputs[1], op_negate(node->inputs[2])));
}

static void attention_rule(Backward *backward, Value node, Value dy) {
    Value gradients[3];
    op_attention_gradient(node, dy, gradients);
    for (int i = 0; i < 3; i++) backward_add(backward, node->inputs[i], gradients[i]);
}

// The op computes its own gradient while it has the logits, which saves multiplying by the head a fourth time.
static void linear_cross_entropy_rule(Backward *backward, Value node, Value dy) {
    node->attributes.loss.with_gradient = true;
    node->attributes.loss.has_frozen_head = !backward->depends[original_of(node->inputs[1])->id];
    Value dx = node->results[LOSS_DX];
    backward_add(backward, node->inputs[1], op_mul(node->results[LOSS_DHEAD], dy));
    backward_add(backward, node->inputs[0], op_mul(dx, op_cast(dy, dx->type.dtype)));
    backward_add(backward, node->inputs[3], op_mul(node->results[LOSS_EACH], dy));
}

static const OpInfo op_table[OP_COUNT] = {
    [OP_FEED] = {"feed", NULL, NULL},
    [OP_VARIABLE] = {"variable", NULL, NULL},
    [OP_CARRIED] = {"carried", NULL, NULL},
    [OP_CONSTANT] = {"constant", NULL, NULL},
    [OP_IOTA] = {"iota", NULL, NULL},
    [OP_RESULT] = {"result", NULL, NULL},
    [OP_RESHAPE] = {"reshape", reshape_rule, NULL},
    [OP_TRANSPOSE] = {"transpose", transpose_rule, NULL},
    [OP_BROADCAST] = {"broadcast", broadcast_rule, NULL},
    [OP_SLICE] = {"slice", slice_rule, NULL},
    [OP_SLICE_AT] = {"slice_at", slice_at_rule, NULL},
    [OP_UPDATE_SLICE] = {"update_slice", update_slice_rule, NULL},
    [OP_SET_SLOT] = {"set_slot", NULL, NULL},
    [OP_CONCAT] = {"concat", concat_rule, NULL},
    [OP_GATHER_ROWS] = {"gather_rows", gather_rows_rule, NULL},
    [OP_SCATTER_ADD_ROWS] = {"scatter_add_rows", scatter_add_rows_rule, NULL},
    [OP_SET_ROWS] = {"set_rows", NULL, NULL},
    [OP_MAP] = {"map", map_rule, NULL},
    [OP_REDUCE] = {"reduce", reduce_rule, NULL},
    [OP_MATMUL] = {"matmul", matmul_rule, NULL},
    [OP_IF] = {"if", NULL, NULL},
    [OP_WHILE] = {"while", NULL, NULL},
    [OP_BARRIER] = {"barrier", NULL, NULL},
    [OP_REPLICA] = {"replica", NULL, NULL},
    [OP_ALL_REDUCE] = {"all_reduce", NULL, NULL},
    [OP_REDUCE_SCATTER] = {"reduce_scatter", NULL, NULL},
    [OP_ALL_GATHER] = {"all_gather", NULL, NULL},
    [OP_RMS_NORM] = {"rms_norm", rms_norm_rule, define_rms_norm},
    [OP_RMS_NORM_GRADIENT] = {"rms_norm_gradient", NULL, define_rms_norm_gradient},
    [OP_ROPE] = {"rope", rope_rule, define_rope},
    [OP_ATTENTION] = {"attention", attention_rule, define_attention},
    [OP_ATTENTION_GRADIENT] = {"attention_gradient", NULL, define_attention_gradient},
    [OP_PAGED_ATTENTION] = {"paged_attention", NULL, define_paged_attention},
    [OP_PACKED_MATMUL] = {"packed_matmul", NULL, define_packed_matmul},
    [OP_REFINE_PRODUCT] = {"refine_product", NULL, define_refine_product},
    [OP_ROUND_TO_BYTES] = {"round_to_bytes", NULL, define_round_to_bytes},
    [OP_THRESHOLD] = {"threshold", NULL, define_threshold},
    [OP_LINEAR_CROSS_ENTROPY] = {"linear_cross_entropy", linear_cross_entropy_rule, define_linear_cross_entropy},
};

const OpInfo *op_info(Value node) { return node->op == OP_CUSTOM ? node->attributes.custom : &op_table[node->op]; }
