// A handler for each route, and the table of them. They run on the connections' threads.
#include "server/routes.h"

#include "server/access.h"
#include "server/json_output.h"
#include "server/output/formats.h"
#include "server/page.h"

enum { KEEP_ALIVE_SECONDS = 10, STREAM_BUFFER_BYTES = 1 << 14 };
#define MODEL_PATH "/v1/models/" // and then the model's name

// ---- The routes that describe the server ----

static bool show_health(HttpCall *call) {
    if (service_is_draining(call->server->service))
        return http_send_json(call, MHD_HTTP_SERVICE_UNAVAILABLE, json_pack("{s:s}", "status", "draining"));
    return http_send_json(call, MHD_HTTP_OK, json_pack("{s:s}", "status", "ok"));
}

static bool show_metrics(HttpCall *call) {
    AUTO(text_free) Text text = {0};
    service_print_metrics(call->server->service, &text);
    return http_send_bytes(call, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text_slice(&text));
}

static json_t *model_object(const Server *server) {
    const ServedModel *served = &server->options->served;
    json_t *defaults = json_object();
    json_object_set_new(defaults, "temperature", json_real(served->sampling.temperature));
    json_object_set_new(defaults, "top_k", json_integer(served->sampling.top_k));
    json_object_set_new(defaults, "top_p", json_real(served->sampling.top_p));
    json_object_set_new(defaults, "min_p", json_real(served->sampling.min_p));
    double repetition_penalty = served->sampling.repetition_penalty;
    json_object_set_new(defaults, "repetition_penalty", json_real(repetition_penalty == 0 ? 1 : repetition_penalty));
    json_object_set_new(defaults, "frequency_penalty", json_real(served->sampling.frequency_penalty));
    json_object_set_new(defaults, "presence_penalty", json_real(served->sampling.presence_penalty));
    json_object_set_new(defaults, "max_tokens", json_integer(MIN(served->max_chat_tokens, served->context)));

    json_t *model = json_object();
    json_object_set_new(model, "id", json_from_path(served->name));
    json_object_set_new(model, "object", json_string("model"));
    json_object_set_new(model, "created", json_integer(server->started_at));
    json_object_set_new(model, "owned_by", json_string("nanochat.c"));
    json_object_set_new(model, "context_length", json_integer(served->context));
    json_object_set_new(model, "defaults", defaults);
    return model;
}

static bool list_models(HttpCall *call) {
    json_t *list = json_pack("{s:s, s:[o]}", "object", "list", "data", model_object(call->server));
    return http_send_json(call, MHD_HTTP_OK, list);
}

static bool show_model(HttpCall *call) {
    const char *name = call->path + strlen(MODEL_PATH);
    if (strcmp(name, call->server->options->served.name) != 0)
        return http_refuse(call, MHD_HTTP_NOT_FOUND, "there is no such model: /v1/models lists the one that is served",
                           "model_not_found");
    return http_send_json(call, MHD_HTTP_OK, model_object(call->server));
}

// ---- The routes that generate ----

// MHD calls this for each next piece of a streamed response. Returns how many bytes it wrote to `buffer`.
static ssize_t next_stream_piece(void *context, uint64_t position, char *buffer, size_t capacity) {
    (void)position;
    HttpCall *call = context;
    if (call->bytes_sent == call->events.count) {
        call->events.count = 0;
        call->bytes_sent = 0;
        if (!service_read(call->server->service, &call->pending, KEEP_ALIVE_SECONDS, &call->events))
            return MHD_CONTENT_READER_END_OF_STREAM;
        // The request may still be waiting its turn. Clients ignore an SSE comment, and it keeps proxies and
        // IDLE_SECONDS from closing the connection.
        if (call->events.count == 0) text_add(&call->events, ":\n\n");
    }
    size_t size = MIN(capacity, call->events.count - call->bytes_sent);
    memcpy(buffer, call->events.items + call->bytes_sent, size);
    call->bytes_sent += size;
    return (ssize_t)size;
}

static bool send_stream(HttpCall *call) {
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BUFFER_BYTES, next_stream_piece, call, NULL);
    return http_send(call, MHD_HTTP_OK, "text/event-stream", response);
}

static void set_idle_timeout(const HttpCall *call, unsigned seconds) { // 0 for none
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static bool send_whole_response(HttpCall *call) {
    AUTO(text_free) Text body = {0};
    set_idle_timeout(call, 0); // the connection is silent for as long as generating takes
    bool has_more = true;
    while (has_more) has_more = service_read(call->server->service, &call->pending, KEEP_ALIVE_SECONDS, &body);
    set_idle_timeout(call, IDLE_SECONDS);

    if (call->pending.has_failed)
        return http_send_bytes(call, MHD_HTTP_INTERNAL_SERVER_ERROR, JSON_TYPE, text_slice(&body));
    Completion *completion = &call->pending.completion;
    if (completion->unfinished_count > 0) return false; // the client hung up
    // With logprobs this can take seconds, so it is left to the connection's thread.
    completion->format->write_whole(completion, &body);
    return http_send_bytes(call, MHD_HTTP_OK, JSON_TYPE, text_slice(&body));
}

static bool complete(HttpCall *call, Api api, const OutputFormat *format) {
    const ServedModel *served = &call->server->options->served;
    PendingRequest *pending = &call->pending;
    Request *request = &pending->completion.request;
    if (!request_read(request, served, text_slice(&call->body), api)) {
        json_t *error = error_object(MHD_HTTP_BAD_REQUEST, error_message(), request->wrong_member, request->error_code);
        return http_send_json(call, MHD_HTTP_BAD_REQUEST, error);
    }
    completion_start(&pending->completion, format);
    pending->socket = MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (!service_submit(call->server->service, pending))
        return http_refuse(call, MHD_HTTP_SERVICE_UNAVAILABLE, error_message(), "unavailable");
    call->is_submitted = true;
    return request->streams ? send_stream(call) : send_whole_response(call);
}

static bool complete_chat(HttpCall *call) { return complete(call, API_CHAT, &CHOICES_FORMAT); }
static bool complete_text(HttpCall *call) { return complete(call, API_COMPLETIONS, &CHOICES_FORMAT); }
static bool create_response(HttpCall *call) { return complete(call, API_RESPONSES, &ITEMS_FORMAT); }

// ---- The routes of OpenAI's that clients try, and that have no answer here ----

static bool refuse_embeddings(HttpCall *call) {
    return http_refuse(call, MHD_HTTP_BAD_REQUEST,
                       "embeddings are not supported: this server's model only generates and scores text",
                       "unsupported");
}

static bool refuse_stored_response(HttpCall *call) {
    return http_refuse(call, MHD_HTTP_NOT_FOUND, "this server stores no responses", "not_found");
}

// ---- CORS ----

static bool refuse_origin(const HttpCall *call) {
    return http_refuse(call, MHD_HTTP_FORBIDDEN,
                       "a page from another address may call this server only if --allow-origin names that address",
                       "cross_origin");
}

// Before a page calls another site, its browser asks that site with OPTIONS. It sends no API key with the question.
static bool answer_preflight(HttpCall *call) {
    if (!http_has_allowed_origin(call)) return refuse_origin(call);
    struct MHD_Response *response = MHD_create_response_from_buffer(0, "", MHD_RESPMEM_PERSISTENT);
    if (!response) return false;
    const char *headers = http_header(call, "Access-Control-Request-Headers");
    MHD_add_response_header(response, "Access-Control-Allow-Headers",
                            *headers ? headers : "Authorization, Content-Type");
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
    return http_send(call, MHD_HTTP_NO_CONTENT, NULL, response);
}

// ---- Routing ----

typedef struct Route {
    const char *method;
    const char *path;
    bool (*handler)(HttpCall *call);
    bool is_public; // anyone may call it: access.h does not apply
    bool is_prefix; // it takes every path that starts with `path`
} Route;

static const Route ROUTES[] = {
    {.method = "GET", .path = "/", .handler = page_send_file, .is_public = true},
    {.method = "POST", .path = PAGE_FILES_PATH "markdown", .handler = page_send_markdown},
    {.method = "GET", .path = PAGE_FILES_PATH, .handler = page_send_file, .is_public = true, .is_prefix = true},
    {.method = "GET", .path = "/health", .handler = show_health, .is_public = true},
    {.method = "GET", .path = "/metrics", .handler = show_metrics},
    {.method = "GET", .path = "/v1/models", .handler = list_models},
    {.method = "GET", .path = MODEL_PATH, .handler = show_model, .is_prefix = true},
    {.method = "POST", .path = "/v1/chat/completions", .handler = complete_chat},
    {.method = "POST", .path = "/v1/completions", .handler = complete_text},
    {.method = "POST", .path = "/v1/responses", .handler = create_response},
    {.method = "GET", .path = "/v1/responses/", .handler = refuse_stored_response, .is_prefix = true},
    {.method = "POST", .path = "/v1/embeddings", .handler = refuse_embeddings},
};
static const Route PREFLIGHT = {.method = "OPTIONS", .handler = answer_preflight, .is_public = true}; // on any of those

static const Route *find_route(const char *path) {
    for (int i = 0; i < COUNT_OF(ROUTES); i++) {
        const Route *route = &ROUTES[i];
        bool matches = route->is_prefix ? starts_with(path, route->path) : strcmp(path, route->path) == 0;
        if (matches) return route;
    }
    return NULL;
}

static bool refuse_large_body(const HttpCall *call) {
    long long limit = call->server->options->body_limit;
    AUTO_FREE char *message = format_string("the body is larger than the limit of %lld bytes", limit);
    return http_refuse(call, MHD_HTTP_CONTENT_TOO_LARGE, message, "request_too_large");
}

bool route_headers(HttpCall *call, const char *method) {
    const ServerOptions *options = call->server->options;
    const Route *route = find_route(call->path);
    if (!route) return http_refuse(call, MHD_HTTP_NOT_FOUND, "there is no such path", "not_found");
    // The page has a reply parsed many times a second, and would drown the API's responses.
    call->is_uncounted = starts_with(call->path, PAGE_FILES_PATH);

    if (strcmp(method, PREFLIGHT.method) == 0 && *http_header(call, "Origin")) route = &PREFLIGHT;
    if (strcmp(method, "HEAD") == 0) method = "GET"; // MHD leaves the body out of the response
    if (strcmp(method, route->method) != 0) {
        AUTO_FREE char *message = format_string("this path takes %s", route->method);
        return http_refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, message, "method_not_allowed");
    }
    if (!route->is_public) {
        if (options->api_key && !has_api_key(call))
            return http_refuse(call, MHD_HTTP_UNAUTHORIZED,
                               "the API key is missing or wrong: send `Authorization: Bearer KEY`", "invalid_api_key");
        if (!options->api_key && has_foreign_host(call))
            return http_refuse(call, MHD_HTTP_FORBIDDEN,
                               "the request's Host is not this machine: name it with --allow-host, or set an --api-key",
                               "foreign_host");
        if (!options->api_key && is_from_another_site(call)) return refuse_origin(call);
    }
    long long stated_size = strtoll(http_header(call, "Content-Length"), NULL, 10);
    if (stated_size > options->body_limit) return refuse_large_body(call);
    call->route = route;
    return true;
}

bool route_call(HttpCall *call) {
    if (call->body_size > call->server->options->body_limit) return refuse_large_body(call);
    return call->route->handler(call);
}
