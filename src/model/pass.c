#include "model/pass.h"

#include <math.h>
#include <stdarg.h>

#include "graph/autodiff.h"
#include "model/architecture.h"

// Each chunk of logits adds to the head's whole gradient, which costs an accelerator more than the memory does.
enum { CPU_LOGITS_AT_ONCE = 1 << 25, ACCELERATOR_LOGITS_AT_ONCE = 1 << 28 };

KvCache kv_cache_new(const Model *model, int64_t capacity) {
    const Config *config = &model->config;
    KvCache cache = {NEW(Variable *, config->layers), NEW(Variable *, config->layers), config->layers};
    Type type = TYPE(model->dtype, 1, capacity, config->kv_heads, config->head_dim);
    for (int64_t layer = 0; layer < config->layers; layer++) {
        cache.keys[layer] = variable_new(model->device, type);
        cache.values[layer] = variable_new(model->device, type);
    }
    return cache;
}

void kv_cache_free(KvCache *cache) {
    for (int64_t layer = 0; layer < cache->layers; layer++) {
        variable_free(cache->keys[layer]);
        variable_free(cache->values[layer]);
    }
    free(cache->keys);
    free(cache->values);
}

Pass pass_over_rows(const Model *model, Value tokens) {
    Graph *graph = tokens->graph;
    int64_t batch = tokens->type.dims[0], length = tokens->type.dims[1], count = batch * length;
    return (Pass){
        .model = model,
        .graph = graph,
        .batch = batch,
        .length = length,
        .tokens = RESHAPE(tokens, count),
        .previous = RESHAPE(op_slice(op_pad(tokens, 1, 1, 0, -1), 1, 0, length), count),
        .positions = op_iota(graph, length),
    };
}

Pass pass_over_chunk(const Model *model, Value tokens, Value start, const KvCache *cache) {
    int64_t length = tokens->type.dims[0] - 1;
    return (Pass){
        .model = model,
        .graph = tokens->graph,
        .batch = 1,
        .length = length,
        .tokens = op_slice(tokens, 0, 1, length),
        .previous = op_slice(tokens, 0, 0, length),
        .positions = op_add(op_iota(tokens->graph, length), start),
        .cache = cache,
        .start = start,
    };
}

Value pass_forward(const Pass *pass) { return pass->model->config.architecture->forward(pass); }

static Value head(const Pass *pass) {
    const Config *config = &pass->model->config;
    return pass_weight(pass, "%s", config->has_tied_head ? config->architecture->embedding : HEAD_TENSOR);
}

Value pass_logits(const Pass *pass, Value hidden) {
    const Config *config = &pass->model->config;
    Value logits = op_slice(op_matmul(hidden, head(pass), TRANSPOSE_B | RESULT_F32), 1, 0, config->vocab_size);
    return op_soft_cap(logits, (float)config->logit_cap);
}

int64_t loss_chunk_rows(const Model *model) {
    return (model->device->is_accelerator ? ACCELERATOR_LOGITS_AT_ONCE : CPU_LOGITS_AT_ONCE) /
           config_table_rows(&model->config);
}

Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights) {
    const Config *config = &pass->model->config;
    LossOptions options = {config->vocab_size, (float)config->logit_cap, loss_chunk_rows(pass->model), false};
    int64_t count = hidden->type.dims[0];
    return op_linear_cross_entropy(hidden, head(pass), RESHAPE(targets, count), RESHAPE(weights, count), options);
}

static Value read_parameter(const Pass *pass, const char *format, va_list arguments) {
    char name[sizeof(Parameter){0}.name];
    vsnprintf(name, sizeof name, format, arguments);
    const Parameter *parameter = model_parameter(pass->model, name);
    return parameter ? graph_read(pass->graph, parameter->variable)
                     : graph_fail(pass->graph, "the model has no parameter %s", name);
}

Value pass_weight(const Pass *pass, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value weight = read_parameter(pass, format, arguments);
    va_end(arguments);
    return op_cast(weight, pass->model->dtype);
}

Value pass_lookup(const Pass *pass, Value ids, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value table = read_parameter(pass, format, arguments);
    va_end(arguments);
    return op_cast(op_gather_rows(table, ids), pass->model->dtype);
}

Value pass_norm(const Pass *pass, Value x) {
    return op_rms_norm(x, (NormOptions){(float)pass->model->config.norm_epsilon, 1});
}

void pass_between_layers(const Pass *pass) {
    if (pass->recomputes) graph_cut(pass->graph);
}

static Value extend_cache(const Pass *pass, Variable *cache, Value fresh) {
    Value all = op_update_slice(graph_read(pass->graph, cache), 1, pass->start, fresh);
    graph_assign(cache, all);
    return all;
}

static Value attend_to_cache(const Pass *pass, int64_t layer, const RotaryAttention *attention) {
    Value q = op_turn_and_norm(attention, attention->q);
    Value k = extend_cache(pass, pass->cache->keys[layer], op_turn_and_norm(attention, attention->k));
    return op_attention(q, k, extend_cache(pass, pass->cache->values[layer], attention->v), pass->start,
                        attention->options);
}

Value pass_attend(const Pass *pass, int64_t layer, Value q, Value k, Value v) {
    const Config *config = &pass->model->config;
    int64_t size = config->head_dim;
    Value table = graph_read(pass->graph, pass->model->rope); // whole rows need no lookup
    Value angles = pass->cache || pass->length > config->context ? op_gather_rows(table, pass->positions)
                                                                 : op_slice(table, 0, 0, pass->length);
    RotaryAttention attention = {
        .cos = op_slice(angles, 1, 0, size / 2),
        .sin = op_slice(angles, 1, size / 2, size / 2),
        .q = RESHAPE(q, pass->batch, pass->length, config->heads, size),
        .k = RESHAPE(k, pass->batch, pass->length, config->kv_heads, size),
        .v = RESHAPE(v, pass->batch, pass->length, config->kv_heads, size),
        .norm = {(float)config->norm_epsilon, (float)config->qk_gain},
        .options = {config_window(config, layer), 1 / sqrtf((float)size)},
    };
    if (!config->architecture->rope_sign) attention.cos = attention.sin = NULL;
    return op_reshape(pass->cache ? attend_to_cache(pass, layer, &attention)
                                  : device_attention(pass->model->device, &attention),
                      q->type);
}
