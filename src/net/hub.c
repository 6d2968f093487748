#include "net/hub.h"

#include <errno.h>
#include <unistd.h>

#include "base/hash.h"
#include "formats/json.h"
#include "net/download.h"
#include "os/progress.h"

enum { COMMIT_DIGITS = 40 };

// How many plain names, joined by slashes, make up the text; 0 if it has anything else.
static int count_plain_names(const char *text, size_t size) {
    AUTO_FREE char *copy = duplicate(text, size);
    int count = 0;
    for (char *rest = copy; rest; count++) {
        const char *name = strsep(&rest, "/");
        if (!is_plain_name(name, strlen(name))) return 0;
    }
    return count;
}

bool is_hub_name(const char *text) {
    const char *at = strchrnul(text, '@');
    if (count_plain_names(text, at - text) != 2) return false;
    return !*at || count_plain_names(at + 1, strlen(at + 1)) > 0; // as in refs/pr/1
}

static bool set_commit(HubModel *model, const char *commit) {
    if (!commit || !is_hex_of_length(commit, COMMIT_DIGITS)) return false;
    memcpy(model->commit, commit, sizeof model->commit);
    free(model->folder);
    model->folder = format_string("%s/snapshots/%s", model->cache, commit);
    return true;
}

static bool find_cached(HubModel *model) {
    AUTO_FREE char *noted = first_word_of(model->reference);
    if (!set_commit(model, model->revision) && !set_commit(model, noted)) return false;
    return is_folder(model->folder);
}

static bool open_cached(HubModel *model) {
    model->offline = true;
    return list_folder(model->folder, &model->files);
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
    if (status < 401 || status > 404) return false;
    AUTO_FREE char *token = hub_token();
    AUTO_FREE char *source = hub_token_source();
    if (!token) return fail("%s; if it is private or gated, set HF_TOKEN", error_message());
    if (status == 401) return fail("%s; the token in %s was refused: it may have expired", error_message(), source);
    return fail("%s; if it is private or gated, the token in %s must have access to it", error_message(), source);
}

static char *listing_url(const HubModel *model) {
    AUTO(text_free) Text path = {0};
    text_printf(&path, "api/models/%s/revision/", model->name);
    for (const char *c = model->revision; *c; c++) {
        if (*c == '/')
            text_add(&path, "%2F");
        else
            text_append(&path, c, 1);
    }
    return hub_url(path.items);
}

bool hub_open(HubModel *model, const char *name) {
    AUTO_FREE char *root = hub_cache_folder();
    const char *at = strchrnul(name, '@');
    int owner_size = (int)strcspn(name, "/");
    *model = (HubModel){.name = duplicate(name, at - name), .token = hub_token()};
    model->revision = format_string("%s", *at ? at + 1 : "main");
    model->cache = format_string("%s/models--%.*s--%s", root, owner_size, name, model->name + owner_size + 1);
    model->reference = format_string("%s/refs/%s", model->cache, model->revision);

    bool is_cached = find_cached(model);
    if (is_offline()) return is_cached ? open_cached(model) : fail("it is not in %s, and HF_HUB_OFFLINE is set", root);
    AUTO_FREE char *url = listing_url(model);
    AUTO(text_free) Text body = {0};
    // With a copy at hand, a rate limit is not worth waiting out.
    Resource listing = {.url = url, .token = model->token, .is_patient = !is_cached};
    if (http_get(listing, &body)) return read_listing(model, text_slice(&body));
    hub_explain_refusal();
    if (!is_cached) return false;
    note("Using the cached copy of %s: %s", name, error_message());
    return open_cached(model);
}

void hub_close(HubModel *model) {
    free(model->name);
    free(model->revision);
    free(model->reference);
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

// The blob's, the partial file's and the lock's names are those of Hugging Face's own client.
static bool download_blob(const HubModel *model, Resource resource, Remote remote, const char *file, const char *blob) {
    AUTO_FREE char *locks = format_string("%s/../.locks/%s", model->cache, path_name(model->cache));
    AUTO_FREE char *lock = format_string("%s/%s.lock", locks, remote.etag);
    AUTO_FREE char *partial = format_string("%s.incomplete", blob);
    AUTO_FREE char *blobs = path_folder(blob);
    if (!make_folders(blobs) || !make_folders(locks)) return false;
    FileProgress shown = {progress_start(MAX(0, file_size(partial)), remote.size), file};
    return download_file(&(Download){.resource = resource,
                                     .remote = remote,
                                     .path = blob,
                                     .partial = partial,
                                     .lock = lock,
                                     .meter = {show_file, &shown}});
}

bool hub_fetch(const HubModel *model, const char *file) {
    AUTO_FREE char *link = path_join(model->folder, file);
    if (!hub_has(model, file) || is_file(link)) return true;
    AUTO_FREE char *path = format_string("%s/resolve/%s/%s", model->name, model->commit, file);
    AUTO_FREE char *url = hub_url(path);
    Resource resource = {.url = url, .token = model->token, .is_patient = true};
    Remote remote;
    if (model->offline) return fail("%s is missing from the cache", link);
    if (!http_describe(resource, &remote)) return hub_explain_refusal();
    // The address has the commit in it, and so can stand in for a tag.
    if (!remote.etag[0]) snprintf(remote.etag, sizeof remote.etag, "%s", fingerprint_of(slice_of(url)).hex);

    AUTO_FREE char *blob = format_string("%s/blobs/%s", model->cache, remote.etag);
    AUTO_FREE char *target = format_string("../../blobs/%s", remote.etag);
    if (!download_blob(model, resource, remote, file, blob)) return hub_explain_refusal();
    if (!make_folders(model->folder)) return false;
    if (symlink(target, link) == 0 || errno == EEXIST) return true;
    if (rename(blob, link)) return cannot("write", link); // for a file system that has no links
    return true;
}

bool hub_finish(const HubModel *model) {
    if (strcmp(model->revision, model->commit) == 0) return true;
    AUTO_FREE char *noted = first_word_of(model->reference);
    if (noted && strcmp(noted, model->commit) == 0) return true;
    return write_file(model->reference, slice_of(model->commit));
}
