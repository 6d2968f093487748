#include "net/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <strings.h>
#include <unistd.h>

#include "base/hash.h"
#include "net/certificates.h"
#include "net/hub_settings.h"
#include "os/file.h"
#include "os/progress.h"
#include "os/system.h"

enum { ATTEMPTS = 4, PATIENT_ATTEMPTS = 8, MAX_REDIRECTS = 8, MAX_BODY_BYTES = 64 << 20 };
static const int64_t MAX_FILE_BYTES = INT64_C(1) << 38;
static const double FIRST_PAUSE = 0.25, MAX_PAUSE = 600, PAUSE_WORTH_A_NOTE = 2; // seconds

static _Thread_local long last_status;
static atomic_bool network_has_worked;

long http_last_status(void) { return last_status; }

bool is_plain_name(const char *text, size_t size) {
    static const char ALLOWED[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return size && *text != '.' && strspn(text, ALLOWED) == size;
}

bool is_hex_of_length(const char *text, size_t length) {
    return strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

typedef struct {
    Resource resource;
    CURL *curl;
    Text *body;     // one of these three
    Remote *remote; //
    FILE *file;     //
    bool has_linked_etag, has_linked_size;
    char complaint[256]; // the server's own words for an error
    int64_t done, size;
    Meter meter;
    int write_error;
    double limit_ends; // in seconds, if a rate limit is spent; else negative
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

static void set_etag(Remote *remote, const char *value) {
    if (starts_with(value, "W/")) value += strlen("W/");
    if (*value == '"') value++;
    size_t size = strcspn(value, "\"");
    if (!size) return;
    if (is_plain_name(value, size) && size < sizeof remote->etag)
        snprintf(remote->etag, sizeof remote->etag, "%.*s", (int)size, value);
    else
        snprintf(remote->etag, sizeof remote->etag, "%s", fingerprint_of((Slice){value, size}).hex);
}

// The "linked" headers describe a file that is stored elsewhere, and so outrank those of the storage.
static void read_description(Transfer *transfer, const char *name, const char *value) {
    if (strcasecmp(name, "X-Linked-Etag") == 0) {
        set_etag(transfer->remote, value);
        transfer->has_linked_etag = true;
    } else if (strcasecmp(name, "ETag") == 0 && !transfer->has_linked_etag) {
        set_etag(transfer->remote, value);
    } else if (strcasecmp(name, "X-Linked-Size") == 0) {
        transfer->remote->size = strtoll(value, NULL, 10);
        transfer->has_linked_size = true;
    }
}

// The hub says what remains of a rate limit and when it ends, as in `"api";r=0;t=55`.
static void read_rate_limit(Transfer *transfer, const char *value) {
    const char *remaining = strstr(value, "r="), *seconds = strstr(value, "t=");
    if (remaining && seconds && strtol(remaining + 2, NULL, 10) == 0) transfer->limit_ends = strtod(seconds + 2, NULL);
}

// Only printable ASCII is kept, since it goes to a terminal.
static void read_complaint(Transfer *transfer, const char *value) {
    snprintf(transfer->complaint, sizeof transfer->complaint, "%s", value);
    for (char *c = transfer->complaint; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?';
}

// The hub's own headers. curl_easy_header would find them, but Ubuntu 22.04's libcurl is too old to have it.
static size_t on_header(char *data, size_t one, size_t size, void *context) {
    (void)one;
    Transfer *transfer = context;
    AUTO_FREE char *line = duplicate(data, size);
    char *rest = line;
    const char *name = strsep(&rest, ":");
    const char *value = strsep(&rest, "\r\n");
    if (!value) return size;
    value += strspn(value, " \t");
    if (strcasecmp(name, "RateLimit") == 0) read_rate_limit(transfer, value);
    if (strcasecmp(name, "X-Error-Message") == 0) read_complaint(transfer, value);
    if (transfer->remote) read_description(transfer, name, value);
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
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds(transfer->file != NULL));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(transfer->remote != NULL));
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
}

static CURLcode attempt(Transfer *transfer) {
    if (transfer->body) transfer->body->count = 0;
    transfer->limit_ends = -1;
    transfer->complaint[0] = '\0';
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
    if (code == CURLE_HTTP_RETURNED_ERROR && transfer->complaint[0])
        return fail("%s: HTTP status %ld, \"%s\"", url, last_status, transfer->complaint);
    if (code == CURLE_HTTP_RETURNED_ERROR) return fail("%s: HTTP status %ld", url, last_status);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return fail("%s: %s; if your network has a CA of its own, name its certificate in SSL_CERT_FILE", url,
                    curl_easy_strerror(code));
    if (code == CURLE_ABORTED_BY_CALLBACK) return fail("%s: interrupted", url);
    if (code == CURLE_WRITE_ERROR)
        return fail("%s: the reply is longer than %s %lld bytes", url,
                    !transfer->body && transfer->size >= 0 ? "the announced" : "the limit of",
                    (long long)max_bytes(transfer));
    return fail("%s: %s", url, curl_easy_strerror(code));
}

// In seconds; negative if the server named none. The hub describes its rate limit in every reply, whatever went wrong.
static double asked_pause(const Transfer *transfer) {
    if (last_status == 429 && transfer->limit_ends >= 0) return transfer->limit_ends;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &retry_after);
    return retry_after > 0 ? (double)retry_after : -1;
}

static void back_off(const Transfer *transfer, CURLcode code, int failures) {
    double asked = transfer->resource.is_patient ? asked_pause(transfer) : -1;
    // A little more than was asked for, as servers round down.
    double seconds = asked >= 0 ? MIN(asked, MAX_PAUSE) + FIRST_PAUSE : FIRST_PAUSE * (1 << failures);
    explain(transfer, code);
    if (seconds >= PAUSE_WORTH_A_NOTE) note("%s; trying again in %.0f s", error_message(), seconds);
    for (double end = seconds_now() + seconds; seconds_now() < end && !interrupted();) usleep(50000);
}

static void start_curl(void) { curl_global_init(CURL_GLOBAL_DEFAULT); }

static bool attempt_with_retries(Transfer *transfer) {
    bool is_patient = transfer->resource.is_patient;
    int attempts = is_patient ? PATIENT_ATTEMPTS : ATTEMPTS;
    int64_t furthest = transfer->done;
    for (int failures = 0;; failures++) {
        CURLcode code = attempt(transfer);
        if (code == CURLE_OK) return true;
        if (transfer->done > furthest) failures = 0;
        furthest = MAX(furthest, transfer->done);
        if (!is_worth_retrying(code, is_patient) || failures == attempts - 1 || interrupted())
            return explain(transfer, code);
        back_off(transfer, code, failures);
    }
}

// The hub refuses a stale token even for what is public.
static bool attempt_without_token(Transfer *transfer) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    AUTO_FREE char *refusal = format_string("%s", error_message());
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, NULL);
    if (!attempt_with_retries(transfer)) return last_status == 401 ? fail("%s", refusal) : false;
    AUTO_FREE char *source = hub_token_source();
    if (!atomic_flag_test_and_set(&has_said)) note("The token in %s was refused, so this goes on without it", source);
    return true;
}

static bool attempt_with_token(Transfer *transfer) {
    AUTO_FREE char *header = format_string("Authorization: Bearer %s", transfer->resource.token);
    struct curl_slist *headers = curl_slist_append(NULL, header);
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
    bool ok = attempt_with_retries(transfer);
    if (!ok && last_status == 401) ok = attempt_without_token(transfer);
    curl_slist_free_all(headers);
    return ok;
}

static bool perform(Transfer *transfer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    last_status = 0;
    if (is_offline()) return fail("%s is not fetched while HF_HUB_OFFLINE is set", transfer->resource.url);
    pthread_once(&once, start_curl);
    transfer->curl = curl_easy_init();
    if (!transfer->curl) return fail("cannot start libcurl");
    configure(transfer);
    bool ok = trust_certificates(transfer->curl);
    if (ok) ok = transfer->resource.token ? attempt_with_token(transfer) : attempt_with_retries(transfer);
    if (ok && transfer->remote && !transfer->has_linked_size) {
        curl_off_t size = -1;
        curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
        transfer->remote->size = size;
    }
    curl_easy_cleanup(transfer->curl);
    return ok;
}

bool http_get(Resource resource, Text *body) { return perform(&(Transfer){.resource = resource, .body = body}); }

bool http_describe(Resource resource, Remote *remote) {
    *remote = (Remote){.size = -1};
    if (!perform(&(Transfer){.resource = resource, .remote = remote})) return false;
    if (remote->size > MAX_FILE_BYTES)
        return fail("%s is larger than the limit of %lld bytes", resource.url, (long long)MAX_FILE_BYTES);
    return true;
}

bool http_download(Resource resource, int64_t size, const char *path, Meter meter) {
    int64_t have = file_size(path);
    if (have < 0 || have > size) have = 0; // with no size, there is no telling what is left to ask for
    FILE *file = fopen(path, "abe");
    if (!file) return cannot("write", path);
    Transfer transfer = {.resource = resource, .file = file, .done = have, .size = size, .meter = meter};
    bool written = have || !ftruncate(fileno(file), 0);
    bool ok = written && (have == size || perform(&transfer));
    if (!transfer.write_error && !(written && !fflush(file) && !fsync(fileno(file)))) transfer.write_error = errno;
    if (fclose(file) && !transfer.write_error) transfer.write_error = errno;
    errno = transfer.write_error;
    if (errno) return cannot("write", path);
    if (!ok && file_size(path) > 0 && file_size(path) < size)
        return fail("%s; %.1f of its %.1f MB are kept, so run the same command again to fetch the rest",
                    error_message(), (double)file_size(path) / 1e6, (double)size / 1e6);
    return ok;
}
