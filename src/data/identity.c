// Hashes data files. A large one is hashed once, and the result kept in the base directory until the file changes.
#include "data/identity.h"

#include <sys/stat.h>

#include "data/downloads.h"
#include "data/older_reading.h"
#include "formats/input_file.h"
#include "os/progress.h"

enum { READING_VERSION = 2 }; // release 0.1.0 recorded none
enum {
    PIECE_BYTES = 1 << 20,
    LARGE_FILE_BYTES = 32 << 20,
    SECONDS_BEFORE_NOTE = 3,
};

// Hashes the hashes of the file's pieces: all of them, or with `only_ends` those within a piece of either end.
static bool hash_pieces(const InputFile *file, bool only_ends, Fingerprint *fingerprint) {
    int64_t size = file->stamp.size;
    AUTO(text_free) Text hashes = {0};
    AUTO(text_free) Text piece = {0};
    text_printf(&hashes, "%lld:", (long long)size);
    for (int64_t offset = 0; offset < size; offset += PIECE_BYTES) {
        if (only_ends && offset > 0 && offset + 2 * (int64_t)PIECE_BYTES < size) continue;
        if (!input_file_read(file, offset, (size_t)MIN(PIECE_BYTES, size - offset), &piece)) return false;
        text_add(&hashes, fingerprint_of(text_slice(&piece)).hex);
    }
    *fingerprint = fingerprint_of(text_slice(&hashes));
    return true;
}

// Upstream's shards come to hundreds of gigabytes. Each was checked against its SHA-256 when it was downloaded, and
// its footer gives the place and size of every compressed block in it, so its two ends are enough.
static bool is_downloaded_shard(const char *path) {
    AUTO_FREE char *parent = path_folder(path);
    for (int i = 0; i < DATASET_COUNT; i++)
        if (!strcmp(path_name(parent), DATASETS[i].folder) && ends_with(path, ".parquet")) return true;
    return false;
}

// Where the hash of this very file is kept. No write can leave the time of its last change as it was.
static char *kept_hash_path(const InputFile *file) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) return NULL;
    AUTO_FREE char *key =
        format_string("%s %llu %lld %lld %lld.%ld", path_name(file->path), (unsigned long long)status.st_ino,
                      (long long)file->stamp.size, (long long)file->stamp.modified, (long long)status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec);
    AUTO_FREE char *name = format_string("data_hashes/%s", fingerprint_of(slice_of(key)).hex);
    return base_dir_path(name);
}

static bool read_kept_hash(const char *path, Fingerprint *fingerprint) {
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    *fingerprint = (Fingerprint){0};
    bool is_whole = fread(fingerprint->hex, sizeof fingerprint->hex - 1, 1, file) == 1;
    fclose(file);
    return is_whole;
}

static bool hash_large_file(const InputFile *file, Fingerprint *fingerprint) {
    if (is_downloaded_shard(file->path)) return hash_pieces(file, true, fingerprint);
    AUTO_FREE char *kept = kept_hash_path(file);
    if (kept && read_kept_hash(kept, fingerprint)) return true;
    if (!hash_pieces(file, false, fingerprint)) return false;
    if (kept) write_file(kept, slice_of(fingerprint->hex)); // if that fails, the file is only hashed again next time
    return true;
}

// Empty if the file can't be read, which reading its data will explain.
static Fingerprint content_fingerprint(const char *path) {
    AUTO(input_file_close) InputFile file = {0};
    if (!input_file_open(&file, path)) return (Fingerprint){0};
    Fingerprint fingerprint;
    bool is_large = file.stamp.size >= LARGE_FILE_BYTES;
    bool ok = is_large ? hash_large_file(&file, &fingerprint) : hash_pieces(&file, false, &fingerprint);
    return ok ? fingerprint : (Fingerprint){0};
}

bool have_same_content(const char *path, const char *other_path) {
    if (file_size(path) != file_size(other_path)) return false;
    Fingerprint fingerprint = content_fingerprint(path);
    return *fingerprint.hex && !strcmp(fingerprint.hex, content_fingerprint(other_path).hex);
}

static Fingerprint fingerprint_of_files(const Strings *files, DataReading reading) {
    if (reading.is_older) return older_fingerprint(files);
    LateNote *late = late_note_start(SECONDS_BEFORE_NOTE, "Hashing the data, which is done once for each large file");
    AUTO(text_free) Text hashes = {0};
    for (size_t i = 0; i < files->count; i++) text_printf(&hashes, "%s,", content_fingerprint(files->items[i]).hex);
    late_note_cancel(late);
    return fingerprint_of(text_slice(&hashes));
}

static void add_column(json_t *identity, const char *key, const char *column) {
    if (column) json_object_set_new(identity, key, json_from_path(column));
}

json_t *data_identity(const Strings *files, const DataReading *reading) {
    DataReading how = reading_or_default(reading);
    for (size_t i = 0; i < files->count; i++) watch_file(files->items[i]);
    json_t *identity = json_pack("{s:s}", "files", fingerprint_of_files(files, how).hex);
    if (how.is_older) return identity;
    json_object_set_new(identity, "reading", json_integer(READING_VERSION));
    add_column(identity, "prompt_column", how.columns.prompt);
    add_column(identity, "reply_column", how.columns.reply);
    add_column(identity, "text_column", how.columns.text);
    return identity;
}

bool data_identity_matches(const json_t *recipe, const Strings *files, const DataReading *reading) {
    const char *saved = json_text(json_object_get(recipe, "data"), "files");
    return *saved && !strcmp(saved, fingerprint_of_files(files, reading_or_default(reading)).hex);
}

void keep_older_reading(const json_t *recipe, const Strings *paths, DataReading *reading) {
    const json_t *data = json_object_get(recipe, "data");
    Columns columns = reading->columns;
    if (!json_is_object(data) || json_object_get(data, "reading") || columns.prompt || columns.reply || columns.text)
        return;
    // Upstream's data, which has no paths, is read as it always was. Only its fingerprint differs.
    AUTO(strings_free) Strings files = {0};
    DataReading older = {.is_older = true};
    reading->is_older =
        !paths->count || (older_data_files(paths, &files) && data_identity_matches(recipe, &files, &older));
}
