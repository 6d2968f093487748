#include "engine/programs/exits.h"

#include "model/exit.h"
#include "model/head.h"

typedef struct {
    Residual residual;
    Value logits, is_confident; // f32 [N, V] and bool [N]
} Probe;

// The head costs as much as several layers, so the gate goes first. A likeliest token of probability P implies that the
// squares of the probabilities, which the gate guesses, add up to at least P².
static Probe probe_exit(const Decoding *decoding, const Pass *pass, Value eligible) {
    const Config *config = &pass->model->config;
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, exit_layers(config), &residual);
    Value hidden = exit_hidden(pass, residual), min = decoding_confidence(decoding);
    Value guess = config->has_exit ? op_reshape(exit_gate(pass, hidden), eligible->type) : op_scalar_like(min, 1);
    eligible = op_and(eligible, op_less(op_mul(min, min), guess));
    Value found[] = {op_constant(pass->graph, TYPE(F32, pass->length, config->vocab_size), 0), eligible};
    Region *branch = if_begin(op_any(eligible), found, COUNT_OF(found));
    found[0] = pass_logits(pass, hidden);
    Value inverse = op_sum(op_exp(op_sub(found[0], op_reduce_max(found[0], 1))), 1); // of the highest probability
    found[1] = op_and(eligible, op_less(op_mul(op_reshape(inverse, eligible->type), min), op_scalar_like(min, 1)));
    region_end(branch, found);
    return (Probe){residual, found[0], found[1]};
}

// A branch that may write the later layers' pools. It is a loop of at most one round, which XLA passes them through in
// place.
typedef struct {
    Region *region;
    Value *state, *pools;
    int pool_count, own_count;
} Branch;

static void branch_exchange(const Branch *branch, Value *own, bool into_state) {
    for (int i = 0; i < branch->pool_count + branch->own_count; i++) {
        Value *outside = i < branch->pool_count ? &branch->pools[i] : &own[i - branch->pool_count],
              *inside = &branch->state[1 + i];
        *(into_state ? inside : outside) = *(into_state ? outside : inside);
    }
}

static Branch branch_begin(const Config *config, Value *pools, Value condition, Value *own, int own_count) {
    int first = exit_layers(config), pool_count = (int)config->layers - first, count = 1 + pool_count + own_count;
    Branch branch = {NULL, ARENA_NEW(&condition->graph->arena, Value, count), pools + first, pool_count, own_count};
    branch.state[0] = condition;
    branch_exchange(&branch, own, true);
    branch.region = while_begin(branch.state, count);
    branch_exchange(&branch, own, false);
    return branch;
}

static void branch_end(const Branch *branch, Value *own) {
    branch->state[0] = op_scalar_like(branch->state[0], 0);
    branch_exchange(branch, own, true);
    region_end(branch->region, branch->state);
    branch_exchange(branch, own, false);
}

static Value run_later_layers(Pass pass, Value condition, Probe probe) {
    const Config *config = &pass.model->config;
    Branch branch = branch_begin(config, pass.cache->pools, condition, &probe.logits, !pass.skips);
    pass_layers(&pass, exit_layers(config), (int)config->layers, &probe.residual);
    if (!pass.skips) probe.logits = pass_logits(&pass, pass_finish(&pass, probe.residual));
    branch_end(&branch, &probe.logits);
    return probe.logits;
}

Value logits_with_exit(const Decoding *decoding, const StepLoop *loop, Value *exited) {
    Probe probe = probe_exit(decoding, &loop->pass, loop->cursor.live);
    Value any_stays = op_any(op_and(loop->cursor.live, op_not(probe.is_confident)));
    Pass skipping = loop->pass, whole = loop->pass;
    skipping.skips = true;
    if (whole.length > 1) whole.skipping = RESHAPE(probe.is_confident, whole.length, 1);
    probe.logits = run_later_layers(skipping, op_not(any_stays), probe);
    *exited = probe.is_confident;
    return run_later_layers(whole, any_stays, probe);
}

// What the drafting loop leaves for each step and row: [S, N], or [S, N, C] for the stream.
enum { INPUTS, POSITIONS, DRAFTS, X, FIRST, MIDDLE, TRAIL_COUNT };

static void draft(const Decoding *decoding, Value *trail) {
    const Layout *layout = decoding->feed.layout;
    Type ids = TYPE(I32, layout->steps, layout->size);
    Type states = TYPE(decoding->model->dtype, layout->steps, layout->size, decoding->model->config.width);
    for (int i = 0; i < TRAIL_COUNT; i++)
        trail[i] = op_constant(decoding->feed.words->graph, i < X ? ids : states, i < X ? -1 : 0);
    StepLoop loop;
    steps_begin(&loop, decoding, trail, TRAIL_COUNT);
    Cursor at = loop.cursor;
    // A draft at the last step would have no step to go on in.
    Probe probe =
        probe_exit(decoding, &loop.pass, op_and(at.live, op_less(op_offset(at.step, 1), decoding_budgets(decoding))));
    Value drafts = at.tokens;
    Region *branch = if_begin(op_any(probe.is_confident), &drafts, 1);
    drafts = sample_step(decoding, probe.logits, at.step);
    region_end(branch, &drafts);
    Value parts[TRAIL_COUNT] = {at.tokens,        loop.pass.positions,  op_keep(probe.is_confident, drafts, -1),
                                probe.residual.x, probe.residual.first, probe.residual.middle};
    for (int i = 0; i < TRAIL_COUNT; i++) trail[i] = with_step(trail[i], at.step, parts[i]);
    steps_end(&loop, decoding, drafts, probe.is_confident);
}

static Value by_row(Value by_step, int64_t steps) { // the first steps of [S, N, ...] -> [N * steps, ...]
    const int64_t *dims = by_step->type.dims;
    Value part = op_slice(by_step, 0, 0, steps);
    if (part->type.rank == 2) return RESHAPE(TRANSPOSE(part, 1, 0), steps * dims[1]);
    return RESHAPE(TRANSPOSE(part, 1, 0, 2), steps * dims[1], dims[2]);
}

static Value verified_logits(const Decoding *decoding, const Value *trail, int64_t steps) { // [N * steps, V]
    const Config *config = &decoding->model->config;
    Value positions = by_row(trail[POSITIONS], steps),
          was_live = op_less_equal(op_scalar_like(positions, 0), positions);
    CacheView cache = feed_cache_view(decoding->feed, decoding->pools);
    cache.sequences = by_row(op_broadcast(cache.sequences, trail[INPUTS]->type), steps);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        cache.kinds[kind].slots = op_keep(was_live, by_row(cache.kinds[kind].slots, steps), NO_SLOT);
    Pass pass = pass_over_cache(decoding->model, by_row(trail[INPUTS], steps), NULL, positions, &cache);
    Residual residual = {by_row(trail[X], steps), by_row(trail[FIRST], steps), by_row(trail[MIDDLE], steps)};
    pass_layers(&pass, exit_layers(config), (int)config->layers, &residual);
    return pass_logits(&pass, pass_finish(&pass, residual));
}

// If the condition holds, fills the first steps of the whole model's tokens and odds.
static Decoded verify(const Decoding *decoding, const Value *trail, int64_t steps, Value condition, Decoded before) {
    int64_t rows = decoding->feed.layout->size;
    bool with_logprobs = decoding->feed.layout->kind == LAUNCH_DECODE_WITH_LOGPROBS;
    Value out[] = {before.tokens, before.logprobs};
    Branch branch = branch_begin(&decoding->model->config, decoding->pools, condition, out, 1 + with_logprobs);
    Value logits = verified_logits(decoding, trail, steps), start = op_scalar_like(out[0], 0);
    Value sampling = by_row(op_broadcast(decoding_sampling(decoding), TYPE(F32, steps, rows, 3)), steps);
    Value tokens = sample_rows(decoding, logits, sampling, by_row(decoding_keys(decoding), steps));
    out[0] = op_update_slice(out[0], 0, start, TRANSPOSE(RESHAPE(tokens, rows, steps), 1, 0));
    if (with_logprobs)
        out[1] = op_update_slice(
            out[1], 0, start,
            TRANSPOSE(RESHAPE(logprobs_of(decoding, logits, tokens), rows, steps, LOGPROBS_WORDS), 1, 0, 2));
    branch_end(&branch, out);
    return (Decoded){out[0], out[1]};
}

Decoded draft_and_verify(const Decoding *decoding) {
    int64_t steps = decoding->feed.layout->steps, rows = decoding->feed.layout->size;
    Value trail[TRAIL_COUNT];
    draft(decoding, trail);
    Value has_drafts = op_any(op_less_equal(op_scalar_like(trail[DRAFTS], 0), trail[DRAFTS]));
    Decoded whole = verify(decoding, trail, 1, op_not(has_drafts), nothing_decoded(decoding));
    whole = verify(decoding, trail, steps, has_drafts, whole);
    Value tokens = whole.tokens;                                       // [S, N]
    Value stands = op_constant(tokens->graph, TYPE(BOOL, 1, rows), 1); // while every earlier draft was right
    AUTO_FREE Value *results = NEW(Value, steps);
    for (int64_t step = 0; step < steps; step++) {
        Value token = op_slice(tokens, 0, step, 1), position = op_slice(trail[POSITIONS], 0, step, 1);
        Value was_drafted = op_equal(token, op_slice(trail[DRAFTS], 0, step, 1));
        stands = op_and(stands, op_less_equal(op_scalar_like(position, 0), position));
        results[step] = op_keep(stands, op_select(was_drafted, op_offset(token, EXITED), token), -1);
        stands = op_and(stands, was_drafted);
    }
    return (Decoded){op_concat(results, (int)steps, 0), whole.logprobs};
}
