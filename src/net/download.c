#include "net/download.h"

#include <fcntl.h>
#include <sha2.h>
#include <sys/file.h>
#include <unistd.h>

#include "os/file.h"

enum { TRIES = 2 }; // a file that arrives damaged gets one more

// `prefix` is hashed before the file's bytes.
static bool has_sha256(const char *path, Slice prefix, const char *expected) {
    AUTO(file_unmap) Slice contents = {0};
    if (file_size(path) > 0 && !file_map(path, &contents)) return false;
    SHA2_CTX state;
    char digest[SHA256_DIGEST_STRING_LENGTH];
    SHA256Init(&state);
    SHA256Update(&state, (const uint8_t *)prefix.data, prefix.size);
    if (contents.size) SHA256Update(&state, (const uint8_t *)contents.data, contents.size);
    return strcmp(SHA256End(&state, digest), expected) == 0;
}

// On the hub, a tag of 64 digits is a large file's SHA-256, or the id of a Git blob in a SHA-256 repository.
static bool is_as_described(const char *path, Remote remote) {
    int64_t size = file_size(path);
    if (remote.size >= 0 && size != remote.size) return false;
    if (!is_hex_of_length(remote.etag, SHA256_DIGEST_STRING_LENGTH - 1)) return true;
    if (has_sha256(path, slice_of(""), remote.etag)) return true;
    AUTO_FREE char *blob_header = format_string("blob %lld", (long long)size);
    return has_sha256(path, (Slice){blob_header, strlen(blob_header) + 1}, remote.etag); // with its NUL
}

static bool arrived_whole(const Download *download) {
    const char *url = download->resource.url;
    if (!is_as_described(download->partial, download->remote)) return fail("%s arrived damaged: try again", url);
    if (download->check && !download->check(download->partial)) return fail_in("%s arrived damaged", url);
    return true;
}

static bool transfer_and_rename(const Download *download) {
    for (int tries = 0; tries < TRIES; tries++) {
        if (!http_download(download->resource, download->remote.size, download->partial, download->meter)) return false;
        if (arrived_whole(download)) {
            if (rename(download->partial, download->path)) return cannot("write", download->path);
            return true;
        }
        if (truncate(download->partial, 0)) return cannot("write", download->partial);
    }
    return false;
}

bool download_file(const Download *download) {
    int lock = open(download->lock, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return cannot("write", download->path);
    flock(lock, LOCK_EX);
    // The process that held the lock before may have fetched it.
    bool is_there = is_file(download->path) && (!download->check || download->check(download->path));
    bool ok = is_there || transfer_and_rename(download);
    // While the file is still wanted, others may be waiting for this very lock file.
    bool is_awaited = !ok && strcmp(download->lock, download->partial) == 0;
    if (!is_awaited && file_size(download->partial) == 0) unlink(download->partial);
    close(lock);
    return ok;
}
