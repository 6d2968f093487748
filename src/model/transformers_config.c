// Reads and writes the sizes, norm, activation and RoPE of a config.json, and refuses the settings that we lack.
#include "model/transformers_config.h"

#include "model/config_values.h"
#include "model/transformers_rope.h"
#include "model/transformers_windows.h"

const ConfigNames LLAMA_STYLE_NAMES = {
    .layers = "num_hidden_layers",
    .width = "hidden_size",
    .heads = "num_attention_heads",
    .context = "max_position_embeddings",
    .mlp_width = "intermediate_size",
    .kv_heads = "num_key_value_heads",
    .head_dim = "head_dim",
    .norm_epsilon = "rms_norm_eps",
};

// `size` starts as the class's default. `derived` is what follows from the other sizes, or 0 if nothing does.
static bool read_size(const json_t *config_json, const char *key, int64_t derived, int64_t *size) {
    if (!key || !*size || is_set_to_null(config_json, key)) *size = derived;
    if (key && !read_optional_size(config_json, key, size)) return false;
    if (!*size) return fail("%s is missing, or is not a size", key ? key : "the head size");
    return true;
}

static bool read_sizes(const json_t *config_json, const ConfigNames *names, Config *config) {
    if (!read_size(config_json, "vocab_size", 0, &config->vocab_size)) return false;
    if (!read_size(config_json, names->layers, 0, &config->layers)) return false;
    if (!read_size(config_json, names->width, 0, &config->width)) return false;
    if (!read_size(config_json, names->heads, 0, &config->heads)) return false;
    if (!read_size(config_json, names->context, 0, &config->context)) return false;
    if (!read_size(config_json, names->mlp_width, 4 * config->width, &config->mlp_width)) return false;
    if (!read_size(config_json, names->kv_heads, config->heads, &config->kv_heads)) return false;
    return read_size(config_json, names->head_dim, config->width / config->heads, &config->head_dim);
}

static bool check_activation(const json_t *config_json, const ConfigSchema *schema) {
    const json_t *activation = json_member(config_json, schema->activation_key);
    const char *name = json_text(config_json, schema->activation_key);
    if (!activation || !strcmp(name, schema->activation)) return true;
    if (schema->activation_alias && !strcmp(name, schema->activation_alias)) return true;
    return refuse_setting(schema->activation_key, activation);
}

bool read_common_config(const json_t *config_json, const ConfigSchema *schema, Config *config) {
    const Architecture *architecture = config->architecture;
    *config = schema->defaults;
    config->architecture = architecture;
    if (!read_sizes(config_json, schema->names, config)) return false;
    if (!check_fixed_settings(config_json)) return false;
    if (!check_activation(config_json, schema)) return false;
    if (!schema->has_windows && !check_no_windows(config_json, config)) return false;
    if (!schema->has_own_ropes && !read_rope(config_json, config)) return false;
    if (!read_optional_bool(config_json, "tie_word_embeddings", &config->has_tied_head)) return false;
    if (!read_optional_number(config_json, schema->names->norm_epsilon, &config->norm_epsilon)) return false;
    config_set_no_windows(config);
    return config_check(config); // already, so that the family may loop over the layers
}

static void write_size(json_t *config_json, const char *key, int64_t size) {
    if (key) json_object_set_new(config_json, key, json_integer(size));
}

bool write_common_config(const Config *config, const ConfigSchema *schema, json_t *config_json) {
    bool has_other_window =
        schema->has_windows ? config->long_window < config->context : config_has_sliding_window(config);
    if (has_other_window)
        return fail("this model attends to fewer tokens than its context of %lld, which Transformers' %s cannot do",
                    (long long)config->context, config->architecture->name);
    const ConfigNames *names = schema->names;
    json_object_set_new(config_json, schema->activation_key, json_string(schema->activation));
    json_object_set_new(config_json, names->norm_epsilon, json_real(config->norm_epsilon));
    json_object_set_new(config_json, "tie_word_embeddings", json_boolean(config->has_tied_head));
    write_size(config_json, "vocab_size", config->vocab_size);
    write_size(config_json, names->layers, config->layers);
    write_size(config_json, names->width, config->width);
    write_size(config_json, names->heads, config->heads);
    write_size(config_json, names->context, config->context);
    write_size(config_json, names->mlp_width, config->mlp_width);
    write_size(config_json, names->kv_heads, config->kv_heads);
    write_size(config_json, names->head_dim, config->head_dim);
    if (config->architecture->rope != ROPE_NONE) write_rope(config, config_json);
    return true;
}
