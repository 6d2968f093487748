// Reads a decode program's inputs from its feed, and hands them to the sampler.
#include "engine/programs/decoding.h"

#include <string.h>

bool decoding_wants_logprobs(const Decoding *decoding) {
    return decoding->feed.layout->kind == LAUNCH_DECODE_WITH_LOGPROBS;
}

Value decoding_row_field(const Decoding *decoding, Field field) {
    return feed_field(decoding->feed, field, TYPE(I32, decoding_rows(decoding)));
}

Value decoding_sampling(const Decoding *decoding) {
    return feed_field(decoding->feed, FIELD_SAMPLING, TYPE(F32, decoding_rows(decoding), SAMPLING_SETTINGS));
}

Value decoding_keys(const Decoding *decoding) {
    Type type = TYPE(I32, decoding_steps(decoding), decoding_rows(decoding), KEY_WORDS);
    return feed_field(decoding->feed, FIELD_KEYS, type);
}

// The unrolled sampler does more arithmetic in order to have no loop. That pays only for a few rows on an accelerator,
// where a loop is costly and there is arithmetic to spare.
Value decoding_sample(const Decoding *decoding, Value logits, Value sampling, Value keys) {
    SamplerInputs inputs = sampler_inputs(sampling, keys);
    int64_t rows = logits->type.dims[0];
    if (decoding->model->device->is_accelerator && rows <= FEW_ROWS) return sample_tokens_unrolled(logits, inputs);
    return sample_tokens(logits, inputs);
}

Value decoding_sample_step(const Decoding *decoding, Value logits, Value step) {
    Value keys = at_step(decoding_keys(decoding), step); // [N, KEY_WORDS]
    return decoding_sample(decoding, logits, decoding_sampling(decoding), keys);
}

Value decoding_logprobs(const Decoding *decoding, Value logits, Value tokens) {
    Value top_count = feed_field(decoding->feed, FIELD_TOP_LOGPROBS, SCALAR(I32));
    return token_logprobs(logits, tokens, top_count);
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
