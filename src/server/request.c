// Parses a request's body, and checks its settings. request_messages.c and request_prompts.c read its prompts.
#include "server/request.h"

#include <math.h>
#include <pthread.h>
#include <sys/random.h>

#include "os/system.h"

enum { LARGE_BODY_BYTES = 64 << 10 };
enum { MAX_TEMPERATURE = 2 }; // as in OpenAI's API

json_t *request_member(Request *request, const char *name) {
    request->wrong_member = name;
    json_t *value = json_object_get(request->body, name);
    return json_is_null(value) ? NULL : value;
}

bool request_refuse_length(Request *request, const char *subject, const Ints *prompt, int64_t context) {
    request->error_code = "context_length_exceeded";
    return fail("%s %zu tokens, and the model's context is %lld", subject, prompt->count, (long long)context);
}

// ---- Members of each type. If the member is absent, the target keeps its default ----

static bool read_real(Request *request, const char *name, double min, double max, double *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < min || number > max)
        return fail("%s must be a number from %g to %g", name, min, max);
    *target = number;
    return true;
}

// 5.0 counts as 5.
static bool read_whole(Request *request, const char *name, int64_t min, int64_t max, int64_t *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < (double)min || number > (double)max || number != floor(number))
        return fail("%s must be a whole number from %lld to %lld", name, (long long)min, (long long)max);
    *target = (int64_t)number;
    return true;
}

static bool read_bool(Request *request, const char *name, bool *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    if (!json_is_boolean(value)) return fail("%s must be true or false", name);
    *target = json_is_true(value);
    return true;
}

// ---- The settings ----

static bool read_sampling(Request *request, Sampling *sampling) {
    if (!read_real(request, "temperature", 0, MAX_TEMPERATURE, &sampling->temperature)) return false;
    if (!read_real(request, "top_p", 0, 1, &sampling->top_p)) return false;
    if (!read_whole(request, "top_k", -1, INT32_MAX, &sampling->top_k)) return false;
    if (sampling->top_k < 0) sampling->top_k = 0; // other servers take -1 for all tokens, where we take 0
    return true;
}

static uint64_t fresh_seed(void) {
    uint64_t seed = 0;
    if (getrandom(&seed, sizeof seed, 0) < 0) return (uint64_t)(seconds_now() * 1e9);
    return seed;
}

static bool read_seed(Request *request) {
    const json_t *seed = request_member(request, "seed");
    if (seed && !json_is_integer(seed)) return fail("seed must be a whole number");
    request->seed = seed ? (uint64_t)json_integer_value(seed) : fresh_seed();
    return true;
}

static bool refuse_stops(void) {
    return fail("stop must be a string of up to %d bytes, or a list of up to %d such", MAX_STOP_BYTES, MAX_STOPS);
}

static bool add_stop(Request *request, const json_t *stop) {
    if (!json_is_string(stop) || json_string_length(stop) > MAX_STOP_BYTES) return refuse_stops();
    if (json_string_length(stop) == 0) return true; // it would end every reply at once
    request->stops[request->stop_count] = json_slice(stop);
    request->stop_count++;
    return true;
}

static bool read_stops(Request *request) {
    const json_t *stop = request_member(request, "stop");
    if (!stop) return true;
    if (!json_is_array(stop)) return add_stop(request, stop);
    if (json_array_size(stop) > MAX_STOPS) return refuse_stops();
    for (size_t i = 0; i < json_array_size(stop); i++)
        if (!add_stop(request, json_array_get(stop, i))) return false;
    return true;
}

// In a chat, "logprobs" is true or false, and "top_logprobs" is the number of likeliest tokens.
static bool read_chat_logprobs(Request *request) {
    Job *job = &request->job_template;
    if (!read_bool(request, "logprobs", &job->wants_logprobs)) return false;
    if (!read_whole(request, "top_logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs)) return false;
    if (job->top_logprobs > 0 && !job->wants_logprobs) return fail("top_logprobs needs logprobs to be true");
    return true;
}

// In /v1/completions, "logprobs" is itself that number.
static bool read_text_logprobs_and_echo(Request *request) {
    Job *job = &request->job_template;
    job->wants_logprobs = request_member(request, "logprobs") != NULL;
    if (!read_whole(request, "logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs)) return false;
    if (!read_bool(request, "echo", &request->echoes)) return false;
    if (request->echoes && job->wants_logprobs) return fail("echo is not supported together with logprobs");
    return true;
}

static bool read_settings(Request *request) {
    Job *job = &request->job_template;
    if (!read_sampling(request, &job->sampling)) return false;
    // OpenAI has two names for this limit. If both are given, the newer wins.
    if (!read_whole(request, "max_tokens", 1, INT32_MAX, &job->max_tokens)) return false;
    if (!read_whole(request, "max_completion_tokens", 1, INT32_MAX, &job->max_tokens)) return false;
    if (!read_whole(request, "n", 1, MAX_CHOICES, &request->samples)) return false;
    if (!read_bool(request, "stream", &request->streams)) return false;
    const json_t *stream_options = request_member(request, "stream_options");
    request->reports_usage = json_is_true(json_object_get(stream_options, "include_usage"));
    if (!read_seed(request)) return false;
    if (!read_stops(request)) return false;
    return request->is_chat ? read_chat_logprobs(request) : read_text_logprobs_and_echo(request);
}

// ---- What the server cannot do ----

// Jansson's getters give 0 for NULL, and for a value of another type.
static bool is_empty_or_zero(const json_t *value) {
    return json_array_size(value) == 0 && json_object_size(value) == 0 && json_string_length(value) == 0 &&
           json_number_value(value) == 0;
}

// Clients often send these members with values that ask for nothing, which is fine. Ignoring any other value would give
// a wrong reply.
static bool check_nothing_unsupported(Request *request) {
    static const char *const names[] = {"functions",         "logit_bias", "presence_penalty",
                                        "frequency_penalty", "suffix",     "audio"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!is_empty_or_zero(request_member(request, names[i]))) return fail("%s is not supported", names[i]);
    if (!request->is_chat && !is_empty_or_zero(request_member(request, "tools"))) return fail("tools is not supported");
    double best_of = json_number_value(request_member(request, "best_of"));
    if (best_of > (double)request->samples) return fail("best_of is not supported");
    const json_t *format = request_member(request, "response_format");
    if (format && strcmp(json_text(format, "type"), "text") != 0) return fail("the only response_format is text");
    return true;
}

// ---- The whole body ----

static bool read_body(Request *request, const ServedModel *served, Slice body) {
    json_error_t error;
    request->body = json_parse(body, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (!request->body) {
        if (json_passed_limit(&error)) return fail("the body: %s", error.text);
        return fail("the body is not JSON: %s, at byte %d", error.text, error.position);
    }
    if (!json_is_object(request->body)) return fail("the body must be a JSON object");
    if (!read_settings(request)) return false;
    if (!check_nothing_unsupported(request)) return false;
    return request->is_chat ? request_read_messages(request, served) : request_read_prompts(request, served);
}

bool request_read(Request *request, const ServedModel *served, Slice body, bool is_chat) {
    *request = (Request){
        .is_chat = is_chat,
        .samples = 1,
        .job_template = {.sampling = served->sampling, .max_tokens = served->max_tokens},
    };
    // Parsed JSON can take a hundred times the memory of its text, and a thousand clients may send at once. So large
    // bodies are read one at a time, and all their JSON but the stop strings is freed straight away.
    static pthread_mutex_t large_body_lock = PTHREAD_MUTEX_INITIALIZER;
    bool is_large = body.size > LARGE_BODY_BYTES;
    if (is_large) pthread_mutex_lock(&large_body_lock);
    bool ok = read_body(request, served, body);
    if (ok) request->stop_json = json_incref(json_object_get(request->body, "stop"));
    json_decref(request->body);
    request->body = NULL;
    if (is_large) pthread_mutex_unlock(&large_body_lock);
    return ok;
}

void request_free(Request *request) {
    for (size_t i = 0; i < request->prompts.count; i++) ints_free(&request->prompts.items[i]);
    free(request->prompts.items);
    json_decref(request->stop_json);
}
