// Reads the "prompt" of /v1/completions: a text, a list of token ids, or a list of several such prompts.
#include "chat/raw_prompt.h"
#include "server/request.h"

static bool read_token_ids(const json_t *list, const Tokenizer *tokenizer, Ints *ids) {
    // A model may have more tokens than its tokenizer, or fewer.
    int32_t limit = tokenizer->model_vocab_size ? tokenizer->model_vocab_size : tokenizer_size(tokenizer);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        json_int_t id = json_integer_value(value);
        if (!json_is_integer(value) || id < 0 || id >= limit)
            return fail("a token id must be a whole number below %d", limit);
        PUSH(ids, (int32_t)id);
    }
    return true;
}

static bool add_prompt(Request *request, const ServedModel *served, const json_t *prompt) {
    PUSH(&request->prompts, (Ints){0});
    Ints *ids = &request->prompts.items[request->prompts.count - 1];
    if (json_is_string(prompt)) {
        if (!encode_raw_prompt(served->tokenizer, json_slice(prompt), ids)) return false;
    } else if (json_is_array(prompt)) {
        if (!read_token_ids(prompt, served->tokenizer, ids)) return false;
    }
    if (ids->count == 0) return fail("prompt must be a string, a list of token ids, or a list of either");
    if ((int64_t)ids->count > served->context)
        return request_refuse_length(request, "the prompt has", ids, served->context);
    return true;
}

bool request_read_prompts(Request *request, const ServedModel *served) {
    const json_t *prompt = request_member(request, "prompt");
    const json_t *first_element = json_array_get(prompt, 0);
    bool is_list_of_prompts = json_is_string(first_element) || json_is_array(first_element);
    if (!is_list_of_prompts) return add_prompt(request, served, prompt);

    if (json_array_size(prompt) * request->samples > MAX_CHOICES)
        return fail("the number of prompts times n must be at most %d", MAX_CHOICES);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (!add_prompt(request, served, json_array_get(prompt, i))) return false;
    return true;
}
