#include "server/routes.h"

#include <strings.h>

#include "base/embed.h"

EMBED(chat_page, "src/server/page.html");

enum { KEEP_ALIVE_SECONDS = 10, STREAM_BUFFER_BYTES = 1 << 14 };
#define JSON_TYPE "application/json"

static const char *header(const HttpCall *call, const char *name) {
    const char *value = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

static bool send_response(const HttpCall *call, int status, const char *type, struct MHD_Response *response) {
    if (!response) return false;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (starts_with(type, "text/html"))
        MHD_add_response_header(response, "Content-Security-Policy",
                                "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src "
                                "data:; connect-src 'self'; frame-ancestors 'none'");
    if (status == MHD_HTTP_UNAUTHORIZED) MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE) MHD_add_response_header(response, "Retry-After", "1");
    bool ok = MHD_queue_response(call->connection, status, response) == MHD_YES;
    MHD_destroy_response(response);
    service_count_response(call->server->service, status);
    return ok;
}

static bool send_bytes(const HttpCall *call, int status, const char *type, Slice bytes) {
    return send_response(call, status, type,
                         MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_MUST_COPY));
}

static bool send_json(const HttpCall *call, int status, json_t *value) {
    AUTO(text_free) Text text = {0};
    add_json(value, &text);
    json_decref(value);
    return send_bytes(call, status, JSON_TYPE, text_slice(&text));
}

static bool refuse(const HttpCall *call, int status, const char *message, const char *code) {
    return send_json(call, status, error_object(status, message, NULL, code));
}

static bool show_page(HttpCall *call) {
    return send_bytes(call, MHD_HTTP_OK, "text/html; charset=utf-8", EMBEDDED(chat_page));
}

static bool show_health(HttpCall *call) {
    bool is_draining = service_is_draining(call->server->service);
    return send_json(call, is_draining ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK,
                     json_pack("{s:s}", "status", is_draining ? "draining" : "ok"));
}

static bool show_metrics(HttpCall *call) {
    AUTO(text_free) Text text = {0};
    service_print_metrics(call->server->service, &text);
    return send_bytes(call, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text_slice(&text));
}

static json_t *model_object(const Server *server) {
    const ServedModel *served = &server->options->served;
    return json_pack("{s:o, s:s, s:I, s:s, s:I, s:{s:f, s:I, s:f, s:I}}", "id", json_from_path(served->name), "object",
                     "model", "created", (json_int_t)server->started_at, "owned_by", "nanochat.c", "context_length",
                     (json_int_t)served->context, "defaults", "temperature", served->sampling.temperature, "top_k",
                     (json_int_t)served->sampling.top_k, "top_p", served->sampling.top_p, "max_tokens",
                     (json_int_t)served->max_tokens);
}

static bool list_models(HttpCall *call) {
    return send_json(call, MHD_HTTP_OK,
                     json_pack("{s:s, s:[o]}", "object", "list", "data", model_object(call->server)));
}

#define MODEL_PATH "/v1/models/"
static bool show_model(HttpCall *call) {
    if (strcmp(call->path + strlen(MODEL_PATH), call->server->options->served.name) != 0)
        return refuse(call, MHD_HTTP_NOT_FOUND, "there is no such model: /v1/models lists the one that is served",
                      "model_not_found");
    return send_json(call, MHD_HTTP_OK, model_object(call->server));
}

// A comment now and then keeps proxies, and our own limit on silence, from closing a stream that waits its turn.
static ssize_t read_stream_of(void *context, uint64_t position, char *buffer, size_t size) {
    (void)position;
    HttpCall *call = context;
    AUTO(text_free) Text text = {0};
    if (!service_read(call->server->service, &call->pending, KEEP_ALIVE_SECONDS, size, &text))
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (!text.count) text_add(&text, size >= 3 ? ":\n\n" : "\n");
    memcpy(buffer, text.items, text.count);
    return (ssize_t)text.count;
}

static bool send_whole_reply(HttpCall *call) {
    AUTO(text_free) Text text = {0};
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    while (service_read(call->server->service, &call->pending, KEEP_ALIVE_SECONDS, SIZE_MAX, &text)) continue;
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)IDLE_SECONDS);
    return text.count && send_bytes(call, call->pending.has_failed ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_OK,
                                    JSON_TYPE, text_slice(&text));
}

static bool complete(HttpCall *call, bool is_chat) {
    const ServedModel *served = &call->server->options->served;
    Request *request = &call->pending.completion.request;
    if (!request_read(request, served, text_slice(&call->body), is_chat))
        return send_json(
            call, MHD_HTTP_BAD_REQUEST,
            error_object(MHD_HTTP_BAD_REQUEST, error_message(), request->wrong_member, request->error_code));
    completion_start(&call->pending.completion, served);
    call->pending.socket = MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    call->is_submitted = service_submit(call->server->service, &call->pending);
    if (!call->is_submitted) return refuse(call, MHD_HTTP_SERVICE_UNAVAILABLE, error_message(), "unavailable");
    if (!request->streams) return send_whole_reply(call);
    return send_response(
        call, MHD_HTTP_OK, "text/event-stream",
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BUFFER_BYTES, read_stream_of, call, NULL));
}

static bool complete_chat(HttpCall *call) { return complete(call, true); }
static bool complete_text(HttpCall *call) { return complete(call, false); }

static const struct Route {
    const char *method, *path;
    bool is_open; // even without the key
    bool (*answer)(HttpCall *call);
} routes[] = {
    {"GET", "/", true, show_page},
    {"GET", "/health", true, show_health},
    {"GET", "/metrics", false, show_metrics},
    {"GET", "/v1/models", false, list_models},
    {"GET", MODEL_PATH, false, show_model},
    {"POST", "/v1/chat/completions", false, complete_chat},
    {"POST", "/v1/completions", false, complete_text},
};

// Its time does not depend on how much of the key is right.
static bool has_key(const HttpCall *call) {
    const char *key = call->server->options->api_key, *given = header(call, "Authorization");
    if (!*given || strncasecmp(given, "Bearer ", strlen("Bearer ")) != 0) return false;
    given += strlen("Bearer ");
    size_t size = strlen(key), differences = size ^ strlen(given);
    for (size_t i = 0; given[i]; i++) differences |= (unsigned char)(given[i] ^ key[i % size]);
    return !differences;
}

static bool is_loopback_name(const char *host) {
    size_t size = strcspn(host, ":");
    return starts_with(host, "[::1]") || (size == strlen("localhost") && starts_with(host, "localhost")) ||
           (starts_with(host, "127.") && strspn(host, "0123456789.") == size);
}

// Any web page can make its visitor's browser post here, even by pointing its own name at 127.0.0.1.
static bool is_from_another_site(const HttpCall *call) {
    const char *origin = header(call, "Origin"), *site = strstr(origin, "://"), *host = header(call, "Host");
    return *origin &&
           (!site || strcmp(site + strlen("://"), host) != 0 || (call->server->is_loopback && !is_loopback_name(host)));
}

static bool refuse_size(const HttpCall *call) {
    AUTO_FREE char *message =
        format_string("the body is larger than the limit of %lld bytes", (long long)call->server->options->body_limit);
    return refuse(call, MHD_HTTP_CONTENT_TOO_LARGE, message, "request_too_large");
}

bool route_headers(HttpCall *call, const char *method) {
    const ServerOptions *options = call->server->options;
    const struct Route *route = routes, *end = routes + COUNT_OF(routes);
    while (route < end &&
           (route->answer == show_model ? !starts_with(call->path, route->path) : strcmp(call->path, route->path) != 0))
        route++;
    if (route == end) return refuse(call, MHD_HTTP_NOT_FOUND, "there is no such path", "not_found");
    if (strcmp(route->method, strcmp(method, "HEAD") != 0 ? method : "GET") != 0) {
        AUTO_FREE char *message = format_string("this path takes %s", route->method);
        return refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, message, "method_not_allowed");
    }
    if (!route->is_open && options->api_key && !has_key(call))
        return refuse(call, MHD_HTTP_UNAUTHORIZED, "the API key is missing or wrong: send `Authorization: Bearer KEY`",
                      "invalid_api_key");
    if (!route->is_open && !options->api_key && is_from_another_site(call))
        return refuse(call, MHD_HTTP_FORBIDDEN,
                      "a page from another address may call this server only if it has an --api-key", "cross_origin");
    if (strtoll(header(call, "Content-Length"), NULL, 10) > options->body_limit) return refuse_size(call);
    call->route = route;
    return true;
}

bool route_call(HttpCall *call) {
    return call->body_size > call->server->options->body_limit ? refuse_size(call) : call->route->answer(call);
}
