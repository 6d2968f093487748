#include "os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/environment.h"

#include "os/memory_info.h"

enum { MAX_STREAM_BYTES = 1 << 30, MAX_LINE_BYTES = 16 << 20 };

static _Thread_local FileGroup *open_group;

bool is_file(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode);
}

bool is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

int64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

char *path_join(const char *folder, const char *name) {
    return format_string("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

char *path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? duplicate(path, slash == path ? 1 : (size_t)(slash - path)) : format_string(".");
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *home_folder(void) { return environment("HOME") ? environment("HOME") : "."; }

char *base_dir_path(const char *name) {
    const char *base = environment("NANOCHAT_BASE_DIR");
    if (!base) return format_string("%s/.cache/nanochat/%s", home_folder(), name);
    // A folder that really has ~ or $ in its name keeps its place.
    AUTO_FREE char *folder = is_folder(base) ? format_string("%s", base) : expand_path(base);
    return path_join(folder, name);
}

char *data_dir_path(const char *name) {
    const char *data = environment("XDG_DATA_HOME");
    return data ? format_string("%s/nanochat/%s", data, name)
                : format_string("%s/.local/share/nanochat/%s", home_folder(), name);
}

void strings_free(Strings *strings) {
    for (size_t i = 0; i < strings->count; i++) free(strings->items[i]);
    free(strings->items);
    *strings = (Strings){0};
}

bool cannot(const char *verb, const char *path) {
    bool is_full = errno == ENOSPC || errno == EDQUOT, is_shut = errno == EACCES || errno == EROFS || errno == EPERM;
    return fail("cannot %s %s: %s%s", verb, path, strerror(errno),
                is_full   ? "; make room on that disk, and run the command again"
                : is_shut ? "; make the folder writable, or choose another"
                          : "");
}

bool make_folders(const char *path) {
    if (is_folder(path)) return true;
    AUTO_FREE char *parent = path_folder(path);
    if (strcmp(parent, path) != 0 && !make_folders(parent)) return false;
    if (!mkdir(path, 0777) || (errno == EEXIST && is_folder(path))) return true;
    return cannot("make the folder", path);
}

bool make_writable_folder(const char *path) {
    if (!make_folders(path)) return false;
    AUTO_FREE char *probe = path_join(path, ".XXXXXX.partial");
    int descriptor = mkostemps(probe, strlen(".partial"), O_CLOEXEC);
    if (descriptor < 0) return cannot("write in", path);
    bool ok = write(descriptor, "", 1) == 1 || cannot("write in", path);
    close(descriptor);
    unlink(probe);
    return ok;
}

static int compare_strings(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

bool list_folder(const char *path, Strings *names) {
    DIR *folder = opendir(path);
    if (!folder) return fail_errno("%s", path);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') PUSH(names, format_string("%s", entry->d_name));
    closedir(folder);
    if (names->count) qsort(names->items, names->count, sizeof *names->items, compare_strings);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void remove_tree(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

char *make_temporary_folder(const char *parent) {
    if (!parent) parent = environment("TMPDIR") ? environment("TMPDIR") : "/tmp";
    if (!make_folders(parent)) return NULL;
    char *path = path_join(parent, ".nanochat-XXXXXX");
    if (mkdtemp(path)) return path;
    cannot("write in", parent);
    free(path);
    return NULL;
}

bool read_stream(FILE *stream, const char *name, Text *out) {
    char block[1 << 16];
    MemoryBudget memory = {.what = "the text so far"};
    for (size_t size; (size = fread(block, 1, sizeof block, stream));) {
        if (out->count + size > MAX_STREAM_BYTES)
            return fail("%s is longer than the limit of %d bytes", name, MAX_STREAM_BYTES);
        if (!budget_take(&memory, 2 * (double)size)) return fail_in("%s", name); // with what is made of it
        text_append(out, block, size);
    }
    return !ferror(stream) || fail_errno("%s", name);
}

bool read_stream_line(FILE *stream, const char *name, Text *line) {
    line->count = 0;
    for (int byte = 0; byte != '\n' && (byte = getc(stream)) != EOF; PUSH(line, (char)byte))
        if (line->count == MAX_LINE_BYTES)
            return fail("%s has a line longer than the limit of %d bytes", name, MAX_LINE_BYTES);
    text_add(line, "");
    return !ferror(stream) || fail_errno("%s", name);
}

static bool map_descriptor(int descriptor, const char *path, Slice *contents) {
    struct stat status;
    if (fstat(descriptor, &status)) return fail_errno("%s", path);
    if (!S_ISREG(status.st_mode)) return fail("%s: not a regular file", path);
    if (!status.st_size) return fail("%s: the file is empty", path);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return fail_errno("%s", path);
    *contents = (Slice){data, (size_t)status.st_size};
    return true;
}

bool file_map(const char *path, Slice *contents) {
    *contents = (Slice){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail_errno("%s", path);
    bool ok = map_descriptor(descriptor, path, contents);
    close(descriptor);
    return ok;
}

void file_unmap(Slice *contents) {
    if (contents->data) munmap((void *)contents->data, contents->size);
    *contents = (Slice){0};
}

bool file_fingerprint(const char *path, Fingerprint *fingerprint) {
    enum { PIECE_BYTES = 1 << 18 };
    FILE *stream = fopen(path, "rbe");
    if (!stream) return fail_errno("%s", path);
    AUTO_FREE char *piece = NEW(char, PIECE_BYTES);
    Hasher *hasher = hasher_new();
    while (!feof(stream) && !ferror(stream)) {
        size_t size = fread(piece, 1, PIECE_BYTES, stream);
        hasher_add(hasher, (Slice){piece, size});
    }
    bool ok = !ferror(stream) || fail_errno("%s", path);
    *fingerprint = hasher_result(hasher);
    hasher_free(hasher);
    fclose(stream);
    return ok;
}

bool new_file_open(NewFile *file, const char *path) {
    AUTO_FREE char *folder = path_folder(path);
    *file = (NewFile){.path = format_string("%s", path)};
    if (!make_folders(folder)) return false;
    uint32_t unique = 0; // hosts that share a folder may well have the same process ids
    if (getentropy(&unique, sizeof unique)) unique = 0;
    file->temporary = format_string("%s/.%s.%d-%x.partial", folder, path_name(path), (int)getpid(), unique);
    file->stream = fopen(file->temporary, "wbe");
    return file->stream || cannot("write", path);
}

void new_file_write(NewFile *file, const void *data, size_t size) {
    if (file->hasher) hasher_add(file->hasher, (Slice){data, size});
    if (file->stream && !file->error && size && fwrite(data, 1, size, file->stream) != size)
        file->error = errno ? errno : EIO;
}

bool new_file_finish(NewFile *file) {
    if (file->stream) {
        if (!file->error && (fflush(file->stream) || fsync(fileno(file->stream)))) file->error = errno;
        if (fclose(file->stream) && !file->error) file->error = errno;
        file->stream = NULL;
    }
    errno = file->error;
    return !file->error || cannot("write", file->path);
}

bool new_file_commit(NewFile *file) {
    if (!new_file_finish(file)) return false;
    if (open_group) {
        PUSH(open_group, *file);
        *file = (NewFile){0};
        return true;
    }
    if (rename(file->temporary, file->path)) return cannot("write", file->path);
    // The new name must reach the disk before any later file that refers to it. Not every file system can do this.
    AUTO_FREE char *folder = path_folder(file->path);
    int descriptor = open(folder, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    return true;
}

void new_file_close(NewFile *file) {
    if (file->stream) fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
    free(file->path);
    free(file->temporary);
    hasher_free(file->hasher);
    *file = (NewFile){0};
}

void file_group_open(FileGroup *group) { open_group = group; }

bool file_group_commit(FileGroup *group) {
    open_group = NULL;
    for (size_t i = 0; i < group->count; i++)
        if (!new_file_commit(&group->items[i])) return false;
    return true;
}

void file_group_close(FileGroup *group) {
    open_group = NULL;
    for (size_t i = 0; i < group->count; i++) new_file_close(&group->items[i]);
    free(group->items);
}

bool write_file(const char *path, Slice contents) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    new_file_write(&file, contents.data, contents.size);
    return new_file_commit(&file);
}

void remove_partial_files(const char *folder) {
    DIR *entries = opendir(folder);
    if (!entries) return;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] == '.' && ends_with(entry->d_name, ".partial")) unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
}

bool append_file(const char *path, Slice contents) {
    NewFile file = {.path = (char *)path, .stream = fopen(path, "abe")};
    if (!file.stream) return cannot("write", path);
    int64_t size = file_size(path);
    new_file_write(&file, contents.data, contents.size);
    if (new_file_finish(&file)) return true;
    return is_file(path) && truncate(path, size) &&
           fail_in("a part of it may be written"); // half a line would spoil the next
}
