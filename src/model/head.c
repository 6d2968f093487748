// Multiplies by the head's matrix, whether that is tied, quantized or plain.
#include "model/head.h"

#include "model/layers.h"

// Each chunk of logits adds to the head's whole gradient, which costs an accelerator more than the memory does.
enum { CPU_LOGITS_AT_ONCE = 1 << 24, ACCELERATOR_LOGITS_AT_ONCE = 1 << 28 };

static Value head_weight(const Pass *pass) { // [V with its padding, C]
    const Config *config = &pass->model->config;
    return pass_weight(pass, "%s", config->has_tied_head ? config->architecture->embedding : HEAD_TENSOR);
}

Value pass_logits(const Pass *pass, Value hidden) {
    const Config *config = &pass->model->config;
    Value padded = matmul_by_weight(hidden, head_weight(pass), TRANSPOSE_B | RESULT_F32);
    Value logits = op_slice(padded, 1, 0, config->vocab_size); // [N, V]
    return op_soft_cap(logits, (float)config->logit_cap);
}

int64_t loss_chunk_rows(const Model *model) {
    int64_t logits = model->device->is_accelerator ? ACCELERATOR_LOGITS_AT_ONCE : CPU_LOGITS_AT_ONCE;
    return logits / config_table_rows(&model->config);
}

// For a quantized head, which the fused op cannot take.
static Loss loss_from_logits(const Pass *pass, Value hidden, Value targets, Value weights) {
    int64_t rows = hidden->type.dims[0];
    int64_t chunk_rows = loss_chunk_rows(pass->model);
    int64_t chunks = divide_up(rows, chunk_rows);
    AUTO_FREE Value *losses = NEW(Value, chunks);
    for (int64_t i = 0; i < chunks; i++) {
        int64_t first = i * chunk_rows;
        int64_t count = MIN(chunk_rows, rows - first);
        Value chunk_targets = RESHAPE(op_slice(targets, 0, first, count), count, 1);
        Value logits = pass_logits(pass, op_slice(hidden, 0, first, count)); // [count, V]
        losses[i] = op_negate(op_logprobs(logits, chunk_targets));           // [count, 1]
    }
    Value each = RESHAPE(op_concat(losses, (int)chunks, 0), rows); // [N]
    return (Loss){.total = op_sum_all(op_mul(each, weights)), .each = each};
}

Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights) {
    const Config *config = &pass->model->config;
    int64_t rows = hidden->type.dims[0];
    weights = RESHAPE(weights, rows);
    targets = RESHAPE(targets, rows);
    Value head = head_weight(pass);
    if (!is_float(head->type.dtype)) return loss_from_logits(pass, hidden, targets, weights);
    LossOptions options = {
        .vocab_size = config->vocab_size,
        .cap = (float)config->logit_cap,
        .chunk_rows = loss_chunk_rows(pass->model),
    };
    return op_linear_cross_entropy(hidden, head, targets, weights, options);
}
