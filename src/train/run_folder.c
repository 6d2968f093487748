#include "train/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "os/system.h"

// A mounted bucket may remember for a minute, by default, that a file was not there.
static const double MAX_SECONDS_UNSEEN = 150;

static bool claim(RunFolder *folder) {
    AUTO_FREE char *lock_path = path_join(folder->path, ".lock");
    if (!make_folders(folder->path)) return false;
    folder->lock = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0) return cannot("write in", folder->path);
    if (flock(folder->lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) // some file systems have no locks
        return fail("another run is saving into %s: wait for it, or choose another --model-tag", folder->path);
    remove_partial_files(folder->path);
    return true;
}

static bool agree_on(const json_t *a, const json_t *b, const char *key) {
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static const char *first_difference(const json_t *recipe, const json_t *saved) {
    for (void *at = json_object_iter((json_t *)recipe); at; at = json_object_iter_next((json_t *)recipe, at))
        if (!agree_on(recipe, saved, json_object_iter_key(at))) return json_object_iter_key(at);
    return NULL;
}

static bool refuse(const RunFolder *folder, const char *difference) {
    return fail("%s holds a run whose %s differs: choose another --model-tag, or pass --overwrite to replace it",
                folder->path, difference);
}

static bool evaluate(RunFolder *folder, const Ints *steps, const json_t *recipe, const TrainOptions *options) {
    bool chosen = options->resume_step >= 0;
    for (size_t i = 0; i < steps->count; i++) {
        AUTO_FREE char *weights = step_weights_path(folder->path, steps->items[i]);
        if (ends_with(weights, ".pt")) {
            // Our saves share upstream's names for metadata, so they may only come after its last.
            bool goes_on_after =
                chosen ? steps->items[i] <= options->resume_step : !options->overwrite && i + 1 < steps->count;
            if (!goes_on_after)
                return fail("%s holds upstream's checkpoints: choose another --model-tag, or --resume-from-step with "
                            "its last step",
                            folder->path);
            folder->protected_step = MAX(folder->protected_step, steps->items[i]);
        }
        if (options->overwrite && steps->items[i] > options->resume_step) PUSH(&folder->replaced, steps->items[i]);
    }
    if (!chosen && (!steps->count || options->overwrite)) return true;
    if (!checkpoint_open(&folder->resumed, (ModelChoice){.path = folder->path, .step = options->resume_step}))
        return false;
    json_int_t step = json_integer_value(json_object_get(folder->resumed.meta, "step"));
    json_int_t updates = json_integer_value(json_object_get(folder->resumed.meta, "optimizer_steps"));
    if (MIN(step, updates) < 0 || MAX(step, updates) > INT32_MAX)
        return fail("the metadata of %s has a count of steps outside the limit of 0 to %d", folder->resumed.path,
                    INT32_MAX);
    if (!folder->resumed.is_ours) {
        AUTO_JSON json_t *theirs = config_to_json(&folder->resumed.config);
        return json_equal(theirs, json_object_get(recipe, "model")) ||
               fail("%s has another model, so this run cannot resume from it", folder->resumed.path);
    }
    const json_t *saved = json_object_get(folder->resumed.meta, "recipe");
    const char *difference = first_difference(recipe, saved);
    folder->same_data = agree_on(recipe, saved, "data") && agree_on(recipe, saved, "max_seq_len");
    if (!difference || !chosen) return !difference || refuse(folder, difference);

    // Naming a step is how to go on with other options, such as more steps.
    if (!agree_on(recipe, saved, "model") || !agree_on(recipe, saved, "tokenizer"))
        return fail("%s has another model or tokenizer, so this run cannot resume from it", folder->resumed.path);
    return options->overwrite || steps->items[steps->count - 1] == options->resume_step || refuse(folder, difference);
}

bool run_folder_open(RunFolder *folder, Stage stage, const char *tag, const json_t *recipe, const TrainOptions *options,
                     bool writes) {
    *folder = (RunFolder){
        .writes = writes, .path = stage_folder(stage, tag), .lock = -1, .protected_step = options->resume_step};
    folder->keep = options->keep || options->save_every > 0 ? options->keep : 2;
    AUTO(ints_free) Ints steps = {0};
    return (!writes || claim(folder)) && list_steps(folder->path, &steps) && evaluate(folder, &steps, recipe, options);
}

void run_folder_close(RunFolder *folder) {
    if (folder->path && folder->lock >= 0) close(folder->lock);
    checkpoint_close(&folder->resumed);
    ints_free(&folder->replaced);
    free(folder->path);
}

// A run that was killed while it saved or pruned leaves weights with no metadata, and those go too.
static bool prune(const RunFolder *folder, int64_t newest) {
    AUTO(ints_free) Ints whole = {0};
    AUTO(ints_free) Ints begun = {0};
    if (!list_steps(folder->path, &whole) || !list_steps_of(folder->path, "optim", "safetensors", &begun)) return false;
    size_t kept = MIN(whole.count, (size_t)folder->keep);
    int64_t oldest_kept = kept ? MIN(newest, whole.items[whole.count - kept]) : -1;
    ints_append(&begun, whole.items, whole.count);
    for (size_t i = 0; i < begun.count; i++)
        if (begun.items[i] > folder->protected_step && begun.items[i] < oldest_kept &&
            !checkpoint_remove(folder->path, begun.items[i]))
            return false;
    return true;
}

bool run_folder_save(RunFolder *folder, const Snapshot *snapshot) {
    if (!checkpoint_save(folder->path, snapshot, &folder->replaced)) return false;
    folder->replaced.count = 0;
    return !folder->writes || !folder->keep || prune(folder, snapshot->step);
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
