// Reads a decode program's inputs from its feed, and hands them to the sampler.
#include "engine/programs/decoding.h"

#include <math.h>
#include <string.h>

#include "model/head.h"

enum { MAX_ROUGH_TOP_K = 64 };

Value decoding_row_field(const Decoding *decoding, Field field) {
    return feed_field(decoding->feed, field, TYPE(I32, decoding_rows(decoding)));
}

// A field of f32 [N, columns], as [R, columns].
static Value settings_of_rows(const Decoding *decoding, Field field, int64_t columns, int64_t R) {
    int64_t N = decoding_rows(decoding);
    Value settings = feed_field(decoding->feed, field, TYPE(F32, N, columns));
    if (R == N) return settings;
    return RESHAPE(op_broadcast(RESHAPE(settings, N, 1, columns), TYPE(F32, N, R / N, columns)), R, columns);
}

Value decoding_keys(const Decoding *decoding) {
    Type type = TYPE(I32, decoding_steps(decoding), decoding_rows(decoding), KEY_WORDS);
    return feed_field(decoding->feed, FIELD_KEYS, type);
}

Region *optional_work_begin(const Decoding *decoding, Value is_needed, Value *value) {
    return decoding->model->device->is_accelerator ? NULL : if_begin(is_needed, value, 1);
}

void optional_work_end(Region *branch, Value *value) {
    if (branch) region_end(branch, value);
}

// Greedy and top-k sampling use only the largest logits, so they draw the same tokens from a rough head. Anything else
// needs them all. So does a large batch, which shares the reading of the head.
Value decoding_logits(const Decoding *decoding, const Pass *pass, Value hidden) {
    int64_t R = hidden->type.dims[0];
    if (!has_rough_head(decoding->model) || decoding_is_general(decoding) || R > MAX_EXACT_POSITIONS)
        return pass_logits(pass, hidden);
    SamplerInputs inputs = sampler_inputs(settings_of_rows(decoding, FIELD_SAMPLING, SAMPLING_SETTINGS, R), NULL);
    Value zero = op_scalar_like(hidden, 0);
    Value top_k = op_keep(op_less(zero, inputs.top_k), inputs.top_k, INFINITY);
    Value wanted = op_keep(op_less(zero, inputs.temperature), top_k, 1); // [R, 1]
    Value needs_all = op_any(op_less(op_scalar_like(hidden, MAX_ROUGH_TOP_K), wanted));

    Value logits = op_constant(hidden->graph, TYPE(F32, R, decoding->model->config.vocab_size), 0);
    Region *branch = if_begin(needs_all, &logits, 1);
    logits = pass_logits(pass, hidden);
    region_end(branch, &logits);
    branch = if_begin(op_not(needs_all), &logits, 1);
    logits = pass_likeliest_logits(pass, hidden, wanted);
    region_end(branch, &logits);
    return logits;
}

// The unrolled sampler does more arithmetic in order to have no loop. That pays only for a few rows on an accelerator,
// where a loop is costly and there is arithmetic to spare.
Value decoding_sample(const Decoding *decoding, Value logits, Value keys) {
    int64_t rows = logits->type.dims[0];
    SamplerInputs inputs = sampler_inputs(settings_of_rows(decoding, FIELD_SAMPLING, SAMPLING_SETTINGS, rows), keys);
    if (decoding_is_general(decoding))
        inputs.min_p = op_slice(settings_of_rows(decoding, FIELD_ADJUSTMENTS, ADJUSTMENTS, rows), 1, ADJUST_MIN_P, 1);
    if (decoding->model->device->is_accelerator && rows <= FEW_ROWS) return sample_tokens_unrolled(logits, inputs);
    return sample_tokens(logits, inputs);
}

Value decoding_sample_step(const Decoding *decoding, Value logits, Value step) {
    Value keys = at_step(decoding_keys(decoding), step); // [N, KEY_WORDS]
    return decoding_sample(decoding, logits, keys);
}

Value decoding_logprobs(const Decoding *decoding, Value logits, Value tokens) {
    Value wants = feed_field(decoding->feed, FIELD_WANTS_LOGPROBS, SCALAR(I32));
    Value logprobs = op_constant(logits->graph, TYPE(F32, logits->type.dims[0], LOGPROBS_WORDS), 0);
    Region *branch = optional_work_begin(decoding, op_less(op_scalar_like(wants, 0), wants), &logprobs);
    logprobs = token_logprobs(logits, tokens, feed_field(decoding->feed, FIELD_TOP_LOGPROBS, SCALAR(I32)));
    optional_work_end(branch, &logprobs);
    return logprobs;
}

Decoded decoding_empty_result(const Decoding *decoding) {
    Graph *graph = decoding_graph(decoding);
    int64_t S = decoding_steps(decoding), N = decoding_rows(decoding);
    Value tokens = op_constant(graph, TYPE(I32, S, N), NO_TOKEN);
    Value logprobs = op_constant(graph, TYPE(F32, S, N, LOGPROBS_WORDS), 0);
    return (Decoded){tokens, logprobs};
}

Value at_step(Value by_step, Value step) {
    Type part = {.dtype = by_step->type.dtype, .rank = by_step->type.rank - 1};
    memcpy(part.dims, by_step->type.dims + 1, part.rank * sizeof *part.dims);
    return op_reshape(op_slice_at(by_step, 0, step, 1), part);
}

Value with_step(Value by_step, Value step, Value part) {
    Type one_step = with_dim(by_step->type, 0, 1);
    return op_update_slice(by_step, 0, step, op_reshape(part, one_step));
}
