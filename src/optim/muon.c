#include "optim/muon.h"

#include <math.h>

#include "graph/ops.h"

// Each round of Polar Express maps the singular values s to a s + b s³ + c s⁵.
static const struct {
    double a, b, c;
} polar_express[] = {
    {8.156554524902461, -22.48329292557795, 15.878769915207462},
    {4.042929935166739, -2.808917465908714, 0.5000178451051316},
    {3.8916678022926607, -2.772484153217685, 0.5060648178503393},
    {3.285753657755655, -2.3681294933425376, 0.46449024233003106},
    {2.3465413258596377, -1.7097828382687081, 0.42323551169305323},
};

static int variance_axis(Type weights) { return weights.dims[1] >= weights.dims[2] ? 2 : 1; }

Type muon_variance_type(Type weights) { return with_dim(weights, variance_axis(weights), 1); }

static Value root_of_sum(Value squares) { return op_sqrt(op_reduce(REDUCE_SUM, squares, 1, 3)); } // [K, 1, 1]

static Value frobenius(Value x) { return root_of_sum(op_mul(x, x)); }

static Value equalize_rows(Value x) {
    Value squares = op_sum(op_mul(x, x), 2); // [K, m, 1]
    Value target = op_scale(root_of_sum(squares), 1 / sqrt((double)x->type.dims[1]));
    return op_mul(x, op_div(target, op_at_least(op_sqrt(squares), 1e-6)));
}

static Value orthogonalize(Value x, DType dtype) {
    bool tall = x->type.dims[1] > x->type.dims[2];
    x = op_cast(op_div(x, op_offset(op_scale(frobenius(x), 1.01), 1e-6)), dtype);
    for (int i = 0; i < COUNT_OF(polar_express); i++) {
        Value gram = op_matmul(x, x, tall ? TRANSPOSE_A : TRANSPOSE_B); // square, of the shorter side
        Value mix = op_add(op_scale(gram, polar_express[i].b), op_scale(op_matmul(gram, gram, 0), polar_express[i].c));
        x = op_add(op_scale(x, polar_express[i].a), tall ? op_matmul(x, mix, 0) : op_matmul(mix, x, 0));
    }
    x = op_cast(x, F32);
    double norm = sqrt((double)MIN(x->type.dims[1], x->type.dims[2]));
    return op_mul(x, op_div(op_scalar_like(x, norm), op_at_least(frobenius(x), 1e-6)));
}

// Evens out the rows or columns by their running variance, keeping the norm of the whole.
static Value even_out(Value x, Value *variance) {
    int axis = variance_axis(x->type);
    Value squares = op_sum(op_mul(x, x), axis);
    Value mean = op_scale(squares, 1 / (double)x->type.dims[axis]);
    *variance = op_add(*variance, op_scale(op_sub(mean, *variance), 0.1));
    Value factor = op_rsqrt(op_at_least(*variance, 1e-10));
    Value new_norm = root_of_sum(op_mul(squares, op_mul(factor, factor)));
    return op_mul(x, op_mul(factor, op_div(root_of_sum(squares), op_at_least(new_norm, 1e-10))));
}

MuonState muon_update(MuonState state, Value gradient, Value lr, Value momentum, Value decay, DType dtype) {
    Value forgetting = op_sub(op_scalar_like(momentum, 1), momentum);
    state.momentum = op_add(state.momentum, op_mul(op_sub(gradient, state.momentum), forgetting));
    Value x = op_add(gradient, op_mul(op_sub(state.momentum, gradient), momentum)); // Nesterov's look-ahead
    x = even_out(orthogonalize(equalize_rows(x), dtype), &state.variance);

    Value rate = op_scale(lr, sqrt(fmax(1, (double)x->type.dims[1] / (double)x->type.dims[2])));
    Value agrees =
        op_less_equal(op_scalar_like(x, 0), op_mul(x, state.weights)); // decay only where the step shrinks too
    state.weights = op_sub(state.weights, op_mul(op_add(x, op_keep(agrees, op_mul(state.weights, decay), 0)), rate));
    return state;
}
