// Builds the prefill, score and decode programs.
//
// Shapes: N tokens or sequences on each chip, up to S steps, width C, and V in the vocabulary.
#include "engine/programs/programs.h"

#include "engine/programs/early_exit.h"
#include "engine/programs/speculative.h"
#include "engine/programs/step_loop.h"
#include "engine/programs/verify.h"
#include "model/head.h"

// ---- Prefill and score ----

static void fetch_scores(const Pass *pass, Feed feed, Value hidden) {
    Value logits = pass_logits(pass, hidden);                                    // [N, V]
    Value targets = feed_field(feed, FIELD_TARGETS, TYPE(I32, pass->length, 1)); // [N, 1]
    Value logprobs = op_logprobs(logits, targets);                               // [N, 1]
    Value is_argmax = op_cast(op_equal(argmax(logits), targets), F32);           // [N, 1]
    Value scores = op_concat((Value[]){logprobs, is_argmax}, 2, 1);              // [N, 2]
    graph_fetch(op_all_gather(scores, pass->model->device->replicas));
}

static void fetch_logprobs(const Pass *pass, Feed feed, Value hidden) {
    Value targets = feed_field(feed, FIELD_TARGETS, TYPE(I32, pass->length));
    Value top_count = feed_field(feed, FIELD_TOP_LOGPROBS, SCALAR(I32));
    Value logprobs = token_logprobs(pass_logits(pass, hidden), targets, top_count); // [N, LOGPROBS_WORDS]
    graph_fetch(op_all_gather(logprobs, pass->model->device->replicas));
}

// The forward pass writes each layer's keys and values to `pools`. Prefill uses nothing else of it, so most of the last
// layer is pruned from its graph.
static void build_prefill_or_score(const Model *model, Feed feed, Value *pools) {
    CacheView cache = feed_cache_view(feed, pools);
    Pass pass = feed_pass(feed, model, &cache);
    Value hidden = pass_forward(&pass); // [N, C]
    if (feed.layout->kind == LAUNCH_SCORE) fetch_scores(&pass, feed, hidden);
    if (feed.layout->kind == LAUNCH_PREFILL_WITH_LOGPROBS) fetch_logprobs(&pass, feed, hidden);
}

// ---- Decode ----

// Autoregressive decoding: each step runs the model on the token that the step before it sampled.
static Decoded decode_step_by_step(const Decoding *decoding, bool may_exit) {
    bool gives_logprobs = decoding_is_general(decoding);
    Decoded empty = decoding_empty_result(decoding);
    enum { TOKENS, LOGPROBS };
    Value outputs[] = {[TOKENS] = empty.tokens, [LOGPROBS] = empty.logprobs};

    StepLoop loop;
    step_loop_begin(&loop, decoding, outputs, gives_logprobs ? 2 : 1);
    Value exited = NULL; // bool [N]
    Value logits;        // [N, V]
    if (may_exit)
        logits = early_exit_logits(decoding, &loop, &exited);
    else
        logits = decoding_logits(decoding, &loop.pass, pass_forward(&loop.pass));
    Value tokens = decoding_sample_step(decoding, step_loop_adjust(&loop, decoding, logits), loop.step); // [N]

    Value reported = may_exit ? mark_exited(exited, tokens) : tokens;
    reported = op_keep(loop.live, reported, NO_TOKEN);
    outputs[TOKENS] = with_step(outputs[TOKENS], loop.step, reported);
    if (gives_logprobs) {
        Value logprobs = decoding_logprobs(decoding, logits, tokens);
        outputs[LOGPROBS] = with_step(outputs[LOGPROBS], loop.step, logprobs);
    }
    step_loop_end(&loop, decoding, tokens, loop.live);
    return (Decoded){outputs[TOKENS], outputs[LOGPROBS]};
}

// Each step is a fetch of its own, so that the host copies only the steps that it asked for. The chips still exchange
// all steps in one all-gather.
static void fetch_each_step(const Model *model, Value by_step) {
    int replicas = model->device->replicas;
    int64_t steps = by_step->type.dims[0];
    int64_t step_size = type_count(by_step->type) / steps;
    Value gathered = RESHAPE(op_all_gather(by_step, replicas), replicas, steps, step_size);
    for (int64_t step = 0; step < steps; step++) graph_fetch(op_slice(gathered, 1, step, 1));
}

static void build_decode(const Decoding *decoding, ExitMode exit) {
    LaunchKind kind = decoding->feed.layout->kind;
    Decoded decoded;
    if (kind == LAUNCH_VERIFY)
        decoded = verify_drafts(decoding);
    else if (kind == LAUNCH_SPECULATE)
        decoded = decode_speculatively(decoding);
    else
        decoded = decode_step_by_step(decoding, exit == EXIT_CONFIDENT);
    fetch_each_step(decoding->model, decoded.tokens);
    if (is_general(kind)) fetch_each_step(decoding->model, decoded.logprobs);
}

// ---- Any of them ----

// For the files of `plan --dump`, and its report.
static const char *const PROGRAM_NAMES[LAUNCH_KINDS] = {
    [LAUNCH_PREFILL] = "prefill",
    [LAUNCH_SCORE] = "score",
    [LAUNCH_PREFILL_WITH_LOGPROBS] = "prefill_with_logprobs",
    [LAUNCH_DECODE] = "decode",
    [LAUNCH_DECODE_GENERAL] = "decode_general",
    [LAUNCH_VERIFY] = "verify",
    [LAUNCH_SPECULATE] = "decode", // as it stands for the plain one in a plan
};

Graph *engine_graph(const Model *model, const KvCache *cache, const TokenTables *tables, const Layout *layout,
                    ExitMode exit) {
    AUTO_FREE char *name = format_string("%s-%lld", PROGRAM_NAMES[layout->kind], (long long)layout->size);
    Graph *graph = graph_new_for(model->device, name);
    Feed feed = {.layout = layout, .words = graph_feed_split(graph, TYPE(I32, layout_words(layout)))};
    Value *pools = cache_pools_read(cache, graph);
    if (is_decode(layout->kind)) {
        Decoding decoding = {.model = model, .feed = feed, .pools = pools, .pool_count = cache->count};
        if (is_general(layout->kind))
            for (TokenTable table = 0; table < TOKEN_TABLES; table++)
                decoding.tables[table] = graph_read(graph, tables->variables[table]);
        build_decode(&decoding, exit);
    } else {
        build_prefill_or_score(model, feed, pools);
    }
    cache_pools_assign(cache, pools);
    return graph;
}
