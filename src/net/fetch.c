#include "net/fetch.h"

#include <pthread.h>

#include "base/hash.h"
#include "net/download.h"
#include "net/hub.h"
#include "os/progress.h"
#include "os/system.h"

// Sizes are learned file by file, so progress counts parts of files and not bytes.
enum { PARTS = 1000 };

typedef struct {
    const Fetch *fetch;
    Ints missing;
    pthread_mutex_t lock; // guards the rest
    size_t started, finished;
    int64_t parts, bytes;
    Progress progress;
    char *error; // the first
} Job;

typedef struct {
    Job *job;
    int64_t size, bytes, parts;
} FileState;

void fetch_add(Fetch *fetch, char *url, char *path) {
    PUSH(&fetch->urls, url);
    PUSH(&fetch->paths, path);
}

void fetch_free(Fetch *fetch) {
    strings_free(&fetch->urls);
    strings_free(&fetch->paths);
    free(fetch->token);
}

static void advance(FileState *file, int64_t bytes, int64_t parts) {
    Job *job = file->job;
    pthread_mutex_lock(&job->lock);
    job->bytes += MAX(0, bytes - file->bytes);
    job->parts += parts - file->parts;
    job->finished += parts == PARTS;
    double megabytes = (double)job->bytes / 1e6;
    progress_show(&job->progress, job->parts, "Downloaded %zu of %zu files | %.1f MB | %.1f MB/s", job->finished,
                  job->missing.count, megabytes, megabytes / (seconds_now() - job->progress.started));
    pthread_mutex_unlock(&job->lock);
    file->bytes = bytes;
    file->parts = parts;
}

static void show_bytes(void *context, int64_t bytes) {
    FileState *file = context;
    advance(file, bytes, file->size > 0 ? bytes * (PARTS - 1) / file->size : 0);
}

static bool is_whole(const Fetch *fetch, const char *path) { return is_file(path) && fetch->check(path); }

static bool fetch_file(FileState *file, const char *url, const char *path) {
    const Fetch *fetch = file->job->fetch;
    Resource resource = {url, fetch->token, .is_patient = true};
    Remote remote;
    AUTO_FREE char *folder = path_folder(path);
    if (!http_describe(resource, &remote) || !make_folders(folder)) return false;
    // The tag is in the name, so that the halves of two versions are never joined.
    AUTO_FREE char *partial =
        format_string("%s/.%s.%.8s.partial", folder, path_name(path), fingerprint_of(slice_of(remote.etag)).hex);
    file->size = remote.size;
    file->bytes = MAX(0, file_size(partial));
    return download_file(&(Download){.resource = resource,
                                     .remote = remote,
                                     .path = path,
                                     .partial = partial,
                                     .lock = partial,
                                     .check = fetch->check,
                                     .meter = {show_bytes, file}});
}

static void *work(void *argument) {
    Job *job = argument;
    for (;;) {
        pthread_mutex_lock(&job->lock);
        int32_t index = job->error || job->started == job->missing.count ? -1 : job->missing.items[job->started++];
        pthread_mutex_unlock(&job->lock);
        if (index < 0) return NULL;
        FileState file = {.job = job};
        const char *url = job->fetch->urls.items[index];
        if (fetch_file(&file, url, job->fetch->paths.items[index])) {
            advance(&file, file.bytes, PARTS);
            continue;
        }
        AUTO_FREE char *hub = hub_url("");
        if (starts_with(url, hub)) hub_explain_refusal();
        pthread_mutex_lock(&job->lock);
        if (!job->error) job->error = format_string("%s", error_message());
        pthread_mutex_unlock(&job->lock);
    }
}

bool fetch_run(Fetch *fetch) {
    Job job = {.fetch = fetch, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < fetch->paths.count; i++) {
        const char *path = fetch->paths.items[i];
        if (is_whole(fetch, path)) continue;
        if (is_file(path)) note("%s must be fetched again: %s", path, error_message());
        PUSH(&job.missing, (int32_t)i);
    }
    job.progress = progress_start(0, (int64_t)job.missing.count * PARTS);
    // These threads mostly wait, which a Pool's would do by spinning.
    AUTO_FREE pthread_t *threads = NEW(pthread_t, fetch->workers);
    int helpers = 0;
    while (helpers + 1 < MIN(fetch->workers, (int)job.missing.count) &&
           !pthread_create(&threads[helpers], NULL, work, &job))
        helpers++;
    work(&job);
    for (int i = 0; i < helpers; i++) pthread_join(threads[i], NULL);
    fetch->fetched = job.finished;
    ints_free(&job.missing);
    AUTO_FREE char *error = job.error;
    return !error || fail("%s", error);
}
