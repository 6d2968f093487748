// Two copies of the model run over the text side by side, a layer at a time: the exact one, and the one being rounded.
// Each matrix is rounded from what its inputs are in both (gptq.h), and then takes its place in the rounded model, so
// that the next matrix sees its errors. Only one layer of either model is in memory at a time.
//
// Shapes: T tokens in a row of text, width C, and K inputs of a matrix.
#include "calibrate/calibrate.h"

#include "calibrate/gptq.h"
#include "checkpoint/load.h"
#include "device/open.h"
#include "graph/packed.h"
#include "model/create.h"
#include "model/pass.h"
#include "model/quantized.h"
#include "model/rope.h"
#include "os/progress.h"

enum { EXACT, ROUNDED, MODEL_COUNT };

typedef struct {
    Checkpoint *checkpoint;
    const CalibrationRows *rows;
    int64_t row_count;
    Device *device;
    Pool *pool;
    Model *models[MODEL_COUNT];
    float *streams[MODEL_COUNT]; // [rows, T, C]: each model's residual stream, as it enters the present layer
    size_t stream_bytes;
} Calibration;

static void calibration_free(Calibration *calibration) {
    for (int which = 0; which < MODEL_COUNT; which++) {
        model_free(calibration->models[which]);
        pages_free(calibration->streams[which], calibration->stream_bytes);
    }
    pool_free(calibration->pool);
    device_close(calibration->device);
}

// ---- One layer as a graph ----

// A product that a layer computes with a packed matrix.
typedef struct {
    size_t parameter; // its index, which is the same in both models
    Value input;      // [T, K]
} Product;

typedef struct {
    ARRAY(Product) products; // in the order that the layer computes them
    Value output;            // [T, C]
} Layer;

static void layer_free(Layer *layer) { free(layer->products.items); }

static void find_products(const Model *model, const Graph *graph, Layer *layer) {
    for (size_t at = 0; at < graph->root->nodes.count; at++) {
        Value node = graph->root->nodes.items[at];
        if (node->op != OP_PACKED_MATMUL) continue;
        for (size_t i = 0; i < model->parameters.count; i++)
            if (model->parameters.items[i].packed == node->inputs[1]->attributes.variable)
                PUSH(&layer->products, (Product){i, node->inputs[0]});
    }
}

// Adds two feeds to the graph: a row's tokens, and its residual stream. The first layer makes its own stream.
static Layer build_layer(const Calibration *calibration, int which, int index, Graph *graph) {
    const Model *model = calibration->models[which];
    int64_t T = calibration->rows->length;
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, 1, T)));
    Value stream = graph_feed(graph, TYPE(F32, T, model->config.width));
    Residual residual = pass_embed(&pass);
    if (index > 0) residual.x = stream;
    pass_layers(&pass, index, index + 1, &residual);
    Layer layer = {.output = residual.x};
    find_products(model, graph, &layer);
    return layer;
}

static const int32_t *tokens_of(const Calibration *calibration, int64_t row) {
    return calibration->rows->tokens.items + row * calibration->rows->length;
}

static float *stream_of(const Calibration *calibration, int which, int64_t row) {
    return calibration->streams[which] + row * calibration->rows->length * calibration->checkpoint->config.width;
}

// Takes one model's stream through a layer.
static bool advance_stream(Calibration *calibration, int which, int index) {
    Graph *graph = graph_new("advance");
    AUTO(layer_free) Layer layer = build_layer(calibration, which, index, graph);
    graph_fetch(layer.output);
    size_t row_bytes = type_bytes(layer.output->type);
    AUTO_FREE float *output = allocate(row_bytes, 1);
    Program *program = program_compile(calibration->device, graph);
    bool ok = program != NULL;
    for (int64_t row = 0; ok && row < calibration->row_count; row++) {
        float *stream = stream_of(calibration, which, row);
        ok = program_run(program, FEEDS(tokens_of(calibration, row), stream), FETCHES(output));
        memcpy(stream, output, row_bytes);
    }
    program_free(program);
    return ok;
}

// ---- What a matrix's inputs are like ----

typedef struct {
    size_t bytes;           // of each
    float *hessian, *drift; // [K, K]; see RoundingProblem
} Moments;

static void moments_free(Moments *moments) {
    pages_free(moments->hessian, moments->bytes);
    pages_free(moments->drift, moments->bytes);
    *moments = (Moments){0};
}

static void accumulate(Graph *graph, Variable *sum, Value left, Value right) {
    graph_assign(sum, op_add(graph_read(graph, sum), op_matmul(left, right, TRANSPOSE_A)));
}

static bool sum_over_rows(const Calibration *calibration, Graph *graph) {
    Program *program = program_compile(calibration->device, graph);
    bool ok = program != NULL;
    for (int64_t row = 0; ok && row < calibration->row_count; row++) {
        const int32_t *tokens = tokens_of(calibration, row);
        const float *exact = stream_of(calibration, EXACT, row), *rounded = stream_of(calibration, ROUNDED, row);
        ok = program_run(program, FEEDS(tokens, exact, tokens, rounded), NULL);
    }
    program_free(program);
    return ok;
}

// Frees the variable as it goes, since these are the largest arrays of all.
static bool move_to_host(Variable **variable, float **data) {
    *data = pages_new(type_bytes((*variable)->type));
    if (!*data || !variable_read(*variable, *data)) return false;
    variable_free(*variable);
    *variable = NULL;
    return true;
}

// For the inputs of the layer's product with that number. The rest of the layer is pruned from the graph.
static bool measure_moments(const Calibration *calibration, int index, size_t product, Moments *moments) {
    Graph *graph = graph_new("moments");
    AUTO(layer_free) Layer exact_layer = build_layer(calibration, EXACT, index, graph);
    AUTO(layer_free) Layer rounded_layer = build_layer(calibration, ROUNDED, index, graph);
    Value exact = exact_layer.products.items[product].input;     // [T, K]
    Value rounded = rounded_layer.products.items[product].input; // [T, K]

    Type square = TYPE(F32, exact->type.dims[1], exact->type.dims[1]);
    Variable *hessian = variable_new(calibration->device, square);
    Variable *drift = variable_new(calibration->device, square);
    accumulate(graph, hessian, rounded, rounded);
    accumulate(graph, drift, op_sub(exact, rounded), rounded);
    moments->bytes = type_bytes(square);
    bool ok = sum_over_rows(calibration, graph);
    ok = ok && move_to_host(&hessian, &moments->hessian);
    ok = ok && move_to_host(&drift, &moments->drift);
    variable_free(hessian);
    variable_free(drift);
    return ok;
}

// ---- Rounding ----

// As [outputs, inputs], whichever way it is stored.
static void read_matrix(StoredTensor tensor, bool is_transposed, float *weights) {
    if (is_transposed) {
        StoredTensor stored = tensor;
        for (int axis = 0; axis < 2; axis++) {
            tensor.shape.dims[axis] = stored.shape.dims[1 - axis];
            tensor.strides[axis] = stored.strides[1 - axis];
        }
    }
    tensor_read(&tensor, F32, weights);
}

static bool round_matrix(Calibration *calibration, size_t index, const Moments *moments) {
    Parameter *parameter = &calibration->models[ROUNDED]->parameters.items[index];
    TensorSet *set = &calibration->checkpoint->calibrated;
    Type packed = parameter->packed->type;
    float *weights = pages_new(type_bytes(parameter->type));
    if (!weights) return false;
    read_matrix(*tensors_find(&calibration->checkpoint->weights, parameter->name), parameter->is_transposed, weights);
    RoundingProblem problem = {
        .outputs = packed.dims[0] * PACKED_ROWS,
        .inputs = packed.dims[1] * PACKED_COLUMNS,
        .weights = weights,
        .hessian = moments->hessian,
        .drift = moments->drift,
    };
    uint32_t *words = ARENA_NEW(&set->arena, uint32_t, type_count(packed));
    bool ok = round_with_gptq(calibration->device, calibration->pool, problem, words);
    pages_free(weights, type_bytes(parameter->type));
    if (!ok) return fail_in("%s", parameter->name);

    AUTO_FREE char *name = format_string("%s" PACKED_SUFFIX, parameter->name);
    PUSH(&set->tensors, tensor_in_memory(arena_duplicate(&set->arena, name, strlen(name)), packed, words));
    return variable_write(parameter->packed, words);
}

static bool load_exact_matrices(Calibration *calibration, const Layer *layer) {
    Model *model = calibration->models[EXACT];
    for (size_t i = 0; i < layer->products.count; i++) {
        Parameter *parameter = &model->parameters.items[layer->products.items[i].parameter];
        if (!load_parameter(model, parameter, &calibration->checkpoint->weights, calibration->pool)) return false;
    }
    return true;
}

static void drop_matrices(Calibration *calibration, const Layer *layer) {
    for (size_t i = 0; i < layer->products.count; i++) {
        size_t index = layer->products.items[i].parameter;
        for (int which = 0; which < MODEL_COUNT; which++) {
            Parameter *parameter = &calibration->models[which]->parameters.items[index];
            variable_free(parameter->packed);
            parameter->packed = NULL;
        }
        const char *name = calibration->models[EXACT]->parameters.items[index].name;
        tensor_drop_pages(tensors_find(&calibration->checkpoint->weights, name));
    }
}

static bool round_matrices(Calibration *calibration, int index, const Layer *layer) {
    AUTO(moments_free) Moments moments = {0};
    const Product *products = layer->products.items;
    for (size_t i = 0; i < layer->products.count; i++) {
        bool shares_input = i > 0 && products[i].input == products[i - 1].input; // as queries, keys and values do
        if (!shares_input) {
            moments_free(&moments);
            if (!measure_moments(calibration, index, i, &moments)) return false;
        }
        if (!round_matrix(calibration, products[i].parameter, &moments)) return false;
    }
    return true;
}

static bool calibrate_layer(Calibration *calibration, int index) {
    Graph *outline = graph_new("outline"); // only to learn which matrices the layer has, and in what order
    AUTO(layer_free) Layer layer = build_layer(calibration, EXACT, index, outline);
    bool ok = graph_check(outline) && load_exact_matrices(calibration, &layer);
    ok = ok && round_matrices(calibration, index, &layer);
    graph_free(outline);
    for (int which = 0; ok && which < MODEL_COUNT; which++) ok = advance_stream(calibration, which, index);
    drop_matrices(calibration, &layer);
    return ok;
}

// ---- The whole model ----

// With everything but its packed matrices. The exact model has those in bf16, as most models are stored.
static bool open_model(Calibration *calibration, int which) {
    const Checkpoint *checkpoint = calibration->checkpoint;
    ModelOptions options = {.inference_only = true,
                            .only_scores = true,
                            .weight_bits = which == EXACT ? 16 : 4,
                            .context = calibration->rows->length};
    Model *model = model_outline(&checkpoint->config, calibration->device, options);
    calibration->models[which] = model;
    if (!checkpoint_fits(checkpoint, model) || !rope_write_tables(model)) return false;
    for (size_t i = 0; i < model->parameters.count; i++) {
        Parameter *parameter = &model->parameters.items[i];
        if (parameter->variable && !load_unpacked(model, parameter, &checkpoint->weights)) return false;
    }
    calibration->streams[which] = pages_new(calibration->stream_bytes);
    return calibration->streams[which] != NULL;
}

bool calibrate(Checkpoint *checkpoint, const CalibrationRows *rows, int threads) {
    AUTO(calibration_free)
    Calibration calibration = {
        .checkpoint = checkpoint,
        .rows = rows,
        .row_count = (int64_t)rows->tokens.count / rows->length,
        .device = device_open((DeviceOptions){.name = "cpu", .threads = threads, .inference_only = true}),
        .pool = pool_new(threads),
        .stream_bytes = rows->tokens.count * checkpoint->config.width * sizeof(float),
    };
    if (!calibration.device || !open_model(&calibration, EXACT) || !open_model(&calibration, ROUNDED)) return false;

    int layers = (int)checkpoint->config.layers;
    Progress progress = progress_start(0, layers);
    for (int index = 0; index < layers; index++) {
        if (!calibrate_layer(&calibration, index)) return false;
        progress_show(&progress, index + 1, "Calibrated %d of %d layers", index + 1, layers);
    }
    if (!checkpoint->calibrated.tensors.count)
        return fail("none of this model's matrices has a multiple of %d inputs, so there is nothing to calibrate",
                    PACKED_COLUMNS);
    return true;
}
