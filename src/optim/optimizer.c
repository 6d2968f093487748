// Sorts the parameters into groups, spreads their state over the devices, and gives each group to AdamW or Muon.
#include "optim/optimizer.h"

#include <math.h>

#include "graph/autodiff.h"
#include "graph/ops.h"
#include "optim/adamw.h"
#include "optim/muon.h"

static const double GATE_LR = 0.2;
static const double TUNED_WIDTH = 768; // at which upstream tuned the embeddings' rates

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

const Parameter *group_parameter(const Optimizer *optimizer, const ParameterGroup *group, size_t index) {
    return &optimizer->model->parameters.items[group->members.items[index]];
}

static bool uses_muon(const Optimizer *optimizer, const ParameterGroup *group) {
    return group_parameter(optimizer, group, 0)->role == ROLE_MATRIX;
}

static Type stacked(Type matrix, int64_t count) { return TYPE(F32, count, matrix.dims[0], matrix.dims[1]); }

const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    if (uses_muon(optimizer, group)) return moment == FIRST_MOMENT ? "momentum_buffer" : "second_momentum_buffer";
    return moment == FIRST_MOMENT ? "exp_avg" : "exp_avg_sq";
}

Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    Type type = with_dtype(group_parameter(optimizer, group, 0)->type, F32);
    if (moment == FIRST_MOMENT || !uses_muon(optimizer, group)) return type;
    Type variance = muon_variance_type(stacked(type, 1));
    return TYPE(F32, variance.dims[1], variance.dims[2]);
}

// A matrix joins the group of its shape. Any other parameter starts a group of its own.
static ParameterGroup *group_for(Optimizer *optimizer, const Parameter *parameter) {
    if (parameter->role == ROLE_MATRIX) {
        for (size_t i = 0; i < optimizer->groups.count; i++) {
            ParameterGroup *group = &optimizer->groups.items[i];
            Type shape = group_parameter(optimizer, group, 0)->type;
            if (uses_muon(optimizer, group) && same_shape(shape, parameter->type)) return group;
        }
    }
    PUSH(&optimizer->groups, (ParameterGroup){0});
    return &optimizer->groups.items[optimizer->groups.count - 1];
}

static void declare_moments(const Optimizer *optimizer, ParameterGroup *group) {
    Device *device = optimizer->model->device;
    const Parameter *first = group_parameter(optimizer, group, 0);
    // The other parameters of AdamW's are too small to be worth sharding.
    bool is_even_table = is_embedding(first) && first->type.dims[0] % device->replicas == 0;
    group->is_sharded = uses_muon(optimizer, group) || is_even_table;
    for (int moment = 0; moment < MOMENT_COUNT; moment++) {
        Type type = moment_type(optimizer, group, moment);
        if (uses_muon(optimizer, group))
            type = stacked(type, round_up((int64_t)group->members.count, device->replicas));
        group->moments[moment] = group->is_sharded ? variable_new_sharded(device, type) : variable_new(device, type);
    }
}

Optimizer *optimizer_new(Model *model) {
    Optimizer *optimizer = NEW(Optimizer, 1);
    *optimizer = (Optimizer){.model = model, .gradients = NEW(Variable *, model->parameters.count)};
    for (size_t i = 0; i < model->parameters.count; i++) {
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
    int count = (int)optimizer->model->parameters.count;
    AUTO_FREE Value *weights = NEW(Value, count);
    AUTO_FREE Value *sums = NEW(Value, count);
    for (int i = 0; i < count; i++) {
        weights[i] = graph_read(loss->graph, optimizer->model->parameters.items[i].variable);
        sums[i] = graph_read(loss->graph, optimizer->gradients[i]);
    }
    graph_gradients(loss, weights, sums, count);
    for (int i = 0; i < count; i++) graph_assign(optimizer->gradients[i], sums[i]);
}

static void update_by_adamw(const Optimizer *optimizer, const ParameterGroup *group, Value feed) {
    Graph *graph = feed->graph;
    const Parameter *parameter = group_parameter(optimizer, group, 0);
    Role role = parameter->role;
    int replicas = optimizer->model->device->replicas;
    int shards = group->is_sharded ? replicas : 1;
    AdamSettings settings = {
        .lr = FEED_MEMBER(feed, adamw[role].lr),
        .correction1 = FEED_MEMBER(feed, adamw[role].correction1),
        .correction2 = FEED_MEMBER(feed, adamw[role].correction2),
    };

    // A table that is stored in bf16 sends its gradient to the other devices in bf16 too.
    Value gradient = op_cast(graph_read(graph, optimizer->gradients[group->members.items[0]]), parameter->type.dtype);
    gradient = group->is_sharded ? op_reduce_scatter(gradient, replicas) : op_all_reduce(gradient, replicas);
    gradient = op_cast(gradient, F32);

    AdamState state;
    state.mean = graph_read(graph, group->moments[FIRST_MOMENT]);
    state.mean_square = graph_read(graph, group->moments[SECOND_MOMENT]);
    state.weights = op_cast(op_own_part(graph_read(graph, parameter->variable), shards), F32);
    state = adamw_update(state, gradient, ADAMW[role], settings);
    graph_assign(group->moments[FIRST_MOMENT], state.mean);
    graph_assign(group->moments[SECOND_MOMENT], state.mean_square);
    graph_assign(parameter->variable, op_all_gather(op_cast(state.weights, parameter->type.dtype), shards));
}

// The group's weights, or its gradients, as [K, m, n]. Matrices of zeros even out the devices' shares, and stay zero.
typedef enum { STACK_WEIGHTS, STACK_GRADIENTS } StackOf;
static Value stack_group(const Optimizer *optimizer, const ParameterGroup *group, Graph *graph, StackOf what) {
    int count = (int)group->members.count;
    AUTO_FREE Value *matrices = NEW(Value, count);
    for (int i = 0; i < count; i++) {
        Variable *variable = what == STACK_GRADIENTS ? optimizer->gradients[group->members.items[i]]
                                                     : group_parameter(optimizer, group, i)->variable;
        matrices[i] = op_reshape(graph_read(graph, variable), stacked(variable->type, 1));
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

    state = muon_update(state, gradient, settings, optimizer->model->dtype);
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

void optimizer_update(const Optimizer *optimizer, Graph *graph) {
    Value feed = graph_feed(graph, TYPE(F32, sizeof(UpdateFeed) / sizeof(float)));
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        const ParameterGroup *group = &optimizer->groups.items[i];
        if (uses_muon(optimizer, group))
            update_by_muon(optimizer, group, feed);
        else
            update_by_adamw(optimizer, group, feed);
    }
    for (size_t i = 0; i < optimizer->model->parameters.count; i++)
        graph_assign(optimizer->gradients[i], cleared(optimizer->gradients[i], feed));
}

UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings) {
    optimizer->steps++;
    double step = (double)optimizer->steps;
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
    UpdateFeed feed;
    for (int role = 0; role < ROLE_MATRIX; role++) {
        feed.adamw[role].lr = (float)(lr_of_role[role] * settings.lr_factor);
        feed.adamw[role].correction1 = (float)(1 - pow(ADAMW[role].beta1, step));
        feed.adamw[role].correction2 = (float)(1 - pow(ADAMW[role].beta2, step));
    }
    feed.muon.lr = (float)(rates.matrix * settings.lr_factor);
    feed.muon.momentum = (float)settings.momentum;
    feed.muon.weight_decay = (float)settings.weight_decay;
    return feed;
}
