// The early exit: a prediction from the first half of the layers, as if the rest added nothing to the residual stream.
// The engine uses it to draft tokens, or to skip the later layers when it is confident.
#pragma once

#include "model/pass.h"

// How many layers come before it. It follows the middle layer, whose output nanochat's backout needs.
static inline int exit_layers(const Config *config) { return (int)config->layers / 2 + 1; }
bool check_can_exit(const Config *config); // a usage error if no layer would be skipped

Value exit_hidden(const Pass *pass, Residual at_exit); // the head's input, [N, C]

// A model that was trained with an exit has a gate: a small MLP that guesses, from the exit's hidden states, the
// probability that the exit gives to the right next token. That costs far less than running the head to find out.
void declare_exit_gate(Model *model);
bool is_exit_gate(const Parameter *parameter);
Value exit_gate(const Pass *pass, Value hidden); // f32 [N, 1]
