// nanochat, in every revision. N tokens, width C, H heads and G key-value heads of size D. No layer has a bias, and no
// norm has a weight.
#include <math.h>

#include "model/architecture.h"

static bool has_value_embedding(const Config *config, int layer) {
    return config->value_gate_width && layer % 2 == (config->layers - 1) % 2;
}

static void declare(Model *model) {
    const Config *config = &model->config;
    int64_t c = config->width, rows = config_table_rows(config), hidden = config->mlp_width;
    int64_t q = config->heads * config->head_dim, kv = config->kv_heads * config->head_dim;
    double s = sqrt(3.0 / (double)c);
    Init uniform = {INIT_UNIFORM, -s, s}, zero = {INIT_RAMP, 0, 0}, gate = {INIT_UNIFORM, 0, 0.02};

    model_declare_tables(model, (Init){INIT_NORMAL, 0, 0.8}, (Init){INIT_NORMAL, 0, 0.001});
    for (int i = 0; i < config->layers; i++) {
        model_declare(model, ROLE_MATRIX, TYPE(F32, q, c), uniform, "transformer.h.%d.attn.c_q.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, kv, c), uniform, "transformer.h.%d.attn.c_k.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, kv, c), uniform, "transformer.h.%d.attn.c_v.weight", i);
        model_group_matrices(model, 3);
        model_declare(model, ROLE_MATRIX, TYPE(F32, c, q), zero, "transformer.h.%d.attn.c_proj.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, hidden, c), (Init){INIT_UNIFORM, -0.4 * s, 0.4 * s},
                      "transformer.h.%d.mlp.c_fc.weight", i);
        model_declare(model, ROLE_MATRIX, TYPE(F32, c, hidden), zero, "transformer.h.%d.mlp.c_proj.weight", i);
        if (!has_value_embedding(config, i)) continue;
        model_declare(model, ROLE_MATRIX, TYPE(F32, config->kv_heads, config->value_gate_width), gate,
                      "transformer.h.%d.attn.ve_gate.weight", i);
        model_declare(model, ROLE_VALUE_EMBEDDING, TYPE(F32, rows, kv), uniform, "value_embeds.%d.weight", i);
    }
    if (config->has_lambdas) {
        model_declare(model, ROLE_RESIDUAL_SCALE, TYPE(F32, config->layers), (Init){INIT_RAMP, 1.15, 1.05},
                      "resid_lambdas");
        model_declare(model, ROLE_INPUT_SCALE, TYPE(F32, config->layers), (Init){INIT_RAMP, 0.2, 0.05}, "x0_lambdas");
    }
    if (config->smear_width) {
        model_declare(model, ROLE_GATE, TYPE(F32, 1, config->smear_width), gate, "smear_gate.weight");
        model_declare(model, ROLE_GATE, TYPE(F32, 1), zero, "smear_lambda");
    }
    if (config->has_backout)
        model_declare(model, ROLE_GATE, TYPE(F32, 1), (Init){INIT_RAMP, 0.2, 0.2}, "backout_lambda");
}

// A gate reads only the first few channels.
static Value gate_of(Value x, Value weight) {
    return op_sigmoid(linear(op_slice(x, 1, 0, weight->type.dims[1]), weight));
}

static Value embed(const Pass *pass) {

    Value x = pass_norm(pass, pass_lookup(pass, pass->tokens, "transformer.wte.weight")); // [N, C]
    if (!pass->model->config.smear_width) return x;
    Value before = pass_norm(pass, pass_lookup(pass, pass->previous, "transformer.wte.weight")); // [N, C]
    Value gate =
        op_mul(gate_of(x, pass_weight(pass, "smear_gate.weight")), pass_weight(pass, "smear_lambda")); // [N, 1]
    Value has_previous = op_reshape(op_less_equal(op_scalar_like(pass->previous, 0), pass->previous), gate->type);
    return op_add(x, op_mul(op_keep(has_previous, gate, 0), before));
}

// [N, G] -> [N, G * D]. As a product it keeps everything a matrix, where a TPU would rearrange [N, G, D] in memory.
static Value for_each_channel(Value by_head, int64_t head_dim) {
    int64_t heads = by_head->type.dims[1];
    Value head = RESHAPE(op_iota(by_head->graph, heads), heads, 1);
    Value head_of_channel = RESHAPE(op_broadcast(head, TYPE(I32, heads, head_dim)), heads * head_dim);
    return op_matmul(by_head, op_cast(op_equal(head, head_of_channel), by_head->type.dtype), 0);
}

static Value attention(const Pass *pass, int i, Value x) {
    const Config *config = &pass->model->config;
    Value qkv[3];
    pass_linears(pass, x, qkv, 3, "transformer.h.%d.attn.c_q.weight", i); // and c_k and c_v
    Value q = qkv[0], k = qkv[1], v = qkv[2];                             // [N, H * D], and twice [N, G * D]
    if (has_value_embedding(config, i)) {
        Value embedding = pass_lookup(pass, pass->tokens, "value_embeds.%d.weight", i);        // [N, G * D]
        Value gate = gate_of(x, pass_weight(pass, "transformer.h.%d.attn.ve_gate.weight", i)); // [N, G]
        v = op_add(v, op_mul(for_each_channel(op_scale(gate, config->value_gate_gain), config->head_dim), embedding));
    }
    return linear(pass_attend(pass, i, q, k, v), pass_weight(pass, "transformer.h.%d.attn.c_proj.weight", i)); // [N, C]
}

static Value mlp(const Pass *pass, int i, Value x) {
    Value hidden = op_relu_squared(linear(x, pass_weight(pass, "transformer.h.%d.mlp.c_fc.weight", i))); // [N, 4C]
    return linear(hidden, pass_weight(pass, "transformer.h.%d.mlp.c_proj.weight", i));                   // [N, C]
}

static void run_layer(const Pass *pass, int i, Residual *residual) {
    Value x = residual->x; // [N, C]
    if (pass->model->config.has_lambdas)
        x = op_add(op_mul(x, op_element(pass_weight(pass, "resid_lambdas"), i)),
                   op_mul(residual->first, op_element(pass_weight(pass, "x0_lambdas"), i)));
    x = pass_add(pass, x, attention(pass, i, pass_norm(pass, x)));
    residual->x = pass_add(pass, x, mlp(pass, i, pass_norm(pass, x)));
    if (i == pass->model->config.layers / 2) residual->middle = residual->x;
}

static Value finish(const Pass *pass, Residual residual) {
    if (!pass->model->config.has_backout) return pass_norm(pass, residual.x);
    return pass_norm(pass, op_sub(residual.x, op_mul(residual.middle, pass_weight(pass, "backout_lambda"))));
}

const Architecture NANOCHAT = {
    "nanochat", "NanoChatForCausalLM", "transformer.wte.weight", 1, declare, embed, run_layer, finish, false};
