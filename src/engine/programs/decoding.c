#include "engine/programs/decoding.h"

#include <string.h>

enum { MORE, STEP, TOKENS, PREVIOUS, LIVE, POOLS };

Value of_step(Value by_step, Value step) {
    Type part = {by_step->type.dtype, by_step->type.rank - 1, {0}};
    memcpy(part.dims, by_step->type.dims + 1, part.rank * sizeof *part.dims);
    return op_reshape(op_slice_at(by_step, 0, step, 1), part);
}

Value with_step(Value by_step, Value step, Value part) {
    return op_update_slice(by_step, 0, step, op_reshape(part, with_dim(by_step->type, 0, 1)));
}

static Value field_by_row(const Decoding *decoding, Field field) { // i32 [N]
    return feed_field(decoding->feed, field, TYPE(I32, decoding->feed.layout->size));
}

Value decoding_budgets(const Decoding *decoding) { return field_by_row(decoding, FIELD_BUDGETS); }

Value decoding_sampling(const Decoding *decoding) {
    return feed_field(decoding->feed, FIELD_SAMPLING, TYPE(F32, decoding->feed.layout->size, 3));
}

Value decoding_keys(const Decoding *decoding) {
    const Layout *layout = decoding->feed.layout;
    return feed_field(decoding->feed, FIELD_KEYS, TYPE(I32, layout->steps, layout->size, 2));
}

Value decoding_confidence(const Decoding *decoding) {
    return feed_field(decoding->feed, FIELD_CONFIDENCE, SCALAR(F32));
}

// A processor branches for free, and would feel the unrolled sampler's arithmetic. So would a large batch.
Value sample_rows(const Decoding *decoding, Value logits, Value sampling, Value keys) {
    SamplerInputs inputs = {op_slice(sampling, 1, 0, 1), op_slice(sampling, 1, 1, 1), op_slice(sampling, 1, 2, 1),
                            keys};
    bool unrolls = decoding->model->device->is_accelerator && logits->type.dims[0] <= FEW_ROWS;
    return unrolls ? sample_tokens_unrolled(logits, inputs) : sample_tokens(logits, inputs);
}

Value sample_step(const Decoding *decoding, Value logits, Value step) {
    return sample_rows(decoding, logits, decoding_sampling(decoding), of_step(decoding_keys(decoding), step));
}

Value logprobs_of(const Decoding *decoding, Value logits, Value tokens) {
    return token_logprobs(logits, tokens, feed_field(decoding->feed, FIELD_TOP_LOGPROBS, SCALAR(I32)));
}

Decoded nothing_decoded(const Decoding *decoding) {
    const Layout *layout = decoding->feed.layout;
    Graph *graph = decoding->feed.words->graph;
    return (Decoded){op_constant(graph, TYPE(I32, layout->steps, layout->size), -1),
                     op_constant(graph, TYPE(F32, layout->steps, layout->size, LOGPROBS_WORDS), 0)};
}

void steps_begin(StepLoop *loop, const Decoding *decoding, Value *own, int own_count) {
    Graph *graph = decoding->feed.words->graph;
    int count = POOLS + decoding->pool_count + own_count;
    Value *state = ARENA_NEW(&graph->arena, Value, count);
    state[STEP] = op_constant(graph, SCALAR(I32), 0);
    state[TOKENS] = field_by_row(decoding, FIELD_TOKENS);
    state[PREVIOUS] = field_by_row(decoding, FIELD_PREVIOUS);
    state[LIVE] = op_less(state[STEP], decoding_budgets(decoding));
    state[MORE] = op_any(state[LIVE]);
    memcpy(state + POOLS, decoding->pools, decoding->pool_count * sizeof(Value));
    memcpy(state + count - own_count, own, own_count * sizeof(Value));
    *loop = (StepLoop){while_begin(state, count), state, own, .own_count = own_count};
    loop->region->rounds = (int)decoding->feed.layout->steps;
    memcpy(own, state + count - own_count, own_count * sizeof(Value));

    Cursor at = loop->cursor = (Cursor){state[STEP], state[TOKENS], state[PREVIOUS], state[LIVE]};
    loop->cache = feed_cache_view(decoding->feed, state + POOLS);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        loop->cache.kinds[kind].slots = op_keep(at.live, of_step(loop->cache.kinds[kind].slots, at.step), NO_SLOT);
    Value positions = op_keep(at.live, op_add(field_by_row(decoding, FIELD_POSITIONS), at.step), -1);
    loop->pass = pass_over_cache(decoding->model, at.tokens, at.previous, positions, &loop->cache);
}

void steps_end(StepLoop *loop, const Decoding *decoding, Value tokens, Value goes_on) {
    Value *state = loop->state, *own = state + POOLS + decoding->pool_count;
    state[STEP] = op_offset(loop->cursor.step, 1);
    state[PREVIOUS] = loop->cursor.tokens;
    state[TOKENS] = tokens;
    state[LIVE] = op_and(goes_on, op_less(state[STEP], decoding_budgets(decoding)));
    Value stops = feed_field(decoding->feed, FIELD_STOPS, TYPE(I32, STOP_TOKENS));
    for (int i = 0; i < STOP_TOKENS; i++)
        state[LIVE] = op_and(state[LIVE], op_not(op_equal(tokens, op_element(stops, i))));
    state[MORE] = op_any(state[LIVE]);
    memcpy(own, loop->own, loop->own_count * sizeof(Value));
    region_end(loop->region, state);
    memcpy(loop->own, own, loop->own_count * sizeof(Value));
    memcpy(decoding->pools, state + POOLS, decoding->pool_count * sizeof(Value));
}
