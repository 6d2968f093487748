#include "checkpoint/transformers.h"

#include "model/architecture.h"

// What Transformers calls each size, for GPT-2 and for the rest.
static const struct {
    const char *gpt2, *others;
    size_t offset;
} sizes[] = {
    {"vocab_size", "vocab_size", offsetof(Config, vocab_size)},
    {"n_layer", "num_hidden_layers", offsetof(Config, layers)},
    {"n_embd", "hidden_size", offsetof(Config, width)},
    {"n_head", "num_attention_heads", offsetof(Config, heads)},
    {"n_positions", "max_position_embeddings", offsetof(Config, context)},
    {"n_inner", "intermediate_size", offsetof(Config, mlp_width)},
    {NULL, "num_key_value_heads", offsetof(Config, kv_heads)},
    {NULL, "head_dim", offsetof(Config, head_dim)},
};

// Each of these must be absent, null, or as given in JSON.
static const char *const FIXED_SETTINGS[][2] = {
    {"quantization_config", "null"},  {"attention_bias", "false"},      {"mlp_bias", "false"},
    {"rope_interleaved", "false"},    {"partial_rotary_factor", "1.0"}, {"sliding_window", "null"},
    {"add_cross_attention", "false"}, {"scale_attn_weights", "true"},   {"scale_attn_by_inverse_layer_idx", "false"},
    {"rope_type", "\"default\""},     {"type", "\"default\""},
};

static const char *activation_key(const Config *config) {
    return config->architecture == &GPT2 ? "activation_function" : "hidden_act";
}

static const char *epsilon_key(const Config *config) {
    return config->architecture == &GPT2 ? "layer_norm_epsilon" : "rms_norm_eps";
}

static const char *activation_of(const Config *config) {
    return config->architecture == &GPT2 ? "gelu_new" : config->architecture == &LLAMA ? "silu" : "relu2";
}

static bool check_fixed_settings(const json_t *object) {
    for (int i = 0; i < COUNT_OF(FIXED_SETTINGS); i++) {
        const json_t *value = json_member(object, FIXED_SETTINGS[i][0]);
        AUTO_FREE char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : NULL;
        if (text && strcmp(text, FIXED_SETTINGS[i][1]) != 0)
            return fail("%s = %.80s is not supported", FIXED_SETTINGS[i][0], text);
    }
    return true;
}

static double number_or(const json_t *object, const char *name, double otherwise) {
    return json_is_number(json_member(object, name)) ? json_number_value(json_member(object, name)) : otherwise;
}

static bool read_sizes(const json_t *object, Config *config) {
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const char *name = config->architecture == &GPT2 ? sizes[i].gpt2 : sizes[i].others;
        const json_t *value = name ? json_member(object, name) : NULL;
        bool is_optional = !sizes[i].gpt2 || (name && !strcmp(name, "n_inner"));
        if ((value || !is_optional) && (json_integer_value(value) <= 0 || json_integer_value(value) > INT32_MAX))
            return fail("%s is missing, or is not a size", name);
        *(int64_t *)((char *)config + sizes[i].offset) = json_integer_value(value);
    }
    if (!config->mlp_width) config->mlp_width = 4 * config->width;
    if (!config->kv_heads) config->kv_heads = config->heads;
    if (!config->head_dim) config->head_dim = config->width / MAX(1, config->heads);
    config->short_window = config->long_window = config->context;
    return true;
}

bool config_from_transformers(const json_t *object, Config *config) {
    const char *type = json_text(object, "model_type");
    if (!*type) return fail("model_type is missing, or is not a name");
    *config = (Config){.architecture = architecture_named(type), .window_pattern = "L"};
    const json_t *rope = json_member(object, json_member(object, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    if (!config->architecture || !read_sizes(object, config) || !check_fixed_settings(object) ||
        !check_fixed_settings(rope))
        return false;
    bool is_gpt2 = config->architecture == &GPT2, is_nanochat = config->architecture == &NANOCHAT;
    const char *activation = json_text(object, activation_key(config));
    if (*activation && strcmp(activation, activation_of(config)) != 0 &&
        !(is_gpt2 && !strcmp(activation, "gelu_pytorch_tanh")))
        return fail("%s = \"%s\" is not supported", activation_key(config), activation);
    const json_t *tied = json_member(object, "tie_word_embeddings");
    config->has_tied_head = tied ? json_is_true(tied) : is_gpt2;
    config->norm_epsilon = number_or(object, epsilon_key(config), is_gpt2 ? 1e-5 : 1e-6);
    config->rope_base = number_or(rope, "rope_theta", number_or(object, "rope_theta", 1e4));
    config->qk_gain = is_nanochat;
    bool is_uncapped = !is_nanochat || json_is_null(json_object_get(object, "final_logit_softcapping"));
    config->logit_cap = is_uncapped ? 0 : number_or(object, "final_logit_softcapping", 15);
    return config_check(config);
}

json_t *config_to_transformers(const Config *config) {
    bool is_gpt2 = config->architecture == &GPT2, is_nanochat = config->architecture == &NANOCHAT;
    bool is_windowed = config->long_window < config->context ||
                       (strchr(config->window_pattern, 'S') && config->short_window < config->context);
    if (is_windowed || config->rounds_rotary ||
        (is_nanochat &&
         (config->has_lambdas || config->value_gate_width || config->smear_width || config->qk_gain != 1)))
        return fail_null(
            "Transformers has only the 2025-10 revision of nanochat, with no windows, lambdas, value embeddings or "
            "smear: export this one with --format upstream");
    json_t *object = json_pack("{s:s, s:[s], s:s, s:f, s:b}", "model_type", config->architecture->name, "architectures",
                               config->architecture->transformers_class, activation_key(config), activation_of(config),
                               epsilon_key(config), config->norm_epsilon, "tie_word_embeddings", config->has_tied_head);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        if (!is_gpt2 || sizes[i].gpt2)
            json_object_set_new(object, is_gpt2 ? sizes[i].gpt2 : sizes[i].others,
                                json_integer(*(const int64_t *)((const char *)config + sizes[i].offset)));
    if (!is_gpt2) json_object_set_new(object, "rope_theta", json_real(config->rope_base));
    if (is_nanochat)
        json_object_set_new(object, "final_logit_softcapping",
                            config->logit_cap > 0 ? json_real(config->logit_cap) : json_null());
    return object;
}

// Only nanochat's tensors have other names here: ours, then theirs.
static char *rename_nanochat(const char *name, bool to_theirs) {
    static const char *const parts[][2] = {{"transformer.wte.", "model.embed_tokens."},
                                           {"transformer.h.", "model.layers."},
                                           {".attn.c_q.", ".self_attn.q_proj."},
                                           {".attn.c_k.", ".self_attn.k_proj."},
                                           {".attn.c_v.", ".self_attn.v_proj."},
                                           {".attn.c_proj.", ".self_attn.o_proj."},
                                           {".mlp.c_fc.", ".mlp.fc1."},
                                           {".mlp.c_proj.", ".mlp.fc2."}};
    char *result = format_string("%s", name);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const char *found = strstr(result, parts[i][!to_theirs]);
        if (!found) continue;
        char *renamed = format_string("%.*s%s%s", (int)(found - result), result, parts[i][to_theirs],
                                      found + strlen(parts[i][!to_theirs]));
        free(result);
        result = renamed;
    }
    return result;
}

char *transformers_tensor_name(const Config *config, const char *ours) {
    return config->architecture == &NANOCHAT ? rename_nanochat(ours, true) : format_string("%s", ours);
}

static char *our_name(const Config *config, const char *name) {
    if (config->architecture == &NANOCHAT) return rename_nanochat(name, false);
    bool lacks_prefix =
        config->architecture == &GPT2 && !starts_with(name, "transformer.") && !starts_with(name, "lm_head.");
    return format_string("%s%s", lacks_prefix ? "transformer." : "", name);
}

static bool add_shards(const char *folder, const char *index_path, TensorSet *set) {
    AUTO_JSON json_t *index = json_read_object(index_path);
    if (!index) return false;
    AUTO_JSON json_t *seen = json_object();
    json_t *places = json_member(index, "weight_map");
    for (void *at = json_object_iter(places); at; at = json_object_iter_next(places, at)) {
        const char *file = json_string_value(json_object_iter_value(at));
        if (!file || strchr(file, '/')) return fail("%s names a shard outside its folder", index_path);
        if (json_object_get(seen, file)) continue;
        json_object_set_new(seen, file, json_true());
        AUTO_FREE char *path = path_join(folder, file);
        if (!tensors_add_file(set, path)) return false;
    }
    return true;
}

static bool add_files(const char *folder, TensorSet *set) {
    static const char *const names[] = {"model.safetensors", "pytorch_model.bin"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *whole = path_join(folder, names[i]);
        AUTO_FREE char *index = format_string("%s.index.json", whole);
        if (is_file(whole)) return tensors_add_file(set, whole);
        if (is_file(index)) return add_shards(folder, index, set);
    }
    return fail("%s has a config.json, but no model.safetensors or pytorch_model.bin, whole or in shards", folder);
}

static bool have_equal_values(const StoredTensor *a, const StoredTensor *b) {
    return b && a->stored == b->stored && same_shape(a->shape, b->shape) && tensor_is_dense(a) && tensor_is_dense(b) &&
           !memcmp(a->data, b->data, type_count(a->shape) * stored_size(a->stored));
}

bool read_transformers_weights(const char *folder, const Config *config, TensorSet *set) {
    if (!add_files(folder, set)) return false;
    for (size_t i = 0; i < set->tensors.count; i++) {
        AUTO_FREE char *name = our_name(config, set->tensors.items[i].name);
        set->tensors.items[i].name = arena_duplicate(&set->arena, name, strlen(name));
    }
    // Older files also hold constants that follow from the configuration, and a tied head a second time.
    for (size_t i = set->tensors.count; i--;) {
        const StoredTensor *tensor = &set->tensors.items[i];
        bool is_second_copy = config->has_tied_head && !strcmp(tensor->name, HEAD_TENSOR);
        if (is_second_copy && !have_equal_values(tensor, tensors_find(set, config->architecture->embedding)))
            return fail("%s: config.json ties the head to the embedding, but %s differs from it", folder, HEAD_TENSOR);
        if (is_second_copy || ends_with(tensor->name, ".attn.bias") || ends_with(tensor->name, ".attn.masked_bias") ||
            ends_with(tensor->name, ".rotary_emb.inv_freq"))
            set->tensors.items[i] = set->tensors.items[--set->tensors.count];
    }
    return true;
}
