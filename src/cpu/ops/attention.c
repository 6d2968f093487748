// Attention by blocks of queries. A block's scores cover only the keys in its window, and are recomputed from each
// query's log-sum-exp in the backward pass.
#include <math.h>

#include "cpu/steps.h"

enum { QUERY_BLOCK = 48, SCORE_BUFFERS = 2 };

typedef struct {
    const Call *call;
    AttentionOptions options;
    int64_t queries, heads, head_dim, keys, groups; // T, H, D, S, G

    int64_t score_stride;
} Attention;

typedef struct {
    int64_t queries, keys;
    int64_t first_position, first_key;
    int64_t query_offset, key_offset, log_sum_offset; // in tensors shaped like q, like k, and [B, H, T]
    float *scores, *score_gradients;                  // [queries, score_stride]
    float *gemm_scratch;
} Block;

static int64_t score_stride(Value node) { // an odd number of cache lines, so that rows don't compete for cache sets
    int64_t keys = node->inputs[1]->type.dims[1];
    return (divide_up(MIN(keys, MIN(keys, node->attributes.attention.window) + QUERY_BLOCK), 16) | 1) * 16;
}

int64_t attention_scratch_words(Value node, int threads) {
    return score_stride(node) * MIN(QUERY_BLOCK, node->inputs[0]->type.dims[1]) * SCORE_BUFFERS * threads;
}

static Attention attention_of(const Call *call) {
    Value node = call->step->node;
    const int64_t *q = node->inputs[0]->type.dims, *k = node->inputs[1]->type.dims;
    return (Attention){call, node->attributes.attention, q[1], q[2], q[3], k[1], k[2], score_stride(node)};
}

static Block block_at(const Attention *a, int64_t batch, int64_t head, int64_t first_query, int worker) {
    Block block = {.queries = MIN(QUERY_BLOCK, a->queries - first_query), .first_position = first_query};
    block.first_key = MAX(0, block.first_position - a->options.window);
    block.keys = block.first_position + block.queries - block.first_key;
    block.query_offset = ((batch * a->queries + first_query) * a->heads + head) * a->head_dim;
    block.key_offset = ((batch * a->keys + block.first_key) * a->groups + head / (a->heads / a->groups)) * a->head_dim;
    block.log_sum_offset = (batch * a->heads + head) * a->queries + first_query;
    int64_t buffer_words = MIN(QUERY_BLOCK, a->queries) * a->score_stride;
    block.scores = step_scratch(a->call) + buffer_words * SCORE_BUFFERS * worker;
    block.score_gradients = block.scores + buffer_words;
    block.gemm_scratch = worker_scratch(a->call->machine, worker);
    return block;
}

// out [queries, keys] = rows shaped like q, times rows shaped like k
static void compare(const Attention *a, const Block *block, const float *like_q, const float *like_k, float *out) {
    Gemm gemm = {block->queries,
                 block->keys,
                 a->head_dim,
                 by_rows(like_q + block->query_offset, a->heads * a->head_dim),
                 by_columns(like_k + block->key_offset, a->groups * a->head_dim),
                 out,
                 a->score_stride,
                 false};
    a->call->kernels->gemm(&gemm, block->gemm_scratch);
}

// like_q = weights [queries, keys] times like_k
static void mix_keys(const Attention *a, const Block *block, const float *weights, const float *like_k, float *like_q) {
    Gemm gemm = {block->queries,
                 a->head_dim,
                 block->keys,
                 by_rows(weights, a->score_stride),
                 by_rows(like_k + block->key_offset, a->groups * a->head_dim),
                 like_q + block->query_offset,
                 a->heads * a->head_dim,
                 false};
    a->call->kernels->gemm(&gemm, block->gemm_scratch);
}

// like_k += the transpose of weights [queries, keys], times like_q
static void mix_queries(const Attention *a, const Block *block, const float *weights, const float *like_q,
                        float *like_k) {
    Gemm gemm = {block->keys,
                 a->head_dim,
                 block->queries,
                 by_columns(weights, a->score_stride),
                 by_rows(like_q + block->query_offset, a->heads * a->head_dim),
                 like_k + block->key_offset,
                 a->groups * a->head_dim,
                 true};
    a->call->kernels->gemm(&gemm, block->gemm_scratch);
}

// Zeroes the scores that query `row` must not see, and returns the rest.
static float *visible_scores(const Attention *a, const Block *block, int64_t row, int64_t *count) {
    float *scores = block->scores + row * a->score_stride;
    int64_t position = block->first_position + row;
    int64_t begin = MAX(0, position - a->options.window) - block->first_key, end = position + 1 - block->first_key;
    memset(scores, 0, begin * sizeof *scores);
    memset(scores + end, 0, (block->keys - end) * sizeof *scores);
    *count = end - begin;
    return scores + begin;
}

static void attend_block(void *context, int64_t task, int worker) {
    const Attention *a = context;
    const Call *call = a->call;
    int64_t blocks = divide_up(a->queries, QUERY_BLOCK), head = task / blocks;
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

    int64_t heads = call->step->inputs[0].type.dims[0] * a.heads;
    pool_run(call->machine->pool, heads * divide_up(a.queries, QUERY_BLOCK), attend_block, &a);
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
    mix_queries(a, block, block->score_gradients, q, output(call, 1));
    mix_queries(a, block, block->scores, dy, output(call, 2));
}

// One task owns a key head's gradients, and visits its query heads in order.
static void differentiate_group(void *context, int64_t task, int worker) {
    const Attention *a = context;
    int64_t batch = task / a->groups, group = task % a->groups, group_size = a->heads / a->groups;
    for (int64_t key = 0; key < a->keys; key++) {
        int64_t at = ((batch * a->keys + key) * a->groups + group) * a->head_dim;
        memset(output(a->call, 1) + at, 0, a->head_dim * sizeof(float));
        memset(output(a->call, 2) + at, 0, a->head_dim * sizeof(float));
    }
    for (int64_t head = group * group_size; head < (group + 1) * group_size; head++) {
        for (int64_t first = 0; first < a->queries; first += QUERY_BLOCK) {
            Block block = block_at(a, batch, head, first, worker);
            differentiate_block(a, &block);
        }
    }
}

void run_attention_gradient(const Call *call) {
    Attention a = attention_of(call);
    pool_run(call->machine->pool, call->step->inputs[0].type.dims[0] * a.groups, differentiate_group, &a);
}
