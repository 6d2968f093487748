// GPT-2: learned positions, LayerNorm, GELU, biases and a tied head. N tokens, width C.
// Its matrices are stored [in, out], unlike the other architectures'.
#include <math.h>

#include "model/architecture.h"

static const Init NORMAL = {INIT_NORMAL, 0, 0.02}, ZEROS = {INIT_RAMP, 0, 0}, ONES = {INIT_RAMP, 1, 1};

static void declare_norm(Model *model, const char *name) {
    model_declare(model, ROLE_VECTOR, TYPE(F32, model->config.width), ONES, "transformer.%s.weight", name);
    model_declare(model, ROLE_VECTOR, TYPE(F32, model->config.width), ZEROS, "transformer.%s.bias", name);
}

static void declare_affine(Model *model, int layer, const char *name, int64_t in, int64_t out) {
    model_declare(model, ROLE_MATRIX, TYPE(F32, in, out), NORMAL, "transformer.h.%d.%s.weight", layer, name);
    model_declare(model, ROLE_VECTOR, TYPE(F32, out), ZEROS, "transformer.h.%d.%s.bias", layer, name);
}

static void declare(Model *model) {
    const Config *config = &model->config;
    int64_t c = config->width;
    model_declare_tables(model, NORMAL, NORMAL);
    model_declare(model, ROLE_VECTOR, TYPE(F32, config->long_window, c), NORMAL, "transformer.wpe.weight");
    for (int i = 0; i < config->layers; i++) {
        AUTO_FREE char *first_norm = format_string("h.%d.ln_1", i);
        AUTO_FREE char *second_norm = format_string("h.%d.ln_2", i);
        declare_norm(model, first_norm);
        declare_affine(model, i, "attn.c_attn", c, 3 * c);
        declare_affine(model, i, "attn.c_proj", c, c);
        declare_norm(model, second_norm);
        declare_affine(model, i, "mlp.c_fc", c, config->mlp_width);
        declare_affine(model, i, "mlp.c_proj", config->mlp_width, c);
    }
    declare_norm(model, "ln_f");
}

// LayerNorm is the RMS norm of what is left after the mean.
static Value layer_norm(const Pass *pass, Value x, const char *name) {
    Value centred = op_sub(x, op_scale(op_sum(x, 1), 1 / (double)x->type.dims[1]));
    Value scaled = op_mul(pass_norm(pass, centred), pass_weight(pass, "transformer.%s.weight", name));
    return op_add(scaled, pass_weight(pass, "transformer.%s.bias", name));
}

static Value affine(const Pass *pass, Value x, int layer, const char *name) {
    Value product = multiply(x, pass_weight(pass, "transformer.h.%d.%s.weight", layer, name), 0);
    return op_add(product, pass_weight(pass, "transformer.h.%d.%s.bias", layer, name));
}

// The tanh approximation, which GPT-2 was trained with. (1 + tanh(u)) / 2 is sigmoid(2u).
static Value gelu(Value x) {
    Value u = op_mul(x, op_offset(op_scale(op_mul(x, x), 0.044715), 1));
    return op_mul(x, op_sigmoid(op_scale(u, 2 * sqrt(2 / M_PI))));
}

static Value embed(const Pass *pass) {
    int64_t c = pass->model->config.width;
    Value x = RESHAPE(pass_lookup(pass, pass->tokens, "transformer.wte.weight"), pass->batch, pass->length, c);
    x = op_add(x, pass_lookup(pass, pass->positions, "transformer.wpe.weight"));
    return RESHAPE(x, pass->batch * pass->length, c);
}

static void run_layer(const Pass *pass, int i, Residual *residual) {
    int64_t c = pass->model->config.width;
    AUTO_FREE char *first_norm = format_string("h.%d.ln_1", i);
    AUTO_FREE char *second_norm = format_string("h.%d.ln_2", i);
    Value qkv = affine(pass, layer_norm(pass, residual->x, first_norm), i, "attn.c_attn"); // [N, 3C]
    Value q = op_slice(qkv, 1, 0, c), k = op_slice(qkv, 1, c, c), v = op_slice(qkv, 1, 2 * c, c);
    Value x = pass_add(pass, residual->x, affine(pass, pass_attend(pass, i, q, k, v), i, "attn.c_proj")); // [N, C]
    Value hidden = gelu(affine(pass, layer_norm(pass, x, second_norm), i, "mlp.c_fc"));                   // [N, 4C]
    residual->x = pass_add(pass, x, affine(pass, hidden, i, "mlp.c_proj"));
}

static Value finish(const Pass *pass, Residual residual) { return layer_norm(pass, residual.x, "ln_f"); }

const Architecture GPT2 = {"gpt2", "GPT2LMHeadModel", "transformer.wte.weight", 0, declare, embed, run_layer, finish,
                           true};
