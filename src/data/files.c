#include "data/files.h"

#include "data/downloads.h"
#include "formats/records.h"
#include "os/progress.h"

enum { MAX_FOLDER_DEPTH = 32 };

static bool has_ending(const char *path, const char *const *endings) {
    AUTO_FREE char *plain = duplicate(path, strlen(path) - (ends_with(path, ".gz") ? 3 : 0));
    while (*endings && !ends_with(plain, *endings)) endings++;
    return *endings;
}

static const char *const RECORD_ENDINGS[] = {".jsonl", ".json", ".ndjson", ".parquet", NULL};
static const char *const TEXT_ENDINGS[] = {".txt", ".text", ".md", ".rst", NULL};

bool is_record_file(const char *path) { return has_ending(path, RECORD_ENDINGS) || is_parquet_file(path); }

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

static bool add_path(const char *path, Strings *files) {
    if (file_size(path) < 0) return fail_errno("%s", path);
    if (!is_folder(path)) {
        if (!is_file(path)) return fail("%s: not a regular file; data is read more than once, so save it first", path);
        PUSH(files, format_string("%s", path));
        return file_size(path) > 0 || fail("%s: the file is empty", path);
    }
    AUTO(strings_free) Strings passed_over = {0};
    size_t before = files->count;
    if (!search_folder(path, 0, files, &passed_over)) return false;
    if (files->count == before)
        return fail("%s holds no .txt, .md, .rst, .jsonl, .json or .parquet file with data", path);
    if (passed_over.count)
        note("Passed over %zu files that are empty or of another kind, such as %s", passed_over.count,
             passed_over.items[0]);
    return true;
}

bool find_data_files(const Strings *paths, Strings *files) {
    for (size_t i = 0; i < paths->count; i++)
        if (!add_path(paths->items[i], files)) return false;
    return true;
}

bool find_shards(Strings *files) {
    for (const Dataset *dataset = DATASETS; dataset < DATASETS + DATASET_COUNT && !files->count; dataset++) {
        AUTO_FREE char *folder = base_dir_path(dataset->folder);
        AUTO(strings_free) Strings names = {0};
        if (is_folder(folder) && !list_folder(folder, &names)) return false;
        for (size_t i = 0; i < names.count; i++)
            if (ends_with(names.items[i], ".parquet")) PUSH(files, path_join(folder, names.items[i]));
    }
    AUTO_FREE char *folder = base_dir_path(DATASETS[0].folder);
    return files->count ||
           fail("%s holds no Parquet shards: pass your own text with --data, or run `nanochat dataset -n 8`", folder);
}

Fingerprint files_fingerprint(const Strings *files) {
    AUTO(text_free) Text all = {0};
    for (size_t i = 0; i < files->count; i++) {
        char start[4096];
        FILE *file = fopen(files->items[i], "rbe");
        text_printf(&all, "%lld:", (long long)file_size(files->items[i]));
        if (!file) continue; // reading it for real will say why
        text_append(&all, start, fread(start, 1, sizeof start, file));
        fclose(file);
    }
    return fingerprint_of(text_slice(&all));
}
