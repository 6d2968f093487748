// The C library's tmpfile would do, but it ignores TMPDIR, and other programs that we start would inherit its files.
#include "os/scratch.h"

#include <fcntl.h>
#include <unistd.h>

const char *scratch_folder(void) {
    const char *folder = environment("TMPDIR");
    return folder ? folder : "/tmp";
}

FILE *scratch_file_open(void) {
    AUTO_FREE char *path = path_join(scratch_folder(), "nanochat-XXXXXX");
    int descriptor = mkostemp(path, O_CLOEXEC);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "w+b") : NULL;
    if (!file) cannot("make a temporary file in", scratch_folder());
    if (descriptor >= 0) unlink(path);
    if (descriptor >= 0 && !file) close(descriptor);
    return file;
}
