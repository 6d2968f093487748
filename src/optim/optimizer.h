// nanochat's optimizer: Muon for the layers' matrices, and AdamW for everything else. The summed gradients and the
// optimizer's state stay on the device, and an update is ops in a graph like any other.
//
// With several devices the state is sharded, as in ZeRO-2. Each device gets the sum of its share of the gradients
// (reduce-scatter), updates that share of the weights, and sends it to the others (all-gather).
#pragma once

#include "model/model.h"

// What a schedule decides for one step.
typedef struct {
    LearningRates rates;
    double lr_factor;              // on every learning rate, the gates' fixed one too
    double momentum, weight_decay; // Muon's
} StepSettings;

// Both optimizers keep two running averages: of the gradient, and of a square.
enum { FIRST_MOMENT, SECOND_MOMENT, MOMENT_COUNT };

// Parameters that are updated together: a single one for AdamW, or for Muon all the matrices of one shape, stacked.
typedef struct {
    Ints members;    // indices into the model's parameters
    bool is_sharded; // each device updates its own rows or matrices, and keeps only their moments
    Variable *moments[MOMENT_COUNT];
} ParameterGroup;

typedef struct {
    Model *model;
    Variable **gradients; // f32, one for each parameter: PyTorch's .grad
    ARRAY(ParameterGroup) groups;
    int64_t steps; // taken so far, in this stage and those before it
} Optimizer;

Optimizer *optimizer_new(Model *model);
void optimizer_free(Optimizer *optimizer);

// loss.backward(): adds to the graph the gradients of `loss`, summed into the optimizer's.
void optimizer_accumulate(const Optimizer *optimizer, Value loss);

// optimizer.step() and zero_grad(), added to the graph. It declares one feed, an UpdateFeed, so that a schedule can
// change the settings with no new compilation.
void optimizer_update(const Optimizer *optimizer, Graph *graph);

typedef struct {
    struct {
        float lr;
        float correction1, correction2; // of the moments' bias towards their start at zero: 1 - beta ** step
    } adamw[ROLE_MATRIX];               // for each role before that one
    struct {
        float lr, momentum, weight_decay;
    } muon;
} UpdateFeed;
UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings); // counts a step, and gives its feed

const Parameter *group_parameter(const Optimizer *optimizer, const ParameterGroup *group, size_t index);
// The name and type under which one member's part of a moment is saved, whatever the grouping. The names are PyTorch's.
const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment);
Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment);
