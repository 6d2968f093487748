// Unpacks zip archives with libzip.
#include "formats/archive.h"

#include <zip.h>

#include "os/file.h"

static const int64_t MAX_UNPACKED_BYTES = 4LL << 30;
enum { MAX_ENTRIES = 1 << 14, MAX_NAME_BYTES = 1024 };

static void archive_close(zip_t **archive) {
    if (*archive) zip_discard(*archive);
}

bool stays_inside(const char *name) {
    AUTO_FREE char *enclosed = format_string("/%s/", name);
    return *name != '/' && !strstr(enclosed, "/../") && !strchr(name, '\\');
}

static bool check_directory(zip_t *archive) {
    if (zip_get_num_entries(archive, 0) > MAX_ENTRIES)
        return fail("it has more than the limit of %d entries", MAX_ENTRIES);
    uint64_t bytes_left = MAX_UNPACKED_BYTES;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t entry;
        if (zip_stat_index(archive, i, 0, &entry)) return fail("its list of entries is damaged");
        if (strlen(entry.name) > MAX_NAME_BYTES)
            return fail("an entry's name is longer than the limit of %d bytes", MAX_NAME_BYTES);
        if (!stays_inside(entry.name)) return fail("the entry %s would land outside its folder", entry.name);
        if (entry.size > bytes_left)
            return fail("it unpacks to more than the limit of %lld bytes", (long long)MAX_UNPACKED_BYTES);
        bytes_left -= entry.size;
    }
    return true;
}

static zip_t *archive_open(const char *path) {
    zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);
    if (!archive) return fail_null("not a zip archive, or cut short");
    if (check_directory(archive)) return archive;
    zip_discard(archive);
    return NULL;
}

// With no `path`, the entry is only checked.
static bool unpack(zip_t *archive, zip_int64_t index, const char *path) {
    zip_stat_t stated;
    zip_stat_index(archive, index, 0, &stated);
    const char *name = stated.name;
    int64_t bytes_left = (int64_t)stated.size;
    AUTO(new_file_close) NewFile file = {0};
    if (path && !new_file_open(&file, path)) return false;
    zip_file_t *entry = zip_fopen_index(archive, index, 0);
    if (!entry) return fail("the entry %s: %s", name, zip_strerror(archive));
    char block[1 << 16];
    zip_int64_t size;
    while ((size = zip_fread(entry, block, sizeof block)) > 0 && (bytes_left -= size) >= 0)
        new_file_write(&file, block, size);
    if (size < 0) fail("the entry %s: %s", name, zip_file_strerror(entry));
    if (size > 0) fail("the entry %s is longer than the archive says", name);
    zip_fclose(entry);
    return !size && (!path || new_file_commit(&file));
}

bool archive_check(const char *path) {
    AUTO(archive_close) zip_t *archive = archive_open(path);
    for (zip_int64_t i = 0; archive && i < zip_get_num_entries(archive, 0); i++)
        if (!unpack(archive, i, NULL)) return false;
    return archive;
}

bool archive_extract(const char *path, const char *prefix, const char *last, const char *folder) {
    AUTO(archive_close) zip_t *archive = archive_open(path);
    if (!archive) return fail_in("%s", path);
    AUTO_FREE char *last_name = format_string("%s%s", prefix, last);
    zip_int64_t last_index = zip_name_locate(archive, last_name, 0), count = zip_get_num_entries(archive, 0);
    if (last_index < 0) return fail("%s holds no %s", path, last_name);
    for (zip_int64_t i = 1; i <= count; i++) {
        zip_int64_t index = (last_index + i) % count;
        const char *name = zip_get_name(archive, index, 0);
        if (!name || !starts_with(name, prefix) || ends_with(name, "/")) continue;
        AUTO_FREE char *target = path_join(folder, name + strlen(prefix));
        if (!unpack(archive, index, target)) return fail_in("%s", path);
    }
    return true;
}
