// Attention by blocks of queries. A block's scores cover only the keys that some of its queries see: those in the
// window, and in a packed row those of the queries' own sequences. The backward pass computes the scores again, from
// each query's log-sum-exp.
#include <math.h>

#include "cpu/steps.h"
#include "graph/layers.h"

enum { QUERY_BLOCK = 48, SCORE_BUFFERS = 2 };

typedef struct {
    const Call *call;
    AttentionOptions options;
    int64_t batch, length, heads, head_dim, groups; // B, T, H, D, G
    int64_t score_stride, worker_words;
    bool is_packed;
    const int32_t *positions, *ends; // [B, T], if it is; see RowLayout

    // The gradients of keys and values are summed by one task for each of `parts`. A part is a key head. But packed
    // rows are too few to keep the threads busy so, and there it is a query head, whose sums are added up afterwards.
    int64_t parts;
    float *dk, *dv; // [B, T, parts, D]
} Attention;

typedef struct {
    int32_t first, count;
} KeySpan;

typedef struct {
    int64_t batch, head, first_query, queries;
    KeySpan *spans; // its keys, whose scores lie side by side
    int64_t span_count, keys;
    int64_t query_offset, log_sum_offset; // in tensors shaped like q, and [B, H, T]
    float *scores, *score_gradients;      // [queries, score_stride]
    float *gemm_scratch;
} Block;

static Attention attention_sizes(Value node) {
    const int64_t *dims = node->inputs[0]->type.dims;
    Attention a = {
        .options = node->attributes.attention,
        .batch = dims[0],
        .length = dims[1],
        .heads = dims[2],
        .head_dim = dims[3],
        .groups = node->inputs[1]->type.dims[2],
        .is_packed = attention_layout(node).ends != NULL,
    };
    a.parts = a.is_packed ? a.heads : a.groups;
    int64_t max_keys = a.is_packed ? a.length : MIN(a.length, MIN(a.length, a.options.window) + QUERY_BLOCK);
    // An odd number of cache lines, so that rows don't compete for cache sets.
    a.score_stride = (divide_up(max_keys, 16) | 1) * 16;
    // The spans take the room of two more rows: at most a span for each key.
    a.worker_words = a.score_stride * (MIN(QUERY_BLOCK, a.length) * SCORE_BUFFERS + 2);
    return a;
}

static int64_t part_words(const Attention *a) { return a->batch * a->length * a->parts * a->head_dim; }

int64_t attention_scratch_words(Value node, int threads) {
    Attention a = attention_sizes(node);
    bool sums_parts = node->op == OP_ATTENTION_GRADIENT && a.parts > a.groups;
    return a.worker_words * threads + (sums_parts ? 2 * part_words(&a) : 0);
}

static Attention attention_of(const Call *call) {
    Attention a = attention_sizes(call->step->node);
    a.call = call;
    if (a.is_packed) {
        a.positions = input_ints(call, call->step->input_count - 2);
        a.ends = input_ints(call, call->step->input_count - 1);
    }
    return a;
}

static void add_keys(Block *block, int64_t first, int64_t count) {
    KeySpan *next = block->spans + block->span_count;
    if (block->span_count && next[-1].first + next[-1].count == first) {
        next[-1].count += (int32_t)count;
    } else {
        *next = (KeySpan){.first = (int32_t)first, .count = (int32_t)count};
        block->span_count++;
    }
    block->keys += count;
}

// In a packed row, an earlier key that any of the block's queries sees is in the sequence of its first.
static void find_packed_keys(const Attention *a, Block *block) {
    const int32_t *positions = a->positions + block->batch * a->length, *ends = a->ends + block->batch * a->length;
    int32_t lowest = INT32_MAX;
    for (int64_t row = 0; row < block->queries; row++) lowest = MIN(lowest, positions[block->first_query + row]);
    for (int64_t key = 0; key < block->first_query; key++)
        if (ends[key] > block->first_query && lowest - positions[key] <= a->options.window) add_keys(block, key, 1);
    add_keys(block, block->first_query, block->queries);
}

static Block block_at(const Attention *a, int64_t batch, int64_t head, int64_t first_query, int worker) {
    Block block = {.batch = batch, .head = head, .first_query = first_query};
    block.queries = MIN(QUERY_BLOCK, a->length - first_query);
    block.query_offset = ((batch * a->length + first_query) * a->heads + head) * a->head_dim;
    block.log_sum_offset = (batch * a->heads + head) * a->length + first_query;
    int64_t buffer_words = MIN(QUERY_BLOCK, a->length) * a->score_stride;
    block.scores = step_scratch(a->call) + a->worker_words * worker;
    block.score_gradients = block.scores + buffer_words;
    block.spans = (KeySpan *)(block.score_gradients + buffer_words);
    block.gemm_scratch = worker_scratch(a->call->machine, worker);
    if (a->is_packed) {
        find_packed_keys(a, &block);
    } else {
        int64_t first_key = MAX(0, first_query - a->options.window);
        add_keys(&block, first_key, first_query + block.queries - first_key);
    }
    return block;
}

// Where a span starts in a tensor [B, T, heads, D], for the one of its heads that serves the block's queries.
static int64_t key_offset(const Attention *a, const Block *block, KeySpan span, int64_t heads) {
    return ((block->batch * a->length + span.first) * heads + block->head / (a->heads / heads)) * a->head_dim;
}

// out [queries, keys] = rows shaped like q, times rows shaped like k
static void compare(const Attention *a, const Block *block, const float *like_q, const float *like_k, float *out) {
    for (int64_t i = 0; i < block->span_count; i++) {
        KeySpan span = block->spans[i];
        Gemm gemm = {
            .m = block->queries,
            .n = span.count,
            .k = a->head_dim,
            .a = by_rows(like_q + block->query_offset, a->heads * a->head_dim),
            .b = by_columns(like_k + key_offset(a, block, span, a->groups), a->groups * a->head_dim),
            .c = out,
            .c_stride = a->score_stride,
        };
        a->call->machine->gemm(&gemm, block->gemm_scratch);
        out += span.count;
    }
}

// like_q = weights [queries, keys] times like_k
static void mix_keys(const Attention *a, const Block *block, const float *weights, const float *like_k, float *like_q) {
    for (int64_t i = 0; i < block->span_count; i++) {
        KeySpan span = block->spans[i];
        Gemm gemm = {
            .m = block->queries,
            .n = a->head_dim,
            .k = span.count,
            .a = by_rows(weights, a->score_stride),
            .b = by_rows(like_k + key_offset(a, block, span, a->groups), a->groups * a->head_dim),
            .c = like_q + block->query_offset,
            .c_stride = a->heads * a->head_dim,
            .accumulate = i > 0,
        };
        a->call->machine->gemm(&gemm, block->gemm_scratch);
        weights += span.count;
    }
}

// by_part [B, T, parts, D] += the transpose of weights [queries, keys], times like_q
static void mix_queries(const Attention *a, const Block *block, const float *weights, const float *like_q,
                        float *by_part) {
    for (int64_t i = 0; i < block->span_count; i++) {
        KeySpan span = block->spans[i];
        Gemm gemm = {
            .m = span.count,
            .n = a->head_dim,
            .k = block->queries,
            .a = by_columns(weights, a->score_stride),
            .b = by_rows(like_q + block->query_offset, a->heads * a->head_dim),
            .c = by_part + key_offset(a, block, span, a->parts),
            .c_stride = a->parts * a->head_dim,
            .accumulate = true,
        };
        a->call->machine->gemm(&gemm, block->gemm_scratch);
        weights += span.count;
    }
}

// What a query must not see of a packed row gets a score of -inf.
static void hide_packed_keys(const Attention *a, const Block *block, int32_t query, float *scores) {
    const int32_t *positions = a->positions + block->batch * a->length, *ends = a->ends + block->batch * a->length;
    int32_t lowest = positions[query] - (int32_t)MIN(a->options.window, a->length);
    for (int64_t i = 0; i < block->span_count; i++) {
        KeySpan span = block->spans[i];
        for (int32_t at = 0; at < span.count; at++) {
            int32_t key = span.first + at;
            bool is_seen = (key <= query) & (query < ends[key]) & (positions[key] >= lowest); // no branch, for SIMD
            scores[at] = is_seen ? scores[at] : -INFINITY;
        }
        scores += span.count;
    }
}

// Returns the scores that enter the softmax of query `row`, and zeroes the rest.
static float *visible_scores(const Attention *a, const Block *block, int64_t row, int64_t *count) {
    float *scores = block->scores + row * a->score_stride;
    int64_t query = block->first_query + row;
    if (a->is_packed) {
        hide_packed_keys(a, block, (int32_t)query, scores);
        *count = block->keys;
        return scores;
    }
    int64_t first_key = block->spans[0].first;
    int64_t begin = MAX(0, query - a->options.window) - first_key, end = query + 1 - first_key;
    memset(scores, 0, begin * sizeof *scores);
    memset(scores + end, 0, (block->keys - end) * sizeof *scores);
    *count = end - begin;
    return scores + begin;
}

static void attend_block(void *context, int64_t task, int worker) {
    const Attention *a = context;
    const Call *call = a->call;
    int64_t blocks = divide_up(a->length, QUERY_BLOCK), head = task / blocks;
    Block block = block_at(a, head / a->heads, head % a->heads, task % blocks * QUERY_BLOCK, worker);
    float sums[QUERY_BLOCK], *y = output(call, 0);
    compare(a, &block, input(call, 0), input(call, 1), block.scores);
    for (int64_t row = 0, count; row < block.queries; row++) {
        float *scores = visible_scores(a, &block, row, &count);
        float largest = a->options.scale * call->kernels->largest(count, scores);
        sums[row] = call->kernels->exp_sum(count, scores, scores, a->options.scale, largest);
        output(call, 1)[block.log_sum_offset + row] = largest + logf(sums[row]);
    }
    mix_keys(a, &block, block.scores, input(call, 2), y);
    for (int64_t row = 0; row < block.queries; row++) {
        float *out = y + block.query_offset + row * a->heads * a->head_dim;
        call->kernels->scale(a->head_dim, out, 1 / sums[row], out);
    }
}

void run_attention(const Call *call) {
    Attention a = attention_of(call);
    pool_run(call->machine->pool, a.batch * a.heads * divide_up(a.length, QUERY_BLOCK), attend_block, &a);
}

static void differentiate_block(const Attention *a, const Block *block) {
    const Call *call = a->call;
    const float *q = input(call, 0), *k = input(call, 1), *v = input(call, 2);
    const float *y = input(call, 3), *log_sums = input(call, 4), *dy = input(call, 5);
    compare(a, block, q, k, block->scores);
    compare(a, block, dy, v, block->score_gradients);
    for (int64_t row = 0, count; row < block->queries; row++) {
        float *p = visible_scores(a, block, row, &count);
        call->kernels->exp_sum(count, p, p, a->options.scale, log_sums[block->log_sum_offset + row]);
        int64_t at = block->query_offset + row * a->heads * a->head_dim, scores_at = row * a->score_stride;
        call->kernels->softmax_gradient(block->keys, block->score_gradients + scores_at, block->scores + scores_at,
                                        call->kernels->dot(a->head_dim, y + at, dy + at), a->options.scale);
    }
    mix_keys(a, block, block->score_gradients, k, output(call, 0));
    mix_queries(a, block, block->score_gradients, q, a->dk);
    mix_queries(a, block, block->scores, dy, a->dv);
}

// One task owns a part's gradients, and visits its query heads in order.
static void differentiate_part(void *context, int64_t task, int worker) {
    const Attention *a = context;
    int64_t batch = task / a->parts, part = task % a->parts, part_size = a->heads / a->parts;
    for (int64_t key = 0; key < a->length; key++) {
        int64_t at = ((batch * a->length + key) * a->parts + part) * a->head_dim;
        memset(a->dk + at, 0, a->head_dim * sizeof(float));
        memset(a->dv + at, 0, a->head_dim * sizeof(float));
    }
    for (int64_t head = part * part_size; head < (part + 1) * part_size; head++) {
        for (int64_t first = 0; first < a->length; first += QUERY_BLOCK) {
            Block block = block_at(a, batch, head, first, worker);
            differentiate_block(a, &block);
        }
    }
}

// sum [D] = the rows of parts [count, D], of which there are at least two
static void add_rows(const Attention *a, const float *parts, int64_t count, float *sum) {
    for (int64_t i = 1; i < count; i++)
        a->call->kernels->combine(a->head_dim, sum, 1, i == 1 ? parts : sum, 1, parts + i * a->head_dim);
}

static void add_up_parts(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Attention *a = context;
    int64_t count = a->parts / a->groups;
    for (int64_t at = begin * a->head_dim; at < end * a->head_dim; at += a->head_dim) {
        add_rows(a, a->dk + at * count, count, output(a->call, 1) + at);
        add_rows(a, a->dv + at * count, count, output(a->call, 2) + at);
    }
}

void run_attention_gradient(const Call *call) {
    Attention a = attention_of(call);
    bool sums_parts = a.parts > a.groups;
    a.dk = sums_parts ? step_scratch(call) + a.worker_words * pool_threads(call->machine->pool) : output(call, 1);
    a.dv = sums_parts ? a.dk + part_words(&a) : output(call, 2);
    pool_run(call->machine->pool, a.batch * a.parts, differentiate_part, &a);
    if (sums_parts)
        run_ranges(call->machine, a.batch * a.length * a.groups, 2 * a.head_dim * a.parts / a.groups, add_up_parts, &a);
}
