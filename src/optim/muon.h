// Muon, on a stack of K matrices of one shape [m, n].
//
// Muon is SGD with momentum whose step is orthogonalized: the step's singular values are all set to about 1, so that
// rare directions in the gradient move the weights as much as common ones.
#pragma once

#include "graph/graph.h"

typedef struct {
    Value weights, momentum; // f32 [K, m, n]
    Value variance;          // of the step's rows, f32 [K, m, 1], if m >= n; else of its columns, [K, 1, n]
} MuonState;

// Each is an f32 scalar.
typedef struct {
    Value lr, momentum, weight_decay;
} MuonSettings;

Type muon_variance_type(Type weights);

// How the step is orthogonalized. The rest runs in f32.
typedef struct {
    DType dtype;
    bool iterates_on_gram; // fewer products if they are exact, and symmetric ones cost half
} MuonMethod;

MuonState muon_update(MuonState state, Value gradient, MuonSettings settings, MuonMethod method);
