#include "train/stepper.h"

#include "data/rows.h"
#include "model/pass.h"

// On a CPU, more than this only costs memory.
enum { MICRO_BATCH_TOKENS = 4096 };

struct Stepper {
    Optimizer *optimizer;
    BatchShape shape;
    Variable *loss;
    Program *accumulate, *update;
};

static int64_t largest_divisor(int64_t n, int64_t most) {
    int64_t divisor = MAX(1, MIN(n, most));
    while (n % divisor) divisor--;
    return divisor;
}

bool choose_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, BatchShape *shape) {
    int64_t rows = step_tokens / length, unit = MAX(micro_rows, 1) * length;
    if (step_tokens % length)
        return fail_usage(
            "the total batch size %lld is not a multiple of the context %lld: try --total-batch-size=%lld",
            (long long)step_tokens, (long long)length, (long long)round_up(step_tokens, unit));
    if (step_tokens % unit)
        return fail_usage("the total batch size %lld is not a multiple of the micro-batch, %lld rows of %lld tokens: "
                          "try --total-batch-size=%lld or --device-batch-size=%lld",
                          (long long)step_tokens, (long long)micro_rows, (long long)length,
                          (long long)round_up(step_tokens, unit), (long long)largest_divisor(rows, micro_rows));
    *shape = (BatchShape){length, rows, micro_rows ? micro_rows : largest_divisor(rows, MICRO_BATCH_TOKENS / length)};
    return true;
}

static Program *compile_accumulate(const Stepper *stepper) {
    const Model *model = stepper->optimizer->model;
    Graph *graph = graph_new("accumulate");
    Type rows = TYPE(I32, stepper->shape.micro_rows, stepper->shape.length);
    Value inputs = graph_feed(graph, rows), targets = graph_feed(graph, rows), weight = graph_feed(graph, SCALAR(F32));
    Pass pass = pass_over_rows(model, inputs);
    Value loss = pass_loss(&pass, pass_forward(&pass), targets, op_broadcast(weight, rows)).total;
    graph_assign(stepper->loss, op_add(graph_read(graph, stepper->loss), loss));
    optimizer_accumulate(stepper->optimizer, loss);
    return program_compile(model->device, graph);
}

static Program *compile_update(const Stepper *stepper) {
    Graph *graph = graph_new("update");
    optimizer_update(stepper->optimizer, graph);
    graph_fetch(graph_read(graph, stepper->loss));
    graph_assign(stepper->loss, op_constant(graph, SCALAR(F32), 0));
    return program_compile(stepper->optimizer->model->device, graph);
}

Stepper *stepper_new(Optimizer *optimizer, BatchShape shape) {
    Stepper *stepper = NEW(Stepper, 1);
    *stepper = (Stepper){optimizer, shape, variable_new(optimizer->model->device, SCALAR(F32)), NULL, NULL};
    stepper->accumulate = compile_accumulate(stepper);
    stepper->update = stepper->accumulate ? compile_update(stepper) : NULL;
    if (stepper->update) return stepper;
    stepper_free(stepper);
    return NULL;
}

void stepper_free(Stepper *stepper) {
    if (!stepper) return;
    program_free(stepper->accumulate);
    program_free(stepper->update);
    variable_free(stepper->loss);
    free(stepper);
}

static int64_t count_targets(const int32_t *targets, int64_t size) {
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++) count += targets[i] != IGNORED;
    return count;
}

bool stepper_step(Stepper *stepper, const int32_t *inputs, const int32_t *targets, StepSettings settings, float *loss) {
    int64_t size = stepper->shape.rows * stepper->shape.length,
            micro_size = stepper->shape.micro_rows * stepper->shape.length;
    // Every target weighs the same, however they fall among the micro-batches.
    float weight = 1 / (float)count_targets(targets, size);
    for (int64_t at = 0; at < size; at += micro_size)
        if (count_targets(targets + at, micro_size) &&
            !program_run(stepper->accumulate, FEEDS(inputs + at, targets + at, &weight), NULL))
            return false;
    UpdateFeed feed = optimizer_advance(stepper->optimizer, settings);
    return program_run(stepper->update, FEEDS(&feed), FETCHES(loss));
}
