// Checks a member's type and range.
#include "server/request/members.h"

#include <math.h>

json_t *request_member(Request *request, const char *name) {
    request->wrong_member = name;
    json_t *value = json_object_get(request->body, name);
    return json_is_null(value) ? NULL : value;
}

bool request_real(Request *request, const char *name, double min, double max, double *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < min || number > max)
        return fail("%s must be a number from %g to %g", name, min, max);
    *target = number;
    return true;
}

bool request_whole(Request *request, const char *name, int64_t min, int64_t max, int64_t *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < (double)min || number > (double)max || number != floor(number))
        return fail("%s must be a whole number from %lld to %lld", name, (long long)min, (long long)max);
    *target = (int64_t)number;
    return true;
}

bool request_bool(Request *request, const char *name, bool *target) {
    const json_t *value = request_member(request, name);
    if (!value) return true;
    if (!json_is_boolean(value)) return fail("%s must be true or false", name);
    *target = json_is_true(value);
    return true;
}

bool request_refuse_length(Request *request, const char *subject, const Ints *prompt) {
    request->error_code = "context_length_exceeded";
    long long context = request->served->context;
    return fail("%s %zu tokens, and the model's context is %lld", subject, prompt->count, context);
}

bool read_token_id(const ServedModel *served, const json_t *value, int32_t *id) {
    // A model may have more tokens than its tokenizer, or fewer.
    const Tokenizer *tokenizer = served->tokenizer;
    int32_t limit = tokenizer->model_vocab_size ? tokenizer->model_vocab_size : tokenizer_size(tokenizer);
    json_int_t number = json_integer_value(value);
    if (!json_is_integer(value) || number < 0 || number >= limit)
        return fail("a token id must be a whole number below %d", limit);
    *id = (int32_t)number;
    return true;
}
