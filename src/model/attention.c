// Prepares queries and keys, and attends either within whole rows (training, scoring) or to the KV cache (generating).
#include "model/attention.h"

#include "model/rope.h"

static void rope_and_qk_norm(const Pass *pass, const RotaryAttention *attention, Value *q, Value *k) {
    if (!pass->cache->is_dense) {
        *q = op_rope_qk_norm(attention, attention->q);
        *k = op_rope_qk_norm(attention, attention->k);
        return;
    }
    // With few rows an op costs the same whatever its size, so queries and keys go through as one. As matrices they are
    // neighbours in the product that made them. XLA sees that, and copies nothing to concatenate them.
    const Config *config = &pass->model->config;
    int64_t N = pass->length, H = config->heads, G = config->kv_heads, D = config->head_dim;
    Value parts[] = {RESHAPE(attention->q, N, H * D), RESHAPE(attention->k, N, G * D)};
    Value both = RESHAPE(op_concat(parts, 2, 1), 1, N, H + G, D);
    both = op_rope_qk_norm(attention, both);
    *q = op_slice(both, 2, 0, H);
    *k = op_slice(both, 2, H, G);
}

static Value attend_to_cache(const Pass *pass, int64_t layer, const RotaryAttention *attention) {
    const Config *config = &pass->model->config;
    int64_t N = pass->length, H = config->heads, G = config->kv_heads, D = config->head_dim;
    Value q, k;
    rope_and_qk_norm(pass, attention, &q, &k);
    q = RESHAPE(q, N, H, D);
    Value v = RESHAPE(attention->v, N, G * D);
    k = RESHAPE(k, N, G * D);
    return cache_attend(pass->cache, pass->model, layer, pass->positions, q, k, v);
}

Value pass_attention(const Pass *pass, int64_t layer, Value q, Value k, Value v) {
    if (pass->skips && !pass->cache) return q; // nothing will read it
    const Config *config = &pass->model->config;
    LayerConfig layer_config = config_layer(config, layer);
    int64_t B = pass->batch, T = pass->length, H = config->heads, G = config->kv_heads, D = config->head_dim;

    RotaryAttention attention = {
        .norm = {.epsilon = (float)config->norm_epsilon, .gain = (float)config->qk_gain},
        .options = {.window = layer_config.window, .scale = layer_config.scale},
        .layout = pass->layout,
    };
    if (layer_config.has_rope) {
        bool is_packed = pass->layout.ends != NULL;
        Value angles = rope_angles(pass->model, layer_config.rope_table, pass->positions, !pass->cache && !is_packed);
        if (is_packed) angles = RESHAPE(angles, B, T, D); // each row has its own
        int channels = angles->type.rank - 1;
        attention.cos = op_slice(angles, channels, 0, D / 2);     // [T, D / 2]
        attention.sin = op_slice(angles, channels, D / 2, D / 2); // [T, D / 2]
    }
    attention.q = RESHAPE(q, B, T, H, D);
    attention.k = RESHAPE(k, B, T, G, D);
    attention.v = RESHAPE(v, B, T, G, D);

    Value heads =
        pass->cache ? attend_to_cache(pass, layer, &attention) : device_attention(pass->model->device, &attention);
    return op_reshape(heads, q->type);
}
