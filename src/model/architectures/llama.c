// Llama, as SmolLM2 uses it: rotary, grouped-query attention, RMS norm with weights, SwiGLU, and no biases.
// N tokens, width C, H heads and G key-value heads of size D.
#include "model/architecture.h"

static void declare(Model *model) {
    const Config *config = &model->config;
    int64_t c = config->width, q = config->heads * config->head_dim, kv = config->kv_heads * config->head_dim;
    Init normal = {INIT_NORMAL, 0, 0.02}, ones = {INIT_RAMP, 1, 1};
    model_declare_tables(model, normal, normal);
    for (int i = 0; i < config->layers; i++) {
        model_declare(model, ROLE_VECTOR, TYPE(F32, c), ones, "model.layers.%d.input_layernorm.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, q, c), normal, "model.layers.%d.self_attn.q_proj.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, kv, c), normal, "model.layers.%d.self_attn.k_proj.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, kv, c), normal, "model.layers.%d.self_attn.v_proj.weight", i);
        model_group_matrices(model, 3);
        model_declare(model, ROLE_MATRIX, TYPE(F32, c, q), normal, "model.layers.%d.self_attn.o_proj.weight", i);
        model_declare(model, ROLE_VECTOR, TYPE(F32, c), ones, "model.layers.%d.post_attention_layernorm.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, config->mlp_width, c), normal,
                      "model.layers.%d.mlp.gate_proj.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, config->mlp_width, c), normal, "model.layers.%d.mlp.up_proj.weight",
                      i);
        model_group_matrices(model, 2);
        model_declare(model, ROLE_MATRIX, TYPE(F32, c, config->mlp_width), normal,
                      "model.layers.%d.mlp.down_proj.weight", i);
    }
    model_declare(model, ROLE_VECTOR, TYPE(F32, c), ones, "model.norm.weight");
}

static Value weight(const Pass *pass, int layer, const char *name) {
    return pass_weight(pass, "model.layers.%d.%s.weight", layer, name);
}

static Value attention(const Pass *pass, int i, Value x) {
    Value qkv[3];                                                                // [N, H * D], and twice [N, G * D]
    pass_linears(pass, x, qkv, 3, "model.layers.%d.self_attn.q_proj.weight", i); // and k_proj and v_proj
    return linear(pass_attend(pass, i, qkv[0], qkv[1], qkv[2]), weight(pass, i, "self_attn.o_proj"));
}

static Value mlp(const Pass *pass, int i, Value x) {
    Value both[2];
    pass_linears(pass, x, both, 2, "model.layers.%d.mlp.gate_proj.weight", i); // and up_proj
    Value gate = both[0], up = both[1];
    return linear(op_mul(op_mul(gate, op_sigmoid(gate)), up), weight(pass, i, "mlp.down_proj"));
}

static Value embed(const Pass *pass) { return pass_lookup(pass, pass->tokens, "model.embed_tokens.weight"); }

static void run_layer(const Pass *pass, int i, Residual *residual) {
    Value x = residual->x; // [N, C]
    x = pass_add(pass, x, attention(pass, i, op_mul(pass_norm(pass, x), weight(pass, i, "input_layernorm"))));
    residual->x =
        pass_add(pass, x, mlp(pass, i, op_mul(pass_norm(pass, x), weight(pass, i, "post_attention_layernorm"))));
}

static Value finish(const Pass *pass, Residual residual) {
    return op_mul(pass_norm(pass, residual.x), pass_weight(pass, "model.norm.weight"));
}

const Architecture LLAMA = {
    "llama", "LlamaForCausalLM", "model.embed_tokens.weight", -1, declare, embed, run_layer, finish, false};
