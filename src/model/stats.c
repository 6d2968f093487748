// Counts parameters and FLOPs as upstream does, so that the two programs' figures compare.
#include "model/stats.h"

#include "model/create.h"

// A weight of a matrix takes part in one multiply-add going forward, and in two going backward.
static const double FLOPS_PER_WEIGHT = 6;
// Attention has two such products for each channel of each key that a query sees: the scores, and the values' sum.
static const double FLOPS_PER_KEY_CHANNEL = 12;

ModelStats model_stats(const Config *config) {
    Model *model = model_outline(config, NULL, (ModelOptions){0});
    ModelStats stats = {0};
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        int64_t count = type_count(parameter->type);
        bool is_scaling = parameter->role == ROLE_MATRIX || parameter->role == ROLE_HEAD;
        bool is_gate_matrix = parameter->role == ROLE_GATE && parameter->type.rank == 2;
        stats.parameters += count;
        if (is_scaling) stats.scaling_parameters += count;
        if (is_scaling || is_gate_matrix) stats.flops_per_token += FLOPS_PER_WEIGHT * (double)count;
    }
    for (int64_t layer = 0; layer < config->layers; layer++) {
        int64_t keys = MIN(config_layer(config, layer).window, config->context);
        stats.flops_per_token += FLOPS_PER_KEY_CHANNEL * (double)(config->heads * config->head_dim * keys);
    }
    model_free(model);
    return stats;
}
