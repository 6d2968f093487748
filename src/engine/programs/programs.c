#include "engine/programs/programs.h"

#include "engine/programs/exits.h"
#include "model/head.h"

static void fetch_from_all(const Model *model, Value value) {
    graph_fetch(op_all_gather(value, model->device->replicas));
}

// With nothing to fetch, the head and most of the last layer are pruned.
static void read_tokens(const Model *model, Feed feed, Value *pools) {
    CacheView cache = feed_cache_view(feed, pools);
    Pass pass = feed_pass(feed, model, &cache);
    Value hidden = pass_forward(&pass);
    if (feed.layout->kind != LAUNCH_SCORE) return;
    Value logits = pass_logits(&pass, hidden), targets = feed_field(feed, FIELD_TARGETS, TYPE(I32, pass.length, 1));
    Value columns[] = {op_logprobs(logits, targets), op_cast(op_equal(argmax(logits), targets), F32)};
    fetch_from_all(model, op_concat(columns, 2, 1));
}

static Decoded decode_in_steps(const Decoding *decoding, bool may_exit) {
    bool with_logprobs = decoding->feed.layout->kind == LAUNCH_DECODE_WITH_LOGPROBS;
    Decoded nothing = nothing_decoded(decoding);
    enum { TOKENS, LOGPROBS };
    Value out[] = {nothing.tokens, nothing.logprobs};
    StepLoop loop;
    steps_begin(&loop, decoding, out, with_logprobs ? 2 : 1);
    Cursor at = loop.cursor;
    Value exited = NULL;
    Value logits =
        may_exit ? logits_with_exit(decoding, &loop, &exited) : pass_logits(&loop.pass, pass_forward(&loop.pass));
    Value tokens = sample_step(decoding, logits, at.step);
    Value marked = exited ? op_select(exited, op_offset(tokens, EXITED), tokens) : tokens;
    out[TOKENS] = with_step(out[TOKENS], at.step, op_keep(at.live, marked, -1));
    if (with_logprobs) out[LOGPROBS] = with_step(out[LOGPROBS], at.step, logprobs_of(decoding, logits, tokens));
    steps_end(&loop, decoding, tokens, at.live);
    return (Decoded){out[TOKENS], out[LOGPROBS]};
}

// A fetch for each step, so that the host takes only those that it asked for. The chips exchange them all at once.
static void fetch_steps(const Model *model, Value by_step) {
    int64_t replicas = model->device->replicas, steps = by_step->type.dims[0];
    Value all = RESHAPE(op_all_gather(by_step, (int)replicas), replicas, steps, type_count(by_step->type) / steps);
    for (int64_t step = 0; step < steps; step++) graph_fetch(op_slice(all, 1, step, 1));
}

static void decode(const Model *model, Feed feed, const KvCache *cache, Value *pools, ExitMode exit) {
    Decoding decoding = {model, feed, pools, cache->count};
    Decoded decoded =
        exit == EXIT_LOSSLESS ? draft_and_verify(&decoding) : decode_in_steps(&decoding, exit == EXIT_CONFIDENT);
    fetch_steps(model, decoded.tokens);
    if (feed.layout->kind == LAUNCH_DECODE_WITH_LOGPROBS) fetch_steps(model, decoded.logprobs);
}

Graph *engine_graph(const Model *model, const KvCache *cache, const Layout *layout, ExitMode exit) {
    static const char *const kinds[LAUNCH_KINDS] = {"prefill", "score", "decode", "decode_with_odds"};
    AUTO_FREE char *name = format_string("%s-%lld", kinds[layout->kind], (long long)layout->size);
    Graph *graph = graph_new_for(model->device, name);
    Feed feed = {layout, graph_feed_split(graph, TYPE(I32, layout_words(layout)))};
    Value *pools = cache_pools_read(cache, graph);
    if (layout->kind >= LAUNCH_DECODE)
        decode(model, feed, cache, pools, exit);
    else
        read_tokens(model, feed, pools);
    cache_pools_assign(cache, pools);
    return graph;
}
