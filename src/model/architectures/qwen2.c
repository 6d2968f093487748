// Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values.
#include "model/architectures/llama.h"
#include "model/transformers_windows.h"

// pass_linears adds a bias wherever the model has one, so the forward pass is Llama's.
static void declare(Model *model) {
    llama_declare(model);
    const Config *config = &model->config;
    Type queries = TYPE(F32, config->heads * config->head_dim);
    Type keys = TYPE(F32, config->kv_heads * config->head_dim);
    Init zero = init_constant(0);
    for (int layer = 0; layer < config->layers; layer++) {
        declare_parameter(model, ROLE_VECTOR, queries, zero, LAYER "self_attn.q_proj.bias", layer);
        declare_parameter(model, ROLE_VECTOR, keys, zero, LAYER "self_attn.k_proj.bias", layer);
        declare_parameter(model, ROLE_VECTOR, keys, zero, LAYER "self_attn.v_proj.bias", layer);
    }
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
                 .mlp_width = 22016,
                 .context = 32768,
                 .norm_epsilon = 1e-6,
                 .rope_base = 1e4},
    .has_windows = true,
};

static bool read_config(const json_t *config_json, Config *config) {
    // Some files have attention_bias, which Transformers ignores: Qwen2 always has these three biases and no others.
    AUTO_JSON json_t *settings = json_copy((json_t *)config_json);
    json_object_del(settings, "attention_bias");
    return read_common_config(settings, &SCHEMA, config) && read_qwen_windows(settings, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    if (!write_common_config(config, &SCHEMA, config_json)) return false;
    write_switched_windows(config, config_json);
    return true;
}

static bool write_gguf_keys(const Config *config, json_t *keys) {
    if (config->heads * config->head_dim != config->width)
        return fail("llama.cpp's qwen2 needs a head_dim of the width over the number of heads");
    return write_llama_keys(config, keys);
}

const Architecture QWEN2 = {
    .name = "qwen2",
    .declare = declare,
    .embed = llama_embed,
    .layer = llama_layer,
    .finish = llama_finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "Qwen2ForCausalLM", .read_config = read_config, .write_config = write_config},
    .gguf = {.name = "qwen2", .write_keys = write_gguf_keys},
    .training = &FINETUNE_DEFAULTS,
};
