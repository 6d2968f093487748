// The shape rules of the coarse ops that training uses.
#include "graph/layers.h"

#include "graph/ops.h"

Value op_rms_norm(Value x, NormOptions options) {
    if (!x->type.rank || !is_float(x->type.dtype)) return graph_fail(x->graph, "rms_norm takes rows of floats");
    return graph_add(x->graph, OP_RMS_NORM, x->type, INPUTS(x), (Attributes){.norm = options});
}

Value op_rms_norm_gradient(Value x, Value dy, NormOptions options) {
    return graph_add(x->graph, OP_RMS_NORM_GRADIENT, x->type, INPUTS(x, dy), (Attributes){.norm = options});
}

Value op_rope(Value x, Value cos, Value sin) {
    Type angles = TYPE(F32, x->type.dims[0], x->type.dims[2] / 2);
    if (x->type.rank != 3 || x->type.dims[2] % 2 || !same_type(cos->type, angles) || !same_type(sin->type, angles))
        return graph_fail(x->graph, "rope cannot turn %s by %s", shape_name(x->type).text, shape_name(cos->type).text);
    return graph_add(x->graph, OP_ROPE, x->type, INPUTS(x, cos, sin), NO_ATTRIBUTES);
}

enum { LAYOUT_INPUTS = 2 }; // a layout's values are a node's last inputs, and its only integers

RowLayout attention_layout(Value node) {
    const Value *last = node->inputs + node->input_count - LAYOUT_INPUTS;
    return last[0]->type.dtype == I32 ? (RowLayout){.positions = last[0], .ends = last[1]} : (RowLayout){0};
}

Value op_attention(Value q, Value k, Value v, AttentionOptions options) {
    return op_attention_in_layout(q, k, v, (RowLayout){0}, options);
}

Value op_attention_in_layout(Value q, Value k, Value v, RowLayout layout, AttentionOptions options) {
    const int64_t *dims = q->type.dims, *key_dims = k->type.dims;
    bool fits = q->type.rank == 4 && same_type(k->type, v->type) &&
                same_type(k->type, TYPE(q->type.dtype, dims[0], key_dims[1], key_dims[2], dims[3])) &&
                dims[2] % key_dims[2] == 0 && options.window >= 0 && dims[1] == key_dims[1];
    if (!fits)
        return graph_fail(q->graph, "queries %s cannot attend to %s", shape_name(q->type).text,
                          shape_name(k->type).text);
    Type tokens = TYPE(I32, dims[0], dims[1]);
    if (layout.ends && !(same_type(layout.ends->type, tokens) && same_type(layout.positions->type, tokens)))
        return graph_fail(q->graph, "the layout of rows must be i32 %s", shape_name(tokens).text);
    Value inputs[] = {q, k, v, layout.positions, layout.ends};
    int count = COUNT_OF(inputs) - (layout.ends ? 0 : LAYOUT_INPUTS);
    Value node = graph_add(q->graph, OP_ATTENTION, SCALAR(F32), inputs, count, (Attributes){.attention = options});
    Value results[2];
    graph_add_results(node, (Type[]){q->type, TYPE(F32, dims[0], dims[2], dims[1])}, results, 2);
    return results[0];
}

// A norm's input is kept for the norm's own gradient, so its result need not be. XLA merges the two again if it likes.
static Value normed_again(Value x) {
    Value norm = x->op == OP_RESHAPE ? x->inputs[0] : x;
    return norm->op == OP_RMS_NORM ? op_reshape(op_rms_norm(norm->inputs[0], norm->attributes.norm), x->type) : x;
}

void op_attention_gradient(Value attention_node, Value dy, Value dq_dk_dv[3]) {
    Value q = normed_again(attention_node->inputs[0]), k = normed_again(attention_node->inputs[1]);
    Value v = attention_node->inputs[2];
    Value y = attention_node->results[0], log_sums = attention_node->results[1];

    RowLayout layout = attention_layout(attention_node);
    Value inputs[] = {q, k, v, y, log_sums, dy, layout.positions, layout.ends};
    int count = COUNT_OF(inputs) - (layout.ends ? 0 : LAYOUT_INPUTS);
    Value node = graph_add(q->graph, OP_ATTENTION_GRADIENT, SCALAR(F32), inputs, count, attention_node->attributes);
    graph_add_results(node, (Type[]){q->type, k->type, v->type}, dq_dk_dv, 3);
}

Loss op_linear_cross_entropy(Value x, Value head, Value targets, Value weights, LossOptions options) {
    int64_t rows = x->type.dims[0];
    bool fits = x->type.rank == 2 && same_type(head->type, with_dim(x->type, 0, head->type.dims[0])) &&
                same_type(targets->type, TYPE(I32, rows)) && same_type(weights->type, TYPE(F32, rows)) &&
                options.vocab_size > 0 && options.vocab_size <= head->type.dims[0] && options.chunk_rows > 0;
    if (!fits)
        graph_fail(x->graph, "the head %s, targets or weights do not fit the rows %s", shape_name(head->type).text,
                   shape_name(x->type).text);
    Value node = graph_add(x->graph, OP_LINEAR_CROSS_ENTROPY, SCALAR(F32), INPUTS(x, head, targets, weights),
                           (Attributes){.loss = options});
    Value results[LOSS_RESULTS];
    Type types[LOSS_RESULTS] = {SCALAR(F32), TYPE(F32, rows), x->type, with_dtype(head->type, F32)};
    graph_add_results(node, types, results, LOSS_RESULTS);
    return (Loss){results[LOSS_TOTAL], results[LOSS_EACH]};
}

Value op_soft_cap(Value logits, float cap) {
    return cap > 0 ? op_scale(op_tanh(op_scale(logits, 1.0 / cap)), cap) : logits;
}

Value op_rope_qk_norm(const RotaryAttention *attention, Value q_or_k) {
    if (!attention->cos) return q_or_k;
    const int64_t *dims = q_or_k->type.dims;
    Type angles = TYPE(F32, dims[0], dims[1], dims[3] / 2);
    Value cos = RESHAPE(op_broadcast(attention->cos, angles), dims[0] * dims[1], dims[3] / 2);
    Value sin = op_reshape(op_broadcast(attention->sin, angles), cos->type);
    Value turned = op_rope(RESHAPE(q_or_k, dims[0] * dims[1], dims[2], dims[3]), cos, sin);
    return op_reshape(attention->norm.gain > 0 ? op_rms_norm(turned, attention->norm) : turned, q_or_k->type);
}

Value op_rotary_attention(const RotaryAttention *attention) {
    Value q = op_rope_qk_norm(attention, attention->q), k = op_rope_qk_norm(attention, attention->k);
    return op_attention_in_layout(q, k, attention->v, attention->layout, attention->options);
}

Value op_log_softmax(Value logits) {
    Value shifted = op_sub(logits, op_reduce_max(logits, 1));
    return op_sub(shifted, op_log(op_sum(op_exp(shifted), 1)));
}

Value op_logprobs(Value logits, Value tokens) {
    Value is_token = op_equal(op_iota(logits->graph, logits->type.dims[1]), RESHAPE(tokens, logits->type.dims[0], 1));
    return op_sum(op_keep(is_token, op_log_softmax(logits), 0), 1);
}
