// Decides what each file is used for, and says so.
#include "data/splits.h"

#include "data/dataset_folder.h"
#include "data/files.h"
#include "data/identity.h"
#include "data/older_reading.h"
#include "formats/input_file.h"
#include "os/progress.h"

static const char *const PURPOSE_NAMES[PURPOSE_COUNT] = {"training", "validation", "test"};

static void add_all(Strings *to, const Strings *from) {
    for (size_t i = 0; i < from->count; i++) PUSH(to, format_string("%s", from->items[i]));
}

// Prints, say, "Validating on the validation split: ds/valid-0.jsonl and 2 more files".
static void note_split(const char *action, Purpose purpose, const Strings *files) {
    if (files->count == 1) note("%s the %s split: %s", action, PURPOSE_NAMES[purpose], files->items[0]);
    if (files->count > 1)
        note("%s the %s split: %s and %zu more", action, PURPOSE_NAMES[purpose], files->items[0], files->count - 1);
}

static bool read_path(const char *path, DataKind kind, DatasetFolder *found) {
    if (is_folder(path)) return dataset_folder_read(path, kind, found);
    if (!check_data_file(path)) return false;
    PUSH(&found->files[PURPOSE_TRAINING], format_string("%s", path));
    return true;
}

// For paths that are all held out. A folder gives its `preferred` split, or else its other held-out one, or else all.
static bool find_held_out(const Strings *paths, DataKind kind, Purpose preferred, Strings *files) {
    for (size_t i = 0; i < paths->count; i++) {
        AUTO(dataset_folder_free) DatasetFolder found = {0};
        if (!read_path(paths->items[i], kind, &found)) return false;
        Purpose purpose = preferred;
        if (!found.files[purpose].count) purpose = preferred == PURPOSE_TESTING ? PURPOSE_VALIDATION : PURPOSE_TESTING;
        if (!found.files[purpose].count) purpose = PURPOSE_TRAINING;
        if (purpose != PURPOSE_TRAINING) note_split("Using only", purpose, &found.files[purpose]);
        add_all(files, &found.files[purpose]);
    }
    return true;
}

static Purpose purpose_of_path(const char *path) {
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/') size--;
    AUTO_FREE char *trimmed = duplicate(path, size);
    return purpose_of_name(path_name(trimmed));
}

// A path that the user gave is taken at its word, whatever its name, unless another beside it is named for training.
static bool sort_paths(const Strings *paths, DataUse use, DatasetFolder *all) {
    bool names_training = false;
    for (size_t i = 0; i < paths->count; i++)
        if (purpose_of_path(paths->items[i]) == PURPOSE_TRAINING) names_training = true;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        AUTO(dataset_folder_free) DatasetFolder found = {0};
        if (!read_path(path, use == TRAIN_ON_EXAMPLES ? DATA_EXAMPLES : DATA_TEXT, &found)) return false;
        Purpose named = purpose_of_path(path);
        bool sounds_held_out = named == PURPOSE_VALIDATION || named == PURPOSE_TESTING;
        if (sounds_held_out && !names_training && use != EVALUATE_ON_TEXT && is_file(path))
            note("Training on %s as asked, though it is named like a %s split", path, PURPOSE_NAMES[named]);
        add_all(&all->files[sounds_held_out && names_training ? named : PURPOSE_TRAINING],
                &found.files[PURPOSE_TRAINING]);
        add_all(&all->files[PURPOSE_VALIDATION], &found.files[PURPOSE_VALIDATION]);
        add_all(&all->files[PURPOSE_TESTING], &found.files[PURPOSE_TESTING]);
    }
    return true;
}

// ---- One file under two names ----

// Sizes are compared first, so that thousands of files cost no more than a look at each.
typedef struct {
    const Strings *paths;
    int64_t *sizes;
} SizedFiles;

static const char *find_twin(const char *path, SizedFiles files) {
    int64_t size = file_size(path);
    for (size_t i = 0; i < files.paths->count; i++)
        if (files.sizes[i] == size && have_same_content(path, files.paths->items[i])) return files.paths->items[i];
    return NULL;
}

// Takes out of `training` the files that are also among `held_out`. If that is all of them, it changes nothing and
// returns false.
static bool drop_twins(Strings *training, const Strings *held_out) {
    AUTO_FREE int64_t *sizes = NEW(int64_t, held_out->count + 1);
    for (size_t i = 0; i < held_out->count; i++) sizes[i] = file_size(held_out->items[i]);
    AUTO_FREE const char **twins = NEW(const char *, training->count + 1);
    size_t twin_count = 0;
    for (size_t i = 0; i < training->count; i++) {
        twins[i] = find_twin(training->items[i], (SizedFiles){held_out, sizes});
        if (twins[i]) twin_count++;
    }
    if (twin_count == training->count) return twin_count == 0;

    size_t kept = 0;
    for (size_t i = 0; i < training->count; i++) {
        char *path = training->items[i];
        if (twins[i]) {
            note("Not training on %s, since it is held out as %s", path, twins[i]);
            free(path);
        } else {
            training->items[kept] = path;
            kept++;
        }
    }
    training->count = kept;
    return true;
}

// `unused` is a validation split that --val-data has replaced.
static bool keep_apart(DataSplits *splits, const Strings *unused) {
    if (!drop_twins(&splits->training, &splits->test) || !drop_twins(&splits->training, unused))
        return fail("%s is the same as a file that is meant for testing or validation, so there is nothing to train on",
                    splits->training.items[0]);
    if (drop_twins(&splits->training, &splits->validation)) return true;
    note("%s is also the validation data. A part of it is held out for validation instead, and not trained on",
         splits->training.items[0]);
    strings_free(&splits->validation);
    splits->validation = (Strings){0};
    return true;
}

// ---- All together ----

static bool check_columns_have_data(Columns columns, size_t path_count) {
    const char *given = columns.prompt ? "prompt" : columns.reply ? "reply" : columns.text ? "text" : NULL;
    if (given && !path_count) return fail_usage("--%s-column names a column of --data, and there is none", given);
    return true;
}

static void watch_files(const Strings *files) {
    for (size_t i = 0; i < files->count; i++) watch_file(files->items[i]);
}

static bool divide(const Strings *paths, const Strings *validation_paths, DataUse use, DataSplits *splits) {
    AUTO(dataset_folder_free) DatasetFolder all = {0};
    if (!sort_paths(paths, use, &all)) return false;
    bool evaluates = use == EVALUATE_ON_TEXT;
    if (paths->count && !all.files[PURPOSE_TRAINING].count && !evaluates)
        return fail("%s holds only data that is named for validation or testing. To train on a file of it, give that "
                    "file itself to --data",
                    paths->items[0]);
    DataKind kind = use == TRAIN_ON_EXAMPLES ? DATA_EXAMPLES : DATA_TEXT;
    if (!find_held_out(validation_paths, kind, evaluates ? PURPOSE_TESTING : PURPOSE_VALIDATION, &splits->validation))
        return false;
    add_all(&splits->training, &all.files[PURPOSE_TRAINING]);
    add_all(&splits->test, &all.files[PURPOSE_TESTING]);

    Purpose measured = evaluates && splits->test.count ? PURPOSE_TESTING : PURPOSE_VALIDATION;
    for (Purpose purpose = PURPOSE_VALIDATION; purpose < PURPOSE_COUNT; purpose++) {
        bool is_used = purpose == measured && !validation_paths->count;
        note_split(!is_used    ? "Leaving out"
                   : evaluates ? "Measuring on"
                               : "Validating on",
                   purpose, &all.files[purpose]);
        if (is_used) add_all(&splits->validation, &all.files[purpose]);
    }
    if (evaluates) return true;
    return keep_apart(splits, validation_paths->count ? &all.files[PURPOSE_VALIDATION] : &(Strings){0});
}

bool find_splits(const Strings *paths, const Strings *validation_paths, DataUse use, const DataReading *given,
                 DataSplits *splits) {
    DataReading reading = reading_or_default(given);
    if (!check_columns_have_data(reading.columns, paths->count + validation_paths->count)) return false;
    bool ok = reading.is_older ? older_data_files(paths, &splits->training) &&
                                     older_data_files(validation_paths, &splits->validation)
                               : divide(paths, validation_paths, use, splits);
    watch_files(&splits->training);
    watch_files(&splits->validation);
    return ok;
}

void data_splits_free(DataSplits *splits) {
    strings_free(&splits->training);
    strings_free(&splits->validation);
    strings_free(&splits->test);
}

bool find_test_files(const Strings *paths, const DataReading *reading, Strings *files) {
    if (!check_columns_have_data(reading_or_default(reading).columns, paths->count)) return false;
    return find_held_out(paths, DATA_EXAMPLES, PURPOSE_TESTING, files);
}
