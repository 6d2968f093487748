// Muon, on a stack of matrices of one shape.
#pragma once

#include "graph/graph.h"

typedef struct {
    Value weights, momentum; // f32 [K, m, n]
    Value variance;          // f32 [K, m, 1] if m >= n, else [K, 1, n]
} MuonState;

Type muon_variance_type(Type weights);

// The three settings are f32 scalars. The orthogonalization runs in `dtype`.
MuonState muon_update(MuonState state, Value gradient, Value lr, Value momentum, Value decay, DType dtype);
