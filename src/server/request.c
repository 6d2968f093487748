#include "server/request.h"

#include <math.h>
#include <pthread.h>
#include <sys/random.h>

#include "os/system.h"

enum { LARGE_BODY_BYTES = 64 << 10 };

json_t *request_member(Request *request, const char *name) {
    request->wrong_member = name;
    json_t *value = json_object_get(request->body, name);
    return json_is_null(value) ? NULL : value;
}

// These three leave the target alone if the member is absent.
static bool read_real(Request *request, const char *name, double min, double max, double *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    *target = json_number_value(value);
    return (json_is_number(value) && *target >= min && *target <= max) ||
           fail("%s must be a number from %g to %g", name, min, max);
}

static bool read_whole(Request *request, const char *name, int64_t min, int64_t max, int64_t *target) {
    double number = (double)*target;
    if (!read_real(request, name, (double)min, (double)max, &number) || number != floor(number))
        return fail("%s must be a whole number from %lld to %lld", name, (long long)min, (long long)max);
    *target = (int64_t)number;
    return true;
}

static bool read_switch(Request *request, const char *name, bool *target) {
    const json_t *value = request_member(request, name);
    if (value) *target = json_is_true(value);
    return !value || json_is_boolean(value) || fail("%s must be true or false", name);
}

static bool read_seed(Request *request) {
    const json_t *seed = request_member(request, "seed");
    request->seed = (uint64_t)json_integer_value(seed);
    if (!seed && getrandom(&request->seed, sizeof request->seed, 0) < 0)
        request->seed = (uint64_t)(seconds_now() * 1e9);
    return !seed || json_is_integer(seed) || fail("seed must be a whole number");
}

static bool read_stops(Request *request) {
    const json_t *stop = request_member(request, "stop");
    size_t count = json_is_array(stop) ? json_array_size(stop) : stop != NULL;
    for (size_t i = 0; i < count; i++) {
        Slice text = json_slice(json_is_array(stop) ? json_array_get(stop, i) : stop);
        if (!text.data || text.size > MAX_STOP_BYTES || count > MAX_STOPS)
            return fail("stop must be a string of up to %d bytes, or a list of up to %d such", MAX_STOP_BYTES,
                        MAX_STOPS);
        if (text.size) request->stops[request->stop_count++] = text;
    }
    return true;
}

static bool read_logprobs(Request *request) {
    Job *job = &request->settings;
    if (!request->is_chat) {
        job->wants_logprobs = request_member(request, "logprobs");
        return read_whole(request, "logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs) &&
               read_switch(request, "echo", &request->echoes) &&
               (!request->echoes || !job->wants_logprobs || fail("echo is not supported together with logprobs"));
    }
    return read_switch(request, "logprobs", &job->wants_logprobs) &&
           read_whole(request, "top_logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs) &&
           (job->wants_logprobs || !job->top_logprobs || fail("top_logprobs needs logprobs to be true"));
}

// Clients send these with values that ask for nothing. Ignoring any other value would give a wrong reply.
static bool refuse_unsupported(Request *request) {
    static const char *const names[] = {"tools",  "functions", "logit_bias", "presence_penalty", "frequency_penalty",
                                        "suffix", "audio"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = request_member(request, names[i]);
        if (json_array_size(value) || json_object_size(value) || json_string_length(value) ||
            json_number_value(value) != 0)
            return fail("%s is not supported", names[i]);
    }
    if (json_number_value(request_member(request, "best_of")) > (double)request->samples)
        return fail("best_of is not supported");
    const json_t *format = request_member(request, "response_format");
    return !format || !strcmp(json_text(format, "type"), "text") || fail("the only response_format is text");
}

static bool add_prompt(Request *request, const ServedModel *served, const json_t *prompt) {
    PUSH(&request->prompts, (Ints){0});
    Ints *ids = &request->prompts.items[request->prompts.count - 1];
    if (json_is_string(prompt)) {
        PUSH(ids, served->tokenizer->bos);
        if (!tokenizer_encode(served->tokenizer, json_slice(prompt), ids)) return false;
    }
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        const json_t *id = json_array_get(prompt, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 ||
            json_integer_value(id) >= tokenizer_size(served->tokenizer))
            return fail("a token id must be a whole number below %d", tokenizer_size(served->tokenizer));
        PUSH(ids, (int32_t)json_integer_value(id));
    }
    if (!ids->count) return fail("prompt must be a string, a list of token ids, or a list of either");
    if ((int64_t)ids->count <= served->context) return true;
    request->error_code = CONTEXT_EXCEEDED;
    return fail("the prompt has %zu tokens, and the model's context is %lld", ids->count, (long long)served->context);
}

static bool read_prompts(Request *request, const ServedModel *served) {
    const json_t *prompt = request_member(request, "prompt"), *first = json_array_get(prompt, 0);
    if (!json_is_string(first) && !json_is_array(first)) return add_prompt(request, served, prompt);
    if (json_array_size(prompt) * request->samples > MAX_CHOICES)
        return fail("the number of prompts times n must be at most %d", MAX_CHOICES);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (!add_prompt(request, served, json_array_get(prompt, i))) return false;
    return true;
}

static bool read_body(Request *request, const ServedModel *served, Slice body, bool is_chat) {
    json_error_t error;
    *request = (Request){json_parse(body, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error), is_chat, .samples = 1,
                         .settings = {.sampling = served->sampling, .max_tokens = served->max_tokens}};
    if (!request->body && json_passed_limit(&error)) return fail("the body: %s", error.text);
    if (!request->body) return fail("the body is not JSON: %s, at byte %d", error.text, error.position);
    if (!json_is_object(request->body)) return fail("the body must be a JSON object");
    Job *job = &request->settings;
    request->reports_usage = json_is_true(json_object_get(request_member(request, "stream_options"), "include_usage"));
    bool ok = read_real(request, "temperature", 0, 2, &job->sampling.temperature) &&
              read_real(request, "top_p", 0, 1, &job->sampling.top_p) &&
              read_whole(request, "top_k", -1, INT32_MAX, &job->sampling.top_k) &&
              read_whole(request, "max_tokens", 1, INT32_MAX, &job->max_tokens) &&
              read_whole(request, "max_completion_tokens", 1, INT32_MAX, &job->max_tokens) &&
              read_whole(request, "n", 1, MAX_CHOICES, &request->samples) &&
              read_switch(request, "stream", &request->streams) && read_seed(request) && read_stops(request) &&
              read_logprobs(request) && refuse_unsupported(request);
    job->sampling.top_k = MAX(0, job->sampling.top_k); // other servers take -1 for all
    return ok && (is_chat ? request_read_messages : read_prompts)(request, served);
}

// Reading a body can take a hundred times its size, and a thousand clients may send at once. So large ones take turns,
// and only the stops are kept.
bool request_read(Request *request, const ServedModel *served, Slice body, bool is_chat) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (body.size > LARGE_BODY_BYTES) pthread_mutex_lock(&turn);
    bool ok = read_body(request, served, body, is_chat);
    json_t *stops = ok ? json_incref(json_object_get(request->body, "stop")) : NULL;
    json_decref(request->body);
    request->body = stops;
    if (body.size > LARGE_BODY_BYTES) pthread_mutex_unlock(&turn);
    return ok;
}

void request_free(Request *request) {
    for (size_t i = 0; i < request->prompts.count; i++) ints_free(&request->prompts.items[i]);
    free(request->prompts.items);
    json_decref(request->body);
}
