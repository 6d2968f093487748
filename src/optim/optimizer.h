// The optimizer. nanochat's has Muon for the layers' matrices, and AdamW for everything else. Fine-tuning may take
// plain AdamW for all. The summed gradients and the optimizer's state stay on the device, and an update is ops in a
// graph like any other.
//
// With several devices the state is sharded, as in ZeRO-2. Each device gets the sum of its share of the gradients
// (reduce-scatter), updates that share of the weights, and sends it to the others (all-gather).
#pragma once

#include "model/model.h"
#include "optim/adamw.h"

// torch.optim.AdamW with one rate for every weight, after torch.nn.utils.clip_grad_norm_. As in Transformers' Trainer,
// biases and norms' weights don't decay.
typedef struct {
    bool is_used; // in place of nanochat's optimizer
    AdamConstants constants;
    double max_norm; // of all the gradients together; 0 for no clipping
} PlainAdamW;

// With the defaults of Transformers' Trainer.
#define PLAIN_ADAMW                                                                                                    \
    ((PlainAdamW){.is_used = true, .constants = {.beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8}, .max_norm = 1})

// What is trained, and by what. {0} is every weight, by nanochat's optimizer.
typedef struct {
    LoraOptions lora;
    PlainAdamW adamw;
} TrainMethod;

static inline ModelOptions method_model_options(TrainMethod method) {
    return (ModelOptions){.lora = method.lora, .has_f32_tables = method.adamw.is_used};
}

// What a schedule decides for one step.
typedef struct {
    LearningRates rates;
    double lr_factor;              // on every learning rate, the gates' fixed one too
    double momentum, weight_decay; // Muon's
    double lr;                     // plain AdamW's, in place of `rates`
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
    PlainAdamW adamw;
    Variable **gradients; // f32, one for each parameter, or NULL if that is frozen: PyTorch's .grad
    ARRAY(ParameterGroup) groups;
    int64_t steps; // taken so far, in this stage and those before it
} Optimizer;

Optimizer *optimizer_new(Model *model);                       // nanochat's
Optimizer *optimizer_new_for(Model *model, PlainAdamW adamw); // the same, unless `adamw` is used
void optimizer_free(Optimizer *optimizer);

// loss.backward(): adds to the graph the gradients of `loss`, summed into the optimizer's.
void optimizer_accumulate(const Optimizer *optimizer, Value loss);

// optimizer.step() and zero_grad(), added to the graph. It declares one feed, an UpdateFeed, so that a schedule can
// change the settings with no new compilation.
void optimizer_update(const Optimizer *optimizer, Graph *graph);

typedef struct {
    float lr;
    float correction1, correction2; // of the moments' bias towards their start at zero: 1 - beta ** step
} AdamFeed;

typedef struct {
    AdamFeed adamw[ROLE_MATRIX]; // for each role before that one; plain AdamW has only the first
    struct {
        float lr, momentum, weight_decay;
    } muon;
} UpdateFeed;
UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings); // counts a step, and gives its feed

const Parameter *group_parameter(const Optimizer *optimizer, const ParameterGroup *group, size_t index);
bool group_uses_muon(const Optimizer *optimizer, const ParameterGroup *group);
// The name and type under which one member's part of a moment is saved, whatever the grouping. The names are PyTorch's.
const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment);
Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment);
