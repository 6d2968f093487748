#include "net/http.h"

#include <curl/curl.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/progress.h"

enum { ATTEMPTS = 4, FIRST_PAUSE_MS = 250, MAX_REDIRECTS = 8, STALL_SECONDS = 60, MAX_BODY_BYTES = 64 << 20 };

static _Thread_local long last_status;

long http_last_status(void) { return last_status; }

typedef struct {
    Resource resource;
    CURL *curl;
    Text *body;     // one of these three
    Remote *remote; //
    FILE *file;     //
    bool has_linked_etag, has_linked_size;
    int64_t done;
    Progress progress;
    const char *name;
} Transfer;

static size_t on_body(char *data, size_t one, size_t size, void *context) {
    (void)one;
    Transfer *transfer = context;
    if (transfer->body) text_append(transfer->body, data, size);
    if (transfer->body) return transfer->body->count <= MAX_BODY_BYTES ? size : 0;
    transfer->done += (int64_t)size;
    if (transfer->progress.total > 1 << 20)
        progress_show(&transfer->progress, transfer->done, "%s: %.0f of %.0f MB", transfer->name,
                      (double)transfer->done / 1e6, (double)transfer->progress.total / 1e6);
    return fwrite(data, 1, size, transfer->file);
}

static const char *header_value(const char *line, const char *name) {
    return strncasecmp(line, name, strlen(name)) ? NULL : line + strlen(name) + strspn(line + strlen(name), " ");
}

// The "linked" headers describe a file that is stored elsewhere, and the plain ones then describe only the redirect.
static size_t on_header(char *data, size_t one, size_t size, void *context) {
    (void)one;
    Transfer *transfer = context;
    AUTO_FREE char *line = duplicate(data, size);
    const char *linked_etag = header_value(line, "x-linked-etag:"), *linked_size = header_value(line, "x-linked-size:");
    const char *etag = linked_etag || transfer->has_linked_etag ? linked_etag : header_value(line, "etag:");
    const char *length = linked_size || transfer->has_linked_size ? linked_size : header_value(line, "content-length:");
    transfer->has_linked_etag |= linked_etag != NULL;
    transfer->has_linked_size |= linked_size != NULL;
    if (length) transfer->remote->size = strtoll(length, NULL, 10);
    if (!etag) return size;
    etag += starts_with(etag, "W/") ? 2 : 0;
    etag += *etag == '"';
    snprintf(transfer->remote->etag, sizeof transfer->remote->etag, "%.*s", (int)strcspn(etag, "\"\r\n"), etag);
    return size;
}

static void configure(Transfer *transfer) {
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, transfer->resource.url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "nanochat.c/" NANOCHAT_VERSION);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 15L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (getenv("CURL_CA_BUNDLE")) curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("CURL_CA_BUNDLE"));
    if (!transfer->remote) return;
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
}

static CURLcode attempt(Transfer *transfer) {
    if (transfer->body) transfer->body->count = 0;
    curl_easy_setopt(transfer->curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)transfer->done);
    CURLcode code = curl_easy_perform(transfer->curl);
    if (code == CURLE_RANGE_ERROR && transfer->done && !fflush(transfer->file) &&
        !ftruncate(fileno(transfer->file), 0)) {
        transfer->done = 0; // the server cannot resume
        return attempt(transfer);
    }
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &last_status);
    return code;
}

static bool is_worth_retrying(CURLcode code) {
    if (code == CURLE_HTTP_RETURNED_ERROR) return last_status == 429 || last_status >= 500;
    return code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
           code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM ||
           (code == CURLE_OPERATION_TIMEDOUT && last_status);
}

static bool perform(Transfer *transfer) {
    transfer->curl = curl_easy_init();
    if (!transfer->curl) return fail("cannot start libcurl");
    AUTO_FREE char *header =
        transfer->resource.token ? format_string("Authorization: Bearer %s", transfer->resource.token) : NULL;
    struct curl_slist *headers = header ? curl_slist_append(NULL, header) : NULL;
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
    configure(transfer);
    CURLcode code;
    for (int failures = 0;; failures++) {
        int64_t before = transfer->done;
        code = attempt(transfer);
        if (transfer->done > before) failures = 0;
        if (!is_worth_retrying(code) || failures == ATTEMPTS - 1) break;
        usleep(1000 * FIRST_PAUSE_MS << failures);
    }
    curl_slist_free_all(headers);
    curl_easy_cleanup(transfer->curl);
    if (code == CURLE_HTTP_RETURNED_ERROR) return fail("%s: HTTP status %ld", transfer->resource.url, last_status);
    return code == CURLE_OK || fail("%s: %s", transfer->resource.url, curl_easy_strerror(code));
}

bool http_get(Resource resource, Text *body) { return perform(&(Transfer){.resource = resource, .body = body}); }

bool http_describe(Resource resource, Remote *remote) {
    *remote = (Remote){.size = -1};
    return perform(&(Transfer){.resource = resource, .remote = remote});
}

bool http_download(Resource resource, const char *path, int64_t size, const char *name) {
    int64_t have = MAX(0, file_size(path));
    if (have == size && is_file(path)) return true;
    if (size >= 0 && have > size) have = 0;
    if (!have) unlink(path);
    FILE *file = fopen(path, "abe");
    if (!file) return fail_errno("cannot write %s", path);
    bool ok = perform(&(Transfer){
        .resource = resource, .file = file, .done = have, .progress = progress_start(have, size), .name = name});
    bool written = !ferror(file);
    if (fclose(file) || !written) return fail_errno("cannot write %s", path);
    return ok && (size < 0 || file_size(path) == size ||
                  fail("%s: got %lld of its %lld bytes", resource.url, (long long)file_size(path), (long long)size));
}
