// Reads how a request's replies are sampled, where they end, and what is reported about them.
#include <sys/random.h>

#include "os/system.h"
#include "server/request/members.h"
#include "server/request/parts.h"

enum { MAX_TEMPERATURE = 2, MAX_BIAS = 100 }; // as in OpenAI's API
static const float BIAS_THAT_BANS = -1e30F;
enum { NO_SEED = -1, NO_LIMIT = -1, UNTIL_CONTEXT_IS_FULL = -2 }; // as in llama.cpp

// ---- Sampling ----

static bool read_penalties(Request *request, Sampling *sampling) {
    static const char *const names[] = {"repeat_penalty", "repetition_penalty"}; // llama.cpp's, and vLLM's
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!request_real(request, names[i], 0, MAX_REPETITION_PENALTY, &sampling->repetition_penalty)) return false;
    if (!request_real(request, "frequency_penalty", -MAX_PENALTY, MAX_PENALTY, &sampling->frequency_penalty))
        return false;
    if (!request_real(request, "presence_penalty", -MAX_PENALTY, MAX_PENALTY, &sampling->presence_penalty))
        return false;

    int64_t window = NO_LIMIT;
    if (!request_whole(request, "repeat_last_n", NO_LIMIT, INT32_MAX, &window)) return false;
    if (has_penalties(*sampling) && window != NO_LIMIT && window < request->served->context)
        return fail("repeat_last_n is not supported: the penalties look at all the tokens");
    return true;
}

static bool read_sampling(Request *request, Sampling *sampling) {
    if (!request_real(request, "temperature", 0, MAX_TEMPERATURE, &sampling->temperature)) return false;
    if (!request_real(request, "top_p", 0, 1, &sampling->top_p)) return false;
    if (!request_real(request, "min_p", 0, 1, &sampling->min_p)) return false;
    if (!request_whole(request, "top_k", -1, INT32_MAX, &sampling->top_k)) return false;
    if (sampling->top_k < 0) sampling->top_k = 0; // other servers take -1 for all tokens, where we take 0
    return read_penalties(request, sampling);
}

static bool add_bias(Request *request, const json_t *token, const json_t *bias) {
    LogitBias entry = {.bias = json_is_false(bias) ? BIAS_THAT_BANS : (float)json_number_value(bias)};
    if (!read_token_id(request->served, token, &entry.token)) return fail_in("logit_bias");
    bool is_in_range = json_is_number(bias) && entry.bias >= -MAX_BIAS && entry.bias <= MAX_BIAS;
    if (!is_in_range && !json_is_false(bias))
        return fail("logit_bias: a bias must be a number from %d to %d, or false to ban the token", -MAX_BIAS,
                    MAX_BIAS);
    PUSH(&request->biases, entry);
    return true;
}

// OpenAI's is {"15": -100}, and llama.cpp's [[15, -100]].
static bool read_biases(Request *request) {
    json_t *biases = request_member(request, "logit_bias");
    if (biases && !json_is_object(biases) && !json_is_array(biases))
        return fail("logit_bias must be an object whose keys are token ids");
    const char *key;
    const json_t *bias;
    json_object_foreach(biases, key, bias) {
        AUTO_JSON json_t *token = json_loads(key, JSON_DECODE_ANY, NULL);
        if (!add_bias(request, token, bias)) return false;
    }
    for (size_t i = 0; i < json_array_size(biases); i++) {
        const json_t *pair = json_array_get(biases, i);
        if (!add_bias(request, json_array_get(pair, 0), json_array_get(pair, 1))) return false;
    }
    request->job_template.biases = request->biases.items;
    request->job_template.bias_count = request->biases.count;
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
    bool is_given = seed && json_integer_value(seed) != NO_SEED;
    request->seed = is_given ? (uint64_t)json_integer_value(seed) : fresh_seed();
    return true;
}

// ---- Where a reply ends ----

static bool read_max_tokens(Request *request, int64_t *max_tokens) {
    // If several are given, the last to be read wins.
    if (!request_whole(request, "n_predict", UNTIL_CONTEXT_IS_FULL, INT32_MAX, max_tokens)) return false;
    static const char *const names[] = {"max_tokens", "max_completion_tokens", "max_output_tokens"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!request_whole(request, names[i], NO_LIMIT, INT32_MAX, max_tokens)) return false;
    if (*max_tokens < 0) *max_tokens = UNTIL_THE_END;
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

// ---- What is reported ----

// In a chat, "logprobs" is true or false, and "top_logprobs" is the number of likeliest tokens.
static bool read_chat_logprobs(Request *request) {
    Job *job = &request->job_template;
    if (!request_bool(request, "logprobs", &job->wants_logprobs)) return false;
    if (!request_whole(request, "top_logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs)) return false;
    if (job->top_logprobs > 0 && !job->wants_logprobs) return fail("top_logprobs needs logprobs to be true");
    return true;
}

// In /v1/completions, "logprobs" is itself that number.
static bool read_text_logprobs(Request *request) {
    Job *job = &request->job_template;
    int64_t as_in_a_chat = 0;
    if (!request_whole(request, "top_logprobs", 0, MAX_TOP_LOGPROBS, &as_in_a_chat)) return false;
    if (!request_whole(request, "logprobs", 0, MAX_TOP_LOGPROBS, &job->top_logprobs)) return false;
    job->top_logprobs = MAX(job->top_logprobs, as_in_a_chat);
    job->wants_logprobs = request_member(request, "logprobs") != NULL || as_in_a_chat > 0;
    job->wants_prompt_logprobs = job->wants_logprobs && request->echoes;
    return true;
}

bool request_read_settings(Request *request) {
    Job *job = &request->job_template;
    if (!read_sampling(request, &job->sampling)) return false;
    if (!read_biases(request)) return false;
    if (!read_seed(request)) return false;
    if (!read_max_tokens(request, &job->max_tokens)) return false;
    if (!read_stops(request)) return false;
    if (!request_whole(request, "n", 1, request->api == API_RESPONSES ? 1 : MAX_CHOICES, &request->samples))
        return false;
    if (!request_bool(request, "stream", &request->streams)) return false;
    const json_t *stream_options = request_member(request, "stream_options");
    request->reports_usage = json_is_true(json_object_get(stream_options, "include_usage"));
    if (!request_bool(request, "echo", &request->echoes)) return false;
    return request->api == API_COMPLETIONS ? read_text_logprobs(request) : read_chat_logprobs(request);
}
