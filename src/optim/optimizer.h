// Muon for the layers' matrices and AdamW for the rest, with their state and the summed gradients on the device.
#pragma once

#include "model/model.h"

// What a schedule decides for one step.
typedef struct {
    LearningRates rates;
    double lr_factor;              // on every learning rate, the gates' fixed one too
    double momentum, weight_decay; // Muon's
} StepSettings;

// Parameters that are updated together: one for AdamW, or for Muon all the matrices of one shape, stacked.
typedef struct {
    Ints members;
    bool is_sharded; // each device updates its own rows or matrices, and keeps only their moments
    Variable *moments[2];
} ParameterGroup;

typedef struct {
    Model *model;
    Variable **gradients; // f32, one for each parameter
    ARRAY(ParameterGroup) groups;
    int64_t steps; // taken so far, in this stage and those before it
} Optimizer;

Optimizer *optimizer_new(Model *model);
void optimizer_free(Optimizer *optimizer);

// Adds to the graph the gradients of `loss`, summed into the optimizer's.
void optimizer_accumulate(const Optimizer *optimizer, Value loss);

// Adds to the graph an update of the model that then clears the gradients. It declares one feed.
void optimizer_update(const Optimizer *optimizer, Graph *graph);
typedef struct {
    float adamw[ROLE_MATRIX][3]; // learning rate, and the two bias corrections
    float muon[3];               // learning rate, momentum, decay
} UpdateFeed;
UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings); // counts a step, and gives its feed

// The name and type under which a member's part of a moment is saved, whatever the grouping.
const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment);
Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment);
