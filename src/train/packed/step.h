// The forward and backward passes of a step on examples, and the forward pass alone for scoring them.
#pragma once

#include "optim/optimizer.h"
#include "train/packed/sizes.h"

typedef struct {
    PackedShape shape;
    bool trains, recomputes;
    Program *program;
} PackedProgram;

typedef struct {
    const Model *model;
    const Tokenizer *tokenizer;
    PackingOptions options;
    PackedShape usual;
    const Optimizer *optimizer; // these two are NULL if it only scores
    Variable *loss;             // to which each micro-batch adds its own
    ARRAY(PackedProgram) programs;
    PackedProgram largest; // of those that train. It has no `program`, and is there to be shown
    int64_t peak_bytes;    // that one's code and temporaries
} PackedStep;

PackedStep *packed_step_new(const Model *model, const Tokenizer *tokenizer, PackingOptions options);
void packed_step_free(PackedStep *step);

// Chooses a micro-batch that fits in memory, and compiles for it and for the longest example. It recomputes only if
// nothing else fits. If even that doesn't, the error's kind is ERROR_MEMORY.
bool packed_step_prepare_training(PackedStep *step, const Optimizer *optimizer, Variable *loss);

// Adds up the gradient of the batch's loss: the mean over its targets or, for DPO, over its pairs. Pairs also get their
// `scores`, which must start as zeros.
bool packed_step_accumulate(PackedStep *step, const ExampleList *batch, ExampleScore *scores);
// If a signal cuts it short, the error's kind is ERROR_INTERRUPTED.
bool packed_step_score(PackedStep *step, const ExampleList *batch, ExampleScore *scores);
