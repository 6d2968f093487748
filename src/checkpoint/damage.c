#include "checkpoint/damage.h"

#include "formats/json.h"
#include "formats/tensors.h"
#include "os/progress.h"

int64_t step_of_weights(const char *weights) {
    const char *name = path_name(weights);
    if (!starts_with(name, "model_")) return -1;
    long long step = strtoll(name + strlen("model_"), NULL, 10);
    AUTO_FREE char *expected = step_path(".", "model", step, "safetensors");
    return strcmp(name, path_name(expected)) == 0 ? step : -1;
}

static bool check_part(const char *folder, const char *part, int64_t step, const json_t *meta) {
    AUTO_FREE char *path = step_path(folder, part, step, "safetensors");
    if (!is_file(path)) return fail("%s is missing", path);
    AUTO(tensors_free) TensorSet tensors = {0};
    if (!tensors_add_file(&tensors, path)) return false;
    const char *expected = json_text(json_object_get(meta, CHECKSUMS_KEY), part);
    if (!*expected) return true;
    Fingerprint found;
    if (!file_fingerprint(path, &found)) return false;
    if (strcmp(found.hex, expected) != 0)
        return fail("%s is damaged: its checksum is not the one in meta_%06lld.json (if you changed it on purpose, "
                    "remove \"" CHECKSUMS_KEY "\" from there)",
                    path, (long long)step);
    return true;
}

static bool is_finished(const json_t *meta) {
    const json_t *last_step = json_object_get(json_object_get(meta, "recipe"), "num_iterations");
    return json_equal(json_object_get(meta, "step"), last_step);
}

bool check_step(const char *weights, StepUse use) {
    int64_t step = step_of_weights(weights);
    if (step < 0) return true;
    AUTO_FREE char *folder = path_folder(weights);
    AUTO_FREE char *meta_path = step_path(folder, "meta", step, "json");
    if (!is_file(meta_path)) return true; // opening it says what it lacks
    AUTO_JSON json_t *meta = json_read_object(meta_path);
    if (!meta) return false;
    if (!check_part(folder, "model", step, meta)) return false;
    bool needs_optimizer = use == FOR_TRAINING || (use == FOR_RESUMING && !is_finished(meta));
    return !needs_optimizer || check_part(folder, "optim", step, meta);
}

char *newest_whole_step(const char *weights, StepUse use) {
    if (check_step(weights, use)) return format_string("%s", weights);
    if (error_kind() != ERROR_FAILURE) return NULL; // a file that can't be read just now may well be whole
    AUTO_FREE char *damage = format_string("%s", error_message());
    AUTO_FREE char *folder = path_folder(weights);
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps)) return NULL;
    for (size_t i = steps.count; i-- > 0;) {
        if (steps.items[i] >= step_of_weights(weights)) continue;
        AUTO_FREE char *earlier = step_path(folder, "model", steps.items[i], "safetensors");
        if (!is_file(earlier) || !check_step(earlier, use)) continue;
        note("%s. Going back to step %d, the last that is whole", damage, steps.items[i]);
        return format_string("%s", earlier);
    }
    return fail_null("%s", damage);
}
