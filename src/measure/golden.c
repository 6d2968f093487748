// Runs the golden model, and says how far off a device may be. tests/golden/README.md says where the numbers come from.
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

enum { ROWS = 2, LENGTH = 256, VOCAB = 330 }; // of the recorded batch
static const Sizes GOLDEN_SIZES = {
    .vocab_size = VOCAB,
    .layers = 4,
    .width = 32,
    .heads = 2,
    .kv_heads = 2,
    .context = LENGTH,
    .window_pattern = "SSSL",
};

// ---- The limits ----

static const double ROUNDING_LIMIT = 1e-4; // for sums that are taken in another order
static const double LARGEST_LOGIT = 12;    // of the golden model's, rounded up. It bounds their log-sum-exp too

// A chip's errors are in ulps, units in the last place, and one ulp is a relative error of at most FLT_EPSILON.
// - A soft-capped logit is a multiple of a tanh, so it has tanh's error, on top of exp's in the attention before it.
// - The loss adds the error of a log.
// - A gradient is proportional to probabilities, whose relative error is the logits' absolute error.
GoldenErrors golden_limits(const Device *device) {
    MathErrors ulps = device->math_errors;
    double logits = ROUNDING_LIMIT + LARGEST_LOGIT * FLT_EPSILON * (ulps.tanh + ulps.exp);
    double loss = logits + LARGEST_LOGIT * FLT_EPSILON * ulps.log;
    return (GoldenErrors){.logits = logits, .loss = loss, .gradients = logits};
}

bool golden_is_within(GoldenErrors errors, GoldenErrors limits) {
    return errors.logits <= limits.logits && errors.loss <= limits.loss && errors.gradients <= limits.gradients;
}

// ---- The errors ----

static void *values_of(TensorSet *set, const char *name, DType dtype) { // they live as long as the set
    const StoredTensor *tensor = tensors_find(set, name);
    void *values = arena_allocate(&set->arena, type_count(tensor->shape), dtype_size(dtype));
    tensor_read(tensor, dtype, values);
    return values;
}

// fmax alone would ignore a NaN.
static void keep_worst(double *worst, double error) { *worst = isnan(error) ? INFINITY : fmax(*worst, error); }

static double relative_error(const float *actual, const float *expected, int64_t count) {
    double squared_error = 0;
    double squared_norm = 0;
    for (int64_t i = 0; i < count; i++) {
        squared_error += pow(actual[i] - expected[i], 2);
        squared_norm += pow(expected[i], 2);
    }
    return sqrt(squared_error / squared_norm);
}

static int count_targets(const int32_t *targets) {
    int count = 0;
    for (int i = 0; i < ROWS * LENGTH; i++)
        if (targets[i] != IGNORED) count++;
    return count;
}

// The graph's fetches: the first row's logits, the loss, and then a gradient for each parameter.
enum { FETCH_LOGITS, FETCH_LOSS, FETCH_GRADIENTS };

// Its feeds are the inputs and the targets.
static Graph *golden_graph(const Model *model, int target_count) {
    Graph *graph = graph_new_for(model->device, "golden");
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, ROWS, LENGTH)));
    Value hidden = pass_forward(&pass);
    Value weights = op_constant(graph, TYPE(F32, ROWS, LENGTH), 1.0 / target_count); // so that the loss is the mean
    Value targets = graph_feed(graph, TYPE(I32, ROWS, LENGTH));
    Value loss = pass_loss(&pass, hidden, targets, weights).total;
    graph_fetch(pass_logits(&pass, op_slice(hidden, 0, 0, LENGTH)));
    graph_fetch(loss);

    int count = (int)model->parameters.count;
    AUTO_FREE Value *parameters = NEW(Value, count);
    AUTO_FREE Value *gradients = NEW(Value, count);
    for (int i = 0; i < count; i++) parameters[i] = graph_read(graph, model->parameters.items[i].variable);
    graph_gradients(loss, parameters, gradients, count);
    int replicas = model->device->replicas;
    for (int i = 0; i < count; i++) graph_fetch(op_scale(op_all_reduce(gradients[i], replicas), 1.0 / replicas));
    return graph;
}

static GoldenErrors compare(const Model *model, float *const *fetched, TensorSet *expected) {
    GoldenErrors errors = {0};
    const float *logits = values_of(expected, "logits_row0", F32);
    for (int i = 0; i < LENGTH * VOCAB; i++) keep_worst(&errors.logits, fabsf(fetched[FETCH_LOGITS][i] - logits[i]));

    const float *loss = values_of(expected, "loss", F32);
    keep_worst(&errors.loss, fabsf(*fetched[FETCH_LOSS] - *loss));

    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        AUTO_FREE char *name = format_string("grad.%s", parameter->name);
        const float *gradient = values_of(expected, name, F32);
        double error = relative_error(fetched[FETCH_GRADIENTS + i], gradient, type_count(parameter->type));
        keep_worst(&errors.gradients, error);
    }
    return errors;
}

static bool run_and_compare(const Model *model, TensorSet *expected, GoldenErrors *errors) {
    const int32_t *inputs = values_of(expected, "inputs", I32);
    const int32_t *targets = values_of(expected, "targets", I32);
    Program *program = program_compile(model->device, golden_graph(model, count_targets(targets)));
    if (!program) return false;
    const Values *fetches = &program->graph->fetches;
    float **fetched = ARENA_NEW(&expected->arena, float *, fetches->count);
    for (size_t i = 0; i < fetches->count; i++)
        fetched[i] = ARENA_NEW(&expected->arena, float, type_count(fetches->items[i]->type));
    bool ok = program_run(program, FEEDS(inputs, targets), (void *const *)fetched);
    program_free(program);
    *errors = compare(model, fetched, expected);
    return ok;
}

bool measure_golden_errors(Device *device, GoldenErrors *errors) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {.path = format_string("the built-in model")};
    AUTO(tensors_free) TensorSet expected = {0};
    if (!safetensors_read(EMBEDDED(golden_weights), &checkpoint.weights)) return false;
    if (!safetensors_read(EMBEDDED(golden_expected), &expected)) return false;
    if (!config_of_current_revision(GOLDEN_SIZES, &checkpoint.config)) return false;
    Model *model = checkpoint_model(&checkpoint, &checkpoint.config, device, (ModelOptions){.forces_f32 = true});
    if (!model) return false;
    bool ok = run_and_compare(model, &expected, errors);
    model_free(model);
    return ok;
}
