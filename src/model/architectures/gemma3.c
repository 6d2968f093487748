// Gemma 3's text model. It is Llama, except that:
// - a norm multiplies by 1 + weight, and there is one after attention and the MLP as well as before;
// - each head of the queries and keys is normed, the embedding is scaled by sqrt(C), and the MLP's activation is GELU;
// - five layers in six are local: they have a sliding window, and a RoPE base of their own. config_layer sees to those.
#include <math.h>

#include "model/architectures/llama.h"
#include "model/config_values.h"
#include "model/transformers_rope.h"
#include "model/transformers_windows.h"

static void declare(Model *model) {
    Init zero = init_constant(0);
    llama_declare_with_norms(model, zero);
    llama_declare_head_norms(model, zero);
    Type channels = TYPE(F32, model->config.width);
    for (int layer = 0; layer < model->config.layers; layer++) {
        declare_parameter(model, ROLE_VECTOR, channels, zero, LAYER "pre_feedforward_layernorm.weight", layer);
        declare_parameter(model, ROLE_VECTOR, channels, zero, LAYER "post_feedforward_layernorm.weight", layer);
    }
}

// In f32, since 1 + weight in bf16 would round most of a small weight away.
static Value norm(const Pass *pass, Value x, Value weight) {
    Value gain = op_offset(op_cast(weight, F32), 1);
    return op_cast(llama_norm(pass, op_cast(x, F32), gain), x->type.dtype);
}

static Value embed(const Pass *pass) { return op_scale(llama_embed(pass), sqrt((double)pass->model->config.width)); }

static void run_layer(const Pass *pass, int layer, Residual *residual) {
    Value x = residual->x; // [N, C]
    Value branch = norm(pass, x, pass_weight(pass, LAYER "input_layernorm.weight", layer));
    branch = llama_attention(pass, layer, branch, norm);
    branch = norm(pass, branch, pass_weight(pass, LAYER "post_attention_layernorm.weight", layer));
    x = pass_residual_add(pass, x, branch);

    branch = norm(pass, x, pass_weight(pass, LAYER "pre_feedforward_layernorm.weight", layer));
    branch = llama_mlp(pass, layer, branch, gelu);
    branch = norm(pass, branch, pass_weight(pass, LAYER "post_feedforward_layernorm.weight", layer));
    residual->x = pass_residual_add(pass, x, branch);
}

static Value finish(const Pass *pass, Residual residual) {
    return norm(pass, residual.x, pass_weight(pass, "model.norm.weight"));
}

// ---- Transformers' format ----

#define MULTIMODAL_TYPE "gemma3"
#define LOCAL_BASE_KEY "rope_local_base_freq"
#define QUERY_SCALAR_KEY "query_pre_attn_scalar"
#define LOGIT_CAP_KEY "final_logit_softcapping"
enum { DEFAULT_WINDOW = 4096, DEFAULT_GLOBAL_INTERVAL = 6 };

static const ConfigSchema SCHEMA = {
    .names = &LLAMA_STYLE_NAMES,
    .activation_key = "hidden_activation",
    .activation = "gelu_pytorch_tanh",
    .activation_alias = "gelu_new",
    .defaults = {.vocab_size = 262208,
                 .layers = 26,
                 .width = 2304,
                 .heads = 8,
                 .kv_heads = 4,
                 .head_dim = 256,
                 .mlp_width = 9216,
                 .context = 131072,
                 .norm_epsilon = 1e-6,
                 .rope_base = 1e6,
                 .local_rope_base = 1e4,
                 .query_scalar = 256,
                 .has_tied_head = true},
    .has_windows = true,
    .has_own_ropes = true,
};

// Transformers 5 has an object of parameters for each type of layer. Version 4's rope_scaling is for the global ones.
static bool read_ropes(const json_t *settings, Config *config) {
    if (!read_optional_number(settings, "rope_theta", &config->rope_base)) return false;
    if (!read_optional_number(settings, LOCAL_BASE_KEY, &config->local_rope_base)) return false;
    const json_t *by_type = json_member(settings, "rope_parameters");
    const json_t *global[] = {json_member(by_type, "full_attention"), json_member(settings, "rope_scaling")};
    for (int i = 0; i < COUNT_OF(global); i++)
        if (!read_rope_parameters(global[i], config->context, &config->rope_base, &config->rope_scaling)) return false;

    const json_t *local = json_member(by_type, "sliding_attention");
    RopeScaling local_scaling = {0};
    if (!read_rope_parameters(local, config->context, &config->local_rope_base, &local_scaling)) return false;
    if (local_scaling.factor > 0) return refuse_setting("rope_parameters.sliding_attention", local);
    if (config->local_rope_base < 1) return fail(LOCAL_BASE_KEY ", the sliding layers' rope_theta, must be at least 1");
    return true;
}

static bool read_text_config(const json_t *settings, Config *config) {
    if (!read_common_config(settings, &SCHEMA, config)) return false;
    if (!read_ropes(settings, config)) return false;
    if (!read_optional_number(settings, LOGIT_CAP_KEY, &config->logit_cap)) return false;
    if (!read_optional_size(settings, QUERY_SCALAR_KEY, &config->query_scalar)) return false;

    int64_t global_interval = DEFAULT_GLOBAL_INTERVAL;
    if (!read_optional_size(settings, "sliding_window_pattern", &global_interval)) return false;
    WindowDefaults windows = {.size = DEFAULT_WINDOW};
    for (int layer = 0; layer < config->layers; layer++) windows.slides[layer] = (layer + 1) % global_interval != 0;
    return read_windows(settings, &windows, config);
}

static bool read_config(const json_t *config_json, Config *config) {
    if (strcmp(json_text(config_json, "model_type"), MULTIMODAL_TYPE) != 0)
        return read_text_config(config_json, config);
    const json_t *text_config = json_member(config_json, "text_config");
    if (!json_is_object(text_config)) return fail("text_config is missing");
    if (!check_fixed_settings(config_json)) return false;
    if (!read_text_config(text_config, config)) return false;
    // The multimodal model has a head of its own, with no cap.
    config->logit_cap = 0;
    return read_optional_bool(config_json, "tie_word_embeddings", &config->has_tied_head);
}

static bool write_config(const Config *config, json_t *config_json) {
    if (!write_common_config(config, &SCHEMA, config_json)) return false;
    write_windows(config, config_json);
    json_object_set_new(config_json, LOCAL_BASE_KEY, json_real(config->local_rope_base));
    json_object_set_new(config_json, QUERY_SCALAR_KEY, json_integer(config->query_scalar));
    if (config->logit_cap > 0) json_object_set_new(config_json, LOGIT_CAP_KEY, json_real(config->logit_cap));
    return true;
}

// ---- llama.cpp's format ----

static const TensorRename GGUF_RENAMES[] = {
    {"post_attention_layernorm", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"},
    {0},
};

// The last of every `interval` layers is global, and the rest are local.
static bool has_global_interval(const Config *config, int64_t interval) {
    for (int layer = 0; layer < config->layers; layer++)
        if (config_is_short_layer(config, layer) == ((layer + 1) % interval == 0)) return false;
    return true;
}

static bool write_gguf_windows(const Config *config, json_t *keys) {
    set_integer_key(keys, "attention.sliding_window", config->short_window + 1);
    set_real_key(keys, "rope.freq_base_swa", config->local_rope_base);
    if (has_global_interval(config, DEFAULT_GLOBAL_INTERVAL)) return true;
    for (int64_t interval = 2; interval <= config->layers + 1; interval++) {
        if (!has_global_interval(config, interval)) continue;
        set_integer_key(keys, "attention.sliding_window_pattern", interval);
        return true;
    }
    return fail("llama.cpp's gemma3 makes the last of every few layers global, and this model's layer_types differ");
}

static bool write_gguf_keys(const Config *config, json_t *keys) {
    if (config_has_short_layers(config) && !write_gguf_windows(config, keys)) return false;
    if (config->logit_cap > 0) set_real_key(keys, "final_logit_softcapping", config->logit_cap);
    return write_llama_keys(config, keys);
}

// llama.cpp has no key for the query scalar. It assumes the published models', and knows the 27B by its layers.
static int64_t assumed_query_scalar(const Config *config) {
    enum { LAYERS_OF_27B = 62 };
    return config->layers == LAYERS_OF_27B ? config->width / config->heads : config->head_dim;
}

// llama.cpp's norms take the whole gain. That of the queries also makes up for any other query scalar.
static void adjust_gguf_norm(const Config *config, const char *name, float *values, int64_t count) {
    float correction = 1;
    if (ends_with(name, "attn_q_norm.weight"))
        correction = sqrtf((float)assumed_query_scalar(config) / (float)config->query_scalar);
    for (int64_t i = 0; i < count; i++) values[i] = (1 + values[i]) * correction;
}

const Architecture GEMMA3 = {
    .name = "gemma3_text",
    .declare = declare,
    .embed = embed,
    .layer = run_layer,
    .finish = finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "Gemma3ForCausalLM",
                     .read_config = read_config,
                     .write_config = write_config,
                     .multimodal_type = MULTIMODAL_TYPE},
    .gguf = {.name = "gemma3",
             .write_keys = write_gguf_keys,
             .renames = GGUF_RENAMES,
             .adjust_vector = adjust_gguf_norm,
             .has_windows = true},
    .training = &FINETUNE_DEFAULTS,
};
