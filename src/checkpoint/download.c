#include "checkpoint/download.h"

#include "checkpoint/transformers.h"
#include "net/hub.h"
#include "tokenizer/store.h"

static bool fetch_matching(const HubModel *model, const char *prefix, const char *ending) {
    for (size_t i = 0; i < model->files.count; i++) {
        const char *file = model->files.items[i];
        bool is_part = ends_with(file, ending) || ends_with(file, ".index.json");
        if (starts_with(file, prefix) && is_part && !hub_fetch(model, file)) return false;
    }
    return true;
}

// The configuration comes first, so that a model that we cannot run costs no more than that.
static bool fetch_transformers_model(const HubModel *model) {
    AUTO_FREE char *path = path_join(model->folder, TRANSFORMERS_CONFIG_FILE);
    AUTO_JSON json_t *settings = hub_fetch(model, TRANSFORMERS_CONFIG_FILE) ? json_read_object(path) : NULL;
    if (!settings || !config_from_transformers(settings, &(Config){0})) return false;
    if (!hub_fetch(model, "tokenizer.json") || !hub_fetch(model, "tokenizer_config.json") ||
        !hub_fetch(model, "chat_template.jinja"))
        return false;
    if (hub_has(model, "model.safetensors")) return hub_fetch(model, "model.safetensors");
    return hub_has(model, "model.safetensors.index.json") ? fetch_matching(model, "model", ".safetensors")
                                                          : fetch_matching(model, "pytorch_model", ".bin");
}

static bool fetch_nanochat_files(const HubModel *model) {
    const char *newest = "";
    for (size_t i = 0; i < model->files.count; i++) {
        const char *file = model->files.items[i];
        if (starts_with(file, "model_") && (ends_with(file, ".pt") || ends_with(file, ".safetensors")) &&
            strverscmp(file, newest) > 0)
            newest = file;
    }
    if (!*newest) return fail("it has neither a config.json nor a model_<step> file");
    return fetch_matching(model, "meta_", ".json") && hub_fetch(model, TOKENIZER_FILE) &&
           hub_fetch(model, UPSTREAM_TOKENIZER_FILE) && hub_fetch(model, newest);
}

char *download_model(const char *name) {
    AUTO(hub_close) HubModel model = {0};
    if (hub_open(&model, name) &&
        (hub_has(&model, TRANSFORMERS_CONFIG_FILE) ? fetch_transformers_model : fetch_nanochat_files)(&model) &&
        hub_finish(&model))
        return format_string("%s", model.folder);
    fail_in("%s is no path here, and on Hugging Face", name);
    return NULL;
}
