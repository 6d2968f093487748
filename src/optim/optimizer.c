// Sorts the parameters into groups, spreads their state over the devices, and sums their gradients.
#include "optim/optimizer.h"

#include "graph/autodiff.h"
#include "optim/muon.h"

const Parameter *group_parameter(const Optimizer *optimizer, const ParameterGroup *group, size_t index) {
    return &optimizer->model->parameters.items[group->members.items[index]];
}

bool group_uses_muon(const Optimizer *optimizer, const ParameterGroup *group) {
    return !optimizer->adamw.is_used && group_parameter(optimizer, group, 0)->role == ROLE_MATRIX;
}

static Type stacked(Type matrix, int64_t count) { return TYPE(F32, count, matrix.dims[0], matrix.dims[1]); }

const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    if (group_uses_muon(optimizer, group)) return moment == FIRST_MOMENT ? "momentum_buffer" : "second_momentum_buffer";
    return moment == FIRST_MOMENT ? "exp_avg" : "exp_avg_sq";
}

Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    Type type = with_dtype(group_parameter(optimizer, group, 0)->type, F32);
    if (moment == FIRST_MOMENT || !group_uses_muon(optimizer, group)) return type;
    Type variance = muon_variance_type(stacked(type, 1));
    return TYPE(F32, variance.dims[1], variance.dims[2]);
}

// A matrix of Muon's joins the group of its shape. Any other parameter starts a group of its own.
static ParameterGroup *group_for(Optimizer *optimizer, const Parameter *parameter) {
    if (parameter->role == ROLE_MATRIX && !optimizer->adamw.is_used) {
        for (size_t i = 0; i < optimizer->groups.count; i++) {
            ParameterGroup *group = &optimizer->groups.items[i];
            Type shape = group_parameter(optimizer, group, 0)->type;
            if (group_uses_muon(optimizer, group) && same_shape(shape, parameter->type)) return group;
        }
    }
    PUSH(&optimizer->groups, (ParameterGroup){0});
    return &optimizer->groups.items[optimizer->groups.count - 1];
}

static void declare_moments(const Optimizer *optimizer, ParameterGroup *group) {
    Device *device = optimizer->model->device;
    const Parameter *first = group_parameter(optimizer, group, 0);
    // Vectors and an adapter's factors are too small to be worth sharding for AdamW.
    bool is_large = is_embedding(first) || (first->role == ROLE_MATRIX && !optimizer->model->options.lora.rank);
    bool divides_evenly = first->type.dims[0] % device->replicas == 0;
    group->is_sharded = group_uses_muon(optimizer, group) || (is_large && divides_evenly);
    for (int moment = 0; moment < MOMENT_COUNT; moment++) {
        Type type = moment_type(optimizer, group, moment);
        if (group_uses_muon(optimizer, group))
            type = stacked(type, round_up((int64_t)group->members.count, device->replicas));
        group->moments[moment] = group->is_sharded ? variable_new_sharded(device, type) : variable_new(device, type);
    }
}

Optimizer *optimizer_new(Model *model) { return optimizer_new_for(model, (PlainAdamW){0}); }

Optimizer *optimizer_new_for(Model *model, PlainAdamW adamw) {
    Optimizer *optimizer = NEW(Optimizer, 1);
    *optimizer = (Optimizer){.model = model, .adamw = adamw, .gradients = NEW(Variable *, model->parameters.count)};
    for (size_t i = model_first_trained(model); i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        optimizer->gradients[i] = variable_new(model->device, with_dtype(parameter->type, F32));
        ParameterGroup *group = group_for(optimizer, parameter);
        PUSH(&group->members, (int32_t)i);
    }
    for (size_t i = 0; i < optimizer->groups.count; i++) declare_moments(optimizer, &optimizer->groups.items[i]);
    return optimizer;
}

void optimizer_free(Optimizer *optimizer) {
    if (!optimizer) return;
    for (size_t i = 0; i < optimizer->model->parameters.count; i++) variable_free(optimizer->gradients[i]);
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        ParameterGroup *group = &optimizer->groups.items[i];
        ints_free(&group->members);
        for (int moment = 0; moment < MOMENT_COUNT; moment++) variable_free(group->moments[moment]);
    }
    free(optimizer->groups.items);
    free(optimizer->gradients);
    free(optimizer);
}

void optimizer_accumulate(const Optimizer *optimizer, Value loss) {
    size_t first = model_first_trained(optimizer->model);
    int count = (int)(optimizer->model->parameters.count - first);
    const Parameter *parameters = optimizer->model->parameters.items + first;
    Variable *const *gradients = optimizer->gradients + first;
    AUTO_FREE Value *weights = NEW(Value, count);
    AUTO_FREE Value *sums = NEW(Value, count);
    for (int i = 0; i < count; i++) {
        weights[i] = graph_read(loss->graph, parameters[i].variable);
        sums[i] = graph_read(loss->graph, gradients[i]);
    }
    // Fine-tuning runs deep models on small machines, where the activations are most of the memory.
    bool is_fine_tuning = optimizer->model->options.lora.rank || optimizer->adamw.is_used;
    if (is_fine_tuning && optimizer->model->device->shares_memory)
        graph_gradients_lean(loss, weights, sums, count);
    else
        graph_gradients(loss, weights, sums, count);
    for (int i = 0; i < count; i++) graph_assign(gradients[i], sums[i]);
}
