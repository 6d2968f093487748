#include "optim/optimizer.h"

#include <math.h>

#include "graph/autodiff.h"
#include "graph/ops.h"
#include "optim/muon.h"

static const double ADAMW_EPSILON = 1e-10, GATE_LR = 0.2;

static const struct {
    double beta1, beta2, decay;
} adamw[ROLE_MATRIX] = {
    [ROLE_HEAD] = {0.8, 0.96, 0.01},
    [ROLE_EMBEDDING] = {0.8, 0.995, 0.001},
    [ROLE_VALUE_EMBEDDING] = {0.8, 0.995, 0.01},
    [ROLE_RESIDUAL_SCALE] = {0.8, 0.95, 0.05},
    [ROLE_INPUT_SCALE] = {0.96, 0.95, 0},
    [ROLE_GATE] = {0.8, 0.95, 0},
    [ROLE_VECTOR] = {0.8, 0.95, 0},
};

static const Parameter *member(const Optimizer *optimizer, const ParameterGroup *group, size_t i) {
    return &optimizer->model->parameters.items[group->members.items[i]];
}

static bool uses_muon(const Optimizer *optimizer, const ParameterGroup *group) {
    return member(optimizer, group, 0)->role == ROLE_MATRIX;
}

static Type stacked(Type matrix, int64_t count) { return TYPE(F32, count, matrix.dims[0], matrix.dims[1]); }

const char *moment_name(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    static const char *const names[2][2] = {{"exp_avg", "exp_avg_sq"}, {"momentum_buffer", "second_momentum_buffer"}};
    return names[uses_muon(optimizer, group)][moment];
}

Type moment_type(const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    Type type = with_dtype(member(optimizer, group, 0)->type, F32);
    if (!moment || !uses_muon(optimizer, group)) return type;
    Type variance = muon_variance_type(stacked(type, 1));
    return TYPE(F32, variance.dims[1], variance.dims[2]);
}

static ParameterGroup *group_for(Optimizer *optimizer, const Parameter *parameter) {
    for (size_t i = 0; i < optimizer->groups.count && parameter->role == ROLE_MATRIX; i++) {
        ParameterGroup *group = &optimizer->groups.items[i];
        if (uses_muon(optimizer, group) && same_shape(member(optimizer, group, 0)->type, parameter->type)) return group;
    }
    PUSH(&optimizer->groups, (ParameterGroup){0});
    return &optimizer->groups.items[optimizer->groups.count - 1];
}

Optimizer *optimizer_new(Model *model) {
    Optimizer *optimizer = NEW(Optimizer, 1);
    *optimizer = (Optimizer){.model = model, .gradients = NEW(Variable *, model->parameters.count)};
    for (size_t i = 0; i < model->parameters.count; i++) {
        optimizer->gradients[i] = variable_new(model->device, with_dtype(model->parameters.items[i].type, F32));
        ParameterGroup *group = group_for(optimizer, &model->parameters.items[i]);
        PUSH(&group->members, (int32_t)i);
    }
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        ParameterGroup *group = &optimizer->groups.items[i];
        const Parameter *first = member(optimizer, group, 0);
        group->is_sharded =
            uses_muon(optimizer, group) || (is_embedding(first) && first->type.dims[0] % model->device->replicas == 0);
        for (int moment = 0; moment < 2; moment++) {
            Type type = moment_type(optimizer, group, moment);
            if (uses_muon(optimizer, group))
                type = stacked(type, round_up((int64_t)group->members.count, model->device->replicas));
            group->moments[moment] = (group->is_sharded ? variable_new_sharded : variable_new)(model->device, type);
        }
    }
    return optimizer;
}

void optimizer_free(Optimizer *optimizer) {
    if (!optimizer) return;
    for (size_t i = 0; i < optimizer->model->parameters.count; i++) variable_free(optimizer->gradients[i]);
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        ints_free(&optimizer->groups.items[i].members);
        for (int moment = 0; moment < 2; moment++) variable_free(optimizer->groups.items[i].moments[moment]);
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

static Value toward(Value average, Value sample, double beta) {
    return op_add(average, op_scale(op_sub(sample, average), 1 - beta));
}

static void update_by_adamw(const Optimizer *optimizer, const ParameterGroup *group, Value settings) {
    Graph *graph = settings->graph;
    const Parameter *parameter = member(optimizer, group, 0);
    int64_t first = 3 * (int64_t)parameter->role;
    Value lr = op_element(settings, first), step_size = op_div(lr, op_element(settings, first + 1));
    Value kept = op_offset(op_scale(lr, -adamw[parameter->role].decay), 1);
    int replicas = optimizer->model->device->replicas, parts = group->is_sharded ? replicas : 1;
    // A table that is stored in bf16 sends its gradient that way too.
    Value gradient = op_cast(graph_read(graph, optimizer->gradients[group->members.items[0]]), parameter->type.dtype);
    gradient =
        op_cast(group->is_sharded ? op_reduce_scatter(gradient, replicas) : op_all_reduce(gradient, replicas), F32);
    Value mean = toward(graph_read(graph, group->moments[0]), gradient, adamw[parameter->role].beta1);
    Value square =
        toward(graph_read(graph, group->moments[1]), op_mul(gradient, gradient), adamw[parameter->role].beta2);
    Value spread = op_offset(op_sqrt(op_div(square, op_element(settings, first + 2))), ADAMW_EPSILON);
    Value weights = op_cast(op_own_part(graph_read(graph, parameter->variable), parts), F32);
    weights = op_sub(op_mul(weights, kept), op_mul(op_div(mean, spread), step_size));
    graph_assign(group->moments[0], mean);
    graph_assign(group->moments[1], square);
    graph_assign(parameter->variable, op_all_gather(op_cast(weights, parameter->type.dtype), parts));
}

// This device's share of the group's weights, or of its gradients summed over the devices.
static Value stack_of(const Optimizer *optimizer, const ParameterGroup *group, Graph *graph, bool gradients) {
    AUTO_FREE Value *matrices = NEW(Value, group->members.count);
    for (size_t i = 0; i < group->members.count; i++) {
        Variable *variable =
            gradients ? optimizer->gradients[group->members.items[i]] : member(optimizer, group, i)->variable;
        matrices[i] = op_reshape(graph_read(graph, variable), stacked(variable->type, 1));
    }
    int replicas = optimizer->model->device->replicas, count = (int)group->members.count;
    // Matrices of zeros even out the devices' shares, and stay zero.
    Value stack = op_pad(op_concat(matrices, count, 0), 0, 0, round_up(count, replicas) - count, 0);
    return gradients ? op_reduce_scatter(stack, replicas) : op_own_part(stack, replicas);
}

static void update_by_muon(const Optimizer *optimizer, const ParameterGroup *group, Value settings) {
    Graph *graph = settings->graph;
    int64_t first = 3 * (int64_t)ROLE_MATRIX;
    MuonState state = {stack_of(optimizer, group, graph, false), graph_read(graph, group->moments[0]),
                       graph_read(graph, group->moments[1])};
    state = muon_update(state, stack_of(optimizer, group, graph, true), op_element(settings, first),
                        op_element(settings, first + 1), op_element(settings, first + 2), optimizer->model->dtype);
    graph_assign(group->moments[0], state.momentum);
    graph_assign(group->moments[1], state.variance);
    Value weights = op_all_gather(state.weights, optimizer->model->device->replicas);
    for (size_t i = 0; i < group->members.count; i++) {
        const Parameter *parameter = member(optimizer, group, i);
        graph_assign(parameter->variable, op_reshape(op_slice(weights, 0, (int64_t)i, 1), parameter->type));
    }
}

// For several GPUs, XLA makes equal constants one result, and then lets the variables that get it share their memory.
// So there each gradient's zeros are selected from itself, by a test that XLA can't know is always false.
static Value cleared(Variable *gradient, Value settings) {
    Graph *graph = settings->graph;
    if (!graph->is_for_gpu) return op_constant(graph, gradient->type, 0);
    Value correction = op_element(settings, 1); // 1 - beta ** step
    Value is_negative = op_less(correction, op_scalar_like(correction, 0));
    return op_keep(is_negative, graph_read(graph, gradient), 0);
}

void optimizer_update(const Optimizer *optimizer, Graph *graph) {
    Value settings = graph_feed(graph, TYPE(F32, sizeof(UpdateFeed) / sizeof(float)));
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        const ParameterGroup *group = &optimizer->groups.items[i];
        (uses_muon(optimizer, group) ? update_by_muon : update_by_adamw)(optimizer, group, settings);
    }
    for (size_t i = 0; i < optimizer->model->parameters.count; i++)
        graph_assign(optimizer->gradients[i], cleared(optimizer->gradients[i], settings));
}

UpdateFeed optimizer_advance(Optimizer *optimizer, StepSettings settings) {
    double step = (double)++optimizer->steps, for_width = sqrt(768 / (double)optimizer->model->config.width);
    const double lrs[ROLE_MATRIX] = {
        [ROLE_HEAD] = settings.rates.unembedding * for_width,
        [ROLE_EMBEDDING] = settings.rates.embedding * for_width,
        [ROLE_VALUE_EMBEDDING] = settings.rates.embedding * for_width / 2,
        [ROLE_RESIDUAL_SCALE] = settings.rates.scalar / 100,
        [ROLE_INPUT_SCALE] = settings.rates.scalar,
        [ROLE_GATE] = GATE_LR,
        [ROLE_VECTOR] = settings.rates.scalar / 100,
    };
    UpdateFeed feed = {.muon = {(float)(settings.rates.matrix * settings.lr_factor), (float)settings.momentum,
                                (float)settings.weight_decay}};
    for (int role = 0; role < ROLE_MATRIX; role++) {
        feed.adamw[role][0] = (float)(lrs[role] * settings.lr_factor);
        feed.adamw[role][1] = (float)(1 - pow(adamw[role].beta1, step));
        feed.adamw[role][2] = (float)(1 - pow(adamw[role].beta2, step));
    }
    return feed;
}
