// The check of a fused attention kernel: a small program that runs it beside plain attention, first on random inputs
// and then on inputs that expose a wrong mask.
#include "xla/kernels/attention_check.h"

#include <math.h>

#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "os/progress.h"
#include "xla/client.h"
#include "xla/kernels/cudnn_attention.h"
#include "xla/kernels/tpu_attention.h"

// The limit on the relative error, norm(fused - plain) / norm(plain). Rounding to bf16 alone gives under 0.01.
static const double TOLERANCE = 0.03;

enum { RESULTS = 4 }; // y, dq, dk and dv

// The feeds of the comparing program. dy comes last: after FEED_SIN, or after FEED_V if there is no rotary.
enum { FEED_Q, FEED_K, FEED_V, FEED_COS, FEED_SIN, MAX_FEEDS = 6 };

static bool is_planned(const Xla *xla) { return !xla->client; }

// ---- The comparing program.

static Value feed_as_f32(Graph *graph, Type type) {
    return op_cast(graph_feed(graph, with_dtype(type, F32)), type.dtype);
}

// The same attention on one sequence, with feeds of `graph` as its inputs.
static RotaryAttention attention_on_feeds(Graph *graph, RotaryAttention attention) {
    Type q_type = with_dim(attention.q->type, 0, 1);
    Type kv_type = with_dim(attention.k->type, 0, 1);
    attention.q = feed_as_f32(graph, q_type);
    attention.k = feed_as_f32(graph, kv_type);
    attention.v = feed_as_f32(graph, kv_type);
    if (attention.cos) attention.cos = graph_feed(graph, attention.cos->type);
    if (attention.sin) attention.sin = graph_feed(graph, attention.sin->type);
    return attention;
}

static void output_and_gradients(const RotaryAttention *attention, Value y, Value dy, Value results[RESULTS]) {
    results[0] = y;
    Value loss = op_sum_all(op_mul(op_cast(y, F32), dy)); // whose gradient with respect to y is dy
    graph_gradients(loss, (Value[]){attention->q, attention->k, attention->v}, results + 1, RESULTS - 1);
}

// f32 [1]
static Value squared_relative_error(Value actual, Value expected) {
    Value error = op_sub(actual, expected);
    Value squared_norm = op_sum_all(op_mul(expected, expected));
    Value squared_error = op_sum_all(op_mul(error, error));
    return RESHAPE(op_div(squared_error, squared_norm), 1);
}

// Fetches f32 [RESULTS]: each relative error, as a root mean square over the replicas.
static Graph *comparison_graph(const Xla *xla, AttentionKernel kernel, const RotaryAttention *original) {
    Graph *graph = graph_new_for(&xla->device, "attention_check");
    RotaryAttention attention = attention_on_feeds(graph, *original);
    Value dy = graph_feed(graph, with_dtype(attention.q->type, F32));
    Value fused[RESULTS] = {0}, plain[RESULTS] = {0};
    output_and_gradients(&attention, kernel(&xla->device, &attention), dy, fused);
    if (!is_planned(xla)) output_and_gradients(&attention, op_rotary_attention(&attention), dy, plain);

    Value errors[RESULTS];
    for (int i = 0; i < RESULTS; i++) {
        Value actual = op_cast(fused[i], F32);
        // A planned device only compiles the kernels, so any stand-in for plain attention will do.
        Value expected = is_planned(xla) ? op_scale(actual, 2) : op_cast(plain[i], F32);
        errors[i] = squared_relative_error(actual, expected);
    }
    int replicas = xla->device.replicas;
    Value mean_errors = op_all_reduce(op_scale(op_concat(errors, RESULTS, 0), 1.0 / replicas), replicas);
    graph_fetch(op_sqrt(mean_errors));
    return graph;
}

// ---- Its inputs.

static float random_sign(Random *random) { return random_bits(random) & 1 ? 1 : -1; }

// How much of each of two keys to mix into a query, so that such a key gets about half of the attention. With all of
// it, the gradients would be only rounding errors.
static double key_share_of_query(const RotaryAttention *attention) {
    static const double max_share = 0.7; // two such shares must leave room for noise: 2 * 0.7² < 1
    int64_t length = attention->q->type.dims[1];
    int64_t head_dim = attention->q->type.dims[3];
    double gain = attention->cos && attention->norm.gain > 0 ? attention->norm.gain : 1;
    double aligned_score = gain * gain * (double)head_dim * attention->options.scale; // of a query equal to its key
    double keys_seen = (double)MIN(attention->options.window, length) + 1;
    double wanted_score = 1 + log(keys_seen); // its exp is about the sum of the other keys' exps
    return fmin(max_share, wanted_score / aligned_score);
}

// With random inputs, one key more or less hardly shows in a long window. So here each query resembles the two keys on
// either side of an edge of its mask: the window's far edge if it has one, or else the causal edge.
static void aim_at_mask_edges(const RotaryAttention *attention, float *const *feeds, Random *random) {
    const int64_t *dims = attention->q->type.dims;
    int64_t length = dims[1], heads = dims[2], head_dim = dims[3];
    int64_t kv_heads = attention->k->type.dims[2];
    int64_t window = attention->options.window;
    double share = key_share_of_query(attention);
    double noise = sqrt(1 - 2 * share * share); // which gives the queries a variance of 1

    float *keys = feeds[FEED_K]; // [T, G, D]
    for (int64_t i = 0; i < length * kv_heads * head_dim; i++) keys[i] = random_sign(random);
    for (int64_t position = 0; position < length; position++) {
        bool has_far_edge = position > window;
        int64_t seen = has_far_edge ? position - window : position;
        int64_t hidden = has_far_edge ? seen - 1 : MIN(seen + 1, length - 1);
        for (int64_t head = 0; head < heads; head++) {
            int64_t kv_head = head / (heads / kv_heads);
            const float *seen_key = keys + (seen * kv_heads + kv_head) * head_dim;
            const float *hidden_key = keys + (hidden * kv_heads + kv_head) * head_dim;
            float *query = feeds[FEED_Q] + (position * heads + head) * head_dim;
            for (int64_t i = 0; i < head_dim; i++)
                query[i] = (float)(share * (seen_key[i] + hidden_key[i]) + noise * random_sign(random));
        }
    }
    if (!attention->cos) return;
    for (int64_t i = 0; i < length * head_dim / 2; i++) { // rotate by 0, as any other angle would spoil the aim
        feeds[FEED_COS][i] = 1;
        feeds[FEED_SIN][i] = 0;
    }
}

// ---- Running it.

// `where` ends the error's message.
static bool errors_are_small(Program *program, float *const *feeds, const char *where) {
    float errors[RESULTS];
    if (!program_run(program, (const void *const *)feeds, FETCHES(errors))) return false;
    for (int i = 0; i < RESULTS; i++)
        if (isnan(errors[i]) || errors[i] > TOLERANCE)
            return fail("it differs from plain attention by %.1f%%%s", 100 * errors[i], where);
    return true;
}

static bool run_comparison(Program *program, const RotaryAttention *attention) {
    const Values *feeds = &program->graph->feeds;
    AUTO(arena_free) Arena arena = {0};
    float **data = ARENA_NEW(&arena, float *, MAX_FEEDS);
    Random random = {1};
    for (size_t feed = 0; feed < feeds->count; feed++) {
        int64_t count = type_count(feeds->items[feed]->type);
        data[feed] = ARENA_NEW(&arena, float, count);
        for (int64_t i = 0; i < count; i++) data[feed][i] = (float)(2 * random_uniform(&random) - 1);
    }
    if (!errors_are_small(program, data, "")) return false;
    aim_at_mask_edges(attention, data, &random);
    return errors_are_small(program, data, " at the edge of its window");
}

bool kernel_matches_plain_attention(Device *device, AttentionKernel kernel, const RotaryAttention *attention) {
    const Xla *xla = (Xla *)device;
    // A planned device can only see whether the kernel compiles, and only if it has a plugin. For cuDNN even that would
    // tell nothing: with no card, the compiler passes its calls through unread.
    if (is_planned(xla) && (!xla->api || xla->attention == ATTENTION_CUDNN)) return true;
    Program *program = program_compile(device, comparison_graph(xla, kernel, attention));
    if (!program) return false;
    bool ok = is_planned(xla) ? true : run_comparison(program, attention);
    program_free(program);
    return ok;
}

// ---- Choosing the kernel.

// NULL if the device's kernel doesn't take this attention.
static Value device_kernel(const Device *device, const RotaryAttention *attention) {
    const Xla *xla = (const Xla *)device;
    if (xla->attention == ATTENTION_CUDNN) return cudnn_attention(attention, xla->capability);
    TpuAttentionOptions options = {.emulated = xla->attention == ATTENTION_EMULATED,
                                   .vmem_bytes = xla->chip ? xla->chip->kernel_vmem_bytes : 0};
    return tpu_attention(attention, options);
}

static bool is_same_shape(const KernelCheck *a, const KernelCheck *b) {
    return a->length == b->length && a->heads == b->heads && a->kv_heads == b->kv_heads && a->head_dim == b->head_dim &&
           a->window == b->window;
}

static bool passes_check(Xla *xla, const RotaryAttention *attention, bool has_kernel) {
    const int64_t *dims = attention->q->type.dims;
    KernelCheck check = {.length = dims[1],
                         .heads = dims[2],
                         .kv_heads = attention->k->type.dims[2],
                         .head_dim = dims[3],
                         .window = attention->options.window};
    for (size_t i = 0; i < xla->kernel_checks.count; i++) {
        const KernelCheck *earlier = &xla->kernel_checks.items[i];
        if (is_same_shape(earlier, &check)) return earlier->passed;
    }
    if (has_kernel)
        check.passed = kernel_matches_plain_attention(&xla->device, device_kernel, attention);
    else
        fail("it doesn't take this architecture, context or head size");
    if (!check.passed)
        note("Using plain attention for window %lld, as the fused kernel can't be used: %s", (long long)check.window,
             error_message());
    PUSH(&xla->kernel_checks, check);
    return check.passed;
}

Value checked_attention(Device *device, const RotaryAttention *attention) {
    Xla *xla = (Xla *)device;
    if (xla->attention == ATTENTION_PLAIN || attention->q->type.dtype != BF16) return NULL;
    if (attention->q->graph->error) return NULL; // its values are placeholders, with no real shapes
    Value fused = device_kernel(device, attention);
    return passes_check(xla, attention, fused != NULL) ? fused : NULL;
}
