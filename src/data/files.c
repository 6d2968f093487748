// Lists the files under a folder, and the downloaded shards.
#include "data/files.h"

#include "data/downloads.h"

enum { MAX_FOLDER_DEPTH = 32 };
enum { MAX_POINTER_BYTES = 1024 }; // by Git LFS's specification

static bool search_folder(const char *folder, int depth, Strings *files) {
    if (depth > MAX_FOLDER_DEPTH)
        return fail("%s: folders nest deeper than the limit of %d levels", folder, MAX_FOLDER_DEPTH);
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(folder, &names)) return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        if (!is_folder(path))
            PUSH(files, format_string("%s", path));
        else if (!search_folder(path, depth + 1, files))
            return false;
    }
    return true;
}

bool list_files_under(const char *folder, Strings *files) { return search_folder(folder, 0, files); }

// A clone made without Git LFS has a few lines of text in place of each large file.
static bool is_lfs_pointer(const char *path) {
    if (file_size(path) >= MAX_POINTER_BYTES) return false;
    char text[MAX_POINTER_BYTES] = "";
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    return size > 0 && starts_with(text, "version https://git-lfs.github.com/spec/");
}

bool check_data_file(const char *path) {
    if (file_size(path) < 0) return fail_errno("%s", path);
    if (!is_file(path)) return fail("%s: not a regular file; data is read more than once, so save it first", path);
    if (file_size(path) == 0) return fail("%s: the file is empty", path);
    if (is_lfs_pointer(path))
        return fail("%s is only Git LFS's pointer to the data: run `git lfs pull` in its repository", path);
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
