// Checks the types of config.json's values, and lists the settings that we lack.
#include "model/config_values.h"

bool read_optional_number(const json_t *object, const char *key, double *value) {
    const json_t *member = json_member(object, key);
    if (!member) return true;
    if (!json_is_number(member)) return fail("%s is not a number", key);
    *value = json_number_value(member);
    return true;
}

bool read_optional_size(const json_t *object, const char *key, int64_t *value) {
    const json_t *member = json_member(object, key);
    if (!member) return true;
    json_int_t size = json_integer_value(member);
    if (size <= 0 || size > INT32_MAX) return fail("%s is not a size", key);
    *value = size;
    return true;
}

bool read_optional_bool(const json_t *object, const char *key, bool *value) {
    const json_t *member = json_member(object, key);
    if (!member) return true;
    if (!json_is_boolean(member)) return fail("%s is not true or false", key);
    *value = json_is_true(member);
    return true;
}

bool refuse_setting(const char *key, const json_t *value) {
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    return fail("%s = %.80s is not supported", key, text);
}

// We have only one value of each. The key must be absent, null or that value.
static const struct {
    const char *key, *value; // in JSON
} FIXED_SETTINGS[] = {
    {"quantization_config", "null"},
    {"per_layer_config", "{}"},
    // Linear layers
    {"attention_bias", "false"},
    {"mlp_bias", "false"},
    {"num_experts", "0"},
    {"num_local_experts", "0"},
    // RoPE
    {"rope_interleaved", "false"},
    {"partial_rotary_factor", "1"},
    // Attention
    {"is_causal", "true"},
    {"use_bidirectional_attention", "false"},
    {"add_cross_attention", "false"},
    {"attention_chunk_size", "null"},
    {"num_kv_shared_layers", "0"},
    {"attn_logit_softcapping", "null"},
    {"scale_attn_weights", "true"},
    {"scale_attn_by_inverse_layer_idx", "false"},
};

// As in Python, 1 equals 1.0.
static bool have_same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b)) return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

bool check_fixed_settings(const json_t *object) {
    for (int i = 0; i < COUNT_OF(FIXED_SETTINGS); i++) {
        const json_t *value = json_member(object, FIXED_SETTINGS[i].key);
        AUTO_JSON json_t *supported = json_loads(FIXED_SETTINGS[i].value, JSON_DECODE_ANY, NULL);
        if (value && !have_same_value(value, supported)) return refuse_setting(FIXED_SETTINGS[i].key, value);
    }
    return true;
}
