// Runs the model over whole rows, as training does, and reads back each token's loss.
#include "eval/score.h"

#include <assert.h>
#include <math.h>

#include "device/hosts.h"
#include "model/head.h"
#include "model/pass.h"
#include "os/progress.h"
#include "os/system.h"

enum { MIN_PADDED_LENGTH = 64 };

Program *compile_scorer(const Model *model, int64_t rows, int64_t length) {
    Graph *graph = graph_new_for(model->device, "score");
    Value inputs = graph_feed_split(graph, TYPE(I32, rows, length));
    Value targets = graph_feed_split(graph, inputs->type);
    Pass pass = pass_over_rows(model, inputs);
    Value weights = op_constant(graph, TYPE(F32, rows, length), 1);
    Value hidden = pass_forward(&pass);
    Value losses = pass_loss(&pass, hidden, targets, weights).each;
    graph_fetch(op_all_gather(losses, model->device->replicas));
    return program_compile(model->device, graph);
}

// Where compiling is slow, lengths are rounded up to a power of two, so that a few programs serve them all.
static int64_t padded_length(const Device *device, int64_t length) {
    if (device->compiles_quickly) return length;
    int64_t padded = MIN_PADDED_LENGTH;
    while (padded < length) padded *= 2;
    return padded;
}

bool score_sequence(const Model *model, const Ints *ids, float *logprobs) {
    assert(model->device->replicas == 1);
    int64_t target_count = (int64_t)ids->count - 1;
    if (target_count > model->config.context)
        return fail("the text has %zu tokens, and the model's context is %lld", ids->count,
                    (long long)model->config.context);
    if (target_count < 1) return true;

    int64_t length = padded_length(model->device, target_count);
    AUTO_FREE int32_t *inputs = NEW(int32_t, length);
    AUTO_FREE int32_t *targets = NEW(int32_t, length);
    AUTO_FREE float *losses = NEW(float, length);
    fill_row(ids->items, NULL, (int64_t)ids->count, length, inputs, targets);
    Program *scorer = compile_scorer(model, 1, length);
    bool ok = scorer && program_run(scorer, FEEDS(inputs, targets), FETCHES(losses));
    program_free(scorer);
    for (int64_t i = 0; i < target_count; i++) logprobs[i] = -losses[i];
    return ok;
}

bool bits_per_byte(Program *scorer, RowSource *source, int64_t max_rows, const Tokenizer *tokenizer, double *bpb) {
    int64_t rows_per_device = scorer->graph->feeds.items[0]->type.dims[0];
    int64_t batch_rows = rows_per_device * scorer->device->replicas;
    int64_t batch_tokens = batch_rows * source->length;
    AUTO_FREE int32_t *inputs = NEW(int32_t, batch_tokens);
    AUTO_FREE int32_t *targets = NEW(int32_t, batch_tokens);
    AUTO_FREE float *losses = NEW(float, batch_tokens);
    Progress progress = progress_start(0, 0);
    progress.shown = progress.started; // a short evaluation needs no progress line

    double nats = 0;
    int64_t bytes = 0;
    int64_t rows_done = 0;
    while (!lone_host_interrupted(scorer->device)) {
        int64_t taken;
        if (!take_rows(source, batch_rows, max_rows - rows_done, inputs, targets, &taken)) return false;
        if (!taken) break;
        if (!program_run(scorer, FEEDS(inputs, targets), FETCHES(losses))) return false;
        for (int64_t i = 0; i < batch_tokens; i++) {
            if (targets[i] == IGNORED) continue;
            Token target = tokenizer_token(tokenizer, targets[i]);
            if (target.is_special) continue;
            nats += losses[i];
            bytes += (int64_t)target.bytes.size;
        }
        rows_done += taken;
        progress_show(&progress, rows_done, "validating: %lld tokens", (long long)rows_done * source->length);
    }
    bool has_result = bytes > 0 && !lone_host_interrupted(scorer->device);
    *bpb = has_result ? nats / (M_LN2 * (double)bytes) : NAN;
    return true;
}
