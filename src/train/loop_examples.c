// What the loop does for a stage whose batches are examples (packed/examples.h): its step, and its validation.
#include <math.h>

#include "os/progress.h"
#include "train/loop_state.h"

// Validation has turned up once its loss is over the lowest so far by both of these, which noise seldom is.
static const double RISE_FACTOR = 1.05, RISE_NATS = 0.02;

bool loop_step_on_examples(Loop *loop, const ExampleList *batch, StepSettings settings, StepResult *outcome,
                           json_t *metrics) {
    AUTO_FREE ExampleScore *scores = NEW(ExampleScore, batch->count);
    if (!packed_step_accumulate(loop->train_step->packed, batch, scores)) return false;
    if (!train_step_update(loop->train_step, settings, outcome)) return false;
    double beta = loop->run->packing->beta;
    if (beta > 0) add_reward_metrics(metrics, "train/", batch, scores, beta);
    return true;
}

static void warn_if_rising(Loop *loop, double loss) {
    if (loss < loop->lowest_loss) {
        loop->lowest_loss = loss;
        loop->lowest_loss_step = loop->step;
    }
    if (loop->has_warned_of_rise || loss <= fmax(loop->lowest_loss * RISE_FACTOR, loop->lowest_loss + RISE_NATS))
        return;
    loop->has_warned_of_rise = true;
    const char *advice = loop->lowest_loss_step == 0
                             ? "The rate may be too high: try a lower --lr"
                             : "The model may be learning its examples by heart: try fewer --num-epochs, or more data";
    note("Warning: the validation loss has risen from %.4f at step %lld to %.4f. %s", loop->lowest_loss,
         (long long)loop->lowest_loss_step, loss, advice);
}

static double validate_conversations(Loop *loop, const ExampleList *examples, const ExampleScore *scores,
                                     json_t *metrics) {
    double nats = 0, text_nats = 0;
    int64_t targets = 0, text_bytes = 0;
    for (size_t i = 0; i < examples->count; i++) {
        nats -= scores[i].log_probabilities[0];
        targets += example_targets(&examples->items[i]);
        text_nats += scores[i].text_nats;
        text_bytes += scores[i].text_bytes;
    }
    double loss = nats / (double)MAX(1, targets);
    if (!text_bytes) { // its replies are special tokens alone
        note("step %lld | validation loss %.4f", (long long)loop->step, loss);
        return loss;
    }
    double bpb = text_nats / (M_LN2 * (double)text_bytes);
    loop->result->validation_bpb = bpb;
    loop->validated_step = loop->step;
    json_object_set_new(metrics, "val/bpb", json_from_double(bpb));
    note("step %lld | validation bpb %.6f | loss %.4f", (long long)loop->step, bpb, loss);
    return loss;
}

static double validate_pairs(const Loop *loop, const ExampleList *pairs, const ExampleScore *scores, json_t *metrics) {
    double loss = add_reward_metrics(metrics, "val/", pairs, scores, loop->run->packing->beta);
    note("step %lld | validation loss %.4f | reward accuracy %.3f | margin %.4f", (long long)loop->step, loss,
         json_number_value(json_object_get(metrics, "val/reward_accuracy")),
         json_number_value(json_object_get(metrics, "val/reward_margin")));
    return loss;
}

bool loop_validate_examples(Loop *loop, json_t *metrics) {
    const ExampleList *examples = loop->run->validation_examples;
    bool has_pairs = loop->run->packing->beta > 0;
    AUTO_FREE ExampleScore *scores = NEW(ExampleScore, examples->count);
    if (has_pairs && loop->step == 0) { // the model is still its own reference
        for (size_t i = 0; i < examples->count; i++)
            memcpy(scores[i].log_probabilities, examples->items[i].reference, sizeof scores[i].log_probabilities);
    } else if (!packed_step_score(loop->train_step->packed, examples, scores)) {
        return false;
    }
    double loss = has_pairs ? validate_pairs(loop, examples, scores, metrics)
                            : validate_conversations(loop, examples, scores, metrics);
    json_object_set_new(metrics, "val/loss", json_from_double(loss));
    warn_if_rising(loop, loss);
    return true;
}
