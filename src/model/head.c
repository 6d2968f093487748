// Multiplies by the head's matrix, whether that is tied, quantized or plain.
#include "model/head.h"

#include "graph/packed.h"
#include "graph/threshold.h"
#include "model/layers.h"

// Each chunk of logits adds to the head's whole gradient, which costs an accelerator more than the memory does.
enum { CPU_LOGITS_AT_ONCE = 1 << 24, ACCELERATOR_LOGITS_AT_ONCE = 1 << 28 };

// The rough copy's errors put tokens out of order, so more stripes are refined than tokens are wanted.
enum { STRIPES_A_TOKEN = 4, SPARE_STRIPES = 28 };

static const char *head_name(const Config *config) {
    return config->has_tied_head ? config->architecture->embedding : HEAD_TENSOR;
}

static Value head_weight(const Pass *pass) { // [V with its padding, C]
    return pass_weight(pass, "%s", head_name(&pass->model->config));
}

static Value finish_logits(const Config *config, Value padded) {
    Value logits = op_slice(padded, 1, 0, config->vocab_size); // [N, V]
    return op_soft_cap(logits, (float)config->logit_cap);
}

Value pass_logits(const Pass *pass, Value hidden) {
    return finish_logits(&pass->model->config, matmul_by_weight(hidden, head_weight(pass), TRANSPOSE_B | RESULT_F32));
}

static const Parameter *head_of(const Model *model) { return model_parameter(model, head_name(&model->config)); }

bool has_rough_head(const Model *model) { return head_of(model)->rough != NULL; }

Value pass_likeliest_logits(const Pass *pass, Value hidden, Value wanted) {
    const Parameter *head = head_of(pass->model);
    Value rough = op_packed_matmul(hidden, graph_read(pass->graph, head->rough)); // [N, V with its padding]
    int64_t N = rough->type.dims[0], stripes = rough->type.dims[1] / PACKED_ROW_GRAIN;
    Value best = RESHAPE(op_reduce_max(RESHAPE(rough, N, stripes, PACKED_ROW_GRAIN), 2), N, stripes);

    // A threshold takes numbers from 0 to 1. These are in the logits' order, and unlike probabilities never reach 0.
    Value gaps = op_sub(op_reduce_max(best, 1), best);
    Value ranks = op_div(op_scalar_like(best, 1), op_offset(gaps, 1));
    Value count = op_offset(op_scale(wanted, STRIPES_A_TOKEN), SPARE_STRIPES);
    Value chosen = op_less_equal(op_bitcast(op_threshold(ranks, count, BY_COUNT), F32), ranks); // [N, stripes]
    return finish_logits(&pass->model->config, op_refine_product(rough, hidden, head_weight(pass), chosen));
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
