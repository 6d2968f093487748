// Turns Transformers' list of layer types into our window pattern, and back.
#include "model/transformers_windows.h"

#include "model/config_values.h"

#define SLIDING "sliding_attention"
#define FULL "full_attention"

enum { QWEN_WINDOW = 4096, QWEN_FULL_LAYERS = 28 };

// Leaves `slides` as it is if there is no list.
static bool read_layer_types(const json_t *config_json, int64_t layers, bool *slides) {
    const json_t *types = json_member(config_json, "layer_types");
    if (!types) return true;
    if ((int64_t)json_array_size(types) != layers) return fail("layer_types must list %lld layers", (long long)layers);
    for (int64_t layer = 0; layer < layers; layer++) {
        const json_t *type = json_array_get(types, layer);
        const char *name = json_is_string(type) ? json_string_value(type) : "";
        slides[layer] = !strcmp(name, SLIDING);
        if (!slides[layer] && strcmp(name, FULL) != 0) return refuse_setting("layer_types", type);
    }
    return true;
}

static bool repeats_every(const bool *slides, int64_t layers, int64_t period) {
    for (int64_t layer = period; layer < layers; layer++)
        if (slides[layer] != slides[layer - period]) return false;
    return true;
}

// The shortest pattern that gives these layers.
static bool set_pattern(Config *config, const bool *slides) {
    int64_t period = 1;
    while (!repeats_every(slides, config->layers, period)) period++;
    if (period > MAX_PATTERN) return fail("layer_types must repeat within the limit of %d layers", MAX_PATTERN);
    for (int64_t layer = 0; layer < period; layer++) config->window_pattern[layer] = slides[layer] ? 'S' : 'L';
    config->window_pattern[period] = '\0';
    return true;
}

static bool read_window_size(const json_t *config_json, const WindowDefaults *defaults, int64_t *size) {
    bool is_on = !defaults->has_switch;
    if (defaults->has_switch && !read_optional_bool(config_json, "use_sliding_window", &is_on)) return false;
    *size = 0;
    if (!is_on || is_set_to_null(config_json, "sliding_window")) return true;
    *size = defaults->size;
    return read_optional_size(config_json, "sliding_window", size);
}

bool read_windows(const json_t *config_json, const WindowDefaults *defaults, Config *config) {
    int64_t size;
    if (!read_window_size(config_json, defaults, &size)) return false;
    bool slides[MAX_LAYERS] = {0};
    if (size || !defaults->has_switch) memcpy(slides, defaults->slides, sizeof slides);
    if (!read_layer_types(config_json, config->layers, slides)) return false;
    if (!set_pattern(config, slides)) return false;
    if (!config_has_short_layers(config)) return true;
    if (!size) return fail("layer_types has " SLIDING ", but sliding_window is null or switched off");
    config->short_window = size - 1;
    return true;
}

bool read_qwen_windows(const json_t *config_json, Config *config) {
    double full_layers = QWEN_FULL_LAYERS;
    if (!read_optional_number(config_json, "max_window_layers", &full_layers)) return false;
    WindowDefaults defaults = {.size = QWEN_WINDOW, .has_switch = true};
    for (int layer = 0; layer < config->layers; layer++) defaults.slides[layer] = layer >= full_layers;
    return read_windows(config_json, &defaults, config);
}

bool check_no_windows(const json_t *config_json, const Config *config) {
    // A window is harmless if it is switched off, or if it covers the context.
    const json_t *window = json_member(config_json, "sliding_window");
    bool is_off = !window || json_is_false(json_member(config_json, "use_sliding_window"));
    if (!is_off && json_number_value(window) < (double)config->context) return refuse_setting("sliding_window", window);
    return true;
}

void write_windows(const Config *config, json_t *config_json) {
    json_t *types = json_array();
    for (int64_t layer = 0; layer < config->layers; layer++)
        json_array_append_new(types, json_string(config_is_short_layer(config, layer) ? SLIDING : FULL));
    json_object_set_new(config_json, "layer_types", types);
    if (config_has_short_layers(config))
        json_object_set_new(config_json, "sliding_window", json_integer(config->short_window + 1));
}

void write_switched_windows(const Config *config, json_t *config_json) {
    if (!config_has_short_layers(config)) return;
    json_object_set_new(config_json, "use_sliding_window", json_true());
    write_windows(config, config_json);
}
