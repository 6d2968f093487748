// The table of upstream's revisions, and telling which one a checkpoint or a Config belongs to.
#include "checkpoint/revisions.h"

#include <ctype.h>
#include <float.h>

#include "model/architectures/table.h"

// The constants of upstream's code from one date on. Config explains them.
typedef struct {
    const char *name;
    double rope_base, qk_gain, logit_cap;
    int64_t window_divisor;  // the short window is the context over this
    int64_t window_multiple; // if not 0, it is then rounded up to a multiple of this
    bool has_lambdas, has_backout, rounds_rotary;
    int64_t value_gate_width;
    double value_gate_gain;
    int64_t smear_width;
} Revision;

// Oldest first.
static const Revision REVISIONS[] = {
    {"2025-10", .rope_base = 1e4, .qk_gain = 1, .logit_cap = 15, .window_divisor = 1},
    {"2025-10-bf16", .rope_base = 1e4, .qk_gain = 1, .logit_cap = 15, .window_divisor = 1, .rounds_rotary = true},
    {"2026-01-11", .rope_base = 1e4, .qk_gain = 1, .logit_cap = 15, .window_divisor = 2, .has_lambdas = true},
    {"2026-01-18", .rope_base = 1e4, .qk_gain = 1, .logit_cap = 15, .window_divisor = 2, .has_lambdas = true,
     .value_gate_width = 32, .value_gate_gain = 2},
    {"2026-03-03", .rope_base = 1e4, .qk_gain = 1, .logit_cap = 20, .window_divisor = 2, .has_lambdas = true,
     .value_gate_width = 32, .value_gate_gain = 2},
    {"2026-03-09", .rope_base = 1e5, .qk_gain = 1.15, .logit_cap = 15, .window_divisor = 3, .window_multiple = 128,
     .has_lambdas = true, .value_gate_width = 12, .value_gate_gain = 3},
    {"2026-03-14", .rope_base = 1e5, .qk_gain = 1.2, .logit_cap = 15, .window_divisor = 4, .window_multiple = 128,
     .has_lambdas = true, .value_gate_width = 12, .value_gate_gain = 3, .smear_width = 24, .has_backout = true},
};
enum { CURRENT_REVISION = COUNT_OF(REVISIONS) - 1 };

static int64_t short_window_of(const Revision *revision, int64_t context) {
    if (!revision->window_multiple) return context / revision->window_divisor;
    return round_up(divide_up(context, revision->window_divisor), revision->window_multiple);
}

static bool make_config(const Revision *revision, Sizes sizes, Config *config) {
    if (sizes.heads <= 0 || sizes.width % sizes.heads)
        return fail("%lld heads do not divide the width %lld", (long long)sizes.heads, (long long)sizes.width);
    if (strlen(sizes.window_pattern) > MAX_PATTERN) return fail("the window pattern is longer than %d", MAX_PATTERN);
    *config = (Config){
        .architecture = &NANOCHAT,
        .vocab_size = sizes.vocab_size,
        .layers = sizes.layers,
        .width = sizes.width,
        .heads = sizes.heads,
        .kv_heads = sizes.kv_heads,
        .head_dim = sizes.width / sizes.heads,
        .mlp_width = 4 * sizes.width,
        .context = sizes.context,
        .short_window = short_window_of(revision, sizes.context),
        .long_window = sizes.context,
        .norm_epsilon = FLT_EPSILON,
        .rope_base = revision->rope_base,
        .qk_gain = revision->qk_gain,
        .logit_cap = revision->logit_cap,
        .value_gate_width = revision->value_gate_width,
        .value_gate_gain = revision->value_gate_gain,
        .smear_width = revision->smear_width,
        .has_lambdas = revision->has_lambdas,
        .has_backout = revision->has_backout,
        .rounds_rotary = revision->rounds_rotary,
    };
    for (size_t i = 0; sizes.window_pattern[i]; i++) config->window_pattern[i] = (char)toupper(sizes.window_pattern[i]);
    return config_check(config);
}

bool config_of_current_revision(Sizes sizes, Config *config) {
    return make_config(&REVISIONS[CURRENT_REVISION], sizes, config);
}

// The last dimension of the first tensor whose name ends so; 0 if there is none.
static int64_t width_of(const TensorSet *tensors, const char *ending) {
    for (size_t i = 0; i < tensors->tensors.count; i++) {
        const StoredTensor *tensor = &tensors->tensors.items[i];
        if (ends_with(tensor->name, ending) && tensor->shape.rank) return tensor->shape.dims[tensor->shape.rank - 1];
    }
    return 0;
}

static bool has_tensors_of(const Revision *revision, const TensorSet *tensors) {
    return revision->has_lambdas == (width_of(tensors, "resid_lambdas") > 0) &&
           revision->value_gate_width == width_of(tensors, "ve_gate.weight") &&
           revision->smear_width == width_of(tensors, "smear_gate.weight");
}

// With no name, it takes the oldest revision that has these tensors.
static const Revision *find_revision(const TensorSet *tensors, const char *name) {
    AUTO(text_free) Text matching = {0};
    for (const Revision *revision = REVISIONS; revision < REVISIONS + COUNT_OF(REVISIONS); revision++) {
        if (!has_tensors_of(revision, tensors)) continue;
        if (!name || !strcmp(name, revision->name)) return revision;
        text_printf(&matching, "%s%s", matching.count ? " or " : "", revision->name);
    }
    if (matching.count) return fail_null("its tensors are those of revision %s, not %s", matching.items, name);
    return fail_null("its resid_lambdas, ve_gate and smear_gate match no known revision of nanochat");
}

bool config_of_upstream(const json_t *model_config, const TensorSet *tensors, const char *revision, Config *config) {
    int vocab_size, layers, width, heads, kv_heads, context;
    const char *pattern = "L";
    json_error_t error;
    // Strict, since a key that we don't know may be a fork's change to the arithmetic.
    if (json_unpack_ex((json_t *)model_config, &error, JSON_STRICT, "{s:i, s:i, s:i, s:i, s:i, s:i, s?s}", "vocab_size",
                       &vocab_size, "n_layer", &layers, "n_embd", &width, "n_head", &heads, "n_kv_head", &kv_heads,
                       "sequence_len", &context, "window_pattern", &pattern) != 0)
        return fail("its model_config is not nanochat's: %s", error.text);
    Sizes sizes = {
        .vocab_size = vocab_size,
        .layers = layers,
        .width = width,
        .heads = heads,
        .kv_heads = kv_heads,
        .context = context,
        .window_pattern = pattern,
    };
    const Revision *found = find_revision(tensors, revision);
    return found && make_config(found, sizes, config);
}

// Whether upstream, given a model of `theirs`, would compute what ours does.
static bool computes_the_same(const Config *ours, Config theirs) {
    theirs.context = ours->context;   // upstream runs past its sequence_len with the same windows
    theirs.has_exit = ours->has_exit; // which only adds a gate, and that is left out
    if (!strchr(ours->window_pattern, 'S')) theirs.short_window = ours->short_window; // no layer uses it
    AUTO_JSON json_t *our_json = config_to_json(ours);
    AUTO_JSON json_t *their_json = config_to_json(&theirs);
    return json_equal(our_json, their_json);
}

static json_t *sizes_to_json(Sizes sizes, const Revision *revision) {
    json_t *object = json_object();
    json_object_set_new(object, "sequence_len", json_integer(sizes.context));
    json_object_set_new(object, "vocab_size", json_integer(sizes.vocab_size));
    json_object_set_new(object, "n_layer", json_integer(sizes.layers));
    json_object_set_new(object, "n_head", json_integer(sizes.heads));
    json_object_set_new(object, "n_kv_head", json_integer(sizes.kv_heads));
    json_object_set_new(object, "n_embd", json_integer(sizes.width));
    bool has_windows = revision->window_divisor > 1;
    if (has_windows) json_object_set_new(object, "window_pattern", json_string(sizes.window_pattern));
    return object;
}

json_t *config_to_upstream(const Config *config, const char **older) {
    Sizes sizes = {
        .vocab_size = config->vocab_size,
        .layers = config->layers,
        .width = config->width,
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .context = config->long_window,
        .window_pattern = config->window_pattern,
    };
    for (int i = CURRENT_REVISION; i >= 0; i--) {
        Config theirs;
        if (!make_config(&REVISIONS[i], sizes, &theirs) || !computes_the_same(config, theirs)) continue;
        *older = i == CURRENT_REVISION ? NULL : REVISIONS[i].name;
        return sizes_to_json(sizes, &REVISIONS[i]);
    }
    return fail_null("no revision of upstream has this model's architecture and constants");
}
