// The output head, its cap, the cross-entropy and their gradients, over chunks of the rows that have a target.
#include <math.h>

#include "cpu/steps.h"
#include "graph/layers.h"

typedef struct {
    const Call *call;
    LossOptions options;
    int64_t capacity, width, logit_stride;
    int32_t *rows; // [capacity]: where each of the chunk's rows came from
    float *x, *dx; // [capacity, width]
    float *logits; // [capacity, logit_stride]; their gradients replace them
    float *exps;   // [threads, logit_stride]
} Chunk;

static Chunk chunk_sizes(Value node) {
    LossOptions options = node->attributes.loss;
    int64_t rows = node->inputs[0]->type.dims[0];
    return (Chunk){
        .options = options,
        .capacity = divide_up(rows, divide_up(rows, options.chunk_rows)),
        .width = node->inputs[0]->type.dims[1],
        .logit_stride = (divide_up(options.vocab_size, 16) | 1) * 16, // odd, in cache lines: rows use different sets
    };
}

int64_t loss_scratch_words(Value node, int threads) {
    Chunk chunk = chunk_sizes(node);
    return (chunk.capacity + threads) * chunk.logit_stride + chunk.capacity * (2 * chunk.width + 1);
}

static void score_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const Chunk *chunk = context;
    const Call *call = chunk->call;
    int64_t vocab = chunk->options.vocab_size;
    float *exps = chunk->exps + worker * chunk->logit_stride;
    for (int64_t i = begin; i < end; i++) {
        int32_t row = chunk->rows[i], target = (int32_t)MIN(input_ints(call, 2)[row], vocab - 1);
        float *logits = chunk->logits + i * chunk->logit_stride;
        if (chunk->options.cap > 0) call->kernels->soft_cap(vocab, logits, chunk->options.cap);
        float largest = call->kernels->largest(vocab, logits);
        float sum = call->kernels->exp_sum(vocab, exps, logits, 1, largest);
        output(call, LOSS_EACH)[row] = largest - logits[target] + logf(sum);
        if (!chunk->options.with_gradient) continue;
        exps[target] -= sum; // now sum * (p - one hot)
        call->kernels->soft_cap_gradient(vocab, logits, exps, input(call, 3)[row] / sum, chunk->options.cap);
    }
}

static void run_chunk(const Chunk *chunk, int64_t count, bool first) {
    const Call *call = chunk->call;
    Matrix head = input_matrix(call, 1); // [vocab, width]
    int64_t vocab = chunk->options.vocab_size, width = chunk->width, stride = chunk->logit_stride;
    for (int64_t i = 0; i < count; i++)
        memcpy(chunk->x + i * width, input(call, 0) + chunk->rows[i] * width, width * sizeof(float));
    run_gemm(call->machine, &(Gemm){count, vocab, width, by_rows(chunk->x, width), transposed_matrix(head),
                                    chunk->logits, stride, .accumulate = false});
    run_ranges(call->machine, count, vocab, score_rows, chunk);
    if (!chunk->options.with_gradient) return;
    run_gemm(call->machine,
             &(Gemm){count, width, vocab, by_rows(chunk->logits, stride), head, chunk->dx, width, .accumulate = false});
    if (!chunk->options.has_frozen_head)
        run_gemm(call->machine,
                 &(Gemm){vocab, width, count, by_columns(chunk->logits, stride), by_rows(chunk->x, width),
                         output(call, LOSS_DHEAD), width, .accumulate = !first});
    for (int64_t i = 0; i < count; i++)
        memcpy(output(call, LOSS_DX) + chunk->rows[i] * width, chunk->dx + i * width, width * sizeof(float));
}

void run_linear_cross_entropy(const Call *call) {
    Chunk chunk = chunk_sizes(call->step->node);
    chunk.call = call;
    chunk.logits = step_scratch(call);
    chunk.exps = chunk.logits + chunk.capacity * chunk.logit_stride;
    chunk.x = chunk.exps + pool_threads(call->machine->pool) * chunk.logit_stride;
    chunk.dx = chunk.x + chunk.capacity * chunk.width;
    chunk.rows = (int32_t *)(chunk.dx + chunk.capacity * chunk.width);

    const int32_t *targets = input_ints(call, 2);
    int64_t rows = call->step->inputs[0].type.dims[0], count = 0, chunks = 0;
    size_t row_bytes = chunk.width * sizeof(float);
    for (int32_t row = 0; row < rows; row++) {
        output(call, LOSS_EACH)[row] = 0;
        if (targets[row] >= 0)
            chunk.rows[count++] = row;
        else if (chunk.options.with_gradient)
            memset(output(call, LOSS_DX) + row * chunk.width, 0, row_bytes);
        if (count == chunk.capacity || (count && row == rows - 1)) {
            run_chunk(&chunk, count, chunks++ == 0);
            count = 0;
        }
    }
    if (chunk.options.with_gradient && !chunk.options.has_frozen_head) {
        int64_t written = chunks ? chunk.options.vocab_size : 0, head_rows = call->step->inputs[1].type.dims[0];
        memset(output(call, LOSS_DHEAD) + written * chunk.width, 0, (head_rows - written) * row_bytes);
    }
    double total = 0;
    for (int64_t row = 0; row < rows; row++) total += (double)output(call, LOSS_EACH)[row] * input(call, 3)[row];
    *output(call, LOSS_TOTAL) = (float)total;
}
