// SmolLM3: Llama in which every fourth layer has no RoPE (NoPE), which helps it on long texts. Such a layer knows
// positions only through the causal mask. config_layer says which they are, so the forward pass is Llama's.
#include "model/architectures/llama.h"
#include "model/config_values.h"
#include "model/transformers_windows.h"

#define ROPE_LAYERS_KEY "no_rope_layers" // despite its name, it has a 1 for each layer with RoPE, and a 0 for the rest
enum { DEFAULT_NO_ROPE_INTERVAL = 4 };

static const ConfigSchema SCHEMA = {
    .names = &LLAMA_STYLE_NAMES,
    .activation_key = "hidden_act",
    .activation = "silu",
    .defaults = {.vocab_size = 128256,
                 .layers = 36,
                 .width = 2048,
                 .heads = 16,
                 .kv_heads = 4,
                 .mlp_width = 11008,
                 .context = 32768,
                 .norm_epsilon = 1e-6,
                 .rope_base = 2e6,
                 .has_tied_head = true},
    .has_windows = true,
};

static bool read_rope_layers(const json_t *config_json, Config *config) {
    const json_t *list = json_member(config_json, ROPE_LAYERS_KEY);
    if (!list) {
        config->no_rope_interval = DEFAULT_NO_ROPE_INTERVAL;
        return read_optional_size(config_json, "no_rope_layer_interval", &config->no_rope_interval);
    }
    // The first 0 gives the interval, which the rest must keep to.
    for (int layer = 0; layer < config->layers; layer++) {
        const json_t *entry = json_array_get(list, layer);
        if (!json_is_integer(entry)) return fail(ROPE_LAYERS_KEY " must have a 0 or a 1 for each layer");
        bool has_rope = json_integer_value(entry) != 0;
        if (!has_rope && !config->no_rope_interval) config->no_rope_interval = layer + 1;
        if (has_rope != config_layer(config, layer).has_rope) return refuse_setting(ROPE_LAYERS_KEY, list);
    }
    return true;
}

static bool read_config(const json_t *config_json, Config *config) {
    if (!read_common_config(config_json, &SCHEMA, config)) return false;
    if (!read_rope_layers(config_json, config)) return false;
    WindowDefaults windows = {.has_switch = true};
    for (int layer = 0; layer < config->layers; layer++) windows.slides[layer] = !config_layer(config, layer).has_rope;
    return read_windows(config_json, &windows, config);
}

static bool write_config(const Config *config, json_t *config_json) {
    if (!write_common_config(config, &SCHEMA, config_json)) return false;
    write_switched_windows(config, config_json);
    json_t *list = json_array();
    for (int layer = 0; layer < config->layers; layer++)
        json_array_append_new(list, json_integer(config_layer(config, layer).has_rope));
    json_object_set_new(config_json, ROPE_LAYERS_KEY, list);
    return true;
}

static bool write_gguf_keys(const Config *config, json_t *keys) {
    for (int layer = 0; layer < config->layers; layer++) {
        bool has_rope_there = (layer + 1) % DEFAULT_NO_ROPE_INTERVAL != 0;
        if (config_layer(config, layer).has_rope != has_rope_there)
            return fail("llama.cpp's smollm3 leaves RoPE out of every fourth layer, and this model's " ROPE_LAYERS_KEY
                        " differ");
    }
    return write_llama_keys(config, keys);
}

const Architecture SMOLLM3 = {
    .name = "smollm3",
    .declare = llama_declare,
    .embed = llama_embed,
    .layer = llama_layer,
    .finish = llama_finish,
    .embedding = EMBEDDING,
    .rope = ROPE_USUAL,
    .window_follows_context = true,
    .transformers = {.class_name = "SmolLM3ForCausalLM", .read_config = read_config, .write_config = write_config},
    .gguf = {.name = "smollm3", .write_keys = write_gguf_keys, .rope_pairs_neighbours = true},
    .training = &FINETUNE_DEFAULTS,
};
