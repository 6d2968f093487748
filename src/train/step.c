// Builds and compiles the two programs of a training step, and runs them.
#include "train/step.h"

#include <assert.h>

#include "data/rows.h"
#include "optim/objective.h"
#include "os/progress.h"

// Feeds: inputs and targets, of which each device gets its own rows; and the weight of each row, or one for all.
static Program *compile_accumulate(const TrainStep *train_step) {
    const Model *model = train_step->optimizer->model;
    BatchShape shape = train_step->shape;
    Graph *graph = graph_new_for(model->device, "accumulate");
    Type tokens = TYPE(I32, shape.micro_rows, shape.length);
    Value inputs = graph_feed_split(graph, tokens);  // [B, T]
    Value targets = graph_feed_split(graph, tokens); // [B, T]
    Value weights = train_step->weighs_rows ? graph_feed_split(graph, TYPE(F32, shape.micro_rows, 1))
                                            : graph_feed(graph, SCALAR(F32));

    Pass pass = pass_over_rows(model, inputs);
    pass.recomputes = shape.recompute;
    Objective objective = pass_objective(&pass, (Targets){.ids = targets, .weights = op_broadcast(weights, tokens)});
    graph_assign(train_step->loss, op_add(graph_read(graph, train_step->loss), objective.loss));
    optimizer_accumulate(train_step->optimizer, objective.minimized);
    return program_compile(model->device, graph);
}

// Feeds: an UpdateFeed, and this host's signals. Fetches a StepResult.
static Program *compile_update(const TrainStep *train_step) {
    Device *device = train_step->optimizer->model->device;
    Graph *graph = graph_new_for(device, "update");
    optimizer_update(train_step->optimizer, graph);
    Value loss = RESHAPE(graph_read(graph, train_step->loss), 1);
    Value signals = graph_feed(graph, TYPE(F32, SIGNAL_COUNT));
    Value result = op_concat((Value[]){loss, signals}, 2, 0);
    graph_fetch(op_all_reduce(result, device->replicas));
    graph_assign(train_step->loss, op_constant(graph, SCALAR(F32), 0));
    return program_compile(device, graph);
}

int64_t train_step_memory_bytes(const TrainStep *train_step) {
    int64_t code = train_step->update->code_bytes;
    int64_t temporaries = train_step->update->temporary_bytes;
    if (train_step->accumulate) {
        code += train_step->accumulate->code_bytes;
        temporaries = MAX(temporaries, train_step->accumulate->temporary_bytes); // the two never run at once
    }
    if (train_step->packed) temporaries = MAX(temporaries, train_step->packed->peak_bytes);
    return train_step->update->device->variable_bytes + code + temporaries;
}

static bool check_fits(const TrainStep *train_step) {
    return check_device_holds(train_step->update->device, train_step_memory_bytes(train_step));
}

// A step that has only its update so far.
static TrainStep *begin_train_step(Optimizer *optimizer) {
    Device *device = optimizer->model->device;
    TrainStep *train_step = NEW(TrainStep, 1);
    train_step->optimizer = optimizer;
    train_step->loss = variable_new(device, SCALAR(F32));
    if (check_device_holds(device, device->variable_bytes)) train_step->update = compile_update(train_step);
    if (train_step->update && check_fits(train_step)) return train_step;
    train_step_free(train_step);
    return NULL;
}

// Compiling takes minutes on a TPU, so a guess at the shape goes first. Only the compiler's own figures decide.
static bool compile_to_fit(TrainStep *train_step, BatchShape wanted) {
    const Model *model = train_step->optimizer->model;
    train_step->shape = guess_fitting_shape(model, wanted);
    if (!train_step->shape.micro_rows) { // the guess may be wrong, so the smallest is still tried
        train_step->shape.micro_rows = MAX(1, wanted.micro_rows);
        train_step->shape.recompute = true;
    }
    for (;;) {
        train_step->accumulate = compile_accumulate(train_step);
        if (train_step->accumulate && check_fits(train_step)) return true;
        if (error_kind() != ERROR_MEMORY) return false;
        program_free(train_step->accumulate);
        train_step->accumulate = NULL;
        train_step->shape = next_smaller_shape(model->device, train_step->shape, wanted);
        if (!train_step->shape.micro_rows) return false;
        note("That did not fit in memory: trying %lld rows%s", (long long)train_step->shape.micro_rows,
             train_step->shape.recompute ? ", with recomputation" : "");
    }
}

static TrainStep *make_train_step(Optimizer *optimizer, BatchShape shape, bool weighs_rows) {
    Device *device = optimizer->model->device;
    if (!check_batch_shape(shape.rows * shape.length, shape.length, shape.micro_rows, device->replicas, &shape))
        return NULL;
    TrainStep *train_step = begin_train_step(optimizer);
    if (!train_step) return NULL;
    train_step->weighs_rows = weighs_rows;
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

TrainStep *train_step_new_packed(Optimizer *optimizer, const Tokenizer *tokenizer, PackingOptions options) {
    TrainStep *train_step = begin_train_step(optimizer);
    if (!train_step) return NULL;
    train_step->packed = packed_step_new(optimizer->model, tokenizer, options);
    if (!packed_step_prepare_training(train_step->packed, optimizer, train_step->loss)) {
        train_step_free(train_step);
        return NULL;
    }
    PackedProgram largest = train_step->packed->largest;
    train_step->shape = (BatchShape){
        .length = largest.shape.room.length,
        .rows = largest.shape.rows * optimizer->model->device->replicas,
        .micro_rows = largest.shape.rows,
        .recompute = largest.recomputes,
    };
    return train_step;
}

void train_step_free(TrainStep *train_step) {
    if (!train_step) return;
    packed_step_free(train_step->packed);
    program_free(train_step->accumulate);
    program_free(train_step->update);
    variable_free(train_step->loss);
    free(train_step);
}

static int64_t count_targets(const int32_t *targets, int64_t size) {
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++)
        if (targets[i] != IGNORED) count++;
    return count;
}

static int64_t rows_at_once(const TrainStep *train_step) { // in a micro-batch, over all devices
    return train_step->shape.micro_rows * train_step->update->device->replicas;
}

// Starts the micro-batches of the rows from `first_row` up to `end_row`, and waits for none of them.
static bool start_micro_batches(const TrainStep *train_step, Batch batch, int64_t first_row, int64_t end_row) {
    assert(train_step->weighs_rows == (batch.weights != NULL));
    int64_t length = train_step->shape.length;
    int64_t rows = rows_at_once(train_step);
    // The mean is over the whole step, so every target weighs the same however they fall among the micro-batches.
    float mean_weight = 1 / (float)count_targets(batch.targets, train_step->shape.rows * length);
    for (int64_t row = first_row; row < end_row; row += rows) {
        const int32_t *inputs = batch.inputs + row * length;
        const int32_t *targets = batch.targets + row * length;
        const float *weights = batch.weights ? batch.weights + row : &mean_weight;
        if (count_targets(targets, rows * length) == 0) continue;
        if (!program_start(train_step->accumulate, FEEDS(inputs, targets, weights), NULL)) return false;
    }
    return true;
}

static bool start_update(TrainStep *train_step, StepSettings settings, StepResult *result) {
    UpdateFeed feed = optimizer_advance(train_step->optimizer, settings);
    StepResult raised = *result;
    return program_start(train_step->update, FEEDS(&feed, raised.signals), FETCHES(result));
}

bool train_step_update(TrainStep *train_step, StepSettings settings, StepResult *result) {
    return start_update(train_step, settings, result) && program_finish(train_step->update);
}

bool train_step_run(TrainStep *train_step, Batch batch, const Batch *next, StepSettings settings, StepResult *result) {
    int64_t first_row = train_step->has_head_start ? rows_at_once(train_step) : 0;
    if (!start_micro_batches(train_step, batch, first_row, train_step->shape.rows)) return false;
    if (!start_update(train_step, settings, result)) return false;

    // An accelerator would be idle while the host reads the loss and prepares the next step, so it gets a head start.
    train_step->has_head_start = next && device_is_asynchronous(train_step->update->device);
    bool started = !train_step->has_head_start || start_micro_batches(train_step, *next, 0, rows_at_once(train_step));
    bool finished = program_finish(train_step->update);
    return started && finished;
}
