#include "model/config.h"

#include "model/architecture.h"

const Architecture *architecture_named(const char *name) {
    static const Architecture *const all[] = {&NANOCHAT, &GPT2, &LLAMA};
    for (int i = 0; i < COUNT_OF(all); i++)
        if (!strcmp(all[i]->name, name)) return all[i];
    return fail_null("the architecture \"%s\" is not supported: nanochat, gpt2 and llama are", name);
}

typedef struct {
    const char *name;
    enum { WHOLE, REAL, FLAG } kind;
    size_t offset;
    double min, max;
} Member;

// Where upstream's metadata has a name for a constant, it is the same here.
static const Member members[] = {
    {"vocab_size", WHOLE, offsetof(Config, vocab_size), 1, 1 << 20},
    {"n_layer", WHOLE, offsetof(Config, layers), 1, 256},
    {"n_embd", WHOLE, offsetof(Config, width), 1, 1 << 16},
    {"n_head", WHOLE, offsetof(Config, heads), 1, 1 << 10},
    {"n_kv_head", WHOLE, offsetof(Config, kv_heads), 1, 1 << 10},
    {"head_dim", WHOLE, offsetof(Config, head_dim), 2, 1 << 12},
    {"mlp_width", WHOLE, offsetof(Config, mlp_width), 1, 1 << 18},
    {"sequence_len", WHOLE, offsetof(Config, context), 1, 1 << 20},
    {"short_window", WHOLE, offsetof(Config, short_window), 0, 1 << 20},
    {"long_window", WHOLE, offsetof(Config, long_window), 0, 1 << 20},
    {"norm_epsilon", REAL, offsetof(Config, norm_epsilon), 0, 1},
    {"rope_base", REAL, offsetof(Config, rope_base), 1, 1e12},
    {"qk_gain", REAL, offsetof(Config, qk_gain), 0, 1e3},
    {"logit_cap", REAL, offsetof(Config, logit_cap), 0, 1e6},
    {"value_gate_width", WHOLE, offsetof(Config, value_gate_width), 0, 1 << 16},
    {"value_gate_gain", REAL, offsetof(Config, value_gate_gain), 0, 1e3},
    {"smear_width", WHOLE, offsetof(Config, smear_width), 0, 1 << 16},
    {"has_lambdas", FLAG, offsetof(Config, has_lambdas), 0, 1},
    {"has_backout", FLAG, offsetof(Config, has_backout), 0, 1},
    {"has_tied_head", FLAG, offsetof(Config, has_tied_head), 0, 1},
    {"rounds_rotary", FLAG, offsetof(Config, rounds_rotary), 0, 1},
};

static double value_of(const Config *config, const Member *member) {
    const void *at = (const char *)config + member->offset;
    return member->kind == WHOLE  ? (double)*(const int64_t *)at
           : member->kind == REAL ? *(const double *)at
                                  : *(const bool *)at;
}

bool config_check(const Config *config) {
    for (const Member *member = members; member < members + COUNT_OF(members); member++) {
        double value = value_of(config, member);
        if (!(value >= member->min && value <= member->max))
            return fail("%s is %.10g, and must be from %.10g to the limit of %.10g", member->name, value, member->min,
                        member->max);
    }
    const char *pattern = config->window_pattern;
    if (!*pattern || pattern[strspn(pattern, "SL")])
        return fail("the window pattern \"%s\" must be made of S and L", pattern);
    if (config->heads % config->kv_heads)
        return fail("%lld key-value heads do not divide %lld heads", (long long)config->kv_heads,
                    (long long)config->heads);
    if (config->head_dim % 2) return fail("the head size %lld must be even", (long long)config->head_dim);
    if (config->architecture == &GPT2 &&
        (config->heads * config->head_dim != config->width || config->kv_heads != config->heads))
        return fail("%lld heads do not divide the width %lld", (long long)config->heads, (long long)config->width);
    if (!config->architecture->rope_sign && config->context > config->long_window)
        return fail("the model has learned only %lld positions", (long long)config->long_window);
    int64_t gate_width = MAX(config->smear_width, config->value_gate_width);
    return config->width >= gate_width || fail("the width %lld is less than the %lld channels that the gates read",
                                               (long long)config->width, (long long)gate_width);
}

json_t *config_to_json(const Config *config) {
    json_t *object =
        json_pack("{s:s, s:s}", "architecture", config->architecture->name, "window_pattern", config->window_pattern);
    for (const Member *member = members; member < members + COUNT_OF(members); member++) {
        double value = value_of(config, member);
        json_object_set_new(object, member->name,
                            member->kind == WHOLE  ? json_integer((json_int_t)value)
                            : member->kind == REAL ? json_real(value)
                                                   : json_boolean(value != 0));
    }
    // Absent means false, so that a run without an exit still matches the recipe that it was saved with.
    if (config->has_exit) json_object_set_new(object, "has_exit", json_true());
    return object;
}

bool config_from_json(const json_t *object, Config *config) {
    *config = (Config){.architecture = architecture_named(json_text(object, "architecture"))};
    if (!config->architecture) return false;
    if (strlen(json_text(object, "window_pattern")) > MAX_PATTERN)
        return fail("the window pattern is longer than the limit of %d", MAX_PATTERN);
    snprintf(config->window_pattern, sizeof config->window_pattern, "%s", json_text(object, "window_pattern"));
    for (const Member *member = members; member < members + COUNT_OF(members); member++) {
        const json_t *value = json_object_get(object, member->name);
        void *at = (char *)config + member->offset;
        if (member->kind == WHOLE && json_is_integer(value))
            *(int64_t *)at = json_integer_value(value);
        else if (member->kind == REAL && json_is_number(value))
            *(double *)at = json_number_value(value);
        else if (member->kind == FLAG && json_is_boolean(value))
            *(bool *)at = json_is_true(value);
        else
            return fail("%s is missing or has the wrong type", member->name);
    }
    config->has_exit = json_is_true(json_object_get(object, "has_exit"));
    return config_check(config);
}

int64_t config_window(const Config *config, int64_t layer) {
    char kind = config->window_pattern[layer % (int64_t)strlen(config->window_pattern)];
    return kind == 'S' && layer < config->layers - 1 ? config->short_window : config->long_window;
}
