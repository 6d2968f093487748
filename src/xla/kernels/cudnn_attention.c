// The calls take bf16 [B, T, H, D]. They return [B, H, T, D], laid out so that transposing it back is free.
#include "xla/kernels/cudnn_attention.h"

#include "formats/json.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/estimate/gpus.h"
#include "xla/mlir.h"

typedef struct {
    CustomCall call;
    AttentionOptions options;
} Cudnn;

// One of the products inside. An operand is either scores, [B, H, T, T], or shaped like q.
typedef struct {
    const char *name;
    int left_contracted, right_contracted;
    bool left_is_scores;
} Product;

static const Product FORWARD_PRODUCTS[] = {{"bmm1", 3, 3, false}, {"bmm2", 3, 1, true}, {NULL, 0, 0, false}};
static const Product BACKWARD_PRODUCTS[] = {{"bmm1_grad_gemm1", 2, 1, true},
                                            {"bmm1_grad_gemm2", 3, 1, true},
                                            {"bmm2_grad_gemm1", 2, 1, true},
                                            {"bmm2_grad_gemm2", 3, 3, false},
                                            {NULL, 0, 0, false}};

static char *backend_config(Value node, const Product *products) {
    AttentionOptions options = ((const Cudnn *)node->attributes.custom)->options;
    const int64_t *dims = node->inputs[0]->type.dims;
    json_int_t batch = dims[0], length = dims[1], heads = dims[2];
    json_t *algorithm = json_pack("{s:i, s:s, s:{s:i, s:i}, s:b, s:i}", "algo_id", 0, "math_type", "TENSOR_OP_MATH",
                                  "tuning_knobs", "17", 1, "24", 0, "is_cudnn_frontend", 1, "workspace_size", 0);
    json_t *scores =
        json_pack("{s:s, s:[IIII], s:{s:[iiii]}, s:[bbbb]}", "element_type", "BF16", "dimensions", batch, heads, length,
                  length, "layout", "minor_to_major", 3, 2, 1, 0, "is_dynamic_dimension", 0, 0, 0, 0);
    json_int_t window = options.window + 1 < length ? options.window + 1 : 0; // cuDNN counts the query's own token
    json_t *config = json_pack("{s:o, s:f, s:o, s:b, s:s, s:I, s:i}", "algorithm", algorithm, "fmha_scale",
                               (double)options.scale, "intermediate_tensor_shape", scores, "is_flash_attention", 1,
                               "mask_type", "CAUSAL", "sliding_window_length", window, "max_seg_per_batch", 1);
    for (const Product *product = products; product->name; product++)
        json_object_set_new(config, word("%s_dot_dimension_numbers", product->name).text,
                            json_pack("{s:[i], s:[i], s:[ii], s:[ii]}", "lhs_contracting_dimensions",
                                      product->left_contracted, "rhs_contracting_dimensions", product->right_contracted,
                                      "lhs_batch_dimensions", 0, product->left_is_scores ? 1 : 2,
                                      "rhs_batch_dimensions", 0, 2));
    AUTO_JSON json_t *root = json_pack("{s:o}", "cudnn_fmha_backend_config", config);
    return json_dumps(root, JSON_COMPACT);
}

static void print_layouts(Text *out, const Value *values, int count, const char *of_rank_4) {
    for (int i = 0; i < count; i++)
        text_printf(out, "%sdense<[%s]> : tensor<%dxindex>", i ? ", " : "",
                    values[i]->type.rank == 4 ? of_rank_4 : "2, 1, 0", values[i]->type.rank);
}

// A last, empty result stands for the workspace, which XLA sizes.
static void print_call(Text *out, Value node) {
    bool is_forward = node->input_count == 3;
    AUTO_FREE char *config = backend_config(node, is_forward ? FORWARD_PRODUCTS : BACKWARD_PRODUCTS);
    text_printf(out, "%s:%d = stablehlo.custom_call @__cudnn$fmhaSoftmax%s(", NAME(node), node->result_count + 1,
                is_forward ? "" : "Backward");
    print_list(out, NAMES, node->inputs, node->input_count);
    text_add(out, ") {api_version = 2 : i32, backend_config = ");
    print_string(out, config);
    text_add(out, ", operand_layouts = [");
    print_layouts(out, node->inputs, node->input_count, "3, 2, 1, 0");
    text_add(out, "], result_layouts = [");
    print_layouts(out, node->results, node->result_count, "3, 1, 2, 0");
    text_add(out, ", dense<0> : tensor<1xindex>]} : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_add(out, ") -> (");
    print_list(out, TYPES, node->results, node->result_count);
    text_add(out, ", tensor<0xui8>)\n");
}

static Type by_head(Value x) { return with_dim(with_dim(x->type, 1, x->type.dims[2]), 2, x->type.dims[1]); }

static Value swap_heads_and_time(Value x) { return TRANSPOSE(x, 0, 2, 1, 3); }

static Value add_call(Cudnn cudnn, const Value *inputs, int count) {
    const Cudnn *kept = arena_duplicate(&inputs[0]->graph->arena, &cudnn, sizeof cudnn);
    return graph_add(inputs[0]->graph, OP_CUSTOM, SCALAR(F32), inputs, count, (Attributes){.custom = &kept->call.info});
}

static void differentiate(Backward *backward, Value node, Value dy) {
    Cudnn cudnn = {{{"cudnn_attention_gradient", NULL, NULL}, print_call},
                   ((const Cudnn *)node->attributes.custom)->options};
    Value q = node->inputs[0], k = node->inputs[1], v = node->inputs[2], gradients[3];
    Value y = swap_heads_and_time(node->results[0]);
    dy = swap_heads_and_time(dy);
    graph_add_results(add_call(cudnn, INPUTS(q, k, v, node->results[1], dy, y)),
                      (Type[]){by_head(q), by_head(k), by_head(v)}, gradients, 3);
    for (int i = 0; i < 3; i++) backward_add(backward, node->inputs[i], swap_heads_and_time(gradients[i]));
}

Value cudnn_attention(const RotaryAttention *attention, int capability) {
    const int64_t *dims = attention->q->type.dims;
    int64_t largest_head = capability && capability < HOPPER ? 128 : 256;
    if (dims[3] % 8 || dims[3] > largest_head) return NULL;
    Value q = op_rope_qk_norm(attention, attention->q), k = op_rope_qk_norm(attention, attention->k), results[2];
    Cudnn cudnn = {{{"cudnn_attention", differentiate, NULL}, print_call}, attention->options};
    graph_add_results(add_call(cudnn, INPUTS(q, k, attention->v)),
                      (Type[]){by_head(q), TYPE(F32, dims[0], dims[2], dims[1])}, results, 2);
    return swap_heads_and_time(results[0]);
}
