#include "train/step.h"

#include "data/prefetch.h"
#include "model/create.h"
#include "model/head.h"
#include "optim/objective.h"
#include "os/memory_info.h"
#include "os/progress.h"

// Beyond these, a larger micro-batch only costs memory. A GPU pays for each one with hundreds of launches, and with
// passes over all the weights and gradients.
enum { CPU_MICRO_TOKENS = 4096, TPU_MICRO_TOKENS = 8192, GPU_MICRO_TOKENS = 65536 };

static int64_t largest_divisor(int64_t n, int64_t max) {
    int64_t divisor = MAX(1, MIN(n, max));
    while (n % divisor) divisor--;
    return divisor;
}

bool check_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, int replicas, BatchShape *shape) {
    int64_t smallest = length * replicas, unit = MAX(micro_rows, 1) * smallest;
    *shape = (BatchShape){length, step_tokens / length, micro_rows, shape->recompute};
    if (step_tokens % unit == 0) return true;
    AUTO_FREE char *other = step_tokens % smallest
                                ? NULL
                                : format_string(" or --device-batch-size=%lld",
                                                (long long)largest_divisor(step_tokens / smallest, micro_rows));
    return fail_usage("the total batch size %lld is not a multiple of %d device%s x %lld rows x %lld tokens: "
                      "try --total-batch-size=%lld%s",
                      (long long)step_tokens, replicas, replicas > 1 ? "s" : "", (long long)MAX(micro_rows, 1),
                      (long long)length, (long long)round_up(step_tokens, unit), other ? other : "");
}

// A layer keeps about ten values as wide as the model, and the MLP's hidden one. The logits come on top.
static double activation_bytes(const Model *model, BatchShape shape) {
    const Config *config = &model->config;
    double tokens = (double)(shape.micro_rows * shape.length), layers = (double)config->layers;
    double layer = (double)(10 * config->width + (model->device->is_accelerator ? 1 : 4) * config->mlp_width);
    double kept = shape.recompute ? layers * (double)config->width + 2 * layer : (layers + 1) * layer;
    double logits = (double)(MIN(shape.micro_rows * shape.length, loss_chunk_rows(model)) * config->vocab_size);
    return tokens * kept * (double)dtype_size(model->dtype) + 6 * logits;
}

// The next thing to try: fewer rows if they may change, and then recomputing. Its micro_rows is 0 after the last.
static BatchShape smaller(const Device *device, BatchShape shape, BatchShape wanted) {
    if (!wanted.micro_rows && shape.micro_rows > 1)
        shape.micro_rows = largest_divisor(shape.rows / device->replicas, shape.micro_rows - 1);
    else if (!shape.recompute)
        shape.recompute = true;
    else
        shape.micro_rows = 0;
    return shape;
}

BatchShape guess_fitting_shape(const Model *model, BatchShape shape) {
    const Device *device = model->device;
    BatchShape wanted = shape;
    int64_t tokens = device->is_gpu ? GPU_MICRO_TOKENS : device->is_accelerator ? TPU_MICRO_TOKENS : CPU_MICRO_TOKENS;
    if (!shape.micro_rows) shape.micro_rows = largest_divisor(shape.rows / device->replicas, tokens / shape.length);
    while (shape.micro_rows && device->memory_bytes &&
           activation_bytes(model, shape) > (double)(device->memory_bytes - device->variable_bytes))
        shape = smaller(device, shape, wanted);
    return shape;
}

static Program *compile_accumulate(const TrainStep *train_step) {
    const Model *model = train_step->optimizer->model;
    Graph *graph = graph_new_for(model->device, "accumulate");
    Type rows = TYPE(I32, train_step->shape.micro_rows, train_step->shape.length);
    Value inputs = graph_feed_split(graph, rows), targets = graph_feed_split(graph, rows);
    Value weight = train_step->weighs_rows ? graph_feed_split(graph, TYPE(F32, train_step->shape.micro_rows, 1))
                                           : graph_feed(graph, SCALAR(F32));
    Pass pass = pass_over_rows(model, inputs);
    pass.recomputes = train_step->shape.recompute;
    Objective objective = pass_objective(&pass, targets, op_broadcast(weight, rows));
    graph_assign(train_step->loss, op_add(graph_read(graph, train_step->loss), objective.loss));
    optimizer_accumulate(train_step->optimizer, objective.minimized);
    return program_compile(model->device, graph);
}

static Program *compile_update(const TrainStep *train_step) {
    Device *device = train_step->optimizer->model->device;
    Graph *graph = graph_new_for(device, "update");
    optimizer_update(train_step->optimizer, graph);
    Value parts[] = {RESHAPE(graph_read(graph, train_step->loss), 1), graph_feed(graph, TYPE(F32, SIGNAL_COUNT))};
    graph_fetch(op_all_reduce(op_concat(parts, 2, 0), device->replicas));
    graph_assign(train_step->loss, op_constant(graph, SCALAR(F32), 0));
    return program_compile(device, graph);
}

int64_t train_step_memory_bytes(const TrainStep *train_step) {
    const Program *update = train_step->update,
                  *accumulate = train_step->accumulate ? train_step->accumulate : &(Program){0};
    return update->device->variable_bytes + update->code_bytes + accumulate->code_bytes +
           MAX(update->temporary_bytes, accumulate->temporary_bytes);
}

static bool fits(const Device *device, int64_t bytes) {
    return !device->memory_bytes || bytes <= device->memory_bytes ||
           fail_memory("training needs at least %.2f GB of memory on each device, and %.2f GB is available",
                       (double)bytes / 1e9, (double)device->memory_bytes / 1e9);
}

// Declares the variables on a device that only counts. A save copies them to the host one at a time.
static int64_t count_variables(const Config *config, const Device *device, int64_t *largest) {
    Device counter = device_for_counting(device);
    Model *model = model_outline(config, &counter, (ModelOptions){0});
    Optimizer *optimizer = optimizer_new(model);
    int64_t bytes = counter.variable_bytes;
    for (size_t i = 0; i < optimizer->groups.count; i++)
        *largest = MAX(*largest, (int64_t)type_bytes(variable_whole_type(optimizer->groups.items[i].moments[0])));
    optimizer_free(optimizer);
    model_free(model);
    return bytes;
}

bool train_step_check_memory(const Config *config, Device *device, BatchShape shape) {
    int64_t largest = 0, variables = count_variables(config, device, &largest);
    int64_t on_host = largest + shape.rows * shape.length * PREFETCH_SLOTS * 2 * (int64_t)sizeof(int32_t);
    MemoryInfo memory = memory_now();
    if (!memory_check(memory, (double)(on_host + (device->is_accelerator ? 0 : variables * device->replicas)),
                      "training"))
        return fail_memory("%s: try a smaller model or --total-batch-size", error_message());
    device_share_host_memory(device, memory.available - on_host);
    return fits(device, variables);
}

// Compiling takes minutes on a TPU, so a guess goes first. Only the compiler's figures decide.
static bool compile_to_fit(TrainStep *train_step, BatchShape wanted) {
    const Model *model = train_step->optimizer->model;
    if (!fits(model->device, model->device->variable_bytes)) return false;
    train_step->update = compile_update(train_step);
    if (!train_step->update || !fits(model->device, train_step_memory_bytes(train_step))) return false;
    train_step->shape = guess_fitting_shape(model, wanted);
    if (!train_step->shape.micro_rows)
        train_step->shape = (BatchShape){wanted.length, wanted.rows, MAX(1, wanted.micro_rows), true};
    for (;;) {
        train_step->accumulate = compile_accumulate(train_step);
        if (train_step->accumulate && fits(model->device, train_step_memory_bytes(train_step))) return true;
        program_free(train_step->accumulate);
        train_step->accumulate = NULL;
        train_step->shape = smaller(model->device, train_step->shape, wanted);
        if (error_kind() != ERROR_MEMORY || !train_step->shape.micro_rows) return false;
        note("That did not fit in memory: trying %lld rows%s", (long long)train_step->shape.micro_rows,
             train_step->shape.recompute ? ", with recomputation" : "");
    }
}

static TrainStep *make_train_step(Optimizer *optimizer, BatchShape shape, bool weighs_rows) {
    Device *device = optimizer->model->device;
    if (!check_batch_shape(shape.rows * shape.length, shape.length, shape.micro_rows, device->replicas, &shape))
        return NULL;
    TrainStep *train_step = NEW(TrainStep, 1);
    *train_step =
        (TrainStep){.optimizer = optimizer, .weighs_rows = weighs_rows, .loss = variable_new(device, SCALAR(F32))};
    if (compile_to_fit(train_step, shape)) return train_step;
    train_step_free(train_step);
    return NULL;
}

TrainStep *train_step_new(Optimizer *optimizer, BatchShape shape) { return make_train_step(optimizer, shape, false); }

TrainStep *train_step_new_weighted(Optimizer *optimizer, BatchShape shape) {
    int replicas = optimizer->model->device->replicas;
    shape.micro_rows = MIN(shape.micro_rows, divide_up(shape.rows, replicas));
    shape.rows = round_up(shape.rows, MAX(1, shape.micro_rows) * replicas);
    return make_train_step(optimizer, shape, true);
}

void train_step_free(TrainStep *train_step) {
    if (!train_step) return;
    program_free(train_step->accumulate);
    program_free(train_step->update);
    variable_free(train_step->loss);
    free(train_step);
}

static int64_t count_targets(const int32_t *targets, int64_t size) {
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++) count += targets[i] != IGNORED;
    return count;
}

static bool start_micro_batches(const TrainStep *train_step, Batch batch, const float *weights, int64_t first,
                                int64_t end) {
    int64_t size = train_step->shape.rows * train_step->shape.length;
    int64_t micro_size = train_step->shape.micro_rows * train_step->shape.length * train_step->update->device->replicas;
    // Without weights every target weighs the same, however they fall among the micro-batches and devices.
    float weight = 1 / (float)count_targets(batch.targets, size);
    for (int64_t at = first * micro_size; at < size && at / micro_size < end; at += micro_size)
        if (count_targets(batch.targets + at, micro_size) &&
            !program_start(train_step->accumulate,
                           FEEDS(batch.inputs + at, batch.targets + at,
                                 weights ? weights + at / train_step->shape.length : &weight),
                           NULL))
            return false;
    return true;
}

static bool start_update(TrainStep *train_step, StepSettings settings, StepResult *result) {
    UpdateFeed feed = optimizer_advance(train_step->optimizer, settings);
    StepResult raised = *result;
    return program_start(train_step->update, FEEDS(&feed, raised.signals), FETCHES(result));
}

bool train_step_run(TrainStep *train_step, Batch batch, const Batch *next, StepSettings settings, StepResult *result) {
    if (!start_micro_batches(train_step, batch, NULL, train_step->has_head_start, INT64_MAX) ||
        !start_update(train_step, settings, result))
        return false;
    train_step->has_head_start = next && device_is_asynchronous(train_step->update->device);
    bool ok = !train_step->has_head_start || start_micro_batches(train_step, *next, NULL, 0, 1);
    return program_finish(train_step->update) && ok;
}

bool train_step_run_weighted(TrainStep *train_step, Batch batch, const float *weights, StepSettings settings,
                             StepResult *result) {
    return start_micro_batches(train_step, batch, weights, 0, INT64_MAX) &&
           start_update(train_step, settings, result) && program_finish(train_step->update);
}
