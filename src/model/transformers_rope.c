// Of Transformers' types of RoPE we have "default", "linear" and "llama3". The others, such as "yarn", are refused.
#include "model/transformers_rope.h"

#include "model/config_values.h"

#define ORIGINAL_CONTEXT_KEY "original_max_position_embeddings"

static bool read_factor(const json_t *parameters, const char *type, const char *key, double *factor) {
    *factor = json_number_value(json_member(parameters, key));
    if (*factor <= 0) return fail("RoPE of the type %s needs a positive %s", type, key);
    return true;
}

static bool read_llama3_scaling(const json_t *parameters, int64_t context, RopeScaling *scaling) {
    if (!read_factor(parameters, "llama3", "factor", &scaling->factor)) return false;
    if (!read_factor(parameters, "llama3", "low_freq_factor", &scaling->low_turns)) return false;
    if (!read_factor(parameters, "llama3", "high_freq_factor", &scaling->high_turns)) return false;
    if (scaling->high_turns < scaling->low_turns) return fail("high_freq_factor is below low_freq_factor");
    scaling->original_context = context;
    return read_optional_size(parameters, ORIGINAL_CONTEXT_KEY, &scaling->original_context);
}

bool read_rope_parameters(const json_t *parameters, int64_t context, double *base, RopeScaling *scaling) {
    if (!parameters) return true;
    if (!json_is_object(parameters)) return fail("rope_scaling and rope_parameters must be objects");
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)parameters, key, value) {
        if (json_is_object(value)) return fail("RoPE parameters for %.80s alone are not supported", key);
    }
    if (!check_fixed_settings(parameters)) return false;
    if (!read_optional_number(parameters, "rope_theta", base)) return false;

    const char *type_key = json_member(parameters, "rope_type") ? "rope_type" : "type"; // its older name
    if (!json_member(parameters, type_key)) return true;
    const char *type = json_text(parameters, type_key);
    *scaling = (RopeScaling){0};
    if (!strcmp(type, "default")) return true;
    if (!strcmp(type, "linear")) return read_factor(parameters, type, "factor", &scaling->factor);
    if (!strcmp(type, "llama3")) return read_llama3_scaling(parameters, context, scaling);
    return refuse_setting("rope_type", json_member(parameters, type_key));
}

bool read_rope(const json_t *config_json, Config *config) {
    if (!read_optional_number(config_json, "rope_theta", &config->rope_base)) return false;
    const json_t *parameters = json_member(config_json, "rope_scaling");
    bool is_empty = json_is_object(parameters) && !json_object_size(parameters);
    if (!parameters || is_empty) parameters = json_member(config_json, "rope_parameters");
    RopeScaling *scaling = &config->rope_scaling;
    if (!read_rope_parameters(parameters, config->context, &config->rope_base, scaling)) return false;
    if (!scaling->original_context) return true;
    return read_optional_size(config_json, ORIGINAL_CONTEXT_KEY, &scaling->original_context); // the top level's wins
}

void write_rope(const Config *config, json_t *config_json) {
    json_object_set_new(config_json, "rope_theta", json_real(config->rope_base));
    RopeScaling scaling = config->rope_scaling;
    if (scaling.factor == 0) return;
    const char *type = scaling.original_context ? "llama3" : "linear";
    json_t *parameters = json_pack("{s:s, s:f}", "rope_type", type, "factor", scaling.factor);
    if (scaling.original_context) {
        json_object_set_new(parameters, "low_freq_factor", json_real(scaling.low_turns));
        json_object_set_new(parameters, "high_freq_factor", json_real(scaling.high_turns));
        json_object_set_new(parameters, ORIGINAL_CONTEXT_KEY, json_integer(scaling.original_context));
    }
    json_object_set_new(config_json, "rope_scaling", parameters);
}
