// The Llama architecture, as SmolLM2 has it: RoPE, grouped-query attention, RMS norm with weights, SwiGLU, and no
// biases. nanochat.c explains the parts that they share.
//
// Shapes: N tokens, width C, H query heads and G key-value heads of D channels each, and F channels in the MLP.
#include "model/attention.h"
#include "model/declare.h"
#include "model/layers.h"
#include "model/transformers_config.h"

// Parameters have Transformers' names. %d is the layer.
#define EMBEDDING "model.embed_tokens.weight"
#define LAYER "model.layers.%d."

static void declare(Model *model) {
    const Config *config = &model->config;
    int64_t C = config->width, H = config->heads, G = config->kv_heads, D = config->head_dim, F = config->mlp_width;
    Init normal = init_normal(0.02);
    Init ones = init_constant(1);
    declare_embeddings(model, normal, normal);
    for (int layer = 0; layer < config->layers; layer++) {
        declare_parameter(model, ROLE_VECTOR, TYPE(F32, C), ones, LAYER "input_layernorm.weight", layer);
        declare_linear(model, C, H * D, normal, LAYER "self_attn.q_proj.weight", layer);
        declare_linear(model, C, G * D, normal, LAYER "self_attn.k_proj.weight", layer);
        declare_linear(model, C, G * D, normal, LAYER "self_attn.v_proj.weight", layer);
        declare_shared_input(model, 3);
        declare_linear(model, H * D, C, normal, LAYER "self_attn.o_proj.weight", layer);

        declare_parameter(model, ROLE_VECTOR, TYPE(F32, C), ones, LAYER "post_attention_layernorm.weight", layer);
        declare_linear(model, C, F, normal, LAYER "mlp.gate_proj.weight", layer);
        declare_linear(model, C, F, normal, LAYER "mlp.up_proj.weight", layer);
        declare_shared_input(model, 2);
        declare_linear(model, F, C, normal, LAYER "mlp.down_proj.weight", layer);
    }
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, C), ones, "model.norm.weight");
}

static Value embed(const Pass *pass) { return pass_embedding(pass, pass->tokens, EMBEDDING); } // [N, C]

static Value norm(const Pass *pass, Value x, Value weight) { return op_mul(pass_rms_norm(pass, x), weight); }

static Value attention(const Pass *pass, int layer, Value x) {
    x = norm(pass, x, pass_weight(pass, LAYER "input_layernorm.weight", layer));
    Value qkv[3];
    pass_linears(pass, x, qkv, 3, LAYER "self_attn.q_proj.weight", layer);   // and k_proj and v_proj
    Value heads = pass_attention(pass, layer, qkv[0], qkv[1], qkv[2]);       // [N, H * D]
    return pass_linear(pass, heads, LAYER "self_attn.o_proj.weight", layer); // [N, C]
}

// SwiGLU: one projection goes through SiLU, x * sigmoid(x), and gates a second.
static Value mlp(const Pass *pass, int layer, Value x) {
    x = norm(pass, x, pass_weight(pass, LAYER "post_attention_layernorm.weight", layer));
    Value projections[2];
    pass_linears(pass, x, projections, 2, LAYER "mlp.gate_proj.weight", layer); // and up_proj
    Value gate = projections[0];                                                // [N, F]
    Value up = projections[1];                                                  // [N, F]
    Value silu = op_mul(gate, op_sigmoid(gate));
    return pass_linear(pass, op_mul(silu, up), LAYER "mlp.down_proj.weight", layer); // [N, C]
}

static void run_layer(const Pass *pass, int layer, Residual *residual) {
    Value x = residual->x; // [N, C]
    x = pass_residual_add(pass, x, attention(pass, layer, x));
    x = pass_residual_add(pass, x, mlp(pass, layer, x));
    residual->x = x;
}

static Value finish(const Pass *pass, Residual residual) {
    return norm(pass, residual.x, pass_weight(pass, "model.norm.weight"));
}

static const ConfigSchema SCHEMA = {.names = &LLAMA_STYLE_NAMES, .activation = "silu", .default_norm_epsilon = 1e-6};

static bool read_config(const json_t *config_json, Config *config) {
    return read_common_config(config_json, &SCHEMA, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    return write_common_config(config, &SCHEMA, config_json);
}

const Architecture LLAMA = {
    .name = "llama",
    .declare = declare,
    .embed = embed,
    .layer = run_layer,
    .finish = finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "LlamaForCausalLM", .read_config = read_config, .write_config = write_config},
    .training = &FINETUNE_DEFAULTS,
};
