// Builds the loop over steps as one `while` op.
#include "engine/programs/step_loop.h"

#include <string.h>

#include "engine/programs/adjust_logits.h"

// The loop's variables. The cache's pools start at POOLS, and the caller's carried values follow the pools. Last, if
// penalties may need them, come the tokens that were sampled so far, i32 [S, N].
enum { ANY_LIVE, STEP, TOKENS, PREVIOUS, LIVE, POOLS };

static void copy_values(Value *to, const Value *from, int count) { memcpy(to, from, count * sizeof(Value)); }

static bool keeps_samples(const Decoding *decoding) {
    return decoding_is_general(decoding) && decoding_steps(decoding) > 1;
}
static int samples_index(const StepLoop *loop, const Decoding *decoding) {
    return POOLS + decoding->pool_count + loop->carried_count;
}

static Value has_budget(const Decoding *decoding, Value step) { // bool [N]
    return op_less(step, decoding_row_field(decoding, FIELD_BUDGETS));
}

// A row that has stopped becomes padding: it has no slot to write to, and no position to attend from.
static void prepare_pass(StepLoop *loop, const Decoding *decoding) {
    loop->cache = feed_cache_view(decoding->feed, loop->state + POOLS);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        Value slots = at_step(loop->cache.kinds[kind].slots, loop->step); // [N]
        loop->cache.kinds[kind].slots = op_keep(loop->live, slots, NO_SLOT);
    }
    Value positions = op_add(decoding_row_field(decoding, FIELD_POSITIONS), loop->step); // [N]
    positions = op_keep(loop->live, positions, NO_POSITION);
    loop->pass = pass_over_cache(decoding->model, loop->tokens, loop->state[PREVIOUS], positions, &loop->cache);
}

void step_loop_begin(StepLoop *loop, const Decoding *decoding, Value *carried, int carried_count) {
    Graph *graph = decoding_graph(decoding);
    int first_carried = POOLS + decoding->pool_count;
    int state_count = first_carried + carried_count + keeps_samples(decoding);
    Value *state = ARENA_NEW(&graph->arena, Value, state_count);
    state[STEP] = op_constant(graph, SCALAR(I32), 0);
    state[TOKENS] = decoding_row_field(decoding, FIELD_TOKENS);
    state[PREVIOUS] = decoding_row_field(decoding, FIELD_PREVIOUS);
    state[LIVE] = has_budget(decoding, state[STEP]);
    state[ANY_LIVE] = op_any(state[LIVE]);
    copy_values(state + POOLS, decoding->pools, decoding->pool_count);
    copy_values(state + first_carried, carried, carried_count);
    if (keeps_samples(decoding)) state[state_count - 1] = decoding_empty_result(decoding).tokens;

    Region *region = while_begin(state, state_count);
    region->rounds = (int)decoding_steps(decoding);
    copy_values(carried, state + first_carried, carried_count);
    *loop = (StepLoop){
        .step = state[STEP],
        .tokens = state[TOKENS],
        .live = state[LIVE],
        .region = region,
        .state = state,
        .carried = carried,
        .carried_count = carried_count,
    };
    prepare_pass(loop, decoding);
}

Value step_loop_adjust(const StepLoop *loop, const Decoding *decoding, Value logits) {
    if (!keeps_samples(decoding)) return adjust_logits(decoding, logits, NULL);
    int64_t N = decoding_rows(decoding), earlier_steps = decoding_steps(decoding) - 1;
    Value samples = op_slice(loop->state[samples_index(loop, decoding)], 0, 0, earlier_steps);
    return adjust_logits(decoding, logits, RESHAPE(TRANSPOSE(samples, 1, 0), N, 1, earlier_steps));
}

static Value without_stopped_rows(const Decoding *decoding, Value live, Value tokens) { // bool [N]
    Value stop_tokens = feed_field(decoding->feed, FIELD_STOPS, TYPE(I32, STOP_TOKENS));
    for (int i = 0; i < STOP_TOKENS; i++) {
        Value is_stop = op_equal(tokens, op_element(stop_tokens, i));
        live = op_and(live, op_not(is_stop));
    }
    return live;
}

void step_loop_end(StepLoop *loop, const Decoding *decoding, Value next_tokens, Value goes_on) {
    Value *state = loop->state; // the pass has already put the new pools here
    int first_carried = POOLS + decoding->pool_count;
    state[STEP] = op_offset(loop->step, 1);
    state[PREVIOUS] = loop->tokens;
    state[TOKENS] = next_tokens;
    Value live = op_and(goes_on, has_budget(decoding, state[STEP]));
    state[LIVE] = without_stopped_rows(decoding, live, next_tokens);
    state[ANY_LIVE] = op_any(state[LIVE]);
    copy_values(state + first_carried, loop->carried, loop->carried_count);
    if (keeps_samples(decoding)) {
        Value *samples = &state[samples_index(loop, decoding)];
        *samples = with_step(*samples, loop->step, next_tokens);
    }

    region_end(loop->region, state);
    copy_values(loop->carried, state + first_carried, loop->carried_count);
    copy_values(decoding->pools, state + POOLS, decoding->pool_count);
}
