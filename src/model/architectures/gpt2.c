// GPT-2: learned positions, LayerNorm, GELU, biases and a tied head. nanochat.c explains the parts that they share.
// Its matrices are stored [in, out], as Transformers' Conv1D has them.
//
// Shapes: B sequences of T tokens, N = B * T, width C.
#include "model/attention.h"
#include "model/declare.h"
#include "model/gguf_format.h"
#include "model/layers.h"
#include "model/transformers_config.h"

// Parameters have Transformers' names. %d is the layer.
#define EMBEDDING "transformer.wte.weight"
#define POSITIONS "transformer.wpe.weight"
#define LAYER "transformer.h.%d."

static const double INIT_DEVIATION = 0.02;

// The context may be set longer than this, but check_config then refuses it.
static int64_t learned_positions(const Config *config) { return config->long_window; }

static void declare_layer_norm(Model *model, const char *name) {
    Type channels = TYPE(F32, model->config.width);
    declare_parameter(model, ROLE_VECTOR, channels, init_constant(1), "%s.weight", name);
    declare_parameter(model, ROLE_VECTOR, channels, init_constant(0), "%s.bias", name);
}

static void declare_linear_with_bias(Model *model, int64_t inputs, int64_t outputs, int layer, const char *name) {
    declare_linear(model, inputs, outputs, init_normal(INIT_DEVIATION), LAYER "%s.weight", layer, name);
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, outputs), init_constant(0), LAYER "%s.bias", layer, name);
}

static void declare(Model *model) {
    const Config *config = &model->config;
    int64_t C = config->width;
    Init normal = init_normal(INIT_DEVIATION);
    declare_embeddings(model, normal, normal);
    declare_parameter(model, ROLE_VECTOR, TYPE(F32, learned_positions(config), C), normal, POSITIONS);
    for (int layer = 0; layer < config->layers; layer++) {
        AUTO_FREE char *attention_norm = format_string(LAYER "ln_1", layer);
        declare_layer_norm(model, attention_norm);
        declare_linear_with_bias(model, C, 3 * C, layer, "attn.c_attn");
        declare_linear_with_bias(model, C, C, layer, "attn.c_proj");

        AUTO_FREE char *mlp_norm = format_string(LAYER "ln_2", layer);
        declare_layer_norm(model, mlp_norm);
        declare_linear_with_bias(model, C, config->mlp_width, layer, "mlp.c_fc");
        declare_linear_with_bias(model, config->mlp_width, C, layer, "mlp.c_proj");
    }
    declare_layer_norm(model, "transformer.ln_f");
}

// LayerNorm is the RMS norm of what is left after taking off the mean, then a weight and a bias.
static Value layer_norm(const Pass *pass, Value x, const char *name) {
    Value mean = op_scale(op_sum(x, 1), 1 / (double)x->type.dims[1]); // [N, 1]
    Value normed = pass_rms_norm(pass, op_sub(x, mean));              // [N, C]
    Value scaled = op_mul(normed, pass_weight(pass, "%s.weight", name));
    return op_add(scaled, pass_weight(pass, "%s.bias", name));
}

static Value embed(const Pass *pass) {
    int64_t N = pass->batch * pass->length, C = pass->model->config.width;
    int64_t P = pass->positions->type.dims[0]; // T if all rows have the same positions, or else N
    Value tokens = RESHAPE(pass_embedding(pass, pass->tokens, EMBEDDING), N / P, P, C);
    Value positions = pass_embedding(pass, pass->positions, POSITIONS); // [P, C]
    return RESHAPE(op_add(tokens, positions), N, C);
}

static Value attention(const Pass *pass, int layer, Value x) {
    int64_t C = pass->model->config.width;
    AUTO_FREE char *norm = format_string(LAYER "ln_1", layer);
    x = layer_norm(pass, x, norm);
    Value qkv = pass_linear(pass, x, LAYER "attn.c_attn.weight", layer); // [N, 3C]
    Value q = op_slice(qkv, 1, 0, C);
    Value k = op_slice(qkv, 1, C, C);
    Value v = op_slice(qkv, 1, 2 * C, C);
    Value heads = pass_attention(pass, layer, q, k, v);                 // [N, C]
    return pass_linear(pass, heads, LAYER "attn.c_proj.weight", layer); // [N, C]
}

static Value mlp(const Pass *pass, int layer, Value x) {
    AUTO_FREE char *norm = format_string(LAYER "ln_2", layer);
    x = layer_norm(pass, x, norm);
    Value hidden = gelu(pass_linear(pass, x, LAYER "mlp.c_fc.weight", layer)); // [N, 4C]
    return pass_linear(pass, hidden, LAYER "mlp.c_proj.weight", layer);        // [N, C]
}

static void run_layer(const Pass *pass, int layer, Residual *residual) {
    Value x = residual->x; // [N, C]
    x = pass_residual_add(pass, x, attention(pass, layer, x));
    x = pass_residual_add(pass, x, mlp(pass, layer, x));
    residual->x = x;
}

static Value finish(const Pass *pass, Residual residual) { return layer_norm(pass, residual.x, "transformer.ln_f"); }

static bool check_config(const Config *config) {
    if (config->heads * config->head_dim != config->width || config->kv_heads != config->heads)
        return fail("%lld heads do not divide the width %lld", (long long)config->heads, (long long)config->width);
    if (config->context > learned_positions(config))
        return fail("the model has learned only %lld positions", (long long)learned_positions(config));
    return true;
}

static const ConfigNames NAMES = {
    .layers = "n_layer",
    .width = "n_embd",
    .heads = "n_head",
    .context = "n_positions",
    .mlp_width = "n_inner",
    .norm_epsilon = "layer_norm_epsilon",
};

static const ConfigSchema SCHEMA = {
    .names = &NAMES,
    .activation_key = "activation_function",
    .activation = "gelu_new",
    .activation_alias = "gelu_pytorch_tanh",
    .defaults = {.vocab_size = 50257,
                 .layers = 12,
                 .width = 768,
                 .heads = 12,
                 .context = 1024,
                 .norm_epsilon = 1e-5,
                 .rope_base = 1e4, // unused, but a Config must have one
                 .has_tied_head = true},
};

static bool read_config(const json_t *config_json, Config *config) {
    return read_common_config(config_json, &SCHEMA, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    return write_common_config(config, &SCHEMA, config_json);
}

static const TensorRename GGUF_RENAMES[] = {
    {"transformer.wte", "token_embd"},
    {"transformer.wpe", "position_embd"},
    {"transformer.ln_f", "output_norm"},
    {"transformer.h", "blk"},
    {"ln_1", "attn_norm"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"ln_2", "ffn_norm"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
    {0},
};

static bool write_gguf_keys(const Config *config, json_t *keys) {
    set_integer_key(keys, "context_length", learned_positions(config)); // llama.cpp sizes their table by this
    set_real_key(keys, "attention.layer_norm_epsilon", config->norm_epsilon);
    return true;
}

const Architecture GPT2 = {
    .name = "gpt2",
    .declare = declare,
    .embed = embed,
    .layer = run_layer,
    .finish = finish,
    .embedding = EMBEDDING,
    .has_inputs_first = true,
    .rope = ROPE_NONE,
    .check_config = check_config,
    .transformers = {.class_name = "GPT2LMHeadModel",
                     .read_config = read_config,
                     .write_config = write_config,
                     .omitted_prefix = "transformer."},
    .gguf = {.name = "gpt2", .write_keys = write_gguf_keys, .renames = GGUF_RENAMES},
    .training = &FINETUNE_DEFAULTS,
};
