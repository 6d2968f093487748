// Checks a Config, works out each layer's settings, and reads and writes it as JSON.
#include "model/config.h"

#include <math.h>

// A numeric member of Config, under its name in JSON.
typedef struct {
    const char *name;
    size_t offset;
    enum { KEY_INTEGER, KEY_REAL, KEY_BOOL } kind;
    // Every key that is added from now on must be optional. When it is missing it takes its default, so that older
    // checkpoints open. It is written only when it differs from that, because resuming a run compares the JSON.
    bool is_optional;
    double default_value;
    double min, max;
} ConfigKey;

// Where upstream's metadata has a name for a constant, it is the same here.
static const ConfigKey KEYS[] = {
    {"vocab_size", offsetof(Config, vocab_size), KEY_INTEGER, .min = 1, .max = 1 << 20},
    {"n_layer", offsetof(Config, layers), KEY_INTEGER, .min = 1, .max = MAX_LAYERS},
    {"n_embd", offsetof(Config, width), KEY_INTEGER, .min = 1, .max = 1 << 16},
    {"n_head", offsetof(Config, heads), KEY_INTEGER, .min = 1, .max = 1 << 10},
    {"n_kv_head", offsetof(Config, kv_heads), KEY_INTEGER, .min = 1, .max = 1 << 10},
    {"head_dim", offsetof(Config, head_dim), KEY_INTEGER, .min = 2, .max = 1 << 12},
    {"mlp_width", offsetof(Config, mlp_width), KEY_INTEGER, .min = 1, .max = 1 << 18},
    {"sequence_len", offsetof(Config, context), KEY_INTEGER, .min = 1, .max = 1 << 20},
    {"short_window", offsetof(Config, short_window), KEY_INTEGER, .min = 0, .max = 1 << 20},
    {"long_window", offsetof(Config, long_window), KEY_INTEGER, .min = 0, .max = 1 << 20},
    {"norm_epsilon", offsetof(Config, norm_epsilon), KEY_REAL, .min = 0, .max = 1},
    {"rope_base", offsetof(Config, rope_base), KEY_REAL, .min = 1, .max = 1e12},
    {"qk_gain", offsetof(Config, qk_gain), KEY_REAL, .min = 0, .max = 1e3},
    {"logit_cap", offsetof(Config, logit_cap), KEY_REAL, .min = 0, .max = 1e6},
    {"value_gate_width", offsetof(Config, value_gate_width), KEY_INTEGER, .min = 0, .max = 1 << 16},
    {"value_gate_gain", offsetof(Config, value_gate_gain), KEY_REAL, .min = 0, .max = 1e3},
    {"smear_width", offsetof(Config, smear_width), KEY_INTEGER, .min = 0, .max = 1 << 16},
    {"has_lambdas", offsetof(Config, has_lambdas), KEY_BOOL, .min = 0, .max = 1},
    {"has_backout", offsetof(Config, has_backout), KEY_BOOL, .min = 0, .max = 1},
    {"has_tied_head", offsetof(Config, has_tied_head), KEY_BOOL, .min = 0, .max = 1},
    {"rounds_rotary", offsetof(Config, rounds_rotary), KEY_BOOL, .min = 0, .max = 1},
    {"has_exit", offsetof(Config, has_exit), KEY_BOOL, .min = 0, .max = 1, .is_optional = true},
    {"rope_factor", offsetof(Config, rope_scaling.factor), KEY_REAL, .max = 1e6, .is_optional = true},
    {"rope_original_context", offsetof(Config, rope_scaling.original_context), KEY_INTEGER, .max = 1 << 20,
     .is_optional = true},
    {"rope_low_turns", offsetof(Config, rope_scaling.low_turns), KEY_REAL, .max = 1e6, .is_optional = true},
    {"rope_high_turns", offsetof(Config, rope_scaling.high_turns), KEY_REAL, .max = 1e6, .is_optional = true},
    {"local_rope_base", offsetof(Config, local_rope_base), KEY_REAL, .max = 1e12, .is_optional = true},
    {"no_rope_interval", offsetof(Config, no_rope_interval), KEY_INTEGER, .max = MAX_LAYERS, .is_optional = true},
    {"query_scalar", offsetof(Config, query_scalar), KEY_INTEGER, .max = 1e6, .is_optional = true},
};

static double get_value(const Config *config, const ConfigKey *key) {
    const void *member = (const char *)config + key->offset;
    if (key->kind == KEY_INTEGER) return (double)*(const int64_t *)member;
    if (key->kind == KEY_REAL) return *(const double *)member;
    return *(const bool *)member;
}

static bool check_range(const ConfigKey *key, double value) {
    if (value >= key->min && value <= key->max) return true;
    return fail("%s is %.10g, and must be from %.10g to the limit of %.10g", key->name, value, key->min, key->max);
}

static void set_value(Config *config, const ConfigKey *key, double value) {
    void *member = (char *)config + key->offset;
    if (key->kind == KEY_INTEGER)
        *(int64_t *)member = (int64_t)value;
    else if (key->kind == KEY_REAL)
        *(double *)member = value;
    else
        *(bool *)member = value != 0;
}

Config config_of_sizes(const Architecture *architecture, ModelSizes sizes) {
    Config config = {
        .architecture = architecture,
        .vocab_size = sizes.vocab_size,
        .layers = sizes.layers,
        .width = sizes.width,
        .heads = sizes.heads,
        .kv_heads = sizes.kv_heads,
        .head_dim = sizes.head_dim,
        .context = sizes.context,
    };
    config_set_no_windows(&config);
    return config;
}

void config_set_no_windows(Config *config) {
    snprintf(config->window_pattern, sizeof config->window_pattern, "L");
    config->short_window = config->context;
    config->long_window = config->context;
}

bool config_check(const Config *config) {
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        if (!check_range(&KEYS[i], get_value(config, &KEYS[i]))) return false;
    const char *pattern = config->window_pattern;
    if (!*pattern || strspn(pattern, "SL") < strlen(pattern))
        return fail("the window pattern \"%s\" must be made of S and L", pattern);
    if (config->heads % config->kv_heads)
        return fail("%lld key-value heads do not divide %lld heads", (long long)config->kv_heads,
                    (long long)config->heads);
    if (config->head_dim % 2) return fail("the head size %lld must be even", (long long)config->head_dim);
    return !config->architecture->check_config || config->architecture->check_config(config);
}

bool config_is_short_layer(const Config *config, int64_t layer) {
    return config->window_pattern[layer % (int64_t)strlen(config->window_pattern)] == 'S';
}

bool config_has_short_layers(const Config *config) { return strchr(config->window_pattern, 'S'); }

LayerConfig config_layer(const Config *config, int64_t layer) {
    const Architecture *architecture = config->architecture;
    bool is_short = config_is_short_layer(config, layer);
    bool skips_rope = config->no_rope_interval && (layer + 1) % config->no_rope_interval == 0;
    int64_t query_scalar = config->query_scalar ? config->query_scalar : config->head_dim;
    LayerConfig layer_config = {
        .window = is_short ? config->short_window : config->long_window,
        .scale = 1 / sqrtf((float)query_scalar),
        .has_rope = architecture->rope != ROPE_NONE && !skips_rope,
        .rope_table = is_short && config->local_rope_base > 0 ? ROPE_TABLE_LOCAL : ROPE_TABLE_MAIN,
    };
    if (architecture->adjust_layer) architecture->adjust_layer(config, layer, &layer_config);
    return layer_config;
}

bool config_has_sliding_window(const Config *config) {
    for (int64_t layer = 0; layer < config->layers; layer++)
        if (config_layer(config, layer).window < config->context) return true;
    return false;
}

void config_extend_context(Config *config, int64_t length) {
    if (length <= config->context) return;
    config->context = length;
    if (!config->architecture->window_follows_context) return;
    if (!config_has_short_layers(config)) config->short_window = length;
    config->long_window = length;
}

static json_t *value_to_json(const ConfigKey *key, double value) {
    if (key->kind == KEY_INTEGER) return json_integer((json_int_t)value);
    if (key->kind == KEY_REAL) return json_real(value);
    return json_boolean(value != 0);
}

json_t *config_to_json(const Config *config) {
    json_t *object =
        json_pack("{s:s, s:s}", "architecture", config->architecture->name, "window_pattern", config->window_pattern);
    for (const ConfigKey *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++) {
        double value = get_value(config, key);
        if (key->is_optional && value == key->default_value) continue;
        json_object_set_new(object, key->name, value_to_json(key, value));
    }
    return object;
}

static bool has_right_type(const ConfigKey *key, const json_t *value) {
    if (key->kind == KEY_INTEGER) return json_is_integer(value);
    if (key->kind == KEY_REAL) return json_is_number(value);
    return json_is_boolean(value);
}

static bool read_key(const json_t *object, const ConfigKey *key, Config *config) {
    const json_t *stored = json_object_get(object, key->name);
    double value = key->default_value;
    if (stored || !key->is_optional) {
        if (!has_right_type(key, stored)) return fail("%s is missing or has the wrong type", key->name);
        value = key->kind == KEY_BOOL ? json_is_true(stored) : json_number_value(stored);
    }
    if (!check_range(key, value)) return false;
    set_value(config, key, value);
    return true;
}

static bool is_known_key(const char *name) {
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        if (!strcmp(name, KEYS[i].name)) return true;
    return !strcmp(name, "architecture") || !strcmp(name, "window_pattern");
}

// A key that we don't know would change the arithmetic in a way that we can't follow.
static bool check_keys_are_known(const json_t *object) {
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        if (!is_known_key(name))
            return fail("its model_config has the unknown key \"%.80s\": a later release may have written it", name);
    }
    return true;
}

bool config_from_json(const json_t *object, const Architecture *architecture, Config *config) {
    *config = (Config){.architecture = architecture};
    if (!check_keys_are_known(object)) return false;
    const char *pattern = json_text(object, "window_pattern");
    if (strlen(pattern) > MAX_PATTERN) return fail("the window pattern is longer than the limit of %d", MAX_PATTERN);
    snprintf(config->window_pattern, sizeof config->window_pattern, "%s", pattern);
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        if (!read_key(object, &KEYS[i], config)) return false;
    return config_check(config);
}
