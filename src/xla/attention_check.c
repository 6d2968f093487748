// Before a fused attention kernel is used, it must compile, and match plain attention on the very chip.
#include <math.h>

#include "base/progress.h"
#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/client.h"
#include "xla/cudnn_attention.h"
#include "xla/tpu_attention.h"

static const double TOLERANCE = 0.03; // of the error's norm over the tensor's; rounding to bf16 alone gives under 0.01

enum { RESULTS = 4 }; // the output and three gradients

static Value fuse(const Xla *xla, const RotaryAttention *attention) {
    if (xla->attention == ATTENTION_CUDNN) return cudnn_attention(attention);
    TpuAttentionOptions options = {xla->attention == ATTENTION_EMULATED,
                                   xla->chip ? xla->chip->kernel_memory_bytes : 0};
    return tpu_attention(attention, options);
}

static void results_of(const RotaryAttention *attention, Value y, Value dy, Value *results) {
    results[0] = y;
    graph_gradients(op_sum_all(op_mul(op_cast(y, F32), dy)), (Value[]){attention->q, attention->k, attention->v},
                    results + 1, 3);
}

// Fetches the relative errors. A planned device has only the kernels to compile.
static Graph *comparison(const Xla *xla, RotaryAttention attention) {
    Graph *graph = graph_new("attention_check");
    Type q = with_dim(attention.q->type, 0, 1), k = with_dim(attention.k->type, 0, 1);
    attention.q = op_cast(graph_feed(graph, with_dtype(q, F32)), q.dtype);
    attention.k = op_cast(graph_feed(graph, with_dtype(k, F32)), k.dtype);
    attention.v = op_cast(graph_feed(graph, with_dtype(k, F32)), k.dtype);
    if (attention.cos) attention.cos = graph_feed(graph, attention.cos->type);
    if (attention.sin) attention.sin = graph_feed(graph, attention.sin->type);
    Value dy = graph_feed(graph, with_dtype(q, F32)), fused[RESULTS] = {0}, plain[RESULTS] = {0}, errors[RESULTS];
    results_of(&attention, fuse(xla, &attention), dy, fused);
    if (xla->client) results_of(&attention, op_rotary_attention(&attention), dy, plain);
    for (int i = 0; i < RESULTS; i++) {
        Value actual = op_cast(fused[i], F32), expected = xla->client ? op_cast(plain[i], F32) : op_scale(actual, 2);
        Value error = op_sub(actual, expected);
        errors[i] = RESHAPE(op_div(op_sum_all(op_mul(error, error)), op_sum_all(op_mul(expected, expected))), 1);
    }
    graph_fetch(op_sqrt(
        op_all_reduce(op_scale(op_concat(errors, RESULTS, 0), 1.0 / xla->device.replicas), xla->device.replicas)));
    return graph;
}

static bool agrees(Program *program) {
    const Values *feeds = &program->graph->feeds;
    AUTO(arena_free) Arena arena = {0};
    const void **data = ARENA_NEW(&arena, const void *, feeds->count);
    Random random = {1};
    for (size_t i = 0; i < feeds->count; i++) {
        float *values = ARENA_NEW(&arena, float, type_count(feeds->items[i]->type));
        for (int64_t at = 0; at < type_count(feeds->items[i]->type); at++)
            values[at] = (float)(2 * random_uniform(&random) - 1);
        data[i] = values;
    }
    float errors[RESULTS];
    if (!program_run(program, data, FETCHES(errors))) return false;
    for (int i = 0; i < RESULTS; i++)
        if (!(errors[i] <= TOLERANCE)) return fail("it differs from plain attention by %.1f%%", 100 * errors[i]);
    return true;
}

static bool passes(Xla *xla, const RotaryAttention *attention, bool has_kernel) {
    const int64_t *dims = attention->q->type.dims;
    Verdict verdict = {dims[1], dims[2], attention->k->type.dims[2], dims[3], attention->options.window, false};
    for (size_t i = 0; i < xla->verdicts.count; i++)
        if (!memcmp(&xla->verdicts.items[i], &verdict, offsetof(Verdict, passed))) return xla->verdicts.items[i].passed;
    Program *program = has_kernel ? program_compile(&xla->device, comparison(xla, *attention)) : NULL;
    verdict.passed = program && (!xla->client || agrees(program));
    if (!verdict.passed)
        note("Using plain attention for window %lld, as the fused kernel can't be used: %s", (long long)verdict.window,
             has_kernel ? error_message() : "it doesn't take this architecture, context or head size");
    program_free(program);
    PUSH(&xla->verdicts, verdict);
    return verdict.passed;
}

Value checked_attention(Device *device, const RotaryAttention *attention) {
    Xla *xla = (Xla *)device;
    if (xla->attention == ATTENTION_PLAIN || attention->q->type.dtype != BF16 || attention->q->graph->error)
        return NULL;
    Value fused = fuse(xla, attention);
    return passes(xla, attention, fused) ? fused : NULL;
}
