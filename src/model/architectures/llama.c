// The Llama architecture, as SmolLM2 and Llama 3 have it: RoPE, grouped-query attention, RMS norm with weights, SwiGLU,
// and no biases. nanochat.c explains the parts that they share.
//
// Shapes: N tokens, width C, H query heads and G key-value heads of D channels each, and F channels in the MLP.
#include "model/architectures/llama.h"

#include <math.h>

// ---- The parameters ----

// They start as nanochat's do, since they train with its optimizer.
static void declare_layer(Model *model, int layer, Init norm_weight) {
    const Config *config = &model->config;
    int64_t C = config->width, H = config->heads, G = config->kv_heads, D = config->head_dim, F = config->mlp_width;
    double bound = sqrt(3.0 / (double)C);
    Init uniform = init_uniform(-bound, bound);
    Init zero = init_constant(0);

    declare_parameter(model, ROLE_VECTOR, TYPE(F32, C), norm_weight, LAYER "input_layernorm.weight", layer);
    declare_linear(model, C, H * D, uniform, LAYER "self_attn.q_proj.weight", layer);
    declare_linear(model, C, G * D, uniform, LAYER "self_attn.k_proj.weight", layer);
    declare_linear(model, C, G * D, uniform, LAYER "self_attn.v_proj.weight", layer);
    declare_shared_input(model, 3);
    declare_linear(model, H * D, C, zero, LAYER "self_attn.o_proj.weight", layer);

    declare_parameter(model, ROLE_VECTOR, TYPE(F32, C), norm_weight, LAYER "post_attention_layernorm.weight", layer);
    declare_linear(model, C, F, uniform, LAYER "mlp.gate_proj.weight", layer);
    declare_linear(model, C, F, uniform, LAYER "mlp.up_proj.weight", layer);
    declare_shared_input(model, 2);
    declare_linear(model, F, C, zero, LAYER "mlp.down_proj.weight", layer);
}

void llama_declare_with_norms(Model *model, Init norm_weight) {
    const Config *config = &model->config;
    declare_embeddings(model, init_normal(0.8), init_normal(0.001));
    for (int layer = 0; layer < config->layers; layer++) declare_layer(model, layer, norm_weight);
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, config->width), norm_weight, "model.norm.weight");
}

void llama_declare(Model *model) { llama_declare_with_norms(model, init_constant(1)); }

void llama_declare_head_norms(Model *model, Init weight) {
    Type channels = TYPE(F32, model->config.head_dim);
    for (int layer = 0; layer < model->config.layers; layer++) {
        declare_parameter(model, ROLE_VECTOR, channels, weight, LAYER "self_attn.q_norm.weight", layer);
        declare_parameter(model, ROLE_VECTOR, channels, weight, LAYER "self_attn.k_norm.weight", layer);
    }
}

// ---- The forward pass ----

Value llama_embed(const Pass *pass) { return pass_embedding(pass, pass->tokens, EMBEDDING); } // [N, C]

Value llama_norm(const Pass *pass, Value x, Value weight) { return op_mul(pass_rms_norm(pass, x), weight); }

// A QK norm with weights, which all heads share. Unlike nanochat's, it comes before RoPE.
static Value norm_each_head(const Pass *pass, NormFunction norm, Value x, Value weight) {
    int64_t D = pass->model->config.head_dim;
    Value heads = RESHAPE(x, x->type.dims[0], x->type.dims[1] / D, D); // [N, H or G, D]
    return op_reshape(norm(pass, heads, weight), x->type);
}

Value llama_attention(const Pass *pass, int layer, Value x, NormFunction head_norm) {
    Value qkv[3];
    pass_linears(pass, x, qkv, 3, LAYER "self_attn.q_proj.weight", layer); // and k_proj and v_proj
    Value q = qkv[0];                                                      // [N, H * D]
    Value k = qkv[1];                                                      // [N, G * D]
    Value v = qkv[2];                                                      // [N, G * D]
    if (head_norm) {
        q = norm_each_head(pass, head_norm, q, pass_weight(pass, LAYER "self_attn.q_norm.weight", layer));
        k = norm_each_head(pass, head_norm, k, pass_weight(pass, LAYER "self_attn.k_norm.weight", layer));
    }
    Value heads = pass_attention(pass, layer, q, k, v);                      // [N, H * D]
    return pass_linear(pass, heads, LAYER "self_attn.o_proj.weight", layer); // [N, C]
}

// A gated MLP: one projection goes through the activation, and multiplies a second. With SiLU this is SwiGLU.
Value llama_mlp(const Pass *pass, int layer, Value x, Value (*activation)(Value)) {
    Value projections[2];
    pass_linears(pass, x, projections, 2, LAYER "mlp.gate_proj.weight", layer);      // and up_proj
    Value gate = activation(projections[0]);                                         // [N, F]
    Value up = projections[1];                                                       // [N, F]
    return pass_linear(pass, op_mul(gate, up), LAYER "mlp.down_proj.weight", layer); // [N, C]
}

void llama_layer(const Pass *pass, int layer, Residual *residual) {
    Value x = residual->x; // [N, C]
    Value normed = llama_norm(pass, x, pass_weight(pass, LAYER "input_layernorm.weight", layer));
    x = pass_residual_add(pass, x, llama_attention(pass, layer, normed, NULL));
    normed = llama_norm(pass, x, pass_weight(pass, LAYER "post_attention_layernorm.weight", layer));
    residual->x = pass_residual_add(pass, x, llama_mlp(pass, layer, normed, silu));
}

Value llama_finish(const Pass *pass, Residual residual) {
    return llama_norm(pass, residual.x, pass_weight(pass, "model.norm.weight"));
}

// ---- A new model ----

enum { MLP_MULTIPLE = 256 }; // which suits matrix products, and the blocks of every quantized format

bool llama_fresh_config(const Architecture *architecture, ModelSizes sizes, Config *config) {
    const char *pattern = sizes.window_pattern;
    if (pattern && strspn(pattern, "Ll") < strlen(pattern))
        return fail("a new %s model has no sliding windows, so its window pattern is L", architecture->name);
    *config = config_of_sizes(architecture, sizes);
    // At 8/3 of the width, the MLP's three matrices have as many weights as the usual two at 4 times.
    config->mlp_width = round_up(8 * sizes.width / 3, MLP_MULTIPLE);
    config->norm_epsilon = 1e-6;
    config->rope_base = 1e5;
    return config_check(config);
}

// ---- Transformers' format ----

static const ConfigSchema SCHEMA = {
    .names = &LLAMA_STYLE_NAMES,
    .activation_key = "hidden_act",
    .activation = "silu",
    .defaults = {.vocab_size = 32000,
                 .layers = 32,
                 .width = 4096,
                 .heads = 32,
                 .mlp_width = 11008,
                 .context = 2048,
                 .norm_epsilon = 1e-6,
                 .rope_base = 1e4},
};

static bool read_config(const json_t *config_json, Config *config) {
    return read_common_config(config_json, &SCHEMA, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    return write_common_config(config, &SCHEMA, config_json);
}

const Architecture LLAMA = {
    .name = "llama",
    .declare = llama_declare,
    .embed = llama_embed,
    .layer = llama_layer,
    .finish = llama_finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "LlamaForCausalLM", .read_config = read_config, .write_config = write_config},
    .gguf = {.name = "llama", .write_keys = write_llama_keys, .rope_pairs_neighbours = true, .has_rope_divisors = true},
    .training = &FINETUNE_DEFAULTS,
    .fresh_config = llama_fresh_config,
    .fresh_training = &PRETRAIN_DEFAULTS,
};
