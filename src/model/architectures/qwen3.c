// Qwen3: Llama with an RMS norm on each head of the queries and keys.
#include "model/architectures/llama.h"
#include "model/transformers_windows.h"

static void declare(Model *model) {
    llama_declare(model);
    llama_declare_head_norms(model, init_constant(1));
}

static void run_layer(const Pass *pass, int layer, Residual *residual) {
    Value x = residual->x; // [N, C]
    Value normed = llama_norm(pass, x, pass_weight(pass, LAYER "input_layernorm.weight", layer));
    x = pass_residual_add(pass, x, llama_attention(pass, layer, normed, llama_norm));
    normed = llama_norm(pass, x, pass_weight(pass, LAYER "post_attention_layernorm.weight", layer));
    residual->x = pass_residual_add(pass, x, llama_mlp(pass, layer, normed, silu));
}

static const ConfigSchema SCHEMA = {
    .names = &LLAMA_STYLE_NAMES,
    .activation_key = "hidden_act",
    .activation = "silu",
    .defaults = {.vocab_size = 151936,
                 .layers = 32,
                 .width = 4096,
                 .heads = 32,
                 .kv_heads = 32,
                 .head_dim = 128,
                 .mlp_width = 22016,
                 .context = 32768,
                 .norm_epsilon = 1e-6,
                 .rope_base = 1e4},
    .has_windows = true,
};

static bool read_config(const json_t *config_json, Config *config) {
    return read_common_config(config_json, &SCHEMA, config) && read_qwen_windows(config_json, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    if (!write_common_config(config, &SCHEMA, config_json)) return false;
    write_switched_windows(config, config_json);
    return true;
}

const Architecture QWEN3 = {
    .name = "qwen3",
    .declare = declare,
    .embed = llama_embed,
    .layer = run_layer,
    .finish = llama_finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "Qwen3ForCausalLM", .read_config = read_config, .write_config = write_config},
    .gguf = {.name = "qwen3", .write_keys = write_llama_keys},
    .training = &FINETUNE_DEFAULTS,
    .fresh_config = llama_fresh_config,
    .fresh_training = &PRETRAIN_DEFAULTS,
};
