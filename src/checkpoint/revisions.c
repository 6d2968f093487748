#include "checkpoint/revisions.h"

#include <ctype.h>
#include <float.h>

#include "model/architectures/table.h"

typedef struct {
    const char *name;
    bool has_lambdas;
    int64_t value_gate_width, smear_width;
    double rope_base, qk_gain, value_gate_gain, logit_cap;
    int64_t window_divisor, window_multiple;
} Revision;

static const Revision revisions[] = {
    {"2025-10", false, 0, 0, 1e4, 1, 0, 15, 1, 1},         {"2025-10-bf16", false, 0, 0, 1e4, 1, 0, 15, 1, 1},
    {"2026-01-11", true, 0, 0, 1e4, 1, 0, 15, 2, 1},       {"2026-01-18", true, 32, 0, 1e4, 1, 2, 15, 2, 1},
    {"2026-03-03", true, 32, 0, 1e4, 1, 2, 20, 2, 1},      {"2026-03-09", true, 12, 0, 1e5, 1.15, 3, 15, 3, 128},
    {"2026-03-14", true, 12, 24, 1e5, 1.2, 3, 15, 4, 128},
};

static bool make_config(const Revision *revision, Sizes sizes, Config *config) {
    if (sizes.heads <= 0 || sizes.width % sizes.heads)
        return fail("%lld heads do not divide the width %lld", (long long)sizes.heads, (long long)sizes.width);
    if (strlen(sizes.window_pattern) > MAX_PATTERN) return fail("the window pattern is longer than %d", MAX_PATTERN);
    int64_t short_window = revision->window_multiple > 1 ? divide_up(sizes.context, revision->window_divisor)
                                                         : sizes.context / revision->window_divisor;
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
        .short_window = round_up(short_window, revision->window_multiple),
        .long_window = sizes.context,
        .norm_epsilon = FLT_EPSILON,
        .rope_base = revision->rope_base,
        .qk_gain = revision->qk_gain,
        .logit_cap = revision->logit_cap,
        .value_gate_width = revision->value_gate_width,
        .value_gate_gain = revision->value_gate_gain,
        .smear_width = revision->smear_width,
        .has_lambdas = revision->has_lambdas,
        .has_backout = revision->smear_width > 0,
        .rounds_rotary = ends_with(revision->name, "-bf16"),
    };
    for (size_t i = 0; sizes.window_pattern[i]; i++) config->window_pattern[i] = (char)toupper(sizes.window_pattern[i]);
    return config_check(config);
}

bool config_of_current_revision(Sizes sizes, Config *config) {
    return make_config(&revisions[COUNT_OF(revisions) - 1], sizes, config);
}

static int64_t width_of(const TensorSet *tensors, const char *ending) {
    for (size_t i = 0; i < tensors->tensors.count; i++) {
        const StoredTensor *tensor = &tensors->tensors.items[i];
        if (ends_with(tensor->name, ending) && tensor->shape.rank) return tensor->shape.dims[tensor->shape.rank - 1];
    }
    return 0;
}

static const Revision *find_revision(const TensorSet *tensors, const char *name) {
    AUTO(text_free) Text matching = {0};
    for (const Revision *revision = revisions; revision < revisions + COUNT_OF(revisions); revision++) {
        if (revision->has_lambdas != (width_of(tensors, "resid_lambdas") > 0) ||
            revision->value_gate_width != width_of(tensors, "ve_gate.weight") ||
            revision->smear_width != width_of(tensors, "smear_gate.weight"))
            continue;
        if (!name || !strcmp(name, revision->name)) return revision;
        text_printf(&matching, "%s%s", matching.count ? " or " : "", revision->name);
    }
    return matching.count ? fail_null("its tensors are those of revision %s, not %s", matching.items, name)
                          : fail_null("its resid_lambdas, ve_gate and smear_gate match no known revision of nanochat");
}

bool config_of_upstream(const json_t *model_config, const TensorSet *tensors, const char *revision, Config *config) {
    int vocab_size, layers, width, heads, kv_heads, context;
    const char *pattern = "L";
    json_error_t error;
    // A key that we don't know may be a fork's change to the arithmetic.
    if (json_unpack_ex((json_t *)model_config, &error, JSON_STRICT, "{s:i, s:i, s:i, s:i, s:i, s:i, s?s}", "vocab_size",
                       &vocab_size, "n_layer", &layers, "n_embd", &width, "n_head", &heads, "n_kv_head", &kv_heads,
                       "sequence_len", &context, "window_pattern", &pattern))
        return fail("its model_config is not nanochat's: %s", error.text);
    const Revision *found = find_revision(tensors, revision);
    return found && make_config(found, (Sizes){vocab_size, layers, width, heads, kv_heads, context, pattern}, config);
}

json_t *config_to_upstream(const Config *config, const char **older) {
    Sizes sizes = {config->vocab_size, config->layers,      config->width,         config->heads,
                   config->kv_heads,   config->long_window, config->window_pattern};
    for (int i = COUNT_OF(revisions); i--;) {
        Config theirs;
        if (!make_config(&revisions[i], sizes, &theirs)) break;
        theirs.context = config->context; // upstream runs past its sequence_len with the same windows
        if (!strchr(config->window_pattern, 'S')) theirs.short_window = config->short_window;
        AUTO_JSON json_t *wanted = config_to_json(config);
        theirs.has_exit = config->has_exit; // which only adds a gate, and that is left out
        AUTO_JSON json_t *found = config_to_json(&theirs);
        if (!json_equal(wanted, found)) continue;
        *older = i < COUNT_OF(revisions) - 1 ? revisions[i].name : NULL;
        return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:s*}", "sequence_len", (json_int_t)sizes.context,
                         "vocab_size", (json_int_t)sizes.vocab_size, "n_layer", (json_int_t)sizes.layers, "n_head",
                         (json_int_t)sizes.heads, "n_kv_head", (json_int_t)sizes.kv_heads, "n_embd",
                         (json_int_t)sizes.width, "window_pattern",
                         revisions[i].has_lambdas ? sizes.window_pattern : NULL);
    }
    return fail_null(
        "no revision of upstream has this model's architecture and constants: export it with --format transformers");
}
