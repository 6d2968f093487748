// Chooses which files of a repository to download: one set of weights, their configuration, and the tokenizer.
// hub_fetch passes over a file that the repository lacks.
#include "checkpoint/download.h"

#include "checkpoint/adapter.h"
#include "checkpoint/transformers.h"
#include "net/hub.h"
#include "tokenizer/store.h"

// The files <prefix>*<ending>, and their index of shards if they have one.
static bool fetch_matching(const HubModel *model, const char *prefix, const char *ending) {
    for (size_t i = 0; i < model->files.count; i++) {
        const char *file = model->files.items[i];
        bool matches = starts_with(file, prefix) && (ends_with(file, ending) || ends_with(file, ".index.json"));
        if (matches && !hub_fetch(model, file)) return false;
    }
    return true;
}

static bool fetch_and_check_config(const HubModel *model) {
    if (!hub_fetch(model, TRANSFORMERS_CONFIG_FILE)) return false;
    AUTO_FREE char *path = path_join(model->folder, TRANSFORMERS_CONFIG_FILE);
    AUTO_JSON json_t *config_json = json_read_object(path);
    Config config;
    return config_json && config_from_transformers(config_json, &config);
}

// Its base is fetched later, when the adapter's configuration has named it.
static bool fetch_adapter(const HubModel *model) {
    if (!hub_fetch(model, ADAPTER_CONFIG_FILE)) return false;
    if (!fetch_transformers_tokenizer(model)) return false;
    return hub_fetch(model, hub_has(model, ADAPTER_WEIGHTS_FILE) ? ADAPTER_WEIGHTS_FILE : ADAPTER_PICKLE_FILE);
}

// The configuration comes first, so that a model that we cannot run costs no more than that.
static bool fetch_transformers_model(const HubModel *model) {
    if (!fetch_and_check_config(model)) return false;
    if (!fetch_transformers_tokenizer(model)) return false;
    if (hub_has(model, "model.safetensors")) return hub_fetch(model, "model.safetensors");
    if (hub_has(model, "model.safetensors.index.json")) return fetch_matching(model, "model", ".safetensors");
    return fetch_matching(model, "pytorch_model", ".bin");
}

// A repository that holds a run's folder, upstream's or ours. Only its last step's weights are wanted.
static bool fetch_last_step(const HubModel *model) {
    const char *newest = "";
    for (size_t i = 0; i < model->files.count; i++) {
        const char *file = model->files.items[i];
        bool is_weights = starts_with(file, "model_") && (ends_with(file, ".pt") || ends_with(file, ".safetensors"));
        if (is_weights && strverscmp(file, newest) > 0) newest = file;
    }
    for (size_t i = 0; !*newest && i < model->files.count; i++)
        if (ends_with(model->files.items[i], ".gguf"))
            return fail(
                "it has GGUF files, which are for llama.cpp and Ollama: here, name the model that they were made from");
    if (!*newest) return fail("it has neither a config.json nor a model_<step> file");
    if (!fetch_matching(model, "meta_", ".json")) return false;
    if (!hub_fetch(model, TOKENIZER_FILE)) return false;
    if (!hub_fetch(model, UPSTREAM_TOKENIZER_FILE)) return false;
    return hub_fetch(model, newest);
}

static bool fetch_model(HubModel *model, const char *name) {
    if (!hub_open(model, name)) return false;
    bool is_adapter = hub_has(model, ADAPTER_CONFIG_FILE);
    bool is_transformers = hub_has(model, TRANSFORMERS_CONFIG_FILE);
    if (is_adapter && !fetch_adapter(model)) return false;
    if (is_transformers && !fetch_transformers_model(model)) return false;
    if (!is_adapter && !is_transformers && !fetch_last_step(model)) return false;
    return hub_finish(model);
}

char *download_model(const char *name) {
    AUTO(hub_close) HubModel model = {0};
    if (fetch_model(&model, name)) return format_string("%s", model.folder);
    fail_in("%s is no path here, and on Hugging Face", name);
    return NULL;
}
