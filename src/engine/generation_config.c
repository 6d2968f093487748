// Reads sampling defaults and end tokens from generation_config.json.
#include "engine/generation_config.h"

#include "os/progress.h"
#include "tokenizer/transformers_settings.h"

#define END_TOKENS_KEY "eos_token_id"

// If the setting is absent, the target keeps its value.
static bool read_number(const json_t *config, const char *name, double min, double max, double *target) {
    const json_t *value = json_member(config, name);
    if (!value) return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < min || number > max)
        return fail(GENERATION_CONFIG_FILE ": %s must be a number from %.0f to %.0f", name, min, max);
    *target = number;
    return true;
}

bool read_sampling_defaults(const json_t *config, Sampling *sampling) {
    enum { MAX_TEMPERATURE = 1000 };
    const json_t *do_sample = json_member(config, "do_sample");
    if (do_sample && !json_is_boolean(do_sample))
        return fail(GENERATION_CONFIG_FILE ": do_sample must be true or false");
    if (json_is_true(do_sample)) sampling->temperature = 1; // Transformers leaves its own default out of the file
    if (!read_number(config, "temperature", 0, MAX_TEMPERATURE, &sampling->temperature)) return false;
    if (json_is_false(do_sample)) sampling->temperature = 0;

    double top_k = (double)sampling->top_k;
    if (!read_number(config, "top_k", -1, INT32_MAX, &top_k)) return false;
    sampling->top_k = MAX(0, (int64_t)top_k); // some files write -1 for all tokens
    return read_number(config, "top_p", 0, 1, &sampling->top_p) &&
           read_number(config, "min_p", 0, 1, &sampling->min_p) &&
           read_number(config, "repetition_penalty", 0, MAX_REPETITION_PENALTY, &sampling->repetition_penalty) &&
           read_number(config, "frequency_penalty", -MAX_PENALTY, MAX_PENALTY, &sampling->frequency_penalty) &&
           read_number(config, "presence_penalty", -MAX_PENALTY, MAX_PENALTY, &sampling->presence_penalty);
}

// Each with the number at which it has no effect. A list has none when it is empty.
static const struct {
    const char *name;
    double neutral;
} UNSUPPORTED_SETTINGS[] = {
    {"no_repeat_ngram_size", 0},
    {"top_h", 1},
    {"typical_p", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"forced_bos_token_id", -1},
    {"forced_eos_token_id", -1},
    {"bad_words_ids", 0},
    {"suppress_tokens", 0},
    {"begin_suppress_tokens", 0},
    {"sequence_bias", 0},
    {"stop_strings", 0},
    {"exponential_decay_length_penalty", 0},
};

static bool has_effect(const json_t *value, double neutral) {
    if (json_is_number(value)) return json_number_value(value) != neutral;
    return json_array_size(value) || json_object_size(value) || json_string_length(value);
}

void note_unsupported_settings(const json_t *config) {
    AUTO(text_free) Text names = {0};
    for (int i = 0; i < COUNT_OF(UNSUPPORTED_SETTINGS); i++) {
        const char *name = UNSUPPORTED_SETTINGS[i].name;
        if (has_effect(json_member(config, name), UNSUPPORTED_SETTINGS[i].neutral))
            text_printf(&names, "%s%s", names.count ? ", " : "", name);
    }
    if (names.count)
        note("Going on without what " GENERATION_CONFIG_FILE " sets and is not supported: %s", names.items);
}

static json_t *read_if_present(const char *folder, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    return is_file(path) ? json_read_object(path) : json_object();
}

json_t *generation_config_of_folder(const char *folder) {
    AUTO_JSON json_t *config = read_if_present(folder, GENERATION_CONFIG_FILE);
    if (!config) return NULL;
    if (json_member(config, END_TOKENS_KEY)) return json_incref(config);

    AUTO_JSON json_t *model_config = read_if_present(folder, MODEL_CONFIG_FILE);
    if (!model_config) return NULL;
    json_t *ends = json_member(model_config, END_TOKENS_KEY);
    if (!ends) ends = json_member(json_member(model_config, "text_config"), END_TOKENS_KEY);
    if (ends) json_object_set(config, END_TOKENS_KEY, ends);
    return json_incref(config);
}

static void append_id(const json_t *value, Ints *ids) {
    json_int_t id = json_integer_value(value);
    if (json_is_integer(value) && id >= 0 && id <= INT32_MAX) PUSH(ids, (int32_t)id);
}

void append_end_tokens(const json_t *config, Ints *end_tokens) {
    const json_t *ends = json_member(config, END_TOKENS_KEY); // one id, or a list
    append_id(ends, end_tokens);
    for (size_t i = 0; i < json_array_size(ends); i++) append_id(json_array_get(ends, i), end_tokens);
}
