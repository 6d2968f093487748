// nanochat's model, whole. It is a decoder-only transformer:
//
//     x = x0 = smear(norm(embedding(tokens)))
//     for each layer i:
//         x = resid_lambdas[i] * x + x0_lambdas[i] * x0
//         x = x + attention(norm(x))
//         x = x + mlp(norm(x))
//     logits = soft_cap(head(norm(x - backout_lambda * (x after the middle layer))))
//
// `norm` is RMS norm with no weight, and no linear layer has a bias. Upstream added the lambdas, value embeddings,
// smear and backout over time, so the Config says which of them a checkpoint has. Each is defined where it is computed.
//
// These functions add ops to a graph, and compute nothing themselves. There is no backward pass to write: autodiff
// derives it. The same code serves training and generation, on every device. docs/model.md has a picture.
//
// Shapes: N tokens, V in the vocabulary, width C, H query heads and G key-value heads of D channels each.
#include <ctype.h>
#include <float.h>
#include <math.h>

#include "model/attention.h"
#include "model/config_values.h"
#include "model/declare.h"
#include "model/layers.h"
#include "model/transformers_config.h"

// Parameters have upstream's names. %d is the layer.
#define EMBEDDING "transformer.wte.weight"
#define LAYER "transformer.h.%d."

// Every second layer has one, counting back from the last.
static bool has_value_embedding(const Config *config, int layer) {
    return config->value_gate_width && layer % 2 == (config->layers - 1) % 2;
}

// ---- The parameters ----

static void declare_layer(Model *model, int layer) {
    const Config *config = &model->config;
    int64_t C = config->width, H = config->heads, G = config->kv_heads, D = config->head_dim;
    double bound = sqrt(3.0 / (double)C); // a uniform draw within it has the deviation 1 / sqrt(C)
    Init uniform = init_uniform(-bound, bound);
    // The two matrices that write to the residual stream start at zero, so that a new layer changes nothing.
    Init zero = init_constant(0);

    declare_linear(model, C, H * D, uniform, LAYER "attn.c_q.weight", layer);
    declare_linear(model, C, G * D, uniform, LAYER "attn.c_k.weight", layer);
    declare_linear(model, C, G * D, uniform, LAYER "attn.c_v.weight", layer);
    declare_shared_input(model, 3);
    declare_linear(model, H * D, C, zero, LAYER "attn.c_proj.weight", layer);

    declare_linear(model, C, config->mlp_width, init_uniform(-0.4 * bound, 0.4 * bound), LAYER "mlp.c_fc.weight",
                   layer);
    declare_linear(model, config->mlp_width, C, zero, LAYER "mlp.c_proj.weight", layer);

    if (has_value_embedding(config, layer)) {
        declare_linear(model, config->value_gate_width, G, init_uniform(0, 0.02), LAYER "attn.ve_gate.weight", layer);
        Type table = TYPE(F32, config_table_rows(config), G * D);
        declare_parameter(model, ROLE_VALUE_EMBEDDING, table, uniform, "value_embeds.%d.weight", layer);
    }
}

static void declare(Model *model) {
    const Config *config = &model->config;
    // The head starts near zero, so that the first predictions are about uniform.
    declare_embeddings(model, init_normal(0.8), init_normal(0.001));
    for (int layer = 0; layer < config->layers; layer++) declare_layer(model, layer);

    if (config->has_lambdas) {
        Type per_layer = TYPE(F32, config->layers);
        declare_parameter(model, ROLE_RESIDUAL_SCALE, per_layer, init_ramp(1.15, 1.05), "resid_lambdas");
        declare_parameter(model, ROLE_INPUT_SCALE, per_layer, init_ramp(0.2, 0.05), "x0_lambdas");
    }
    if (config->smear_width) {
        Type gate = TYPE(F32, 1, config->smear_width);
        declare_parameter(model, ROLE_GATE, gate, init_uniform(0, 0.02), "smear_gate.weight");
        declare_parameter(model, ROLE_GATE, TYPE(F32, 1), init_constant(0), "smear_lambda");
    }
    if (config->has_backout) declare_parameter(model, ROLE_GATE, TYPE(F32, 1), init_constant(0.2), "backout_lambda");
}

// ---- The forward pass ----

static Value embed_tokens(const Pass *pass, Value ids) {
    return pass_rms_norm(pass, pass_embedding(pass, ids, EMBEDDING)); // [N, C]
}

// Smear: add a gated share of the previous token's embedding, a cheap bigram signal. Each token decides how much it
// takes, through a gate that reads only its first few channels.
static Value smear(const Pass *pass, Value x) {
    Value previous = embed_tokens(pass, pass->previous); // [N, C]
    Value lambda = pass_weight(pass, "smear_lambda");
    Value gate_input = op_slice(x, 1, 0, pass->model->config.smear_width);
    Value gate = op_sigmoid(pass_linear(pass, gate_input, "smear_gate.weight")); // [N, 1]
    gate = op_mul(gate, lambda);

    // A sequence's first token has -1 before it, and takes nothing.
    Value has_previous = op_less_equal(op_scalar_like(pass->previous, 0), pass->previous); // [N]
    gate = op_keep(op_reshape(has_previous, gate->type), gate, 0);
    return op_add(x, op_mul(gate, previous));
}

static Value embed(const Pass *pass) {
    Value x = embed_tokens(pass, pass->tokens);
    return pass->model->config.smear_width ? smear(pass, x) : x;
}

// PyTorch's repeat_interleave, from [N, G] to [N, G * D]. It is a product with a matrix of ones and zeros, since a TPU
// would have to rearrange an [N, G, D] tensor in memory.
static Value repeat_for_each_channel(Value per_head, int64_t D) {
    int64_t G = per_head->type.dims[1];
    Value head = RESHAPE(op_iota(per_head->graph, G), G, 1);                     // [G, 1]
    Value head_of_channel = RESHAPE(op_broadcast(head, TYPE(I32, G, D)), G * D); // [G * D]
    Value ones = op_cast(op_equal(head, head_of_channel), per_head->type.dtype); // [G, G * D]
    return op_matmul(per_head, ones, 0);
}

// Value embeddings: the layer has a table of its own, and adds the token's row of it to attention's values. That is
// many parameters for almost no arithmetic. A gate for each head, which reads the first few channels of x, sets how
// much.
static Value add_value_embedding(const Pass *pass, int layer, Value x, Value v) {
    const Config *config = &pass->model->config;
    Value embedding = pass_embedding(pass, pass->tokens, "value_embeds.%d.weight", layer); // [N, G * D]
    Value gate_input = op_slice(x, 1, 0, config->value_gate_width);
    Value gate = op_sigmoid(pass_linear(pass, gate_input, LAYER "attn.ve_gate.weight", layer)); // [N, G]
    gate = op_scale(gate, config->value_gate_gain);
    return op_add(v, op_mul(repeat_for_each_channel(gate, config->head_dim), embedding));
}

// Attention is the only place where tokens see each other. Each token's query is compared with the keys of the tokens
// up to it, and the softmax of those scores weighs their values. pass_attention first rotates queries and keys by their
// positions (RoPE), and norms them (QK norm), which bounds the scores.
static Value attention(const Pass *pass, int layer, Value x) {
    Value qkv[3];
    pass_linears(pass, x, qkv, 3, LAYER "attn.c_q.weight", layer); // and c_k and c_v
    Value q = qkv[0];                                              // [N, H * D]
    Value k = qkv[1];                                              // [N, G * D]
    Value v = qkv[2];                                              // [N, G * D]
    if (has_value_embedding(&pass->model->config, layer)) v = add_value_embedding(pass, layer, x, v);
    Value heads = pass_attention(pass, layer, q, k, v);                 // [N, H * D]
    return pass_linear(pass, heads, LAYER "attn.c_proj.weight", layer); // [N, C]
}

// The MLP works on each token by itself. Its activation is relu(x)².
static Value mlp(const Pass *pass, int layer, Value x) {
    Value hidden = pass_linear(pass, x, LAYER "mlp.c_fc.weight", layer); // [N, 4C]
    hidden = op_relu_squared(hidden);
    return pass_linear(pass, hidden, LAYER "mlp.c_proj.weight", layer); // [N, C]
}

// The lambdas: two learned scalars for each layer. One rescales the residual stream. The other mixes the embedding x0
// back in, so that every layer has a direct path to the token.
static Value apply_lambdas(const Pass *pass, int layer, const Residual *residual) {
    Value x0 = op_mul(residual->first, op_element(pass_weight(pass, "x0_lambdas"), layer));
    Value x = op_mul(residual->x, op_element(pass_weight(pass, "resid_lambdas"), layer));
    return op_add(x, x0);
}

// A pre-norm block: each half reads a normed copy of the residual stream, and adds its result to the stream itself.
static void run_layer(const Pass *pass, int layer, Residual *residual) {
    const Config *config = &pass->model->config;
    Value x = config->has_lambdas ? apply_lambdas(pass, layer, residual) : residual->x; // [N, C]
    x = pass_residual_add(pass, x, attention(pass, layer, pass_rms_norm(pass, x)));
    x = pass_residual_add(pass, x, mlp(pass, layer, pass_rms_norm(pass, x)));
    residual->x = x;
    if (layer == config->layers / 2) residual->middle = x; // for backout
}

// Backout: subtract a learned share of the middle layer's output before the last norm. The early layers' features were
// there to serve the later layers, and this lets the model take them out of its prediction.
static Value finish(const Pass *pass, Residual residual) {
    Value x = residual.x; // [N, C]
    if (pass->model->config.has_backout) x = op_sub(x, op_mul(residual.middle, pass_weight(pass, "backout_lambda")));
    return pass_rms_norm(pass, x); // head.c takes it from here
}

// ---- Its rules for a Config ----

// Most layers attend to a short window, which saves arithmetic and cache. The last always has the long one.
static void adjust_layer(const Config *config, int64_t layer, LayerConfig *layer_config) {
    if (layer == config->layers - 1) layer_config->window = config->long_window;
}

static bool check_config(const Config *config) {
    int64_t gate_width = MAX(config->smear_width, config->value_gate_width);
    if (config->width >= gate_width) return true;
    return fail("the width %lld is less than the %lld channels that the gates read", (long long)config->width,
                (long long)gate_width);
}

// What upstream's code makes today. checkpoint/revisions.c has the constants that it had before.
static bool fresh_config(const Architecture *architecture, ModelSizes sizes, Config *config) {
    const char *pattern = sizes.window_pattern ? sizes.window_pattern : "SSSL";
    if (strlen(pattern) > MAX_PATTERN) return fail("the window pattern is longer than %d", MAX_PATTERN);
    *config = config_of_sizes(architecture, sizes);
    for (size_t i = 0; i <= strlen(pattern); i++) config->window_pattern[i] = (char)toupper((unsigned char)pattern[i]);
    config->short_window = round_up(divide_up(sizes.context, 4), 128);
    config->mlp_width = 4 * sizes.width;
    config->norm_epsilon = FLT_EPSILON;
    config->rope_base = 1e5;
    config->qk_gain = 1.2;
    config->logit_cap = 15;
    config->value_gate_width = 12;
    config->value_gate_gain = 3;
    config->smear_width = 24;
    config->has_lambdas = true;
    config->has_backout = true;
    return config_check(config);
}

// ---- Transformers' format, which has only upstream's first revision ----

static const ConfigSchema SCHEMA = {
    .names = &LLAMA_STYLE_NAMES,
    .activation_key = "hidden_act",
    .activation = "relu2",
    .defaults = {.vocab_size = 50304,
                 .layers = 12,
                 .width = 768,
                 .heads = 6,
                 .mlp_width = 8192,
                 .context = 2048,
                 .norm_epsilon = 1e-6,
                 .rope_base = 1e4},
};
#define LOGIT_CAP_KEY "final_logit_softcapping"

static const TensorRename RENAMES[] = {
    {"transformer.wte.", "model.embed_tokens."},
    {"transformer.h.", "model.layers."},
    {".attn.c_q.", ".self_attn.q_proj."},
    {".attn.c_k.", ".self_attn.k_proj."},
    {".attn.c_v.", ".self_attn.v_proj."},
    {".attn.c_proj.", ".self_attn.o_proj."},
    {".mlp.c_fc.", ".mlp.fc1."},
    {".mlp.c_proj.", ".mlp.fc2."},
    {0},
};

static bool read_config(const json_t *config_json, Config *config) {
    if (!read_common_config(config_json, &SCHEMA, config)) return false;
    config->qk_gain = 1;
    bool is_uncapped = is_set_to_null(config_json, LOGIT_CAP_KEY);
    config->logit_cap = is_uncapped ? 0 : 15;
    return read_optional_number(config_json, LOGIT_CAP_KEY, &config->logit_cap);
}

static bool write_config(const Config *config, json_t *config_json) {
    bool has_additions = config->has_lambdas || config->value_gate_width || config->smear_width || config->has_backout;
    if (has_additions || config_has_sliding_window(config) || config->rounds_rotary || config->qk_gain != 1)
        return fail("Transformers has only the 2025-10 revision of nanochat, with no windows, lambdas, value "
                    "embeddings or smear");
    if (!write_common_config(config, &SCHEMA, config_json)) return false;
    json_t *cap = config->logit_cap > 0 ? json_real(config->logit_cap) : json_null();
    json_object_set_new(config_json, LOGIT_CAP_KEY, cap);
    return true;
}

const Architecture NANOCHAT = {
    .name = "nanochat",
    .declare = declare,
    .embed = embed,
    .layer = run_layer,
    .finish = finish,
    .embedding = EMBEDDING,
    .rope = ROPE_REVERSED,
    .check_config = check_config,
    .adjust_layer = adjust_layer,
    .transformers = {.class_name = "NanoChatForCausalLM",
                     .read_config = read_config,
                     .write_config = write_config,
                     .renames = RENAMES},
    .is_upstreams = true,
    .training = &PRETRAIN_DEFAULTS,
    .fresh_config = fresh_config,
    .fresh_training = &PRETRAIN_DEFAULTS,
};
