// Opens and reads data files, and remembers the size and time of those that a run depends on.
#include "formats/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/file.h"

static const int64_t NANOSECONDS_PER_SECOND = 1000000000;

static struct {
    pthread_mutex_t lock;
    StringTable paths;
    ARRAY(FileStamp) stamps; // one for each path
} watched = {.lock = PTHREAD_MUTEX_INITIALIZER};

// A pipe changes all the time, so its stamp is empty.
static FileStamp stamp_of(const struct stat *status) {
    if (!S_ISREG(status->st_mode)) return (FileStamp){0};
    uint64_t seconds = (uint64_t)status->st_mtim.tv_sec; // unsigned, so that a wild date wraps
    uint64_t modified = seconds * (uint64_t)NANOSECONDS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec;
    return (FileStamp){.size = status->st_size, .modified = (int64_t)modified};
}

void watch_file(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return; // opening it will say why
    pthread_mutex_lock(&watched.lock);
    size_t index = (size_t)string_table_add(&watched.paths, slice_of(path));
    if (index == watched.stamps.count) PUSH(&watched.stamps, (FileStamp){0});
    watched.stamps.items[index] = stamp_of(&status);
    pthread_mutex_unlock(&watched.lock);
}

// Takes over the descriptor.
static bool adopt(InputFile *file, const char *path, int descriptor) {
    if (descriptor < 0) return fail_errno("%s", path);
    *file = (InputFile){.path = format_string("%s", path), .descriptor = descriptor};
    struct stat status;
    if (fstat(descriptor, &status) != 0) return fail_errno("%s", path);
    file->stamp = stamp_of(&status);

    pthread_mutex_lock(&watched.lock);
    int32_t index = string_table_find(&watched.paths, slice_of(path));
    if (index >= 0) file->stamp = watched.stamps.items[index];
    pthread_mutex_unlock(&watched.lock);
    return input_file_check(file);
}

bool input_file_open(InputFile *file, const char *path) { return adopt(file, path, open(path, O_RDONLY | O_CLOEXEC)); }

bool input_file_open_stdin(InputFile *file) {
    return adopt(file, "standard input", fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
}

void input_file_close(InputFile *file) {
    if (file->path) close(file->descriptor);
    free(file->path);
    *file = (InputFile){0};
}

static bool fail_as_changed(const InputFile *file) { return fail("%s changed while it was in use", file->path); }

bool input_file_check(const InputFile *file) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) return fail_errno("%s", file->path);
    FileStamp now = stamp_of(&status);
    if (now.size != file->stamp.size || now.modified != file->stamp.modified) return fail_as_changed(file);
    return true;
}

bool input_file_read(const InputFile *file, int64_t offset, size_t size, Text *bytes) {
    RESERVE(bytes, size + 1);
    bytes->count = 0;
    while (bytes->count < size) {
        ssize_t got =
            pread(file->descriptor, bytes->items + bytes->count, size - bytes->count, offset + (int64_t)bytes->count);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return fail_errno("%s", file->path);
        if (got == 0) return fail_as_changed(file);
        bytes->count += (size_t)got;
    }
    bytes->items[size] = '\0';
    return input_file_check(file);
}
