// One step of the optimizer: sums the gradients over the devices, and gives each group to AdamW or Muon.
#include <math.h>

#include "graph/ops.h"
#include "optim/muon.h"
#include "optim/optimizer.h"

static const double GATE_LR = 0.2;
static const double TUNED_WIDTH = 768; // at which upstream tuned the embeddings' rates

static const double UPSTREAM_EPSILON = 1e-10;
static const double CLIPPING_EPSILON = 1e-6; // PyTorch's

static const AdamConstants ADAMW[ROLE_MATRIX] = {
    [ROLE_HEAD] = {.beta1 = 0.8, .beta2 = 0.96, .weight_decay = 0.01},
    [ROLE_EMBEDDING] = {.beta1 = 0.8, .beta2 = 0.995, .weight_decay = 0.001},
    [ROLE_VALUE_EMBEDDING] = {.beta1 = 0.8, .beta2 = 0.995, .weight_decay = 0.01},
    [ROLE_RESIDUAL_SCALE] = {.beta1 = 0.8, .beta2 = 0.95, .weight_decay = 0.05},
    [ROLE_INPUT_SCALE] = {.beta1 = 0.96, .beta2 = 0.95},
    [ROLE_GATE] = {.beta1 = 0.8, .beta2 = 0.95},
    [ROLE_VECTOR] = {.beta1 = 0.8, .beta2 = 0.95},
};

// One member of an UpdateFeed, as a scalar. In the graph the whole feed is a vector of floats.
#define FEED_MEMBER(feed, member) op_element(feed, (int64_t)(offsetof(UpdateFeed, member) / sizeof(float)))

// The sum over the devices, f32. If the group is sharded, it is only this device's part.
static Value summed_gradient(const Optimizer *optimizer, const ParameterGroup *group, Graph *graph) {
    int replicas = optimizer->model->device->replicas;
    // A table that is stored in bf16 sends its gradient to the other devices in bf16 too.
    DType dtype = group_parameter(optimizer, group, 0)->type.dtype;
    Value gradient = op_cast(graph_read(graph, optimizer->gradients[group->members.items[0]]), dtype);
    gradient = group->is_sharded ? op_reduce_scatter(gradient, replicas) : op_all_reduce(gradient, replicas);
    return op_cast(gradient, F32);
}

static AdamSettings adamw_settings(Value feed, int index) {
    return (AdamSettings){
        .lr = FEED_MEMBER(feed, adamw[index].lr),
        .correction1 = FEED_MEMBER(feed, adamw[index].correction1),
        .correction2 = FEED_MEMBER(feed, adamw[index].correction2),
    };
}

static void apply_adamw(const Optimizer *optimizer, const ParameterGroup *group, Value gradient,
                        AdamConstants constants, AdamSettings settings) {
    Graph *graph = gradient->graph;
    const Parameter *parameter = group_parameter(optimizer, group, 0);
    int shards = group->is_sharded ? optimizer->model->device->replicas : 1;
    AdamState state;
    state.mean = graph_read(graph, group->moments[FIRST_MOMENT]);
    state.mean_square = graph_read(graph, group->moments[SECOND_MOMENT]);
    state.weights = op_cast(op_own_part(graph_read(graph, parameter->variable), shards), F32);
    state = adamw_update(state, gradient, constants, settings);
    graph_assign(group->moments[FIRST_MOMENT], state.mean);
    graph_assign(group->moments[SECOND_MOMENT], state.mean_square);
    graph_assign(parameter->variable, op_all_gather(op_cast(state.weights, parameter->type.dtype), shards));
}

static void update_by_adamw(const Optimizer *optimizer, const ParameterGroup *group, Value feed) {
    Role role = group_parameter(optimizer, group, 0)->role;
    AdamSettings settings = adamw_settings(feed, role);
    AdamConstants constants = ADAMW[role];
    constants.epsilon = UPSTREAM_EPSILON;
    apply_adamw(optimizer, group, summed_gradient(optimizer, group, feed->graph), constants, settings);
}

// clip_grad_norm_: what every gradient is multiplied by, so that the norm of them all is at most max_norm.
static Value clipping_factor(const Optimizer *optimizer, const Value *gradients, Graph *graph) {
    Value one = op_constant(graph, SCALAR(F32), 1);
    if (optimizer->adamw.max_norm <= 0) return one;
    int count = (int)optimizer->groups.count;
    int replicas = optimizer->model->device->replicas;
    AUTO_FREE Value *squares = NEW(Value, count);
    for (int i = 0; i < count; i++) {
        squares[i] = RESHAPE(op_sum_all(op_mul(gradients[i], gradients[i])), 1);
        // Every device has the whole of a gradient that is not sharded, and the sum below must count it once.
        if (!optimizer->groups.items[i].is_sharded) squares[i] = op_scale(squares[i], 1.0 / replicas);
    }
    Value norm = op_sqrt(op_all_reduce(op_sum_all(op_concat(squares, count, 0)), replicas));
    Value factor = op_div(op_scalar_like(norm, optimizer->adamw.max_norm), op_offset(norm, CLIPPING_EPSILON));
    return op_min(factor, one);
}

static void update_by_plain_adamw(const Optimizer *optimizer, Value feed) {
    const ParameterGroup *groups = optimizer->groups.items;
    size_t count = optimizer->groups.count;
    AUTO_FREE Value *gradients = NEW(Value, count);
    for (size_t i = 0; i < count; i++) gradients[i] = summed_gradient(optimizer, &groups[i], feed->graph);
    Value factor = clipping_factor(optimizer, gradients, feed->graph);

    AdamSettings settings = adamw_settings(feed, 0);
    for (size_t i = 0; i < count; i++) {
        AdamConstants constants = optimizer->adamw.constants;
        if (group_parameter(optimizer, &groups[i], 0)->type.rank < 2) constants.weight_decay = 0;
        apply_adamw(optimizer, &groups[i], op_mul(gradients[i], factor), constants, settings);
    }
}

// The group's weights, or its gradients, as [K, m, n]. Matrices of zeros even out the devices' shares, and stay zero.
typedef enum { STACK_WEIGHTS, STACK_GRADIENTS } StackOf;
static Value stack_group(const Optimizer *optimizer, const ParameterGroup *group, Graph *graph, StackOf what) {
    int count = (int)group->members.count;
    AUTO_FREE Value *matrices = NEW(Value, count);
    for (int i = 0; i < count; i++) {
        Variable *variable = what == STACK_GRADIENTS ? optimizer->gradients[group->members.items[i]]
                                                     : group_parameter(optimizer, group, i)->variable;
        matrices[i] = RESHAPE(graph_read(graph, variable), 1, variable->type.dims[0], variable->type.dims[1]);
    }
    int64_t padding = round_up(count, optimizer->model->device->replicas) - count;
    return op_pad(op_concat(matrices, count, 0), 0, 0, padding, 0);
}

static void update_by_muon(const Optimizer *optimizer, const ParameterGroup *group, Value feed) {
    Graph *graph = feed->graph;
    int replicas = optimizer->model->device->replicas;
    MuonState state;
    state.weights = op_own_part(stack_group(optimizer, group, graph, STACK_WEIGHTS), replicas);
    state.momentum = graph_read(graph, group->moments[FIRST_MOMENT]);
    state.variance = graph_read(graph, group->moments[SECOND_MOMENT]);
    MuonSettings settings = {
        .lr = FEED_MEMBER(feed, muon.lr),
        .momentum = FEED_MEMBER(feed, muon.momentum),
        .weight_decay = FEED_MEMBER(feed, muon.weight_decay),
    };
    Value gradient = op_reduce_scatter(stack_group(optimizer, group, graph, STACK_GRADIENTS), replicas);

    const Device *device = optimizer->model->device;
    MuonMethod method = {
        .dtype = optimizer->model->dtype,
        .iterates_on_gram = device->halves_symmetric_products && device_precision(device) == F32,
    };
    state = muon_update(state, gradient, settings, method);
    graph_assign(group->moments[FIRST_MOMENT], state.momentum);
    graph_assign(group->moments[SECOND_MOMENT], state.variance);
    Value weights = op_all_gather(state.weights, replicas); // [K, m, n]
    for (size_t i = 0; i < group->members.count; i++) {
        const Parameter *parameter = group_parameter(optimizer, group, i);
        graph_assign(parameter->variable, op_reshape(op_slice(weights, 0, (int64_t)i, 1), parameter->type));
    }
}

// For several GPUs, XLA makes equal constants one result, and then lets the variables that get it share their memory.
// So there each gradient's zeros are selected from itself, by a test that XLA can't know is always false.
static Value cleared(Variable *gradient, Value feed) {
    Graph *graph = feed->graph;
    if (!graph->is_for_gpu) return op_constant(graph, gradient->type, 0);
    Value correction = FEED_MEMBER(feed, adamw[0].correction1);
    Value is_negative = op_less(correction, op_scalar_like(correction, 0));
    return op_keep(is_negative, graph_read(graph, gradient), 0);
}

static void update_by_roles(const Optimizer *optimizer, Value feed) {
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        const ParameterGroup *group = &optimizer->groups.items[i];
        if (group_uses_muon(optimizer, group))
            update_by_muon(optimizer, group, feed);
        else
            update_by_adamw(optimizer, group, feed);
    }
}

void optimizer_update(const Optimizer *optimizer, Graph *graph) {
    Value feed = graph_feed(graph, TYPE(F32, sizeof(UpdateFeed) / sizeof(float)));
    if (optimizer->adamw.is_used)
        update_by_plain_adamw(optimizer, feed);
    else
        update_by_roles(optimizer, feed);
    for (size_t i = model_first_trained(optimizer->model); i < optimizer->model->parameters.count; i++)
        graph_assign(optimizer->gradients[i], cleared(optimizer->gradients[i], feed));
}

static AdamFeed adamw_feed(double lr, AdamConstants constants, int64_t step) {
    return (AdamFeed){
        .lr = (float)lr,
        .correction1 = (float)(1 - pow(constants.beta1, (double)step)),
        .correction2 = (float)(1 - pow(constants.beta2, (double)step)),
    };
}

UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings) {
    optimizer->steps++;
    UpdateFeed feed = {0};
    if (optimizer->adamw.is_used) {
        feed.adamw[0] = adamw_feed(settings.lr * settings.lr_factor, optimizer->adamw.constants, optimizer->steps);
        return feed;
    }

    LearningRates rates = settings.rates;
    double width_scale = sqrt(TUNED_WIDTH / (double)optimizer->model->config.width); // wider models take lower rates
    const double lr_of_role[ROLE_MATRIX] = {
        [ROLE_HEAD] = rates.unembedding * width_scale,
        [ROLE_EMBEDDING] = rates.embedding * width_scale,
        [ROLE_VALUE_EMBEDDING] = rates.embedding * width_scale / 2,
        [ROLE_RESIDUAL_SCALE] = rates.scalar / 100,
        [ROLE_INPUT_SCALE] = rates.scalar,
        [ROLE_GATE] = GATE_LR,
        [ROLE_VECTOR] = rates.scalar / 100,
    };
    for (int role = 0; role < ROLE_MATRIX; role++)
        feed.adamw[role] = adamw_feed(lr_of_role[role] * settings.lr_factor, ADAMW[role], optimizer->steps);
    feed.muon.lr = (float)(rates.matrix * settings.lr_factor);
    feed.muon.momentum = (float)settings.momentum;
    feed.muon.weight_decay = (float)settings.weight_decay;
    return feed;
}
