// libarchive decompresses. It does not verify gzip's checksum, so its input passes through zlib first, which leaves
// any other bytes as they are.
#include "formats/decompress.h"

#include <archive.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK = 64 << 10 };

// These are all of libarchive's compression filters that run no other program. archive_read_support_filter_all would
// also take a text that quotes a uuencoded file for that file, and drop the rest of the text.
static int (*const FILTERS[])(struct archive *) = {
    archive_read_support_filter_bzip2, archive_read_support_filter_compress, archive_read_support_filter_lz4,
    archive_read_support_filter_lzip,  archive_read_support_filter_lzma,     archive_read_support_filter_xz,
    archive_read_support_filter_zstd,
};
static const char *const ENDINGS[] = {".gz", ".bz2", ".z", ".lz4", ".lz", ".lzma", ".xz", ".zst", ".zstd"};

struct Decompressor {
    const InputFile *file;
    gzFile gzip;
    struct archive *archive;
    bool has_ended;
    bool input_failed; // and left its own error
    char block[BLOCK];
};

static bool check_gzip(const Decompressor *decompressor) {
    int status;
    gzerror(decompressor->gzip, &status);
    if (status == Z_ERRNO) return fail_errno("%s", decompressor->file->path);
    if (status != Z_OK) return fail("%s: the gzip data is damaged or cut short", decompressor->file->path);
    return true;
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes) {
    (void)archive;
    Decompressor *decompressor = context;
    int size = gzread(decompressor->gzip, decompressor->block, BLOCK);
    if (!input_file_check(decompressor->file) || !check_gzip(decompressor)) decompressor->input_failed = true;
    *bytes = decompressor->block;
    return decompressor->input_failed ? ARCHIVE_FATAL : size;
}

static bool fail_to_decompress(const Decompressor *decompressor) {
    if (decompressor->input_failed) return false;
    const char *cause = archive_error_string(decompressor->archive);
    return fail("%s: the compressed data is damaged or cut short (%s)", decompressor->file->path,
                cause ? cause : "it does not unpack");
}

static bool start(Decompressor *decompressor) {
    int descriptor = fcntl(decompressor->file->descriptor, F_DUPFD_CLOEXEC, 0); // zlib closes its own
    if (descriptor < 0) return fail_errno("%s", decompressor->file->path);
    decompressor->gzip = gzdopen(descriptor, "rb");
    if (!decompressor->gzip) close(descriptor);
    struct archive *archive = archive_read_new();
    decompressor->archive = archive;
    if (!decompressor->gzip || !archive) return fail_memory("%s: no memory to read it", decompressor->file->path);

    for (int i = 0; i < COUNT_OF(FILTERS); i++) FILTERS[i](archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    if (archive_read_open(archive, decompressor, NULL, read_input, NULL) != ARCHIVE_OK)
        return fail_to_decompress(decompressor);
    struct archive_entry *entry;
    int status = archive_read_next_header(archive, &entry);
    decompressor->has_ended = status == ARCHIVE_EOF;
    if (decompressor->input_failed || (status != ARCHIVE_OK && status != ARCHIVE_EOF))
        return fail_to_decompress(decompressor);
    return true;
}

Decompressor *decompressor_open(const InputFile *file) {
    Decompressor *decompressor = NEW(Decompressor, 1);
    decompressor->file = file;
    if (start(decompressor)) return decompressor;
    decompressor_close(decompressor);
    return NULL;
}

void decompressor_close(Decompressor *decompressor) {
    if (!decompressor) return;
    archive_read_free(decompressor->archive);
    if (decompressor->gzip) gzclose(decompressor->gzip);
    free(decompressor);
}

bool decompressor_read(Decompressor *decompressor, size_t size, Text *out) {
    size_t end = out->count + size;
    RESERVE(out, end + 1);
    while (out->count < end && !decompressor->has_ended) {
        la_ssize_t got = archive_read_data(decompressor->archive, out->items + out->count, end - out->count);
        if (got < 0 || decompressor->input_failed) return fail_to_decompress(decompressor);
        out->count += (size_t)got;
        decompressor->has_ended = got == 0;
    }
    out->items[out->count] = '\0';
    return true;
}

size_t size_without_compression_ending(const char *path) {
    for (int i = 0; i < COUNT_OF(ENDINGS); i++)
        if (ends_with(path, ENDINGS[i])) return strlen(path) - strlen(ENDINGS[i]);
    return strlen(path);
}
