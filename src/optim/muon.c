// Muon's update as upstream has it: Nesterov momentum, Polar Express, NorMuon's scaling, and cautious weight decay.
#include "optim/muon.h"

#include <math.h>

#include "graph/ops.h"

static const double VARIANCE_RATE = 0.1; // 1 - beta2

// Polar Express (Amsel et al., 2025) is a Newton-Schulz iteration with its own coefficients for each round. A round
// maps every singular value s to a s + b s³ + c s⁵, and five rounds take those from 0 to 1 close to 1.
static const struct {
    double a, b, c;
} POLAR_EXPRESS[] = {
    {8.156554524902461, -22.48329292557795, 15.878769915207462},
    {4.042929935166739, -2.808917465908714, 0.5000178451051316},
    {3.8916678022926607, -2.772484153217685, 0.5060648178503393},
    {3.285753657755655, -2.3681294933425376, 0.46449024233003106},
    {2.3465413258596377, -1.7097828382687081, 0.42323551169305323},
};

// A Gram matrix's rounding errors grow with the square of what the rounds magnify by. Computing it afresh before this
// round keeps them as small as the plain iteration's.
enum { GRAM_RESTART = 2 };
enum { MIN_GRAM_ASPECT = 2 }; // a matrix that is more nearly square gains little or nothing

static int variance_axis(Type weights) { return weights.dims[1] >= weights.dims[2] ? 2 : 1; }

Type muon_variance_type(Type weights) { return with_dim(weights, variance_axis(weights), 1); }

static Value root_of_sum(Value squares) { return op_sqrt(op_reduce(REDUCE_SUM, squares, 1, 3)); } // [K, 1, 1]

static Value frobenius_norm(Value x) { return root_of_sum(op_mul(x, x)); } // [K, 1, 1]

// Scales every row to the same length, keeping the norm of the whole.
static Value equalize_rows(Value x) {
    Value squares = op_sum(op_mul(x, x), 2);                                          // [K, m, 1]
    Value target = op_scale(root_of_sum(squares), 1 / sqrt((double)x->type.dims[1])); // [K, 1, 1]
    Value lengths = op_at_least(op_sqrt(squares), 1e-6);                              // [K, m, 1]
    return op_mul(x, op_div(target, lengths));
}

static bool is_tall(Value x) { return x->type.dims[1] > x->type.dims[2]; }

// Square, of the shorter side. Its eigenvalues are the squares of x's singular values.
static Value gram_of(Value x) { return op_matmul(x, x, (is_tall(x) ? TRANSPOSE_A : TRANSPOSE_B) | RESULT_SYMMETRIC); }

static Value times_square(Value x, Value square) {
    return is_tall(x) ? op_matmul(x, square, 0) : op_matmul(square, x, 0);
}

// Polynomials in one Gram matrix commute, so the product of two is symmetric too.
static Value symmetric_product(Value a, Value b) { return op_matmul(a, b, RESULT_SYMMETRIC); }

static Value higher_terms(Value gram, int round) { // b s² + c s⁴
    Value quartic = op_scale(symmetric_product(gram, gram), POLAR_EXPRESS[round].c);
    return op_add(op_scale(gram, POLAR_EXPRESS[round].b), quartic);
}

static Value iterate(Value x) {
    for (int round = 0; round < COUNT_OF(POLAR_EXPRESS); round++) {
        Value product = times_square(x, higher_terms(gram_of(x), round));
        x = op_add(op_scale(x, POLAR_EXPRESS[round].a), product);
    }
    return x;
}

// The same rounds, from `first` up to `end`. Each multiplies x by a polynomial P in its Gram matrix, and so turns that
// into P gram P. So they can all be done on the shorter side, with x multiplied once by the product of their P's.
static Value iterate_on_gram(Value x, int first, int end) {
    Value gram = gram_of(x);
    Value index = op_iota(x->graph, gram->type.dims[1]);
    Value identity = op_cast(op_equal(RESHAPE(index, index->type.dims[0], 1), index), x->type.dtype);
    Value all_rounds = NULL;
    for (int round = first; round < end; round++) {
        Value polynomial = op_add(op_scale(identity, POLAR_EXPRESS[round].a), higher_terms(gram, round));
        all_rounds = all_rounds ? symmetric_product(all_rounds, polynomial) : polynomial;
        gram = symmetric_product(symmetric_product(polynomial, gram), polynomial); // the last is pruned
    }
    return times_square(x, all_rounds);
}

// For x = U S Vᵀ, gives about U Vᵀ, by matrix products alone.
static Value orthogonalize(Value x, MuonMethod method) {
    int64_t m = x->type.dims[1], n = x->type.dims[2];
    // No singular value exceeds the Frobenius norm, so this brings them all below 1.
    Value bound = op_offset(op_scale(frobenius_norm(x), 1.01), 1e-6);
    x = op_cast(op_div(x, bound), method.dtype);
    if (!method.iterates_on_gram) {
        x = iterate(x);
    } else if (MAX(m, n) >= MIN_GRAM_ASPECT * MIN(m, n)) {
        x = iterate_on_gram(x, 0, GRAM_RESTART);
        x = iterate_on_gram(x, GRAM_RESTART, COUNT_OF(POLAR_EXPRESS));
    } else { // a round at a time, which still saves a pass over x
        for (int round = 0; round < COUNT_OF(POLAR_EXPRESS); round++) x = iterate_on_gram(x, round, round + 1);
    }
    x = op_cast(x, F32);
    // The iteration is not exact, so the result is given the norm of a matrix that is truly orthogonal.
    Value norm = op_at_least(frobenius_norm(x), 1e-6);
    return op_mul(x, op_div(op_scalar_like(x, sqrt((double)MIN(m, n))), norm));
}

// NorMuon: divides each row (or column) by the root of its running variance, keeping the norm of the whole.
static Value normalize_by_variance(Value x, Value *variance) {
    int axis = variance_axis(x->type);
    Value squares = op_sum(op_mul(x, x), axis); // in the variance's shape
    Value mean_square = op_scale(squares, 1 / (double)x->type.dims[axis]);
    *variance = op_add(*variance, op_scale(op_sub(mean_square, *variance), VARIANCE_RATE));
    Value factor = op_rsqrt(op_at_least(*variance, 1e-10));

    Value new_norm = op_at_least(root_of_sum(op_mul(squares, op_mul(factor, factor))), 1e-10); // [K, 1, 1]
    Value old_norm = root_of_sum(squares);                                                     // [K, 1, 1]
    return op_mul(x, op_mul(factor, op_div(old_norm, new_norm)));
}

MuonState muon_update(MuonState state, Value gradient, MuonSettings settings, MuonMethod method) {
    // Nesterov momentum: the step starts as a mix of the gradient and its moving average.
    Value rate = op_sub(op_scalar_like(settings.momentum, 1), settings.momentum);
    state.momentum = op_add(state.momentum, op_mul(op_sub(gradient, state.momentum), rate));
    Value step = op_add(gradient, op_mul(op_sub(state.momentum, gradient), settings.momentum)); // [K, m, n]

    step = equalize_rows(step);
    step = orthogonalize(step, method);
    step = normalize_by_variance(step, &state.variance);

    // A tall matrix's orthogonal step has short rows, which a higher rate makes up for.
    double aspect = (double)step->type.dims[1] / (double)step->type.dims[2];
    Value lr = op_scale(settings.lr, sqrt(fmax(1, aspect)));

    // Cautious weight decay: a weight decays only where the step would shrink it too.
    Value product = op_mul(step, state.weights);
    Value shrinks = op_less_equal(op_scalar_like(step, 0), product);
    Value decay = op_keep(shrinks, op_mul(state.weights, settings.weight_decay), 0);
    state.weights = op_sub(state.weights, op_mul(op_add(step, decay), lr));
    return state;
}
