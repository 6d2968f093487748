// Decoding with the early exit. The exit (model/exit.h) predicts the next token from the early layers alone. It is
// confident if it gives some token a probability above the engine's `confidence`, and the later layers are then
// skipped. That is its probability after any mask, bias and penalty, so the token that it is sure of can be sampled.
//
// The branches are real, so skipped work takes no time. Still, a row's tokens never depend on what the other rows do.
//
// Shapes: N sequences, width C, and V in the vocabulary.
#pragma once

#include "engine/programs/cache_branch.h"
#include "engine/programs/step_loop.h"

// One step's logits, f32 [N, V], not adjusted: the exit's where it is confident, and the whole model's elsewhere.
// `exited`, bool [N], gets the rows that have the exit's.
Value early_exit_logits(const Decoding *decoding, const StepLoop *loop, Value *exited);

// ---- Its parts, which speculative.c puts together in another way ----

typedef struct {
    Residual residual;  // after the early layers
    Value is_confident; // bool [N]
    Value logits;       // f32 [N, V], not adjusted; they mean something only in the confident rows
} ExitPrediction;
// Runs the embedding, the early layers and the exit. Only the `eligible` rows, bool [N], can come out confident.
ExitPrediction run_to_exit(const Decoding *decoding, const StepLoop *loop, Value eligible);

void run_later_layers(const Pass *pass, Residual *residual);
// A branch, not yet begun, in which the later layers may run. `pools` has all layers' pools.
CacheBranch later_layers_branch(const Config *config, Value *pools, Value *outputs, int output_count);
