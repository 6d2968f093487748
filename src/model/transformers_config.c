// Reads and writes the sizes, norm, activation and RoPE of a config.json, and refuses the settings that we lack.
#include "model/transformers_config.h"

static const double DEFAULT_ROPE_BASE = 1e4;

const ConfigNames LLAMA_STYLE_NAMES = {
    .layers = "num_hidden_layers",
    .width = "hidden_size",
    .heads = "num_attention_heads",
    .context = "max_position_embeddings",
    .mlp_width = "intermediate_size",
    .kv_heads = "num_key_value_heads",
    .head_dim = "head_dim",
    .norm_epsilon = "rms_norm_eps",
    .activation = "hidden_act",
    .needs_mlp_width = true,
};

// Settings that change the arithmetic, and of which we have only one value. Each must be absent, null or that value.
static const struct {
    const char *key, *value; // in JSON
} FIXED_SETTINGS[] = {
    {"quantization_config", "null"}, {"attention_bias", "false"},
    {"mlp_bias", "false"},           {"rope_interleaved", "false"},
    {"partial_rotary_factor", "1"},  {"add_cross_attention", "false"},
    {"scale_attn_weights", "true"},  {"scale_attn_by_inverse_layer_idx", "false"},
    {"rope_type", "\"default\""},    {"type", "\"default\""},
};

static bool refuse(const char *key, const json_t *value) {
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    return fail("%s = %.80s is not supported", key, text);
}

// As in Python, 1 equals 1.0.
static bool have_same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b)) return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

static bool check_fixed_settings(const json_t *object) {
    for (int i = 0; i < COUNT_OF(FIXED_SETTINGS); i++) {
        const json_t *value = json_member(object, FIXED_SETTINGS[i].key);
        AUTO_JSON json_t *supported = json_loads(FIXED_SETTINGS[i].value, JSON_DECODE_ANY, NULL);
        if (value && !have_same_value(value, supported)) return refuse(FIXED_SETTINGS[i].key, value);
    }
    return true;
}

// A window is harmless if it is switched off, or if it covers the context. Transformers' counts the query.
static bool check_no_sliding_window(const json_t *config_json, int64_t context) {
    const json_t *window = json_member(config_json, "sliding_window");
    bool is_off = !window || json_is_false(json_member(config_json, "use_sliding_window"));
    if (is_off || json_number_value(window) >= (double)context) return true;
    return refuse("sliding_window", window);
}

static bool read_size(const json_t *config_json, const char *key, int64_t *size) {
    *size = json_integer_value(json_member(config_json, key));
    if (*size <= 0 || *size > INT32_MAX) return fail("%s is missing, or is not a size", key);
    return true;
}

static bool read_optional_size(const json_t *config_json, const char *key, int64_t *size) {
    if (!key || !json_member(config_json, key)) return true;
    return read_size(config_json, key, size);
}

static bool read_sizes(const json_t *config_json, const ConfigNames *names, Config *config) {
    if (!read_size(config_json, "vocab_size", &config->vocab_size)) return false;
    if (!read_size(config_json, names->layers, &config->layers)) return false;
    if (!read_size(config_json, names->width, &config->width)) return false;
    if (!read_size(config_json, names->heads, &config->heads)) return false;
    if (!read_size(config_json, names->context, &config->context)) return false;

    config->mlp_width = 4 * config->width;
    config->kv_heads = config->heads;
    config->head_dim = config->width / config->heads;
    if (names->needs_mlp_width && !read_size(config_json, names->mlp_width, &config->mlp_width)) return false;
    if (!read_optional_size(config_json, names->mlp_width, &config->mlp_width)) return false;
    if (!read_optional_size(config_json, names->kv_heads, &config->kv_heads)) return false;
    return read_optional_size(config_json, names->head_dim, &config->head_dim);
}

static bool check_activation(const json_t *config_json, const ConfigSchema *schema) {
    const json_t *activation = json_member(config_json, schema->names->activation);
    const char *name = json_text(config_json, schema->names->activation);
    if (!activation || !strcmp(name, schema->activation)) return true;
    if (schema->activation_alias && !strcmp(name, schema->activation_alias)) return true;
    return refuse(schema->names->activation, activation);
}

bool read_optional_number(const json_t *object, const char *key, double *value) {
    const json_t *member = json_member(object, key);
    if (!member) return true;
    if (!json_is_number(member)) return fail("%s is not a number", key);
    *value = json_number_value(member);
    return true;
}

// Transformers 4 has rope_theta at the top and the rest under rope_scaling. Version 5 has all under rope_parameters.
static bool read_rope(const json_t *config_json, Config *config) {
    const json_t *rope = json_member(config_json, "rope_scaling");
    if (!rope) rope = json_member(config_json, "rope_parameters");
    if (!check_fixed_settings(rope)) return false;
    config->rope_base = DEFAULT_ROPE_BASE;
    if (!read_optional_number(config_json, "rope_theta", &config->rope_base)) return false;
    return read_optional_number(rope, "rope_theta", &config->rope_base);
}

bool read_common_config(const json_t *config_json, const ConfigSchema *schema, Config *config) {
    if (!read_sizes(config_json, schema->names, config)) return false;
    if (!check_fixed_settings(config_json)) return false;
    if (!check_no_sliding_window(config_json, config->context)) return false;
    if (!read_rope(config_json, config)) return false;
    if (!check_activation(config_json, schema)) return false;

    snprintf(config->window_pattern, sizeof config->window_pattern, "L");
    config->short_window = config->context;
    config->long_window = config->context;
    const json_t *tied = json_member(config_json, "tie_word_embeddings");
    config->has_tied_head = tied ? json_is_true(tied) : schema->ties_head_by_default;
    config->norm_epsilon = schema->default_norm_epsilon;
    return read_optional_number(config_json, schema->names->norm_epsilon, &config->norm_epsilon);
}

static void write_size(json_t *config_json, const char *key, int64_t size) {
    if (key) json_object_set_new(config_json, key, json_integer(size));
}

bool write_common_config(const Config *config, const ConfigSchema *schema, json_t *config_json) {
    if (config_has_sliding_window(config))
        return fail("this model attends to fewer tokens than its context of %lld, which Transformers' %s cannot do",
                    (long long)config->context, config->architecture->name);
    const ConfigNames *names = schema->names;
    json_object_set_new(config_json, names->activation, json_string(schema->activation));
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
    if (config->architecture->rope != ROPE_NONE)
        json_object_set_new(config_json, "rope_theta", json_real(config->rope_base));
    return true;
}
