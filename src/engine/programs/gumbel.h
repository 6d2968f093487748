// The Gumbel-max trick, which draws a token with no sort or running sum.
//
// Give each token its own random number E from the exponential distribution. Then argmax(weight / E) picks each token
// in proportion to its weight. In logs that is the usual form, argmax(logit + G), where G = -log(E) is Gumbel noise.
#pragma once

#include "graph/graph.h"

// weight / E, whose argmax is the draw. The noise depends only on the row's key and the token's id.
Value gumbel_scores(Value weights, Value key); // f32 [R, V] and i32 [R, 2] -> f32 [R, V]
