// Before a fused attention kernel is used, it must compile, and match plain attention on the very chip.
#include "xla/kernels/attention_check.h"

#include <math.h>

#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "os/progress.h"
#include "xla/client.h"
#include "xla/kernels/cudnn_attention.h"
#include "xla/kernels/tpu_attention.h"

static const double TOLERANCE = 0.03; // of the error's norm over the tensor's; rounding to bf16 alone gives under 0.01

enum { RESULTS = 4 }; // the output and three gradients

static Value fuse(const Device *device, const RotaryAttention *attention) {
    const Xla *xla = (const Xla *)device;
    if (xla->attention == ATTENTION_CUDNN) return cudnn_attention(attention, xla->capability);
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
static Graph *comparison(const Xla *xla, AttentionKernel kernel, RotaryAttention attention) {
    Graph *graph = graph_new_for(&xla->device, "attention_check");
    Type q = with_dim(attention.q->type, 0, 1), k = with_dim(attention.k->type, 0, 1);
    attention.q = op_cast(graph_feed(graph, with_dtype(q, F32)), q.dtype);
    attention.k = op_cast(graph_feed(graph, with_dtype(k, F32)), k.dtype);
    attention.v = op_cast(graph_feed(graph, with_dtype(k, F32)), k.dtype);
    if (attention.cos) attention.cos = graph_feed(graph, attention.cos->type);
    if (attention.sin) attention.sin = graph_feed(graph, attention.sin->type);
    Value dy = graph_feed(graph, with_dtype(q, F32)), fused[RESULTS] = {0}, plain[RESULTS] = {0}, errors[RESULTS];
    results_of(&attention, kernel(&xla->device, &attention), dy, fused);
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

enum { FEED_Q, FEED_K, FEED_V, FEED_COS, FEED_SIN, MAX_FEEDS = 6 }; // dy is the last; there may be no angles

static float random_sign(Random *random) { return random_bits(random) & 1 ? 1 : -1; }

// With random inputs one key more or less hardly shows in a long window. So here each query points at the last key that
// it may see and the first that it may not: at the window's far edge if it has one, or else at its own place.
static void aim_at_edges(const RotaryAttention *attention, float *const *feeds, Random *random) {
    const int64_t *dims = attention->q->type.dims;
    int64_t length = dims[1], heads = dims[2], size = dims[3], groups = attention->k->type.dims[2];
    int64_t window = attention->options.window;
    // Such a key should get about half of the weight. With all of it, the gradients would be only rounding.
    double gain = attention->cos && attention->norm.gain > 0 ? attention->norm.gain : 1;
    double aligned_score = gain * gain * (double)size * attention->options.scale;
    double pull = fmin(0.7, (1 + log((double)MIN(window, length) + 1)) / aligned_score);
    double noise = sqrt(1 - 2 * pull * pull);
    for (int64_t at = 0; at < length * groups * size; at++) feeds[FEED_K][at] = random_sign(random);
    for (int64_t at = 0; at < length * heads * size; at++) {
        int64_t position = at / (heads * size), group = at / size % heads / (heads / groups);
        int64_t seen = position > window ? position - window : position;
        int64_t hidden = position > window ? seen - 1 : MIN(seen + 1, length - 1);
        const float *keys = feeds[FEED_K] + group * size + at % size;
        double both = keys[seen * groups * size] + keys[hidden * groups * size];
        feeds[FEED_Q][at] = (float)(pull * both + noise * random_sign(random));
    }
    for (int64_t at = 0; attention->cos && at < length * size / 2; at++) { // a rotation would spoil the aim
        feeds[FEED_COS][at] = 1;
        feeds[FEED_SIN][at] = 0;
    }
}

static bool errors_are_small(Program *program, float *const *feeds, const char *where) {
    float errors[RESULTS];
    if (!program_run(program, (const void *const *)feeds, FETCHES(errors))) return false;
    for (int i = 0; i < RESULTS; i++)
        if (!(errors[i] <= TOLERANCE))
            return fail("it differs from plain attention by %.1f%%%s", 100 * errors[i], where);
    return true;
}

static bool agrees(Program *program, const RotaryAttention *attention) {
    const Values *feeds = &program->graph->feeds;
    AUTO(arena_free) Arena arena = {0};
    float **data = ARENA_NEW(&arena, float *, MAX_FEEDS);
    Random random = {1};
    for (size_t i = 0; i < feeds->count; i++) {
        int64_t count = type_count(feeds->items[i]->type);
        data[i] = ARENA_NEW(&arena, float, count);
        for (int64_t at = 0; at < count; at++) data[i][at] = (float)(2 * random_uniform(&random) - 1);
    }
    if (!errors_are_small(program, data, "")) return false;
    aim_at_edges(attention, data, &random);
    return errors_are_small(program, data, " at the edge of its window");
}

bool kernel_matches_plain_attention(Device *device, AttentionKernel kernel, const RotaryAttention *attention) {
    const Xla *xla = (Xla *)device;
    // With no card, cuDNN's calls pass the compiler unread, so it would tell nothing.
    if (!xla->client && (!xla->api || xla->attention == ATTENTION_CUDNN)) return true;
    Program *program = program_compile(device, comparison(xla, kernel, *attention));
    bool ok = program && (!xla->client || agrees(program, attention));
    program_free(program);
    return ok;
}

static bool passes(Xla *xla, const RotaryAttention *attention, bool has_kernel) {
    const int64_t *dims = attention->q->type.dims;
    KernelCheck kernel_check = {dims[1], dims[2], attention->k->type.dims[2], dims[3], attention->options.window,
                                false};
    for (size_t i = 0; i < xla->kernel_checks.count; i++)
        if (!memcmp(&xla->kernel_checks.items[i], &kernel_check, offsetof(KernelCheck, passed)))
            return xla->kernel_checks.items[i].passed;
    kernel_check.passed = has_kernel ? kernel_matches_plain_attention(&xla->device, fuse, attention)
                                     : fail("it doesn't take this architecture, context or head size");
    if (!kernel_check.passed)
        note("Using plain attention for window %lld, as the fused kernel can't be used: %s",
             (long long)kernel_check.window, error_message());
    PUSH(&xla->kernel_checks, kernel_check);
    return kernel_check.passed;
}

Value checked_attention(Device *device, const RotaryAttention *attention) {
    Xla *xla = (Xla *)device;
    if (xla->attention == ATTENTION_PLAIN || attention->q->type.dtype != BF16 || attention->q->graph->error)
        return NULL;
    Value fused = fuse(device, attention);
    return passes(xla, attention, fused) ? fused : NULL;
}
