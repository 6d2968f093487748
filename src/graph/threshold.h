// Top-k and top-p with no sort: each is the threshold below which weights are dropped.
#pragma once

#include "graph/graph.h"

// Floats from 0 to 1 are in the same order as their bits are when read as integers. So a search among the integers up
// to BITS_OF_ONE, which have WEIGHT_BITS bits, finds a threshold exactly.
enum { BITS_OF_ONE = 0x3F800000, WEIGHT_BITS = 30 };

// For weights f32 [R, V] from 0 to 1: the bits, i32 [R, 1], of the highest threshold up to 1 that keeps at least
// `wanted`, f32 [R, 1], or 0 if none does. It has no gradient.
Value op_threshold(Value weights, Value wanted, Amount measure);
