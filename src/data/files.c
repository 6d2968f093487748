// Turns the paths that a user gives, or the download folders, into a list of data files.
#include "data/files.h"

#include "data/downloads.h"
#include "formats/records.h"
#include "os/progress.h"

enum { MAX_FOLDER_DEPTH = 32 };
enum { FINGERPRINTED_BYTES = 4096 }; // from the start of each file

static const char *const RECORD_ENDINGS[] = {".jsonl", ".json", ".ndjson", ".parquet", NULL};
static const char *const TEXT_ENDINGS[] = {".txt", ".text", ".md", ".rst", NULL};

// A final ".gz" is ignored, since the readers decompress as they go.
static bool has_ending(const char *path, const char *const *endings) {
    size_t size = strlen(path);
    if (ends_with(path, ".gz")) size -= strlen(".gz");
    AUTO_FREE char *uncompressed = duplicate(path, size);
    for (const char *const *ending = endings; *ending; ending++)
        if (ends_with(uncompressed, *ending)) return true;
    return false;
}

bool is_record_file(const char *path) { return has_ending(path, RECORD_ENDINGS) || is_parquet_file(path); }

// Adds every file under the folder to one of the two lists.
static bool search_folder(const char *folder, int depth, Strings *files, Strings *passed_over) {
    if (depth > MAX_FOLDER_DEPTH)
        return fail("%s: folders nest deeper than the limit of %d levels", folder, MAX_FOLDER_DEPTH);
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(folder, &names)) return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        if (is_folder(path)) {
            if (!search_folder(path, depth + 1, files, passed_over)) return false;
            continue;
        }
        bool is_data = has_ending(path, RECORD_ENDINGS) || has_ending(path, TEXT_ENDINGS);
        Strings *list = is_data && is_file(path) && file_size(path) > 0 ? files : passed_over;
        PUSH(list, format_string("%s", path));
    }
    return true;
}

static bool add_file(const char *path, Strings *files) {
    if (!is_file(path)) return fail("%s: not a regular file; data is read more than once, so save it first", path);
    PUSH(files, format_string("%s", path));
    if (file_size(path) <= 0) return fail("%s: the file is empty", path);
    return true;
}

static bool add_folder(const char *path, Strings *files) {
    AUTO(strings_free) Strings passed_over = {0};
    size_t count_before = files->count;
    if (!search_folder(path, 0, files, &passed_over)) return false;
    if (files->count == count_before)
        return fail("%s holds no .txt, .md, .rst, .jsonl, .json or .parquet file with data", path);
    if (passed_over.count)
        note("Passed over %zu files that are empty or of another kind, such as %s", passed_over.count,
             passed_over.items[0]);
    return true;
}

bool find_data_files(const Strings *paths, Strings *files) {
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (file_size(path) < 0) return fail_errno("%s", path);
        bool added = is_folder(path) ? add_folder(path, files) : add_file(path, files);
        if (!added) return false;
    }
    return true;
}

static bool add_downloaded_shards(const Dataset *dataset, Strings *files) {
    AUTO_FREE char *folder = base_dir_path(dataset->folder);
    if (!is_folder(folder)) return true;
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(folder, &names)) return false;
    for (size_t i = 0; i < names.count; i++)
        if (ends_with(names.items[i], ".parquet")) PUSH(files, path_join(folder, names.items[i]));
    return true;
}

bool find_shards(Strings *files) {
    for (int i = 0; i < DATASET_COUNT && !files->count; i++)
        if (!add_downloaded_shards(&DATASETS[i], files)) return false;
    if (files->count) return true;
    AUTO_FREE char *folder = base_dir_path(DATASETS[0].folder);
    return fail("%s holds no Parquet shards: pass your own text with --data, or run `nanochat dataset -n 8`", folder);
}

Fingerprint files_fingerprint(const Strings *files) {
    AUTO(text_free) Text summary = {0};
    for (size_t i = 0; i < files->count; i++) {
        text_printf(&summary, "%lld:", (long long)file_size(files->items[i]));
        FILE *file = fopen(files->items[i], "rbe");
        if (!file) continue; // reading its data will report why
        char start[FINGERPRINTED_BYTES];
        size_t size = fread(start, 1, sizeof start, file);
        fclose(file);
        text_append(&summary, start, size);
    }
    return fingerprint_of(text_slice(&summary));
}
