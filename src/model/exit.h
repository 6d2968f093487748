// The early exit: a prediction from the first layers alone, as if the others added nothing.
#pragma once

#include "model/pass.h"

// How many layers come before it. It follows nanochat's backout layer, whose output the head needs.
static inline int exit_layers(const Config *config) { return (int)config->layers / 2 + 1; }
bool check_can_exit(const Config *config); // a usage error if no layer would be skipped

Value exit_hidden(const Pass *pass, Residual at_exit); // [N, C], for the head

// A model that was trained with an exit has a small gate, which guesses from those states the probability that the exit
// gives the next token. That is the sum of the squares of its probabilities, and costs far less than the head.
void declare_exit_gate(Model *model);
bool is_exit_gate(const Parameter *parameter);
Value exit_gate(const Pass *pass, Value hidden); // f32 [N, 1]
