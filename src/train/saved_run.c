// Reads a run's metadata without opening or locking its folder.
#include "train/saved_run.h"

char *run_tag(const TrainOptions *options, const Config *config) {
    if (options->tag) return format_string("%s", options->tag);
    if (config->architecture->is_upstreams) return format_string("d%lld", (long long)config->layers);
    return format_string("%s-%lld", config->architecture->name, (long long)config->layers);
}

json_t *saved_recipe(Stage stage, const TrainOptions *options, const Config *config) {
    if (options->overwrite && options->resume_step < 0) return NULL;
    AUTO_FREE char *tag = run_tag(options, config);
    AUTO_FREE char *folder = stage_folder(stage, tag);
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps)) return NULL;
    for (size_t i = steps.count; i--;) { // a damaged save is passed over
        if (options->resume_step >= 0 && steps.items[i] != options->resume_step) continue;
        AUTO_FREE char *path = step_path(folder, "meta", steps.items[i], "json");
        AUTO_JSON json_t *meta = json_read_object(path);
        if (meta) return json_incref(json_object_get(meta, "recipe"));
    }
    return NULL;
}
