#include "measure/golden.h"

#include <float.h>
#include <math.h>

#include "base/embed.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/revisions.h"
#include "data/rows.h"
#include "formats/safetensors.h"
#include "graph/autodiff.h"
#include "model/head.h"
#include "model/pass.h"

EMBED(golden_weights, "tests/golden/weights.safetensors");
EMBED(golden_expected, "tests/golden/expected.safetensors");

enum { ROWS = 2, LENGTH = 256, VOCAB = 330 };

static const double ROUNDING_LIMIT = 1e-4; // for sums that are taken in another order
static const double LARGEST_LOGIT = 12;    // of the golden model's, rounded up. It bounds their log-sum-exp too

// A logit is a multiple of a tanh, so it has that relative error, on top of what exp has done to the attention weights
// before it. The loss takes a log too. A gradient is relative to the probabilities, which move as much as the logits
// do.
GoldenErrors golden_limits(const Device *device) {
    MathErrors ulps = device->math_errors;
    double logits = ROUNDING_LIMIT + LARGEST_LOGIT * FLT_EPSILON * (ulps.tanh + ulps.exp);
    double loss = logits + LARGEST_LOGIT * FLT_EPSILON * ulps.log;
    return (GoldenErrors){.logits = logits, .loss = loss, .gradients = logits};
}

bool golden_is_within(GoldenErrors errors, GoldenErrors limits) {
    return errors.logits <= limits.logits && errors.loss <= limits.loss && errors.gradients <= limits.gradients;
}

static void *values_of(TensorSet *set, const char *name, DType dtype) {
    const StoredTensor *tensor = tensors_find(set, name);
    void *values = arena_allocate(&set->arena, type_count(tensor->shape), dtype_size(dtype));
    tensor_read(tensor, dtype, values);
    return values;
}

static void keep_worst(double *worst, double error) { *worst = isnan(error) ? INFINITY : fmax(*worst, error); }

static double relative_error(const float *actual, const float *expected, int64_t count) {
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow(actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return sqrt(error / norm);
}

// Fetches the first row's logits, the loss, and every gradient.
static Graph *golden_graph(const Model *model, const int32_t *targets) {
    int count = (int)model->parameters.count, replicas = model->device->replicas, counted = 0;
    for (int i = 0; i < ROWS * LENGTH; i++) counted += targets[i] != IGNORED;
    Graph *graph = graph_new_for(model->device, "golden");
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, ROWS, LENGTH)));
    Value hidden = pass_forward(&pass), weights = op_constant(graph, TYPE(F32, ROWS, LENGTH), 1.0 / counted);
    Value loss = pass_loss(&pass, hidden, graph_feed(graph, TYPE(I32, ROWS, LENGTH)), weights).total;
    graph_fetch(pass_logits(&pass, op_slice(hidden, 0, 0, LENGTH)));
    graph_fetch(loss);
    AUTO_FREE Value *parameters = NEW(Value, count);
    AUTO_FREE Value *gradients = NEW(Value, count);
    for (int i = 0; i < count; i++) parameters[i] = graph_read(graph, model->parameters.items[i].variable);
    graph_gradients(loss, parameters, gradients, count);
    for (int i = 0; i < count; i++) graph_fetch(op_scale(op_all_reduce(gradients[i], replicas), 1.0 / replicas));
    return graph;
}

static bool compare(const Model *model, TensorSet *expected, GoldenErrors *errors) {
    const int32_t *inputs = values_of(expected, "inputs", I32), *targets = values_of(expected, "targets", I32);
    Program *program = program_compile(model->device, golden_graph(model, targets));
    if (!program) return false;
    const Values *fetches = &program->graph->fetches;
    float **fetched = ARENA_NEW(&expected->arena, float *, fetches->count);
    for (size_t i = 0; i < fetches->count; i++)
        fetched[i] = ARENA_NEW(&expected->arena, float, type_count(fetches->items[i]->type));
    bool ok = program_run(program, FEEDS(inputs, targets), (void *const *)fetched);
    program_free(program);

    const float *logits = values_of(expected, "logits_row0", F32), *loss = values_of(expected, "loss", F32);
    *errors = (GoldenErrors){0};
    for (int i = 0; i < LENGTH * VOCAB; i++) keep_worst(&errors->logits, fabsf(fetched[0][i] - logits[i]));
    keep_worst(&errors->loss, fabsf(*fetched[1] - *loss));
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        AUTO_FREE char *name = format_string("grad.%s", parameter->name);
        keep_worst(&errors->gradients,
                   relative_error(fetched[2 + i], values_of(expected, name, F32), type_count(parameter->type)));
    }
    return ok;
}

bool measure_golden_errors(Device *device, GoldenErrors *errors) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {.path = format_string("the built-in model")};
    AUTO(tensors_free) TensorSet expected = {0};
    if (!safetensors_read(EMBEDDED(golden_weights), &checkpoint.weights) ||
        !safetensors_read(EMBEDDED(golden_expected), &expected) ||
        !config_of_current_revision((Sizes){VOCAB, 4, 32, 2, 2, LENGTH, "SSSL"}, &checkpoint.config))
        return false;
    Model *model = checkpoint_model(&checkpoint, &checkpoint.config, device, (ModelOptions){.forces_f32 = true});
    bool ok = model && compare(model, &expected, errors);
    model_free(model);
    return ok;
}
