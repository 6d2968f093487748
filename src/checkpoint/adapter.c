// Reads a PEFT adapter's settings and tensors.
#include "checkpoint/adapter.h"

#include "checkpoint/transformers.h"
#include "net/hub.h"

enum { PEFT_RANK = 8, PEFT_ALPHA = 8 }; // its defaults

// Settings that say how the adapter was trained, or which tensors it has. The tensors themselves tell us enough.
static const char *const HARMLESS_SETTINGS[] = {
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "corda_config",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_dropout",
    "megatron_core",
    "modules_to_save",
    "peft_version",
    "qalora_group_size",
    "runtime_config",
    "target_modules",
    "task_type",
};
// These ways of starting A and B leave the base as it is. The others, such as PiSSA, train against a changed one.
static const char *const HARMLESS_INITIALIZATIONS[] = {"gaussian", "eva", "orthogonal"};

static void adapter_free(Adapter *adapter) {
    tensors_free(&adapter->tensors);
    ints_free(&adapter->ranks);
}

bool has_adapter(const char *folder) {
    AUTO_FREE char *path = path_join(folder, ADAPTER_CONFIG_FILE);
    return is_file(path);
}

char *adapter_base(const char *folder) {
    // As in Transformers, a model in the adapter's own folder comes first.
    AUTO_FREE char *own_config = path_join(folder, TRANSFORMERS_CONFIG_FILE);
    if (is_file(own_config)) return format_string("%s", folder);

    AUTO_FREE char *path = path_join(folder, ADAPTER_CONFIG_FILE);
    AUTO_JSON json_t *settings = json_read_object(path);
    if (!settings) return NULL;
    const char *base = json_text(settings, "base_model_name_or_path");
    if (!*base) return fail_null("%s has no base_model_name_or_path", path);
    const char *revision = json_text(settings, "revision");
    if (!*revision || !strcmp(revision, "main")) return format_string("%s", base);
    if (is_hub_name(base) && file_size(base) < 0) return format_string("%s@%s", base, revision);
    return fail_null("%s asks for the revision \"%.80s\" of its base, which is a path and has none: set that to null",
                     path, revision);
}

static bool is_listed(const char *name, const char *const *list, int count) {
    for (int i = 0; i < count; i++)
        if (!strcmp(name, list[i])) return true;
    return false;
}

static bool is_switched_off(const json_t *value) {
    bool is_empty =
        (json_is_object(value) && !json_object_size(value)) || (json_is_array(value) && !json_array_size(value));
    return is_empty || json_is_null(value) || json_is_false(value);
}

static bool read_rank(Adapter *adapter, const json_t *value) {
    json_int_t rank = json_integer_value(value);
    if (rank < 1 || rank > INT32_MAX) return fail("r and rank_pattern must hold whole numbers above 0");
    PUSH(&adapter->ranks, (int32_t)rank);
    return true;
}

static bool read_rank_pattern(Adapter *adapter, const json_t *ranks) {
    const char *pattern;
    const json_t *rank;
    json_object_foreach((json_t *)ranks, pattern, rank) {
        if (!read_rank(adapter, rank)) return false;
    }
    return true;
}

// PEFT gains variants of LoRA all the time. Each is off by default, so any other setting that is on is refused.
static bool read_setting(Adapter *adapter, const char *key, const json_t *value) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    if (!strcmp(key, "lora_alpha") && json_is_number(value)) {
        adapter->alpha = json_number_value(value);
        return true;
    }
    if (!strcmp(key, "r")) return read_rank(adapter, value);
    if (!strcmp(key, "rank_pattern") && json_is_object(value)) return read_rank_pattern(adapter, value);
    if (!strcmp(key, "use_rslora") && json_is_true(value)) {
        adapter->is_rank_stabilized = true;
        return true;
    }
    if (!strcmp(key, "peft_type") && !strcmp(text, "LORA")) return true;
    if (!strcmp(key, "revision")) return true; // adapter_base has checked it
    if (!strcmp(key, "init_lora_weights")) {
        if (json_is_true(value) || is_listed(text, HARMLESS_INITIALIZATIONS, COUNT_OF(HARMLESS_INITIALIZATIONS)))
            return true;
    }
    if (is_switched_off(value) || is_listed(key, HARMLESS_SETTINGS, COUNT_OF(HARMLESS_SETTINGS))) return true;
    AUTO_FREE char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    return fail("%.80s = %.80s is not supported: merge this adapter with PEFT's merge_and_unload", key, shown);
}

static bool adapter_open(Adapter *adapter, const char *folder) {
    AUTO_FREE char *path = path_join(folder, ADAPTER_CONFIG_FILE);
    AUTO_JSON json_t *settings = json_read_object(path);
    if (!settings) return false;
    adapter->alpha = PEFT_ALPHA;
    if (!json_object_get(settings, "r")) PUSH(&adapter->ranks, PEFT_RANK);
    const char *key;
    const json_t *value;
    json_object_foreach(settings, key, value) {
        if (!read_setting(adapter, key, value)) return fail_in("%s", path);
    }
    AUTO_FREE char *weights = path_join(folder, ADAPTER_WEIGHTS_FILE);
    AUTO_FREE char *pickle = path_join(folder, ADAPTER_PICKLE_FILE);
    return tensors_add_file(&adapter->tensors, is_file(pickle) && !is_file(weights) ? pickle : weights);
}

bool adapter_merge(const char *folder, Config *config, TensorSet *weights) {
    AUTO(adapter_free) Adapter adapter = {0};
    return adapter_open(&adapter, folder) && adapter_apply(&adapter, folder, config, weights);
}
