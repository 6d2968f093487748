// Decides whether a run starts afresh, resumes or is refused, and keeps its folder tidy.
#include "train/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "checkpoint/dependents.h"
#include "os/system.h"

// A mounted bucket may remember for a minute, by default, that a file was not there.
static const double MAX_SECONDS_UNSEEN = 150;

enum { KEPT_BY_DEFAULT = 2 }; // checkpoints, when saves go by the clock

static bool lock_folder(RunFolder *folder) {
    AUTO_FREE char *lock_path = path_join(folder->path, ".lock");
    if (!make_folders(folder->path)) return false;
    folder->lock = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0) return cannot("write in", folder->path);
    if (flock(folder->lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) // some file systems have no locks
        return fail("another run is saving into %s: wait for it, or choose another --model-tag", folder->path);
    remove_partial_files(folder->path);
    return true;
}

// Our saves share upstream's names for their metadata, so they may only come after upstream's last step.
static bool protect_upstream_steps(RunFolder *folder, const Ints *steps, const TrainOptions *options) {
    for (size_t i = 0; i < steps->count; i++) {
        int64_t step = steps->items[i];
        AUTO_FREE char *weights = step_weights_path(folder->path, step);
        if (!ends_with(weights, ".pt")) continue;
        bool resumes_later_step = !options->overwrite && i + 1 < steps->count;
        bool goes_on_after = options->resume_step >= 0 ? step <= options->resume_step : resumes_later_step;
        if (!goes_on_after)
            return fail("%s holds upstream's checkpoints: choose another --model-tag, or --resume-from-step with "
                        "its last step",
                        folder->path);
        folder->protected_step = MAX(folder->protected_step, step);
    }
    return true;
}

static bool open_resumed(RunFolder *folder, int64_t wanted_step) {
    ModelChoice choice = {.path = folder->path, .step = wanted_step};
    if (!checkpoint_open_alone(&folder->resumed, choice, wanted_step < 0 ? FOR_RESUMING : FOR_TRAINING)) return false;
    json_int_t step = json_integer_value(json_object_get(folder->resumed.meta, "step"));
    json_int_t updates = json_integer_value(json_object_get(folder->resumed.meta, "optimizer_steps"));
    if (MIN(step, updates) < 0 || MAX(step, updates) > INT32_MAX)
        return fail("the metadata of %s has a count of steps outside the limit of 0 to %d", folder->resumed.path,
                    INT32_MAX);
    return true;
}

// The steps after the one that was resumed from are damaged. They stay until there is a save to take their place.
static void replace_damaged_steps(RunFolder *folder, const Ints *steps) {
    int64_t resumed_step = step_of_weights(folder->resumed.path);
    for (size_t i = 0; resumed_step >= 0 && i < steps->count; i++)
        if (steps->items[i] > resumed_step) PUSH(&folder->replaced, steps->items[i]);
}

static bool replace_overwritten_steps(RunFolder *folder, const Ints *steps, int64_t last_kept_step) {
    for (size_t i = 0; i < steps->count; i++) {
        if (steps->items[i] <= last_kept_step) continue;
        AUTO_FREE char *weights = step_path(folder->path, "model", steps->items[i], "safetensors");
        if (!check_no_run_needs(weights)) return false;
        PUSH(&folder->replaced, steps->items[i]);
    }
    return true;
}

bool run_folder_open(RunFolder *folder, Stage stage, const char *tag, const TrainOptions *options, bool writes) {
    *folder = (RunFolder){
        .writes = writes,
        .path = stage_folder(stage, tag),
        .lock = -1,
        .keep = options->keep,
        .protected_step = options->resume_step,
    };
    if (!options->keep && options->save_every <= 0) folder->keep = KEPT_BY_DEFAULT;
    if (writes && !lock_folder(folder)) return false;

    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder->path, &steps)) return false;
    if (!protect_upstream_steps(folder, &steps, options)) return false;
    folder->newest_step = steps.count ? steps.items[steps.count - 1] : -1;
    if (options->overwrite && !replace_overwritten_steps(folder, &steps, options->resume_step)) return false;

    bool resumes = options->resume_step >= 0 || (steps.count && !options->overwrite);
    if (!resumes) return true;
    if (!open_resumed(folder, options->resume_step)) return false;
    if (options->resume_step < 0) replace_damaged_steps(folder, &steps);
    return true;
}

void run_folder_close(RunFolder *folder) {
    if (folder->path && folder->lock >= 0) close(folder->lock);
    checkpoint_close(&folder->resumed);
    ints_free(&folder->replaced);
    free(folder->path);
}

static bool agree_on(const json_t *a, const json_t *b, const char *key) {
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static const char *first_difference(const json_t *recipe, const json_t *saved) {
    // Many settings are chosen to suit the data, so other files are named as the cause before any of those.
    if (!agree_on(json_object_get(recipe, "data"), json_object_get(saved, "data"), "files")) return "data";
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)recipe, key, value) {
        if (!agree_on(recipe, saved, key)) return key;
    }
    json_object_foreach((json_t *)saved, key, value) { // some keys are there only if their flag was given
        if (!json_object_get(recipe, key)) return key;
    }
    return NULL;
}

bool run_folder_check_recipe(RunFolder *folder, const json_t *recipe, const TrainOptions *options) {
    const Checkpoint *resumed = &folder->resumed;
    if (!resumed->path) return true;
    if (!resumed->is_ours) { // upstream saves no recipe
        AUTO_JSON json_t *theirs = config_to_json(&resumed->config);
        if (json_equal(theirs, json_object_get(recipe, "model"))) return true;
        return fail("%s has another model, so this run cannot resume from it", resumed->path);
    }
    const json_t *saved = json_object_get(resumed->meta, "recipe");
    folder->same_data = agree_on(recipe, saved, "data") && agree_on(recipe, saved, "max_seq_len");
    const char *difference = first_difference(recipe, saved);
    if (!difference) return true;

    // Naming a step is how to go on with other options, such as more steps.
    if (options->resume_step >= 0) {
        if (!agree_on(recipe, saved, "model") || !agree_on(recipe, saved, "tokenizer"))
            return fail("%s has another model or tokenizer, so this run cannot resume from it", resumed->path);
        if (options->overwrite || options->resume_step == folder->newest_step) return true;
        return fail("%s holds a run whose %s differs: pass --overwrite to replace its saves after step %lld, and keep "
                    "the others",
                    folder->path, difference, (long long)options->resume_step);
    }
    return fail("%s holds a run whose %s differs: choose another --model-tag, or pass --overwrite to replace it",
                folder->path, difference);
}

// Removes all but the newest few checkpoints, and those that are a LoRA run's base. A run that was killed while it
// saved or pruned leaves weights with no metadata, and those go too.
static bool prune(const RunFolder *folder, int64_t newest) {
    AUTO(ints_free) Ints whole = {0};
    AUTO(ints_free) Ints begun = {0};
    if (!list_steps(folder->path, &whole)) return false;
    if (!list_steps_of(folder->path, "optim", "safetensors", &begun)) return false;
    ints_append(&begun, whole.items, whole.count);
    size_t kept = MIN(whole.count, (size_t)folder->keep);
    int64_t oldest_kept = kept ? MIN(newest, whole.items[whole.count - kept]) : -1;
    for (size_t i = 0; i < begun.count; i++) {
        int64_t step = begun.items[i];
        if (step <= folder->protected_step || step >= oldest_kept) continue;
        AUTO_FREE char *weights = step_path(folder->path, "model", step, "safetensors");
        if (is_base_of_a_run(weights)) continue;
        if (!checkpoint_remove(folder->path, step)) return false;
    }
    return true;
}

bool run_folder_save(RunFolder *folder, const Snapshot *snapshot) {
    if (!checkpoint_save(folder->path, snapshot, &folder->replaced)) return false;
    folder->replaced.count = 0;
    if (!folder->writes || !folder->keep) return true;
    return prune(folder, snapshot->step);
}

// Whatever the folder holds of a run that is being replaced is not this run's.
int64_t run_folder_last_step(const RunFolder *folder) {
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder->path, &steps)) return -1;
    steps.count -= MIN(steps.count, folder->replaced.count);
    return steps.count ? steps.items[steps.count - 1] : -1;
}

bool run_folder_await(const RunFolder *folder, int64_t step) {
    for (double deadline = seconds_now() + MAX_SECONDS_UNSEEN; seconds_now() < deadline; sleep(1)) {
        AUTO(ints_free) Ints steps = {0};
        if (!list_steps(folder->path, &steps)) return false;
        for (size_t i = 0; i < steps.count; i++)
            if (steps.items[i] == step) return true;
    }
    return fail("step %lld is saved, but this host cannot see it in %s: all hosts must share that folder, and a bucket "
                "must be mounted with its metadata cache off",
                (long long)step, folder->path);
}
