// A LoRA run saves only its adapter. Its metadata says where its base was, and has that one's fingerprint. Opening the
// run finds the base, which may be a LoRA run too, and merges the two. So nothing that loads a model needs to know.
#include "checkpoint/adapter.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/load.h"
#include "net/hub.h"

// A path with no links or dots in it, which does not depend on the working directory.
static char *absolute_path(const char *path) {
    // A file keeps its own name, since its metadata lies beside that, even if it is a link to somewhere else.
    AUTO_FREE char *folder = is_folder(path) ? format_string("%s", path) : path_folder(path);
    AUTO_FREE char *real = realpath(folder, NULL);
    if (!real) {
        cannot("find", path);
        return NULL;
    }
    return is_folder(path) ? format_string("%s", real) : path_join(real, path_name(path));
}

static bool lies_in(const char *path, const char *folder) {
    return starts_with(path, folder) && path[strlen(folder)] == '/';
}

// The run would replace or prune the files that it depends on.
static bool check_apart(const char *base_path, const char *folder) {
    AUTO_FREE char *absolute = absolute_path(base_path);
    if (!absolute) return false;
    AUTO_FREE char *base_folder = path_folder(absolute);
    if (strcmp(base_folder, folder) != 0) return true;
    return fail("an adapter needs its base, %s, so it cannot be saved over it: choose another --model-tag", base_path);
}

json_t *checkpoint_describe_base(const Checkpoint *base, const char *folder) {
    const char *given = base->adapter ? base->adapter : base->path;
    AUTO_FREE char *path = absolute_path(given);
    AUTO_FREE char *own_folder = is_folder(folder) ? absolute_path(folder) : format_string("%s", folder);
    if (!path || !own_folder || !check_apart(given, own_folder)) return NULL;
    for (size_t i = 0; i < base->bases.count; i++)
        if (!check_apart(base->bases.items[i], own_folder)) return NULL;
    if (base->bases.count + 1 >= MAX_LORA_CHAIN)
        return fail_null("%s is already a chain of %zu adapters: export it, and tune that", given, base->bases.count);

    json_t *record = json_pack("{s:s, s:s}", "path", path, "fingerprint", checkpoint_fingerprint(base).hex);
    if (!record) return fail_null("an adapter records its base's path, so that must be UTF-8: rename %s", given);
    if (base->hub_name) json_object_set_new(record, "hub_name", json_string(base->hub_name));

    // A run is two folders below the base directory, and they may move together.
    AUTO_FREE char *stage_path = path_folder(own_folder);
    AUTO_FREE char *top = path_folder(stage_path);
    if (lies_in(path, top)) json_object_set_new(record, "relative_path", json_sprintf("../..%s", path + strlen(top)));
    return record;
}

// Opens what is at `place`, if it is the model that the run trained on.
static bool open_base_at(const char *place, const json_t *record, Checkpoint *base) {
    checkpoint_close(base);
    if (!checkpoint_open_alone(base, (ModelChoice){.path = place, .step = -1}, FOR_INFERENCE)) return false;
    if (!checkpoint_is_exact(base, "adapt")) return false;
    if (!strcmp(checkpoint_fingerprint(base).hex, json_text(record, "fingerprint"))) return true;
    return fail("the weights of %s are not those that the adapter was trained on", place);
}

bool checkpoint_open_base(const Checkpoint *run, Checkpoint *base) {
    *base = (Checkpoint){0};
    const json_t *record = json_object_get(run->meta, "base");
    const char *path = json_text(record, "path");
    const char *relative = json_text(record, "relative_path");
    const char *hub_name = json_text(record, "hub_name");
    AUTO_FREE char *folder = path_folder(run->path);
    AUTO_FREE char *nearby = path_join(folder, relative);

    fail("nothing is there"); // unless one of these gives a better reason
    if (file_size(path) >= 0 && open_base_at(path, record, base)) return true;
    if (*relative && file_size(nearby) >= 0 && open_base_at(nearby, record, base)) return true;
    if (is_hub_name(hub_name) && open_base_at(hub_name, record, base)) return true;

    AUTO_FREE char *cause = format_string("%s", error_message());
    AUTO_FREE char *meta_path = checkpoint_sibling(run, "meta", ".json");
    return fail("%s is a LoRA adapter, and needs its base model, %s: %s. If that has moved, write its path under "
                "\"base\" in %s",
                run->path, *hub_name ? hub_name : path, cause, meta_path);
}

static bool merge_into_base(Checkpoint *run, int depth) {
    if (!checkpoint_is_lora(run)) return true;
    if (depth == MAX_LORA_CHAIN) return fail("%s has a chain of more than %d bases", run->path, MAX_LORA_CHAIN);
    AUTO(checkpoint_close) Checkpoint base = {0};
    if (!checkpoint_open_base(run, &base) || !merge_into_base(&base, depth + 1)) return false;

    PUSH(&run->bases, format_string("%s", base.path));
    for (size_t i = 0; i < base.bases.count; i++) PUSH(&run->bases, format_string("%s", base.bases.items[i]));
    run->weights = base.weights;
    base.weights = (TensorSet){0};
    Adapter adapter = {.alpha = run->lora.alpha, .has_our_names = true, .tensors = run->factors};
    return adapter_apply(&adapter, run->path, &run->config, &run->weights);
}

bool checkpoint_open(Checkpoint *checkpoint, ModelChoice choice) {
    return checkpoint_open_alone(checkpoint, choice, FOR_INFERENCE) && merge_into_base(checkpoint, 0);
}

bool checkpoint_load_adapter(const Checkpoint *run, Model *model) {
    for (size_t i = model->base_count; i < model->parameters.count; i++) {
        Parameter *factor = &model->parameters.items[i];
        if (!find_shaped(&run->factors, factor->name, factor->type, factor->type.dims[0]))
            return fail_in("%s", run->path);
        if (!load_parameter(model, factor, &run->factors, NULL)) return false;
    }
    return true;
}
