#include "model/pass.h"

#include <math.h>
#include <stdarg.h>

#include "model/nanochat.h"

enum { MOST_LOGITS_AT_ONCE = 1 << 25 };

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
        .positions = RESHAPE(op_broadcast(op_iota(graph, length), tokens->type), count),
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

Value pass_forward(const Pass *pass) { return nanochat_forward(pass); }

static Value head(const Pass *pass) { return pass_weight(pass, "lm_head.weight"); }

Value pass_logits(const Pass *pass, Value hidden) {
    const Config *config = &pass->model->config;
    Value logits = op_slice(op_matmul(hidden, head(pass), TRANSPOSE_B | RESULT_F32), 1, 0, config->vocab_size);
    return op_soft_cap(logits, (float)config->logit_cap);
}

Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights) {
    const Config *config = &pass->model->config;
    LossOptions options = {config->vocab_size, (float)config->logit_cap,
                           MOST_LOGITS_AT_ONCE / config_table_rows(config), false};
    int64_t count = hidden->type.dims[0];
    return op_linear_cross_entropy(hidden, head(pass), RESHAPE(targets, count), RESHAPE(weights, count), options);
}

Value pass_weight(const Pass *pass, const char *format, ...) {
    char name[sizeof(Parameter){0}.name];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    const Parameter *parameter = model_parameter(pass->model, name);
    if (!parameter) return graph_fail(pass->graph, "the model has no parameter %s", name);
    return op_cast(graph_read(pass->graph, parameter->variable), pass->model->dtype);
}

Value pass_rope(const Pass *pass, Value x) {
    int64_t half = pass->model->config.head_dim / 2;
    Value angles = op_gather_rows(graph_read(pass->graph, pass->model->rope), pass->positions);
    return op_rope(x, op_slice(angles, 1, 0, half), op_slice(angles, 1, half, half));
}

static Value extend_cache(const Pass *pass, Variable *cache, Value fresh) {
    Value all = op_update_slice(graph_read(pass->graph, cache), 1, pass->start, fresh);
    graph_assign(cache, all);
    return all;
}

Value pass_attend(const Pass *pass, int64_t layer, Value q, Value k, Value v) {
    const Config *config = &pass->model->config;
    q = RESHAPE(q, pass->batch, pass->length, config->heads, config->head_dim);
    k = RESHAPE(k, pass->batch, pass->length, config->kv_heads, config->head_dim);
    v = op_reshape(v, k->type);
    if (pass->cache) {
        k = extend_cache(pass, pass->cache->keys[layer], k);
        v = extend_cache(pass, pass->cache->values[layer], v);
    }
    AttentionOptions options = {config_window(config, layer), 1 / sqrtf((float)config->head_dim)};
    return RESHAPE(op_attention(q, k, v, pass->start, options), pass->batch * pass->length,
                   config->heads * config->head_dim);
}
