// Reads the "prompt" of /v1/completions: a text, a list of token ids, or a list of several such prompts.
#include "chat/raw_prompt.h"
#include "server/request/members.h"
#include "server/request/parts.h"

// A prompt's logprobs come far faster than a reply's, and each takes over a hundred bytes until it is sent.
enum { MAX_ECHOED_LOGPROBS = 1 << 20 };

static bool add_prompt(Request *request, const json_t *prompt) {
    const ServedModel *served = request->served;
    PUSH(&request->prompts, (Ints){0});
    Ints *ids = &request->prompts.items[request->prompts.count - 1];
    if (json_is_string(prompt) && !encode_raw_prompt(served->tokenizer, json_slice(prompt), ids)) return false;
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        int32_t id;
        if (!read_token_id(served, json_array_get(prompt, i), &id)) return false;
        PUSH(ids, id);
    }
    if (ids->count == 0) return fail("prompt must be a string, a list of token ids, or a list of either");
    if ((int64_t)ids->count > served->context) return request_refuse_length(request, "the prompt has", ids);
    return true;
}

static bool add_prompts(Request *request) {
    const json_t *prompt = request_member(request, "prompt");
    const json_t *first_element = json_array_get(prompt, 0);
    bool is_list_of_prompts = json_is_string(first_element) || json_is_array(first_element);
    if (!is_list_of_prompts) return add_prompt(request, prompt);

    if (json_array_size(prompt) * request->samples > MAX_CHOICES)
        return fail("the number of prompts times n must be at most %d", MAX_CHOICES);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (!add_prompt(request, json_array_get(prompt, i))) return false;
    return true;
}

static bool check_echoed_logprobs(Request *request) {
    const Job *job = &request->job_template;
    if (!job->wants_prompt_logprobs) return true;
    int64_t tokens = 0;
    for (size_t i = 0; i < request->prompts.count; i++) tokens += (int64_t)request->prompts.items[i].count;
    long long count = tokens * request->samples * (1 + job->top_logprobs);
    if (count <= MAX_ECHOED_LOGPROBS) return true;
    request->wrong_member = "logprobs";
    return fail("echo would give %lld logprobs, and the limit is %d: send fewer prompts at a time", count,
                MAX_ECHOED_LOGPROBS);
}

bool request_read_prompts(Request *request) { return add_prompts(request) && check_echoed_logprobs(request); }
