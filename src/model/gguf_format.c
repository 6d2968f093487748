// Translates a Config and our tensor names for llama.cpp, as the architecture's GgufFormat directs.
#include "model/gguf_format.h"

#include "model/rope.h"

void set_integer_key(json_t *keys, const char *name, int64_t value) {
    json_object_set_new(keys, name, json_integer(value));
}

void set_real_key(json_t *keys, const char *name, double value) { json_object_set_new(keys, name, json_real(value)); }

bool gguf_needs_rope_divisors(const Config *config) {
    return config->rope_scaling.factor > 0 && config->rope_scaling.original_context > 0;
}

void gguf_rope_divisors(const Config *config, float *divisors) {
    Config unscaled = *config;
    unscaled.rope_scaling = (RopeScaling){0};
    for (int64_t pair = 0; pair < config->head_dim / 2; pair++)
        divisors[pair] =
            rope_frequency(&unscaled, ROPE_TABLE_MAIN, pair) / rope_frequency(config, ROPE_TABLE_MAIN, pair);
}

bool write_llama_keys(const Config *config, json_t *keys) {
    set_integer_key(keys, "attention.head_count_kv", config->kv_heads);
    set_integer_key(keys, "attention.key_length", config->head_dim);
    set_integer_key(keys, "attention.value_length", config->head_dim);
    set_real_key(keys, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    set_integer_key(keys, "rope.dimension_count", config->head_dim);
    set_real_key(keys, "rope.freq_base", config->rope_base);
    if (config->rope_scaling.factor > 0 && !gguf_needs_rope_divisors(config)) {
        json_object_set_new(keys, "rope.scaling.type", json_string("linear"));
        set_real_key(keys, "rope.scaling.factor", config->rope_scaling.factor);
    }
    return true;
}

// A window leaves out the query, so one that is a token short of the context still hides nothing.
static bool hides_tokens(const Config *config) {
    for (int64_t layer = 0; layer < config->layers; layer++)
        if (config_layer(config, layer).window + 1 < config->context) return true;
    return false;
}

// llama.cpp would load such a file, and run it without the feature.
static bool check_features(const Config *config) {
    const GgufFormat *format = &config->architecture->gguf;
    if (!format->name)
        return fail("llama.cpp has no %s architecture, so this model can't be a GGUF file. Pretrain one with "
                    "`base-train --architecture llama` or qwen3, or run this one with `nanochat serve`",
                    config->architecture->name);
    if (hides_tokens(config) && !format->has_windows)
        return fail("this model has a sliding window, and llama.cpp's %s has none", format->name);
    if (gguf_needs_rope_divisors(config) && !format->has_rope_divisors)
        return fail("this model has Llama 3's RoPE scaling, and llama.cpp's %s does not", format->name);
    return true;
}

json_t *config_to_gguf(const Config *config) {
    if (!check_features(config)) return NULL;
    AUTO_JSON json_t *keys = json_object();
    set_integer_key(keys, "vocab_size", config->vocab_size);
    set_integer_key(keys, "block_count", config->layers);
    set_integer_key(keys, "context_length", config->context);
    set_integer_key(keys, "embedding_length", config->width);
    set_integer_key(keys, "feed_forward_length", config->mlp_width);
    set_integer_key(keys, "attention.head_count", config->heads);
    if (!config->architecture->gguf.write_keys(config, keys)) return NULL;
    return json_incref(keys);
}

// For the names that Llama and its variants have in Transformers.
static const TensorRename COMMON_RENAMES[] = {
    {"model.embed_tokens", "token_embd"},
    {"model.norm", "output_norm"},
    {"lm_head", "output"},
    {"model.layers", "blk"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {0},
};

// Takes over `name`, and returns it with every rename that matches applied.
static char *apply_renames(char *name, const TensorRename *renames) {
    for (const TensorRename *rename = renames; rename && rename->ours; rename++) {
        const char *match = strstr(name, rename->ours);
        if (!match) continue;
        char *renamed =
            format_string("%.*s%s%s", (int)(match - name), name, rename->theirs, match + strlen(rename->ours));
        free(name);
        name = renamed;
    }
    return name;
}

char *gguf_tensor_name(const Config *config, const char *our_name) {
    char *name = apply_renames(format_string("%s", our_name), config->architecture->gguf.renames);
    return apply_renames(name, COMMON_RENAMES);
}
