#include "net/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <sha2.h>
#include <stdatomic.h>
#include <strings.h>
#include <unistd.h>

#include "net/certificates.h"
#include "os/file.h"
#include "os/progress.h"
#include "os/system.h"

enum { ATTEMPTS = 4, PATIENT_ATTEMPTS = 8, MAX_REDIRECTS = 8, STALL_SECONDS = 60, MAX_BODY_BYTES = 64 << 20 };
static const int64_t MAX_FILE_BYTES = INT64_C(1) << 38;
static const double FIRST_PAUSE = 0.25, MAX_PAUSE = 600, PAUSE_WORTH_A_NOTE = 2; // seconds

static _Thread_local long last_status;
static atomic_bool network_has_worked;

long http_last_status(void) { return last_status; }

bool is_offline(void) {
    const char *text = getenv("HF_HUB_OFFLINE");
    return text &&
           (!strcmp(text, "1") || !strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcasecmp(text, "on"));
}

typedef struct {
    Resource resource;
    CURL *curl;
    Text *body;     // one of these three
    Remote *remote; //
    FILE *file;     //
    bool has_linked_etag, has_linked_size;
    int64_t done, size;
    Meter meter;
    int write_error;
    double asked_pause; // by the server; negative if it did not ask
} Transfer;

static int64_t max_bytes(const Transfer *transfer) {
    return transfer->body ? MAX_BODY_BYTES : transfer->size >= 0 ? transfer->size : MAX_FILE_BYTES;
}

static size_t on_body(char *data, size_t one, size_t size, void *context) {
    (void)one;
    Transfer *transfer = context;
    if (transfer->body) text_append(transfer->body, data, size);
    if (transfer->body) return transfer->body->count <= MAX_BODY_BYTES ? size : 0;
    transfer->done += (int64_t)size;
    if (transfer->done > max_bytes(transfer)) return 0;
    transfer->meter.show(transfer->meter.context, transfer->done);
    size_t written = fwrite(data, 1, size, transfer->file);
    if (written < size) transfer->write_error = errno;
    return written;
}

static int on_tick(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
    (void)context, (void)to_get, (void)got, (void)to_send, (void)sent;
    return interrupted();
}

static const char *header_value(const char *line, const char *name) {
    return strncasecmp(line, name, strlen(name)) ? NULL : line + strlen(name) + strspn(line + strlen(name), " ");
}

// The "linked" headers describe a file that is stored elsewhere, and the plain ones then describe only the redirect.
static void read_description(Transfer *transfer, const char *line) {
    if (starts_with(line, "HTTP/") && !transfer->has_linked_size) transfer->remote->size = -1;
    const char *linked_etag = header_value(line, "x-linked-etag:"), *linked_size = header_value(line, "x-linked-size:");
    const char *etag = linked_etag || transfer->has_linked_etag ? linked_etag : header_value(line, "etag:");
    const char *length = linked_size || transfer->has_linked_size ? linked_size : header_value(line, "content-length:");
    transfer->has_linked_etag |= linked_etag != NULL;
    transfer->has_linked_size |= linked_size != NULL;
    if (length) transfer->remote->size = strtoll(length, NULL, 10);
    if (!etag) return;
    etag += starts_with(etag, "W/") ? 2 : 0;
    etag += *etag == '"';
    snprintf(transfer->remote->etag, sizeof transfer->remote->etag, "%.*s", (int)strcspn(etag, "\"\r\n"), etag);
}

// The hub says when a rate limit ends as in `RateLimit: "api";r=0;t=55`.
static size_t on_header(char *data, size_t one, size_t size, void *context) {
    (void)one;
    Transfer *transfer = context;
    AUTO_FREE char *line = duplicate(data, size);
    const char *pause = header_value(line, "retry-after:"), *limit = header_value(line, "ratelimit:");
    const char *spent = limit ? strstr(limit, ";r=0;t=") : NULL;
    if (spent) pause = spent + strlen(";r=0;t=");
    if (pause && *pause >= '0' && *pause <= '9') transfer->asked_pause = strtod(pause, NULL);
    if (transfer->remote) read_description(transfer, line);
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
    const char *certificates = certificate_bundle();
    if (certificates) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(transfer->remote != NULL));
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
}

static CURLcode attempt(Transfer *transfer) {
    if (transfer->body) transfer->body->count = 0;
    transfer->asked_pause = -1;
    curl_easy_setopt(transfer->curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)transfer->done);
    CURLcode code = curl_easy_perform(transfer->curl);
    if (code == CURLE_RANGE_ERROR && transfer->done && !fflush(transfer->file) &&
        !ftruncate(fileno(transfer->file), 0)) {
        transfer->done = 0; // the server cannot resume
        return attempt(transfer);
    }
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &last_status);
    if (last_status) network_has_worked = true;
    return code;
}

// A machine that has had no reply at all probably has no network, and should be told so at once.
static bool is_worth_retrying(CURLcode code, bool is_patient) {
    if (code == CURLE_HTTP_RETURNED_ERROR) return last_status == 408 || last_status == 429 || last_status >= 500;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_SSL_CONNECT_ERROR ||
        code == CURLE_OPERATION_TIMEDOUT)
        return last_status || (is_patient && network_has_worked);
    return code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
           code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

static bool explain(const Transfer *transfer, CURLcode code) {
    const char *url = transfer->resource.url;
    if (code == CURLE_HTTP_RETURNED_ERROR) return fail("%s: HTTP status %ld", url, last_status);
    if (code == CURLE_ABORTED_BY_CALLBACK) return fail("%s: interrupted", url);
    if (code == CURLE_WRITE_ERROR)
        return fail("%s: the reply is longer than %s %lld bytes", url,
                    !transfer->body && transfer->size >= 0 ? "the announced" : "the limit of",
                    (long long)max_bytes(transfer));
    return fail("%s: %s", url, curl_easy_strerror(code));
}

static void back_off(const Transfer *transfer, CURLcode code, int failures) {
    bool is_asked = transfer->asked_pause >= 0 && transfer->resource.is_patient;
    double seconds = is_asked ? MIN(transfer->asked_pause, MAX_PAUSE) : FIRST_PAUSE * (1 << failures);
    explain(transfer, code);
    if (seconds >= PAUSE_WORTH_A_NOTE) note("%s; trying again in %.0f s", error_message(), seconds);
    for (double end = seconds_now() + seconds; seconds_now() < end && !interrupted();) usleep(50000);
}

static void start_curl(void) { curl_global_init(CURL_GLOBAL_DEFAULT); }

static bool perform(Transfer *transfer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Resource resource = transfer->resource;
    last_status = 0;
    if (is_offline()) return fail("%s is not fetched while HF_HUB_OFFLINE is set", resource.url);
    pthread_once(&once, start_curl);
    transfer->curl = curl_easy_init();
    if (!transfer->curl) return fail("cannot start libcurl");
    AUTO_FREE char *header = resource.token ? format_string("Authorization: Bearer %s", resource.token) : NULL;
    struct curl_slist *headers = header ? curl_slist_append(NULL, header) : NULL;
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
    configure(transfer);
    CURLcode code;
    int64_t furthest = transfer->done;
    for (int failures = 0, attempts = resource.is_patient ? PATIENT_ATTEMPTS : ATTEMPTS;; failures++) {
        code = attempt(transfer);
        if (transfer->done > furthest) failures = 0;
        furthest = MAX(furthest, transfer->done);
        if (!is_worth_retrying(code, resource.is_patient) || failures == attempts - 1 || interrupted()) break;
        back_off(transfer, code, failures);
    }
    curl_slist_free_all(headers);
    curl_easy_cleanup(transfer->curl);
    return code == CURLE_OK || explain(transfer, code);
}

bool http_get(Resource resource, Text *body) { return perform(&(Transfer){.resource = resource, .body = body}); }

bool http_describe(Resource resource, Remote *remote) {
    *remote = (Remote){.size = -1};
    return perform(&(Transfer){.resource = resource, .remote = remote}) &&
           (remote->size <= MAX_FILE_BYTES ||
            fail("%s is larger than the limit of %lld bytes", resource.url, (long long)MAX_FILE_BYTES));
}

// On the hub, a large file's tag is its SHA-256.
static bool is_as_described(const char *path, Remote remote) {
    char digest[SHA256_DIGEST_STRING_LENGTH];
    if (remote.size >= 0 && file_size(path) != remote.size) return false;
    return strlen(remote.etag) != 64 || (SHA256File(path, digest) && !strcmp(digest, remote.etag));
}

bool http_download(Resource resource, Remote remote, const char *path, Meter meter) {
    int64_t have = file_size(path);
    if (have < 0 || have > remote.size) have = 0; // with no size, there is no telling what is left to ask for
    FILE *file = fopen(path, "abe");
    if (!file) return cannot("write", path);
    Transfer transfer = {.resource = resource, .file = file, .done = have, .size = remote.size, .meter = meter};
    bool written = have || !ftruncate(fileno(file), 0);
    bool ok = written && (have == remote.size || perform(&transfer));
    if (!transfer.write_error && !(written && !fflush(file) && !fsync(fileno(file)))) transfer.write_error = errno;
    if (fclose(file) && !transfer.write_error) transfer.write_error = errno;
    errno = transfer.write_error;
    if (errno) return cannot("write", path);
    if (!ok && file_size(path) > 0 && file_size(path) < remote.size)
        return fail("%s; %.1f of its %.1f MB are kept, so run the same command again to fetch the rest",
                    error_message(), (double)file_size(path) / 1e6, (double)remote.size / 1e6);
    if (!ok || is_as_described(path, remote)) return ok;
    return truncate(path, 0) ? cannot("write", path) : fail("%s arrived damaged: try again", resource.url);
}
