// Gives every response its headers, and counts it for /metrics.
#include "server/http.h"

#include <strings.h>

#include "server/json_output.h"

const char *http_header(const HttpCall *call, const char *name) {
    const char *value = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

bool http_has_allowed_origin(const HttpCall *call) {
    const Strings *allowed = &call->server->options->allowed_origins;
    const char *origin = http_header(call, "Origin");
    for (size_t i = 0; *origin && i < allowed->count; i++)
        if (strcmp(allowed->items[i], "*") == 0 || strcasecmp(allowed->items[i], origin) == 0) return true;
    return false;
}

static void add_cors_headers(const HttpCall *call, struct MHD_Response *response) {
    if (call->server->options->allowed_origins.count) MHD_add_response_header(response, "Vary", "Origin");
    if (!http_has_allowed_origin(call)) return;
    MHD_add_response_header(response, "Access-Control-Allow-Origin", http_header(call, "Origin"));
    MHD_add_response_header(response, "Access-Control-Expose-Headers", "Retry-After");
}

bool http_send(const HttpCall *call, int status, const char *type, struct MHD_Response *response) {
    if (!response) return false;
    if (type) MHD_add_response_header(response, "Content-Type", type);
    add_cors_headers(call, response);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED) MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE) MHD_add_response_header(response, "Retry-After", "1");

    enum MHD_Result result = MHD_queue_response(call->connection, status, response);
    MHD_destroy_response(response); // drops our reference; the connection has its own
    if (!call->is_uncounted) service_count_response(call->server->service, status);
    return result == MHD_YES;
}

bool http_send_bytes(const HttpCall *call, int status, const char *type, Slice bytes) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_MUST_COPY);
    return http_send(call, status, type, response);
}

bool http_send_json(const HttpCall *call, int status, json_t *value) {
    AUTO(text_free) Text text = {0};
    append_json(value, &text);
    json_decref(value);
    return http_send_bytes(call, status, JSON_TYPE, text_slice(&text));
}

bool http_refuse(const HttpCall *call, int status, const char *message, const char *code) {
    return http_send_json(call, status, error_object(status, message, NULL, code));
}
