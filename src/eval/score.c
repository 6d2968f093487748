#include "eval/score.h"

#include <assert.h>
#include <math.h>

#include "device/hosts.h"
#include "model/head.h"
#include "model/pass.h"
#include "os/progress.h"
#include "os/system.h"

Program *compile_scorer(const Model *model, int64_t rows, int64_t length) {
    Graph *graph = graph_new_for(model->device, "score");
    Value inputs = graph_feed_split(graph, TYPE(I32, rows, length)), targets = graph_feed_split(graph, inputs->type);
    Pass pass = pass_over_rows(model, inputs);
    Value weights = op_constant(graph, TYPE(F32, rows, length), 1);
    graph_fetch(op_all_gather(pass_loss(&pass, pass_forward(&pass), targets, weights).each, model->device->replicas));
    return program_compile(model->device, graph);
}

bool score_sequence(const Model *model, const Ints *ids, float *logprobs) {
    assert(model->device->replicas == 1);
    int64_t count = (int64_t)ids->count - 1, length = count;
    if (count > model->config.context)
        return fail("the text has %zu tokens, and the model's context is %lld", ids->count,
                    (long long)model->config.context);
    if (count < 1) return true;
    if (!model->device->compiles_quickly) // so that a few programs serve every length
        for (length = 64; length < count;) length *= 2;
    AUTO_FREE int32_t *inputs = NEW(int32_t, length);
    AUTO_FREE int32_t *targets = NEW(int32_t, length);
    AUTO_FREE float *losses = NEW(float, length);
    fill_row(ids->items, NULL, count + 1, length, inputs, targets);
    Program *scorer = compile_scorer(model, 1, length);
    bool ok = scorer && program_run(scorer, FEEDS(inputs, targets), FETCHES(losses));
    program_free(scorer);
    for (int64_t i = 0; i < count; i++) logprobs[i] = -losses[i];
    return ok;
}

bool bits_per_byte(Program *scorer, RowSource *source, int64_t max_rows, const Tokenizer *tokenizer, double *bpb) {
    int64_t rows = scorer->graph->feeds.items[0]->type.dims[0] * scorer->device->replicas,
            count = rows * source->length, bytes = 0, done = 0;
    AUTO_FREE int32_t *inputs = NEW(int32_t, count);
    AUTO_FREE int32_t *targets = NEW(int32_t, count);
    AUTO_FREE float *losses = NEW(float, count);
    Progress progress = progress_start(0, 0);
    progress.shown = progress.started; // a short evaluation needs no line
    double nats = 0;
    for (int64_t taken; !lone_host_interrupted(scorer->device); done += taken) {
        if (!take_rows(source, rows, max_rows - done, inputs, targets, &taken)) return false;
        if (!taken) break;
        if (!program_run(scorer, FEEDS(inputs, targets), FETCHES(losses))) return false;
        for (int64_t i = 0; i < count; i++) {
            if (targets[i] == IGNORED || tokenizer->tokens.items[targets[i]].is_special) continue;
            nats += losses[i];
            bytes += (int64_t)tokenizer->tokens.items[targets[i]].bytes.size;
        }
        progress_show(&progress, done + taken, "validating: %lld tokens", (long long)(done + taken) * source->length);
    }
    *bpb = bytes && !lone_host_interrupted(scorer->device) ? nats / (M_LN2 * (double)bytes) : NAN;
    return true;
}
