#include "model/pass.h"

#include <math.h>
#include <stdarg.h>

#include "graph/autodiff.h"
#include "graph/joined.h"
#include "graph/packed.h"
#include "model/architecture.h"
#include "model/quantized.h"

// Each chunk of logits adds to the head's whole gradient, which costs an accelerator more than the memory does.
enum { CPU_LOGITS_AT_ONCE = 1 << 24, ACCELERATOR_LOGITS_AT_ONCE = 1 << 28 };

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

Pass pass_over_cache(const Model *model, Value tokens, Value previous, Value positions, const CacheView *cache) {
    return (Pass){model, tokens->graph, 1, tokens->type.dims[0], tokens, previous, positions, .cache = cache};
}

Residual pass_embed(const Pass *pass) {
    Value x = pass->model->config.architecture->embed(pass);
    return (Residual){x, x, x};
}

void pass_layers(const Pass *pass, int first, int end, Residual *residual) {
    for (int layer = first; layer < end; layer++) {
        if (pass->recomputes) graph_cut(pass->graph);
        pass->model->config.architecture->layer(pass, layer, residual);
    }
}

Value pass_finish(const Pass *pass, Residual residual) {
    if (pass->recomputes) graph_cut(pass->graph);
    return pass->model->config.architecture->finish(pass, residual);
}

Value pass_forward(const Pass *pass) {
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, (int)pass->model->config.layers, &residual);
    return pass_finish(pass, residual);
}

static Value head(const Pass *pass) {
    const Config *config = &pass->model->config;
    return pass_weight(pass, "%s", config->has_tied_head ? config->architecture->embedding : HEAD_TENSOR);
}

Value pass_logits(const Pass *pass, Value hidden) {
    const Config *config = &pass->model->config;
    Value logits = op_slice(multiply(hidden, head(pass), TRANSPOSE_B | RESULT_F32), 1, 0, config->vocab_size);
    return op_soft_cap(logits, (float)config->logit_cap);
}

int64_t loss_chunk_rows(const Model *model) {
    return (model->device->is_accelerator ? ACCELERATOR_LOGITS_AT_ONCE : CPU_LOGITS_AT_ONCE) /
           config_table_rows(&model->config);
}

// The op for the head and its loss takes no packed matrix.
static Loss loss_from_logits(const Pass *pass, Value hidden, Value targets, Value weights) {
    int64_t rows = hidden->type.dims[0], size = loss_chunk_rows(pass->model), chunks = divide_up(rows, size);
    AUTO_FREE Value *losses = NEW(Value, chunks);
    for (int64_t i = 0; i < chunks; i++) {
        int64_t count = MIN(size, rows - i * size);
        Value own = RESHAPE(op_slice(targets, 0, i * size, count), count, 1);
        losses[i] = op_negate(op_logprobs(pass_logits(pass, op_slice(hidden, 0, i * size, count)), own));
    }
    Value each = RESHAPE(op_concat(losses, (int)chunks, 0), rows);
    return (Loss){op_sum_all(op_mul(each, weights)), each};
}

Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights) {
    const Config *config = &pass->model->config;
    LossOptions options = {config->vocab_size, (float)config->logit_cap, loss_chunk_rows(pass->model), false};
    int64_t count = hidden->type.dims[0];
    if (!is_float(head(pass)->type.dtype))
        return loss_from_logits(pass, hidden, RESHAPE(targets, count), RESHAPE(weights, count));
    return op_linear_cross_entropy(hidden, head(pass), RESHAPE(targets, count), RESHAPE(weights, count), options);
}

static const Parameter *find_parameter(const Pass *pass, const char *format, va_list arguments) {
    char name[sizeof(Parameter){0}.name];
    vsnprintf(name, sizeof name, format, arguments);
    const Parameter *parameter = model_parameter(pass->model, name);
    if (!parameter) graph_fail(pass->graph, "the model has no parameter %s", name);
    return parameter;
}

static Value weight_of(const Pass *pass, const Parameter *parameter) {
    if (parameter->packed) return quantized_weight(pass->model, parameter, pass->graph);
    return op_cast(graph_read(pass->graph, parameter->variable), pass->model->dtype);
}

Value pass_weight(const Pass *pass, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const Parameter *parameter = find_parameter(pass, format, arguments);
    va_end(arguments);
    return parameter ? weight_of(pass, parameter) : pass->graph->placeholder;
}

static Variable *whole_of(const Variable *part) { return part && part->joined ? part->joined->whole : NULL; }

void pass_linears(const Pass *pass, Value x, Value *products, int count, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const Parameter *group = find_parameter(pass, format, arguments);
    va_end(arguments);
    for (int i = 0; i < count; i++) products[i] = pass->graph->placeholder;
    if (!group) return;
    Parameter whole = *group;
    whole.variable = whole_of(group->variable);
    whole.packed = whole_of(group->packed);
    whole.scales = whole_of(group->scales);
    Value all =
        whole.variable || whole.packed ? linear(x, weight_of(pass, &whole)) : NULL; // [N, the sum of their rows]
    int64_t column = 0;
    for (int i = 0; i < count; i++) {
        int64_t width = group[i].type.dims[0];
        products[i] = all ? op_slice(all, 1, column, width) : linear(x, weight_of(pass, &group[i]));
        column += width;
    }
}

Value pass_lookup(const Pass *pass, Value ids, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const Parameter *parameter = find_parameter(pass, format, arguments);
    va_end(arguments);
    if (!parameter) return pass->graph->placeholder;
    return op_cast(op_gather_rows(graph_read(pass->graph, parameter->variable), ids), pass->model->dtype);
}

Value multiply(Value x, Value weight, int flags) {
    if (is_float(weight->type.dtype)) return op_matmul(x, weight, flags);
    return op_cast(op_packed_matmul(x, weight), flags & RESULT_F32 ? F32 : x->type.dtype);
}

Value pass_norm(const Pass *pass, Value x) {
    return op_rms_norm(x, (NormOptions){(float)pass->model->config.norm_epsilon, 1});
}

Value pass_add(const Pass *pass, Value x, Value branch) {
    if (pass->skips) return x; // and the branch, unused, is pruned
    return pass->skipping ? op_select(pass->skipping, x, op_add(x, branch)) : op_add(x, branch);
}

// With few rows each op costs the same whatever its size, so queries and keys are turned and normed as one.
static void rope_qk_norm_both(const Pass *pass, const RotaryAttention *attention, Value *q, Value *k) {
    if (!pass->cache->is_dense) {
        *q = op_rope_qk_norm(attention, attention->q);
        *k = op_rope_qk_norm(attention, attention->k);
        return;
    }
    const Config *config = &pass->model->config;
    int64_t rows = pass->length, size = config->head_dim;
    // As matrices they are neighbours in the product that made them, which XLA sees, and so copies nothing.
    Value parts[] = {RESHAPE(attention->q, rows, config->heads * size),
                     RESHAPE(attention->k, rows, config->kv_heads * size)};
    Value both = RESHAPE(op_concat(parts, 2, 1), 1, rows, config->heads + config->kv_heads, size);
    both = op_rope_qk_norm(attention, both);
    *q = op_slice(both, 2, 0, config->heads);
    *k = op_slice(both, 2, config->heads, config->kv_heads);
}

static Value attend_to_cache(const Pass *pass, int64_t layer, const RotaryAttention *attention) {
    const Config *config = &pass->model->config;
    Type rows = TYPE(F32, pass->length, config->kv_heads * config->head_dim);
    Value q, k;
    rope_qk_norm_both(pass, attention, &q, &k);
    q = RESHAPE(q, pass->length, config->heads, config->head_dim);
    return cache_attend(pass->cache, pass->model, layer, pass->positions, q, op_reshape(k, rows),
                        op_reshape(attention->v, rows));
}

Value pass_attend(const Pass *pass, int64_t layer, Value q, Value k, Value v) {
    const Config *config = &pass->model->config;
    if (pass->skips && !pass->cache) return q; // nothing will read it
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
