// Reads the member "base" in the metadata of every run that may have an adapter; see checkpoint_lora.c.
#include "checkpoint/dependents.h"

#include "formats/json.h"
#include "os/same_file.h"

static const Stage STAGES_WITH_LORA[] = {STAGE_SFT, STAGE_DPO};

// All the steps of a run have one base, so the newest that can be read tells.
static bool run_needs(const char *folder, const char *model) {
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps)) return false;
    for (size_t i = steps.count; i--;) {
        AUTO_FREE char *meta_path = step_path(folder, "meta", steps.items[i], "json");
        AUTO_JSON json_t *meta = json_read_object(meta_path);
        if (!meta) continue;
        const json_t *base = json_object_get(meta, "base");
        const char *relative = json_text(base, "relative_path");
        AUTO_FREE char *nearby = path_join(folder, relative);
        return is_same_file(json_text(base, "path"), model) || (*relative && is_same_file(nearby, model));
    }
    return false;
}

// The run's folder, which the caller frees; NULL if there is none.
static char *find_run_that_needs(const char *model) {
    for (int i = 0; i < COUNT_OF(STAGES_WITH_LORA); i++) {
        AUTO_FREE char *parent = base_dir_path(stage_folder_name(STAGES_WITH_LORA[i]));
        AUTO(strings_free) Strings tags = {0};
        if (!is_folder(parent) || !list_folder(parent, &tags)) continue;
        for (size_t j = 0; j < tags.count; j++) {
            AUTO_FREE char *folder = path_join(parent, tags.items[j]);
            if (run_needs(folder, model)) return format_string("%s", folder);
        }
    }
    return NULL;
}

bool is_base_of_a_run(const char *model) {
    AUTO_FREE char *run = find_run_that_needs(model);
    return run != NULL;
}

bool check_no_run_needs(const char *model) {
    AUTO_FREE char *run = find_run_that_needs(model);
    if (!run) return true;
    return fail(
        "the LoRA run %s needs its base, %s, which --overwrite would replace: write to another place, or remove "
        "that run's folder first (`nanochat export` keeps it as a whole model)",
        run, model);
}
