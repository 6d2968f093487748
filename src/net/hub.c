#include "net/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "formats/json.h"
#include "net/http.h"
#include "os/progress.h"

static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
static const char HEX_DIGITS[] = "0123456789abcdef";

bool is_plain_name(const char *text, size_t size) {
    return size && *text != '.' && strspn(text, NAME_CHARACTERS) == size;
}

bool is_hub_name(const char *text) {
    const char *slash = strchr(text, '/');
    return slash && is_plain_name(text, slash - text) && is_plain_name(slash + 1, strlen(slash + 1));
}

static char *hub_home(const char *name) {
    if (environment("HF_HOME")) return path_join(environment("HF_HOME"), name);
    if (environment("XDG_CACHE_HOME")) return format_string("%s/huggingface/%s", environment("XDG_CACHE_HOME"), name);
    return format_string("%s/.cache/huggingface/%s", home_folder(), name);
}

static char *first_word_of(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    if (!is_file(path) || !file_map(path, &contents)) return NULL;
    char *word = duplicate(contents.data, contents.size);
    word[strcspn(word, " \r\n")] = '\0';
    return word;
}

char *hub_url(const char *path) {
    const char *endpoint = environment("HF_ENDPOINT");
    return path_join(endpoint ? endpoint : "https://huggingface.co", path);
}

char *hub_token(void) {
    AUTO_FREE char *path = hub_home("token");
    const char *token = environment("HF_TOKEN");
    return token ? duplicate(token, strcspn(token, " \r\n")) : first_word_of(path);
}

static bool set_commit(HubModel *model, const char *commit) {
    if (!commit || strlen(commit) != 40 || strspn(commit, HEX_DIGITS) != 40) return false;
    memcpy(model->commit, commit, sizeof model->commit);
    model->folder = format_string("%s/snapshots/%s", model->cache, commit);
    return true;
}

static bool open_cached(HubModel *model) {
    AUTO_FREE char *reference = path_join(model->cache, "refs/main");
    AUTO_FREE char *commit = first_word_of(reference);
    model->offline = true;
    return set_commit(model, commit) && is_folder(model->folder) && list_folder(model->folder, &model->files);
}

static bool read_listing(HubModel *model, Slice body) {
    AUTO_JSON json_t *listing = json_parse(body, 0, &(json_error_t){0});
    const json_t *files = json_object_get(listing, "siblings");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = json_text(json_array_get(files, i), "rfilename");
        if (is_plain_name(name, strlen(name))) PUSH(&model->files, format_string("%s", name));
    }
    return set_commit(model, json_text(listing, "sha")) ||
           fail("the hub's reply about %s names no commit", model->name);
}

bool hub_explain_refusal(void) {
    long status = http_last_status();
    return status >= 401 && status <= 404 && fail("%s; if it is private or gated, set HF_TOKEN", error_message());
}

bool hub_open(HubModel *model, const char *name) {
    AUTO_FREE char *root =
        environment("HF_HUB_CACHE") ? format_string("%s", environment("HF_HUB_CACHE")) : hub_home("hub");
    int owner_size = (int)strcspn(name, "/");
    *model = (HubModel){.name = format_string("%s", name),
                        .cache = format_string("%s/models--%.*s--%s", root, owner_size, name, name + owner_size + 1),
                        .token = hub_token()};
    if (is_offline()) return open_cached(model) || fail("it is not in %s, and HF_HUB_OFFLINE is set", root);
    AUTO_FREE char *path = format_string("api/models/%s/revision/main", name);
    AUTO_FREE char *url = hub_url(path);
    AUTO(text_free) Text body = {0};
    if (http_get((Resource){.url = url, .token = model->token}, &body)) return read_listing(model, text_slice(&body));
    AUTO_FREE char *cause = format_string("%s", error_message());
    if (!open_cached(model)) return fail("%s", cause) || hub_explain_refusal();
    note("Using the cached copy of %s: %s", name, cause);
    return true;
}

void hub_close(HubModel *model) {
    free(model->name);
    free(model->cache);
    free(model->token);
    free(model->folder);
    strings_free(&model->files);
}

bool hub_has(const HubModel *model, const char *file) {
    for (size_t i = 0; i < model->files.count; i++)
        if (!strcmp(model->files.items[i], file)) return true;
    return false;
}

typedef struct {
    Progress progress;
    const char *name;
} FileProgress;

static void show_file(void *context, int64_t bytes) {
    FileProgress *file = context;
    if (file->progress.total > 1 << 20)
        progress_show(&file->progress, bytes, "%s: %.0f of %.0f MB", file->name, (double)bytes / 1e6,
                      (double)file->progress.total / 1e6);
}

static bool download_blob(Resource resource, Remote remote, const char *blob, const char *file) {
    AUTO_FREE char *partial = format_string("%s.incomplete", blob);
    if (is_file(blob)) return true;
    FileProgress shown = {progress_start(MAX(0, file_size(partial)), remote.size), file};
    if (http_download(resource, remote, partial, (Meter){show_file, &shown}))
        return !rename(partial, blob) || cannot("write", blob);
    if (!file_size(partial)) unlink(partial);
    return false;
}

bool hub_fetch(const HubModel *model, const char *file) {
    AUTO_FREE char *link = path_join(model->folder, file);
    if (!hub_has(model, file) || is_file(link)) return true;
    AUTO_FREE char *path = format_string("%s/resolve/%s/%s", model->name, model->commit, file);
    AUTO_FREE char *url = hub_url(path);
    Resource resource = {.url = url, .token = model->token};
    Remote remote;
    if (model->offline) return fail("%s is missing from the cache", link);
    if (!http_describe(resource, &remote)) return hub_explain_refusal();
    if (!is_plain_name(remote.etag, strlen(remote.etag))) return fail("%s: the server gave no usable ETag", url);

    // The lock is the one that Hugging Face's own client takes.
    AUTO_FREE char *blobs = path_join(model->cache, "blobs");
    AUTO_FREE char *locks = format_string("%s/../.locks/%s", model->cache, path_name(model->cache));
    AUTO_FREE char *lock_path = format_string("%s/%s.lock", locks, remote.etag);
    AUTO_FREE char *blob = path_join(blobs, remote.etag);
    AUTO_FREE char *target = format_string("../../blobs/%s", remote.etag);
    if (!make_folders(blobs) || !make_folders(locks) || !make_folders(model->folder)) return false;
    int lock = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return cannot("write", lock_path);
    flock(lock, LOCK_EX);
    bool ok = download_blob(resource, remote, blob, file) &&
              (!symlink(target, link) || errno == EEXIST || !rename(blob, link) || cannot("write", link));
    close(lock);
    return ok;
}

bool hub_finish(const HubModel *model) {
    AUTO_FREE char *reference = path_join(model->cache, "refs/main");
    AUTO_FREE char *current = first_word_of(reference);
    return (current && !strcmp(current, model->commit)) || write_file(reference, slice_of(model->commit));
}
