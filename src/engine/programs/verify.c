// Runs the model on several positions of each sequence at once, and samples at every one.
#include "engine/programs/verify.h"

#include "engine/programs/adjust_logits.h"

Value by_sequence(Value by_step, int64_t T) {
    const int64_t *dims = by_step->type.dims;
    Value part = op_slice(by_step, 0, 0, T);
    if (part->type.rank == 2) return RESHAPE(TRANSPOSE(part, 1, 0), T * dims[1]);
    return RESHAPE(TRANSPOSE(part, 1, 0, 2), T * dims[1], dims[2]);
}

CacheView cache_view_by_sequence(const Decoding *decoding, Value positions) {
    int64_t N = decoding_rows(decoding), T = positions->type.dims[0] / N;
    Value is_live = op_less(op_scalar_like(positions, NO_POSITION), positions);
    CacheView cache = feed_cache_view(decoding->feed, decoding->pools);
    cache.sequences = by_sequence(op_broadcast(cache.sequences, TYPE(I32, T, N)), T);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        cache.kinds[kind].slots = op_keep(is_live, by_sequence(cache.kinds[kind].slots, T), NO_SLOT);
    return cache;
}

// For penalties: the drafts that each position follows. [N, T] -> [N, T, T - 1], or NULL if there are none.
static Value drafts_before(Value inputs) {
    int64_t N = inputs->type.dims[0], T = inputs->type.dims[1];
    if (T == 1) return NULL;
    Value drafts = RESHAPE(op_slice(inputs, 1, 1, T - 1), N, 1, T - 1);
    Value is_before = op_less(op_iota(inputs->graph, T - 1), RESHAPE(op_iota(inputs->graph, T), T, 1)); // [T, T - 1]
    return op_keep(is_before, drafts, NO_TOKEN);
}

Decoded sample_each_position(const Decoding *decoding, Value logits, Value inputs) {
    int64_t N = decoding_rows(decoding), T = logits->type.dims[0] / N;
    Value adjusted = adjust_logits(decoding, logits, drafts_before(RESHAPE(inputs, N, T)));
    Value tokens = decoding_sample(decoding, adjusted, by_sequence(decoding_keys(decoding), T)); // [N * T]
    Value logprobs = decoding_logprobs(decoding, logits, tokens);
    return (Decoded){
        .tokens = TRANSPOSE(RESHAPE(tokens, N, T), 1, 0),
        .logprobs = TRANSPOSE(RESHAPE(logprobs, N, T, LOGPROBS_WORDS), 1, 0, 2),
    };
}

Decoded verify_drafts(const Decoding *decoding) {
    int64_t N = decoding_rows(decoding), T = decoding_steps(decoding);
    Value drafts = feed_field(decoding->feed, FIELD_DRAFTS, TYPE(I32, T - 1, N));
    Value before_last = RESHAPE(decoding_row_field(decoding, FIELD_PREVIOUS), 1, N);
    Value last = RESHAPE(decoding_row_field(decoding, FIELD_TOKENS), 1, N);
    Value text = op_concat((Value[]){before_last, last, drafts}, 3, 0); // [T + 1, N]
    Value previous = by_sequence(text, T);
    Value inputs = by_sequence(op_slice(text, 0, 1, T), T);

    Value steps = RESHAPE(op_iota(decoding_graph(decoding), T), T, 1);
    Value is_live = op_less(steps, decoding_row_field(decoding, FIELD_BUDGETS)); // [T, N]
    Value positions = op_add(steps, decoding_row_field(decoding, FIELD_POSITIONS));
    positions = by_sequence(op_keep(is_live, positions, NO_POSITION), T);

    CacheView cache = cache_view_by_sequence(decoding, positions);
    Pass pass = pass_over_cache(decoding->model, inputs, previous, positions, &cache);
    return sample_each_position(decoding, decoding_logits(decoding, &pass, pass_forward(&pass)), inputs);
}
