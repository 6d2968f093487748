// A step reads the weights once, and then pays for each position: its arithmetic, and its attention on the cache.
#include "engine/draft_costs.h"

#include "model/exit.h"

// Each is a share of the time that reading the weights takes.
typedef struct {
    double position; // one position's arithmetic
    double launch;   // a launch of its own, where plain decoding shares one among several steps
} Overheads;
static const Overheads ACCELERATOR = {.position = 0.01, .launch = 0.5};
static const Overheads OWN_KERNELS = {.position = 0.2, .launch = 0};
static const Overheads OWN_KERNELS_CACHED = {.position = 0.5, .launch = 0};
static const Overheads XLA_ON_PROCESSOR = {.position = 0.3, .launch = 0.5};

static const double MAX_CACHED_WEIGHTS = 8e6; // a model this small stays in a processor's cache, and is quick to read

// What a processor pays for a multiplication in attention, against reading one weight. An accelerator reads the cache
// once for all of a row's positions.
static const double ATTENTION_COST = 1;

static double head_weights(const Config *config) { return (double)(config->vocab_size * config->width); }

// Those that a step multiplies by.
static double all_weights(const Model *model) {
    double weights = head_weights(&model->config);
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        if (parameter->role == ROLE_MATRIX) weights += (double)type_count(parameter->type);
    }
    return weights;
}

static Overheads overheads_of(const Model *model) {
    if (model->device->is_accelerator) return ACCELERATOR;
    if (!model->device->multiplies_packed) return XLA_ON_PROCESSOR;
    return all_weights(model) <= MAX_CACHED_WEIGHTS ? OWN_KERNELS_CACHED : OWN_KERNELS;
}

// Against the same pass with one position for each row.
static double pass_cost(const Model *model, BatchSize batch, int64_t steps) {
    const Config *config = &model->config;
    double position = overheads_of(model).position;
    double weights = 1 - position; // reading them hides the first position's arithmetic
    if (!model->device->is_accelerator) {
        double multiplications = 2 * (double)(batch.length * config->layers * config->heads * config->head_dim);
        position += ATTENTION_COST * multiplications / all_weights(model);
    }
    return (weights + position * (double)(batch.rows * steps)) / (weights + position * (double)batch.rows);
}

double verify_cost(const Model *model, BatchSize batch, int64_t steps) {
    return pass_cost(model, batch, steps) + overheads_of(model).launch;
}

double speculate_cost(const Model *model, BatchSize batch, int64_t steps, int64_t steps_run) {
    const Config *config = &model->config;
    double head = head_weights(config) / all_weights(model);
    double early_layers = (1 - head) * exit_layers(config) / (double)config->layers;

    // Each draft ran the head. So did the step that gave none, unless it was the last or the exit's gate spared it.
    double heads = (double)(steps_run - 1);
    if (steps_run < steps) heads += config->has_exit ? 0.5 : 1;
    double drafting = (double)steps_run * early_layers + heads * head;
    double verifying = (1 - early_layers) * pass_cost(model, batch, steps_run > 1 ? steps : 1);
    return drafting + verifying + overheads_of(model).launch;
}
