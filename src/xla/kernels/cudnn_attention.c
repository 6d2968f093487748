// Builds and prints the calls of cuDNN's attention, which XLA calls fMHA, for fused multi-head attention.
//
// The calls take bf16 [B, T, H, D]. They return [B, H, T, D], laid out in memory so that transposing it back is free.
#include "xla/kernels/cudnn_attention.h"

#include "formats/json.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/estimate/gpus.h"
#include "xla/mlir.h"

enum { Q, K, V, FORWARD_INPUTS };              // the forward call's inputs, whose gradients the backward call returns
enum { OUTPUT, LOG_SUM_EXP, FORWARD_RESULTS }; // the forward call's results

typedef struct {
    CustomCall call;
    AttentionOptions options;
} CudnnCall;

// One of the batched matmuls ("bmm") inside attention, which XLA wants described. The right operand is [B, T, H, D].
typedef struct {
    const char *name;
    int left_contracted, right_contracted; // the axes that are summed over
    bool left_is_scores;                   // [B, H, T, T]; or else [B, T, H, D]
} Matmul;

static const Matmul FORWARD_MATMULS[] = {
    {.name = "bmm1", .left_contracted = 3, .right_contracted = 3},                         // scores = q kᵀ
    {.name = "bmm2", .left_contracted = 3, .right_contracted = 1, .left_is_scores = true}, // y = weights v
    {0},
};
static const Matmul BACKWARD_MATMULS[] = {
    {.name = "bmm1_grad_gemm1", .left_contracted = 2, .right_contracted = 1, .left_is_scores = true}, // dk
    {.name = "bmm1_grad_gemm2", .left_contracted = 3, .right_contracted = 1, .left_is_scores = true}, // dq
    {.name = "bmm2_grad_gemm1", .left_contracted = 2, .right_contracted = 1, .left_is_scores = true}, // dv
    {.name = "bmm2_grad_gemm2", .left_contracted = 3, .right_contracted = 3},                         // dweights
    {0},
};

static AttentionOptions options_of(Value node) { return ((const CudnnCall *)node->attributes.custom)->options; }

// The batch axes of each operand are B and H.
static json_t *dimension_numbers(const Matmul *matmul) {
    int left_head_axis = matmul->left_is_scores ? 1 : 2;
    return json_pack("{s:[i], s:[i], s:[ii], s:[ii]}",                       //
                     "lhs_contracting_dimensions", matmul->left_contracted,  //
                     "rhs_contracting_dimensions", matmul->right_contracted, //
                     "lhs_batch_dimensions", 0, left_head_axis,              //
                     "rhs_batch_dimensions", 0, 2);
}

// XLA's CudnnfMHABackendConfig, as JSON. The caller frees it.
static char *backend_config(Value node, const Matmul *matmuls) {
    AttentionOptions options = options_of(node);
    const int64_t *dims = node->inputs[Q]->type.dims;
    json_int_t batch = dims[0], length = dims[1], heads = dims[2];
    json_int_t window = options.window + 1; // cuDNN counts the query's own token
    if (window >= length) window = 0;       // no sliding window

    json_t *algorithm = json_pack("{s:i, s:s, s:{s:i, s:i}, s:b, s:i}", //
                                  "algo_id", 0,                         //
                                  "math_type", "TENSOR_OP_MATH",        //
                                  "tuning_knobs", "17", 1, "24", 0,     //
                                  "is_cudnn_frontend", true,            //
                                  "workspace_size", 0);
    json_t *scores_shape = json_pack("{s:s, s:[IIII], s:{s:[iiii]}, s:[bbbb]}",  //
                                     "element_type", "BF16",                     //
                                     "dimensions", batch, heads, length, length, //
                                     "layout", "minor_to_major", 3, 2, 1, 0,     //
                                     "is_dynamic_dimension", false, false, false, false);
    json_t *config = json_pack("{s:o, s:f, s:o, s:b, s:s, s:I, s:i}",     //
                               "algorithm", algorithm,                    //
                               "fmha_scale", (double)options.scale,       //
                               "intermediate_tensor_shape", scores_shape, //
                               "is_flash_attention", true,                //
                               "mask_type", "CAUSAL",                     //
                               "sliding_window_length", window,           //
                               "max_seg_per_batch", 1);
    for (const Matmul *matmul = matmuls; matmul->name; matmul++)
        json_object_set_new(config, word("%s_dot_dimension_numbers", matmul->name).text, dimension_numbers(matmul));
    AUTO_JSON json_t *root = json_pack("{s:o}", "cudnn_fmha_backend_config", config);
    return json_dumps(root, JSON_COMPACT);
}

// A layout lists a tensor's axes from the fastest-moving. The one tensor of rank 3, the log-sum-exp, is row-major.
static void print_layouts(Text *out, const Value *values, int count, const char *rank_4_layout) {
    for (int i = 0; i < count; i++) {
        int rank = values[i]->type.rank;
        const char *layout = rank == 4 ? rank_4_layout : "2, 1, 0";
        text_printf(out, "%sdense<[%s]> : tensor<%dxindex>", i ? ", " : "", layout, rank);
    }
}

// The call has one more result than the node. It is empty, and stands for cuDNN's workspace, which XLA sizes.
static bool print_call(Text *out, Value node) {
    bool is_forward = node->input_count == FORWARD_INPUTS;
    AUTO_FREE char *config = backend_config(node, is_forward ? FORWARD_MATMULS : BACKWARD_MATMULS);
    text_printf(out, "%s:%d = stablehlo.custom_call @__cudnn$fmhaSoftmax%s(", NAME(node), node->result_count + 1,
                is_forward ? "" : "Backward");
    print_list(out, NAMES, node->inputs, node->input_count);
    text_add(out, ") {api_version = 2 : i32, backend_config = ");
    print_string(out, config);
    text_add(out, ", operand_layouts = [");
    print_layouts(out, node->inputs, node->input_count, "3, 2, 1, 0"); // row-major
    text_add(out, "], result_layouts = [");
    print_layouts(out, node->results, node->result_count, "3, 1, 2, 0"); // [B, H, T, D], stored as [B, T, H, D]
    text_add(out, ", dense<0> : tensor<1xindex>]} : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_add(out, ") -> (");
    print_list(out, TYPES, node->results, node->result_count);
    text_add(out, ", tensor<0xui8>)\n");
    return true;
}

// [B, T, H, D] -> [B, H, T, D]
static Type heads_first(Type type) { return TYPE(type.dtype, type.dims[0], type.dims[2], type.dims[1], type.dims[3]); }

static Value swap_heads_and_time(Value x) { return TRANSPOSE(x, 0, 2, 1, 3); }

static Value add_call(OpInfo info, AttentionOptions options, const Value *inputs, int count) {
    Graph *graph = inputs[0]->graph;
    CudnnCall *cudnn = ARENA_NEW(&graph->arena, CudnnCall, 1);
    *cudnn = (CudnnCall){.call = {.info = info, .print = print_call}, .options = options};
    return graph_add(graph, OP_CUSTOM, SCALAR(F32), inputs, count, (Attributes){.custom = &cudnn->call.info});
}

static void differentiate(Backward *backward, Value node, Value gradient) {
    Value q = node->inputs[Q], k = node->inputs[K], v = node->inputs[V];
    Value y = swap_heads_and_time(node->results[OUTPUT]); // [B, T, H, D]
    Value dy = swap_heads_and_time(gradient);
    OpInfo info = {.name = "cudnn_attention_gradient"};
    Value call = add_call(info, options_of(node), INPUTS(q, k, v, node->results[LOG_SUM_EXP], dy, y));
    Type types[FORWARD_INPUTS] = {heads_first(q->type), heads_first(k->type), heads_first(v->type)};
    Value gradients[FORWARD_INPUTS];
    graph_add_results(call, types, gradients, FORWARD_INPUTS);
    for (int i = 0; i < FORWARD_INPUTS; i++) backward_add(backward, node->inputs[i], swap_heads_and_time(gradients[i]));
}

Value cudnn_attention(const RotaryAttention *attention, int capability) {
    const int64_t *dims = attention->q->type.dims;
    int64_t batch = dims[0], length = dims[1], heads = dims[2], head_dim = dims[3];
    int64_t max_head_dim = capability && capability < HOPPER ? 128 : 256;
    if (head_dim % 8 != 0 || head_dim > max_head_dim) return NULL;

    Value q = op_rope_qk_norm(attention, attention->q);
    Value k = op_rope_qk_norm(attention, attention->k);
    OpInfo info = {.name = "cudnn_attention", .differentiate = differentiate};
    Value call = add_call(info, attention->options, INPUTS(q, k, attention->v));
    Type types[FORWARD_RESULTS] = {[OUTPUT] = heads_first(q->type), [LOG_SUM_EXP] = TYPE(F32, batch, heads, length)};
    Value results[FORWARD_RESULTS];
    graph_add_results(call, types, results, FORWARD_RESULTS);
    return swap_heads_and_time(results[OUTPUT]);
}
