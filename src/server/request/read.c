// Parses a request's body, and takes it through the steps in request/parts.h.
#include "server/request.h"

#include <pthread.h>

#include "server/request/parts.h"

enum { LARGE_BODY_BYTES = 64 << 10 };

static bool parse_body(Request *request, Slice body) {
    json_error_t error;
    request->body = json_parse(body, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (!request->body) {
        if (json_passed_limit(&error)) return fail("the body: %s", error.text);
        return fail("the body is not JSON: %s, at byte %d", error.text, error.position);
    }
    return json_is_object(request->body) || fail("the body must be a JSON object");
}

static bool is_blank(const json_t *value) {
    bool has_content = json_string_length(value) + json_array_size(value) + json_object_size(value) > 0;
    return !has_content && !json_is_number(value) && !json_is_true(value);
}

// Clients leave a setting blank in many ways: Lua writes an empty list as {}, and a form an unset field as "".
static void drop_blank_members(json_t *body) {
    static const char *const settings[] = {
        "tools",  "tool_choice", "functions",        "logit_bias",    "presence_penalty",   "frequency_penalty",
        "suffix", "audio",       "reasoning_effort", "guided_choice", "structured_outputs", "response_format"};
    static const char *const schemas[] = {"json_schema", "guided_json"};
    for (int i = 0; i < COUNT_OF(settings); i++)
        if (is_blank(json_object_get(body, settings[i]))) json_object_del(body, settings[i]);
    for (int i = 0; i < COUNT_OF(schemas); i++) {
        const json_t *value = json_object_get(body, schemas[i]);
        if (is_blank(value) && !json_is_object(value)) json_object_del(body, schemas[i]); // {} asks for any JSON
    }
}

static bool read_members(Request *request) {
    drop_blank_members(request->body);
    if (request->api == API_RESPONSES && !request_read_responses_input(request)) return false;
    if (!request_read_settings(request)) return false;
    if (!request_check_supported(request)) return false;
    AUTO(tool_use_free) ToolUse tool_use = {0};
    if (request->api == API_COMPLETIONS) {
        if (!request_read_prompts(request)) return false;
    } else {
        if (!request_read_tools(request, &tool_use)) return false;
        if (!request_read_messages(request, &tool_use)) return false;
    }
    return request_read_grammar(request, &tool_use);
}

bool request_read(Request *request, const ServedModel *served, Slice body, Api api) {
    int64_t max_tokens = api == API_COMPLETIONS ? served->max_text_tokens : served->max_chat_tokens;
    *request = (Request){
        .api = api,
        .served = served,
        .samples = 1,
        .job_template = {.sampling = served->sampling, .max_tokens = max_tokens},
    };
    // Parsed JSON can take a hundred times the memory of its text, and a thousand clients may send at once. So large
    // bodies are read one at a time, and all their JSON but the stop strings is freed straight away.
    static pthread_mutex_t large_body_lock = PTHREAD_MUTEX_INITIALIZER;
    bool is_large = body.size > LARGE_BODY_BYTES;
    if (is_large) pthread_mutex_lock(&large_body_lock);
    bool ok = parse_body(request, body) && read_members(request);
    if (ok) request->stop_json = json_incref(json_object_get(request->body, "stop"));
    json_decref(request->body);
    request->body = NULL;
    if (is_large) pthread_mutex_unlock(&large_body_lock);

    bool blames_messages = request->wrong_member && strcmp(request->wrong_member, "messages") == 0;
    if (blames_messages && api == API_RESPONSES) request->wrong_member = "input";
    return ok;
}

void request_free(Request *request) {
    for (size_t i = 0; i < request->prompts.count; i++) ints_free(&request->prompts.items[i]);
    free(request->prompts.items);
    text_free(&request->prefilled);
    free(request->biases.items);
    json_decref(request->stop_json);
    grammar_free(request->grammar);
    callable_free(&request->callable);
    text_free(&request->settings_json);
}
