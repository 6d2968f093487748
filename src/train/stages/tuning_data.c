// Reads fine-tuning's conversations, and sets some aside for validation. A resumed run splits them as it did before.
#include "data/files.h"
#include "data/tasks_mixture.h"
#include "os/progress.h"
#include "train/older_runs.h"
#include "train/stages/tuning.h"

static bool read_upstreams_mixture(Tuning *tuning) {
    const TuningOptions *options = &tuning->options;
    const TrainOptions *train = &options->train;
    const MixtureEntry training[] = {
        {.task = &SMOLTALK, .split = "train", .epochs = 1},
        {.task = &MMLU, .split = "auxiliary_train", .epochs = options->mmlu_epochs},
        {.task = &GSM8K, .split = "train", .epochs = options->gsm8k_epochs},
    };
    if (!mixture_read(&tuning->training, training, COUNT_OF(training), tuning->tokenizer, train->length, train->seed,
                      &tuning->files))
        return false;
    if (!tokens_to_hold_out(options)) return true;

    // These sizes give about the training mixture's proportions.
    const MixtureEntry validation[] = {
        {.task = &SMOLTALK, .split = "test", .epochs = 1},
        {.task = &MMLU, .split = "test", .epochs = 1, .max_rows = 5200},
        {.task = &GSM8K, .split = "test", .epochs = 1, .max_rows = 420},
    };
    return mixture_read(&tuning->validation, validation, COUNT_OF(validation), tuning->tokenizer, train->length,
                        TASK_SEED, &tuning->validation_files);
}

static bool read_files(Tuning *tuning) {
    const TrainOptions *train = &tuning->options.train;
    if (!chats_read(&tuning->validation, &tuning->validation_files, tuning->tokenizer, train->length)) return false;
    if (train->data.count) return chats_read(&tuning->training, &tuning->files, tuning->tokenizer, train->length);
    if (!read_upstreams_mixture(tuning)) return fail_in("with no --data, upstream's mixture is needed");
    return true;
}

// What the saved run recorded of its data, if it read these same files; else NULL.
static const json_t *saved_data(const Tuning *tuning) {
    const json_t *data = json_object_get(tuning->saved, "data");
    return strcmp(json_text(data, "files"), files_fingerprint(&tuning->files).hex) == 0 ? data : NULL;
}

static void hold_out(Tuning *tuning) {
    const json_t *saved = saved_data(tuning);
    if (tuning->options.is_as_upstream) {
        keep_older_split(saved, &tuning->training, tuning->validation_files.count ? NULL : &tuning->validation);
        return;
    }
    tuning->held_out_tokens =
        saved ? json_integer_value(json_object_get(saved, "held_out_tokens")) : tokens_to_hold_out(&tuning->options);
    AUTO(chats_free) Chats unused = {0};
    if (tuning->held_out_tokens > 0)
        chats_hold_out(&tuning->training, tuning->held_out_tokens,
                       tuning->validation_files.count ? &unused : &tuning->validation);
}

bool tuning_read_data(Tuning *tuning) {
    TuningOptions *options = &tuning->options;
    const TrainOptions *train = &options->train;
    if (!find_data_files(&train->data, &tuning->files)) return false;
    if (!find_data_files(&train->validation_data, &tuning->validation_files)) return false;
    const json_t *saved = saved_data(tuning);
    bool is_older = saved && !json_object_get(saved, "unit") && options->batch_size <= 0;
    options->is_as_upstream = !train->data.count || is_older;
    if (!decide_method(options, &tuning->start)) return false;
    decide_length(options, &tuning->start);

    Pool *pool = pool_new((int)train->device.threads);
    tuning->training.pool = pool;
    tuning->validation.pool = pool;
    bool ok = read_files(tuning);
    tuning->training.pool = NULL;
    tuning->validation.pool = NULL;
    pool_free(pool);
    if (!ok) return false;

    if (train->data.count) hold_out(tuning);
    note("%zu conversations to train on, and %zu to validate on", tuning->training.chats.count,
         tuning->validation.chats.count);
    if (tuning->training.cut || tuning->training.skipped)
        note("Cut %lld conversations to the context of %lld tokens, and skipped %lld with no reply inside it",
             (long long)tuning->training.cut, (long long)train->length, (long long)tuning->training.skipped);
    return true;
}
